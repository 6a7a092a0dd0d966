import { existsSync, statSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { sessionsPrune } from '../../../../commands/sessions/prune.js';
import { freeBytes, mountFilesystem } from '../../../support/mount.js';
import { describeWith } from '../../../support/needs.js';
import { start } from '../../../support/processes.js';
import { contextAt, scratch } from '../../../support/root.js';
import {
  buildStore,
  integrityProblems,
  keptHistory,
  layoutOf,
  oldAndNew,
  query,
  runJob,
  sessionIds,
} from '../../../support/store.js';
import { startOwner, startWriter } from '../../../support/store-owner.js';

/** Until the stop file appears: holds a snapshot for a moment and rereads it, then takes and checks a backup. */
const READ_AND_BACK_UP = (stopFile) => `
while True:
    db.execute('BEGIN')
    read = lambda: hash(tuple(db.execute('SELECT id, content FROM messages')))
    first = read()
    time.sleep(0.1)
    db.execute('PRAGMA shrink_memory')
    assert read() == first, 'a snapshot changed'
    db.execute('COMMIT')
    copy = sqlite3.connect(':memory:')
    db.backup(copy)
    assert copy.execute('PRAGMA quick_check').fetchall() == [('ok',)], 'a backup is damaged'
    if os.path.exists(${JSON.stringify(stopFile)}): break
    time.sleep(0.4)`;

/** Starts a live owner. The function it returns checks that nothing of the owner's was lost. */
async function goLive(path) {
  const [history, layout] = [keptHistory(path), layoutOf(path)];
  const writer = await startWriter(path, { everyMs: 50 });
  const inodes = () => ['', '-wal', '-shm'].map((suffix) => existsSync(path + suffix) && statSync(path + suffix).ino);
  const before = inodes();
  return async () => {
    const { written, failures } = await writer.finish();
    expect(inodes()).toEqual(before);
    expect(failures).toBe(0);
    expect(written.length).toBeGreaterThan(0);
    expect(query(path, "SELECT rowid FROM messages_fts('livewrite')")).toEqual(written);
    expect(sessionIds(path).filter((id) => id.startsWith('old-'))).toEqual([]);
    expect(keptHistory(path)).toEqual(history);
    expect(layoutOf(path)).toEqual(layout);
    expect(integrityProblems(path)).toEqual([]);
  };
}

describeWith(['mount', 'mkfs.xfs'], 'beside a live owner', () => {
  test.each([
    ['ext4', { journal: 'wal' }],
    ['ext4', { journal: 'delete', layout: 'legacy', version: 16 }],
    ['xfs', { pageSize: 1024, version: 26 }],
    ['tmpfs', { pageSize: 65536, layout: 'legacy' }],
    ['tmpfs', { autoVacuum: 'incremental' }],
  ])('on %s with %j, space comes back under readers and backups', async (type, options) => {
    const root = mountFilesystem(type, type === 'xfs' ? 320 : 128);
    const path = buildStore(root, { sessions: oldAndNew(options.layout ? 24 : 48, 8), ...options });
    const [check, reader] = [await goLive(path), await startOwner(path)];
    const stopFile = join(scratch(), 'stop');
    const reading = reader.run(READ_AND_BACK_UP(stopFile));
    const { size } = statSync(path);

    const reply = await runJob(sessionsPrune, contextAt(root));
    writeFileSync(stopFile, '');
    await reading;

    expect(reply).toMatchObject({ outcome: 'done', data: { route: 'in-place' } });
    expect(statSync(path).size).toBeGreaterThanOrEqual(size);
    expect(statSync(path).blocks * 512).toBeLessThan(0.7 * size);
    await check();
  });

  test('one session of 50,000 messages goes in many short transactions', async () => {
    const root = mountFilesystem('tmpfs', 64);
    const messages = Array.from({ length: 50_000 }, (_, n) => ({ content: `m${n}` }));
    const path = buildStore(root, { sessions: [{ id: 'old-big', messages }, ...oldAndNew(0, 3)] });
    const check = await goLive(path);
    let batches = 0;
    await runJob(
      sessionsPrune,
      contextAt(root, { flags: ['for-good'], progress: ({ step }) => step.startsWith('Deleting') && batches++ }),
    );
    expect(batches).toBeGreaterThan(5);
    await check();
  });

  test('when nearly everything goes, the indexes are merged while there is still something to write', async () => {
    const root = mountFilesystem('tmpfs', 64);
    // So many that no batch, however quick, takes more than an eighth of them.
    const path = buildStore(root, { sessions: oldAndNew(4000, 0, 1) });
    await startOwner(path);
    let atFirstMerge: unknown;
    const progress = ({ step }) => {
      if (step.startsWith('Merging')) atFirstMerge ??= sessionIds(path).length;
    };
    expect((await runJob(sessionsPrune, contextAt(root, { progress }))).data.removed).toBe(4000);
    expect(atFirstMerge).toBeGreaterThan(0);
    expect(integrityProblems(path)).toEqual([]);
  });

  const JOB = `
    const { sessionsPrune } = await import(${JSON.stringify(new URL('../../../../dist/commands/sessions/prune.js', import.meta.url))});
    const { sessionsOptimize } = await import(${JSON.stringify(new URL('../../../../dist/commands/sessions/optimize.js', import.meta.url))});
    const { Writer } = await import(${JSON.stringify(new URL('../../../../dist/core/sqlite/writer.js', import.meta.url))});
    const [context, fatalStep, fatalTurn] = JSON.parse(process.argv[1]);
    let [step, turns] = ['', 0];
    Object.assign(context, { now: Date.now, signal: new AbortController().signal, progress: (update) => (step = update.step) });
    // It dies with the lock held and its changes made, just before the commit.
    const { transaction } = Writer.prototype;
    Writer.prototype.transaction = function (body) {
      return transaction.call(this, () => {
        const result = body();
        if (step.startsWith(fatalStep) && ++turns === fatalTurn) process.kill(process.pid, 'SIGKILL');
        return result;
      });
    };
    const pruning = (await sessionsPrune.plan(context)).plan;
    if (pruning) await sessionsPrune.apply(pruning, context);
    else await sessionsOptimize.apply((await sessionsOptimize.plan(context)).plan, context);`;

  test.each([
    ['wal', 'trash'],
    ['delete', 'for-good'],
  ])('in %s mode with --%s, SIGKILL in any step loses nothing, and a rerun finishes', async (journal, flag) => {
    const root = mountFilesystem('ext4', 128);
    const path = buildStore(root, { sessions: oldAndNew(10, 4, 150), journal });
    const [check, free] = [await goLive(path), freeBytes(root)];
    const run = (...fatal) =>
      start(process.execPath, [
        '--input-type=module',
        '-e',
        JOB,
        JSON.stringify([contextAt(root, { flags: [flag] }), ...fatal]),
      ]).exited;

    for (const [step, turn] of [
      ['Deleting', 1],
      ['Deleting', 3],
      ['Merging', 1],
      ['Merging', 2],
      ['Returning', 1],
    ]) {
      const [, signal] = await run(step, turn);
      expect({ step, turn, signal }).toEqual({ step, turn, signal: 'SIGKILL' });
    }
    const [code] = await run('no step');
    expect(code).toBe(0);
    expect(freeBytes(root) - free).toBeGreaterThan(statSync(path).size / 4);
    await check();
  });
});
