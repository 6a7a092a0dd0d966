import { execFileSync } from 'node:child_process';
import { existsSync, readFileSync, rmSync, truncateSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { sessionsPrune } from '../../../commands/sessions/prune.js';
import { sessionsStats } from '../../../commands/sessions/stats.js';
import { findHolders } from '../../../core/sqlite/holders.js';
import { readDisk } from '../../../core/system/disk.js';
import { onCleanup } from '../../support/cleanup.js';
import { mountFilesystem } from '../../support/mount.js';
import { describeWith } from '../../support/needs.js';
import { contextAt, scratch, writeFiles } from '../../support/root.js';
import { buildStore, oldAndNew, query, runJob, sessionIds } from '../../support/store.js';
import { startOwner } from '../../support/store-owner.js';

function setUp(options, root = scratch()) {
  return { root, path: buildStore(root, { sessions: oldAndNew(3, 3), ...options }), context: contextAt(root) };
}

describe('a store that needs recovery is refused, and left as it is', () => {
  const overwrite = (path, page) => {
    const bytes = readFileSync(path);
    writeFileSync(path, bytes.fill(7, (page - 1) * 4096, page * 4096));
  };
  const indexPage = (path) => query(path, "SELECT max(pageno) FROM dbstat WHERE name = 'messages_fts_data'")[0];
  test.each([
    ['zero bytes long', (path) => truncateSync(path, 0)],
    ['cut short', (path) => truncateSync(path, 100_000)],
    ['with no header', (path) => overwrite(path, 1)],
    ['with a bad page that no plan reads', (path) => overwrite(path, indexPage(path))],
  ])('%s', async (_, damage) => {
    const { path, context } = setUp();
    damage(path);
    const bytes = readFileSync(path);
    await expect(runJob(sessionsPrune, context)).rejects.toThrow('recovery guide');
    expect(readFileSync(path).equals(bytes)).toBe(true);
  });

  test('the log beside an empty file is kept', async () => {
    const { path, context } = setUp();
    truncateSync(path, 0);
    writeFileSync(`${path}-wal`, 'the only copy');
    await expect(sessionsStats.run(context)).rejects.toThrow('is empty');
    expect(readFileSync(`${path}-wal`, 'utf8')).toBe('the only copy');
  });
});

(process.platform === 'linux' ? describe : describe.skip)('an owner in trouble', () => {
  test('that holds a deleted log is named, and no new log is made', async () => {
    const { path, context } = setUp();
    const owner = await startOwner(path);
    rmSync(`${path}-wal`);
    await expect(runJob(sessionsPrune, context)).rejects.toThrow(`(pid ${owner.child.pid}) holds a write-ahead log`);
    expect(existsSync(`${path}-wal`)).toBe(false);
  });

  const openAlso = (owner, path) =>
    owner.run(`other = sqlite3.connect('${path}'); other.execute('SELECT 1 FROM sessions').fetchall()`);

  test("that holds a deleted profile's log does not make another store unsafe", async () => {
    const { root, path, context } = setUp();
    const work = setUp({}, writeFiles(join(root, 'profiles/work'), { '.env': '' }));
    const owner = await startOwner(path);
    await openAlso(owner, work.path);
    rmSync(work.root, { recursive: true });
    await runJob(sessionsPrune, context);
    expect(sessionIds(path)).toHaveLength(3);
  });

  test('that holds a deleted store does not make a new one of that name unsafe', async () => {
    const { root, path, context } = setUp();
    const owner = await startOwner(path);
    for (const suffix of ['', '-wal', '-shm']) rmSync(path + suffix);
    setUp({}, root);
    expect(findHolders(path)).toEqual([]);
    await openAlso(owner, path);
    await runJob(sessionsPrune, context);
    expect(sessionIds(path)).toHaveLength(3);
  });

  test('that has lost its lock is named', async () => {
    const { path, context } = setUp();
    const owner = await startOwner(path);
    await owner.run('open(sys.argv[1]).close()');
    await expect(runJob(sessionsPrune, context)).rejects.toThrow('has lost its lock');
  });
});

test('a transaction killed in rollback mode is undone before reading', async () => {
  const { path, context } = setUp({ journal: 'delete' });
  const owner = await startOwner(path);
  await owner.run("db.executescript('PRAGMA cache_size = 1; BEGIN; DELETE FROM messages; DELETE FROM sessions')");
  await owner.stop();
  expect(existsSync(`${path}-journal`)).toBe(true);
  expect((await sessionsStats.run(context)).data.sessions).toBe(6);
});

describeWith(['mount'], 'mounts', () => {
  test('a holder that knows the store by another path is found, and one of another store is not', async () => {
    const [{ root, path }, elsewhere] = [setUp(), scratch()];
    execFileSync('mount', ['--bind', root, elsewhere]);
    onCleanup(() => execFileSync('umount', ['--lazy', elsewhere]));
    const owner = await startOwner(join(elsewhere, 'state.db'));
    await startOwner(setUp().path);
    expect(findHolders(path)).toMatchObject([{ pid: owner.child.pid, fault: undefined }]);
  });

  test('with bytes free but no inode, the refusal names inodes', async () => {
    const { root, path, context } = setUp({}, mountFilesystem('tmpfs', 64));
    const { totalInodes, freeInodes } = readDisk(root);
    execFileSync('mount', ['-o', `remount,nr_inodes=${totalInodes - freeInodes}`, root]);
    await expect(runJob(sessionsPrune, context)).rejects.toThrow('run out of inodes');
    execFileSync('mount', ['-o', 'remount,nr_inodes=100', root]);
    expect(sessionIds(path)).toHaveLength(6);
  });

  test('a read-only data root is a clear refusal', async () => {
    const { root, path, context } = setUp({}, mountFilesystem('tmpfs', 8));
    execFileSync('mount', ['-o', 'remount,ro', root]);
    await expect(runJob(sessionsPrune, context)).rejects.toThrow('writable');
    execFileSync('mount', ['-o', 'remount,rw', root]);
    expect(sessionIds(path)).toHaveLength(6);
  });
});
