import { execFileSync } from 'node:child_process';
import { existsSync, readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { sessionsRestore } from '../../../../commands/sessions/restore.js';
import { sessionsSlim } from '../../../../commands/sessions/slim.js';
import { KiB, MiB } from '../../../../core/units.js';
import { addMessages, messagesIn, noise, output, parts, picture, rootWith, said } from '../../../support/bulk.js';
import { ANY_FILESYSTEM, fill, freeBytes, mountFilesystem } from '../../../support/mount.js';
import { describeWith } from '../../../support/needs.js';
import { start } from '../../../support/processes.js';
import { contextAt, scratch, writeFiles } from '../../../support/root.js';
import { buildStore, daysAgo, execute, integrityProblems, query, runJob } from '../../../support/store.js';
import { startWriter } from '../../../support/store-owner.js';

const TO_TRASH = { values: { 'older-than': '30d' }, flags: ['trash'], jobId: '0000000a' };
const UNDO = { values: { job: TO_TRASH.jobId } };
const SAMPLES = fileURLToPath(new URL('../../../../../shared/samples/state-db', import.meta.url));

/** The owner's SQLite writes these, since it may index a picture's row otherwise than ours does. */
function addAsOwner(path, rows) {
  const script = `
import json, sqlite3, sys
with sqlite3.connect(sys.argv[1]) as db:
    for row in json.load(sys.stdin):
        db.execute(f"INSERT INTO messages ({','.join(row)}) VALUES ({','.join('?' * len(row))})", list(row.values()))`;
  execFileSync('python3', ['-c', script, path], { input: JSON.stringify(rows) });
}

/** Messages of every kind in sessions `free-N` and `pinned`. Gives the rows, and which of them are to be slimmed. */
function seed(path, number) {
  let draws = 0;
  const pick = (...options) => options[Number.parseInt(noise(`${number}.${draws++}`, 6, 'hex'), 16) % options.length];
  const hasPins = query(path, "SELECT 1 FROM pragma_table_info('sessions') WHERE name = 'pinned'").length > 0;
  execute(
    path,
    "INSERT INTO sessions (id, source, started_at) VALUES ('free-1', 'cli', 1), ('free-2', 'cron', 1), ('pinned', 'cli', 1)",
  );
  if (hasPins) execute(path, "UPDATE sessions SET pinned = 1 WHERE id = 'pinned'");
  const rows = Array.from({ length: 40 }, (_, n) => {
    const bytes = pick(100, 4 * KiB, 5 * KiB, 12 * KiB, 30 * KiB);
    const words = { type: 'text', text: pick('Été 😀', 'a\0b', '"quoted"') };
    const [role, content, isBulk] = pick(
      ['tool', output(n, bytes), bytes > 4 * KiB],
      ['tool', `é\0${output(n, bytes)}`, bytes >= 4 * KiB],
      ['tool', parts(words, picture(n, bytes)), bytes >= 4 * KiB],
      ['user', parts(words, picture(n, bytes)), bytes >= 4 * KiB],
      ['user', parts(picture(n, bytes), { type: 'input_audio', data: 'AA' }), bytes >= 4 * KiB],
      ['user', output(n, bytes), false],
      ['assistant', output(n, bytes), false],
    );
    const [session_id, age] = [pick('free-1', 'free-1', 'free-2', 'pinned'), pick(2, 31, 400)];
    const row = { session_id, role, content, timestamp: daysAgo(age) + n, active: pick(0, 1, 1) };
    return { row, goes: isBulk && age > 30 && !(hasPins && session_id === 'pinned') };
  });
  // Compaction leaves a second copy of a message far from the first.
  const all = [...rows, ...rows.slice(0, 10)];
  const [lastId] = query(path, "SELECT ifnull(max(seq), 0) FROM sqlite_sequence WHERE name = 'messages'");
  addAsOwner(
    path,
    all.map(({ row }) => row),
  );
  if (query(path, "SELECT 1 FROM pragma_table_info('messages') WHERE name = 'display_identity'").length > 0) {
    execute(path, `UPDATE messages SET display_identity = CAST(timestamp AS BLOB) WHERE id > ${lastId}`);
  }
  return { lastId, going: all.flatMap(({ goes }, n) => (goes ? lastId + 1 + n : [])) };
}

const sampleNames = existsSync(SAMPLES) ? readdirSync(SAMPLES).filter((name) => !name.includes('cjk')) : [];
const STORES = [
  ...[16, 26, 33].flatMap((version) =>
    ['compact', 'legacy'].map((layout) => [`schema ${version}, ${layout}`, () => rootWith({ version, layout }).root]),
  ),
  ...sampleNames.map((name) => [
    `the sample ${name}`,
    () => writeFiles(scratch(), { 'state.db': readFileSync(join(SAMPLES, name, 'state.db')) }),
  ]),
].map((store, number) => [...store, number]);

test.each(STORES)('on %s, just the old bulk goes, and a restore gives the same rows', async (_name, make, number) => {
  const root = make();
  const path = join(root, 'state.db');
  const { lastId, going } = seed(path, number);
  const [before, layout] = [messagesIn(path), query(path, 'SELECT sql FROM sqlite_schema ORDER BY name')];
  // An SQLite newer than the one that wrote a sample disagrees with its trigram index from the start.
  const problems = integrityProblems(path);

  expect((await runJob(sessionsSlim, contextAt(root, TO_TRASH))).outcome).toBe('done');
  const after = messagesIn(path);
  const changed = after.filter((row, n) => row.id > lastId && row.content !== before[n].content);
  expect(going.length).toBeGreaterThan(5);
  expect(changed.map(({ id }) => id)).toEqual(going);
  const butContent = ({ content: _content, display_identity: _identity, display_order: _order, ...row }) => row;
  expect(after.map(butContent)).toEqual(before.map(butContent));
  expect(integrityProblems(path)).toEqual(problems);
  expect((await sessionsSlim.plan(contextAt(root, TO_TRASH))).plan).toBeUndefined();

  expect((await runJob(sessionsRestore, contextAt(root, UNDO))).outcome).toBe('done');
  expect(messagesIn(path)).toEqual(before);
  expect(integrityProblems(path)).toEqual(problems);
  expect(query(path, 'SELECT sql FROM sqlite_schema ORDER BY name')).toEqual(layout);
});

const outputs = (count, bytes) =>
  Array.from({ length: count }, (_, n) => ({ session_id: `s${n % 3}`, role: 'tool', content: output(n, bytes) }));
const SESSIONS = [{ id: 's0' }, { id: 's1' }, { id: 's2', open: true }].map((each) => ({ ...each, messages: 1 }));

/** Slims in a process that kills itself at the third time that it comes to some point. */
const KILLED = `
  import fs from 'node:fs';
  import { createRequire, syncBuiltinESMExports } from 'node:module';
  const [command, point, json] = process.argv.slice(1);
  let times = 0;
  const reach = (here) => here === point && ++times === 3 && process.kill(process.pid, 'SIGKILL');
  const { fdatasyncSync, writeFileSync } = fs;
  fs.fdatasyncSync = (fd) => { fdatasyncSync(fd); reach('after the copy is synced'); };
  fs.writeFileSync = (fd, bytes) => {
    writeFileSync(fd, bytes.subarray(0, bytes.length >> 1));
    reach('in the middle of the copy');
    writeFileSync(fd, bytes.subarray(bytes.length >> 1));
  };
  syncBuiltinESMExports();
  const { prototype } = createRequire(command)(parseInt(process.versions.node) < 22 ? 'better-sqlite3' : 'better-sqlite3-13');
  const { exec } = prototype;
  prototype.exec = function (sql) {
    if (sql === 'COMMIT') reach('before a commit');
    const result = exec.call(this, sql);
    if (sql === 'COMMIT') reach('after a commit');
    return result;
  };
  const { sessionsSlim } = await import(command);
  const context = { ...JSON.parse(json), now: Date.now, signal: new AbortController().signal, progress() {} };
  await sessionsSlim.apply((await sessionsSlim.plan(context)).plan, context);`;

test.each(['in the middle of the copy', 'after the copy is synced', 'before a commit', 'after a commit'])(
  'killed %s, each message is whole in the store or in the trash',
  async (point) => {
    const { root, path, ask } = rootWith({ sessions: SESSIONS });
    addMessages(path, outputs(30, 20 * KiB));
    const before = messagesIn(path);
    const command = new URL('../../../../dist/commands/sessions/slim.js', import.meta.url).href;
    const job = start(process.execPath, [
      '--input-type=module',
      '-e',
      KILLED,
      command,
      point,
      JSON.stringify(ask(TO_TRASH)),
    ]);
    const [, signal] = await job.exited;
    expect({ signal, output: job.output }).toEqual({ signal: 'SIGKILL', output: '' });
    const slimmed = messagesIn(path).filter(({ content }) => content.startsWith('[Removed')).length;
    expect(slimmed).toBeGreaterThan(0);
    expect(slimmed).toBeLessThan(30);
    expect(integrityProblems(path)).toEqual([]);

    const rest = await runJob(sessionsSlim, contextAt(root, { ...TO_TRASH, jobId: '0000000b' }));
    expect(rest.data.outputs).toBe(30 - slimmed);
    expect((await runJob(sessionsRestore, ask({ args: ['s0', 's1', 's2'] }))).outcome).toBe('done');
    expect(messagesIn(path)).toEqual(before);
    expect(integrityProblems(path)).toEqual([]);
  },
);

test('a cancelled job says what it did, and can be undone', async () => {
  const { path, ask } = rootWith({ sessions: SESSIONS });
  addMessages(path, outputs(30, 20 * KiB));
  const [before, stop] = [messagesIn(path), new AbortController()];
  const progress = ({ step, done }) => step.startsWith('Slimming') && done > 0 && stop.abort();
  const reply = await runJob(sessionsSlim, ask({ ...TO_TRASH, signal: stop.signal, progress }));
  expect(reply).toMatchObject({ outcome: 'partial', offers: [{ label: 'Undo' }] });
  await runJob(sessionsRestore, ask(UNDO));
  expect(messagesIn(path)).toEqual(before);
});

describeWith(['tmpfs'], 'on a nearly full disk', () => {
  function cramped(leaveBytes, settings = {}) {
    const root = mountFilesystem(ANY_FILESYSTEM, 64);
    const path = buildStore(root, { sessions: SESSIONS });
    addMessages(path, outputs(100, 240 * KiB));
    fill(root, leaveBytes);
    return { root, path, context: contextAt(root, { ...TO_TRASH, settings }) };
  }

  test('a copy larger than the free space is paid for batch by batch, beside a writer', async () => {
    const { root, path, context } = cramped(8 * MiB);
    const writer = await startWriter(path, { everyMs: 200 });
    const { plan, reply } = await sessionsSlim.plan(context);
    const { outcome, data } = await sessionsSlim.apply(plan, context);
    const { failures } = await writer.finish();
    expect({ outcome, stopped: data.stopped, outputs: data.outputs, failures }).toEqual({
      outcome: 'done',
      outputs: 100,
      failures: 0,
    });
    expect(data.trash.bytes).toBeGreaterThan(8 * MiB);
    expect(freeBytes(root)).toBeGreaterThan(16 * MiB);
    expect(reply.data.estimatedBytes / data.releasedBytes).toBeCloseTo(1, 0);
    expect(integrityProblems(path)).toEqual([]);
  });

  test('with no room for the copy nothing is slimmed, and doing without one is offered', async () => {
    const { context } = cramped(6 * MiB, { releaseInPlace: false });
    const { plan, reply } = await sessionsSlim.plan({ ...context, args: ['s1'] });
    expect(plan).toBeUndefined();
    expect(said(reply)).toMatch(/^Nothing was removed/);
    expect(reply.offers).toEqual([
      { label: 'Delete for good', argv: ['sessions', 'slim', '--older-than', '30d', 's1', '--for-good'] },
    ]);
    expect((await sessionsSlim.plan({ ...context, flags: ['for-good'] })).plan).toBeDefined();
  });
});
