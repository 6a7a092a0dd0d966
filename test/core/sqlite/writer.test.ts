import { copyFileSync, existsSync, readFileSync, renameSync, statSync, writeFileSync } from 'node:fs';
import { leafRanges, readFreelist } from '../../../core/sqlite/freelist.js';
import { releaseFreePages } from '../../../core/sqlite/release.js';
import { verifyPages } from '../../../core/sqlite/verify.js';
import { Writer } from '../../../core/sqlite/writer.js';
import { onCleanup } from '../../support/cleanup.js';
import { mountFilesystem } from '../../support/mount.js';
import { describeWith } from '../../support/needs.js';
import { contextAt, scratch } from '../../support/root.js';
import { buildStore, deleteOld, integrityProblems, oldAndNew, query } from '../../support/store.js';
import { pinSnapshot, startOwner } from '../../support/store-owner.js';

const work = contextAt('/');

function store(options, home = scratch()) {
  const path = buildStore(home, { sessions: oldAndNew(10, 20), ...options });
  deleteOld(path);
  return path;
}

function open(path) {
  const writer = new Writer(path, { mayBeInUse: () => true, patienceMs: 500 });
  onCleanup(() => writer.close());
  return writer;
}

test('a reader on an old snapshot stops all writing, and is named', async () => {
  const path = store();
  const [owner, reader] = [await startOwner(path), await pinSnapshot(path)];
  await owner.sql("INSERT INTO state_meta VALUES ('a', 'b')");
  const writer = open(path);
  const write = () => writer.transaction(() => writer.db.exec("INSERT INTO state_meta VALUES ('c', 'd')"));
  const logBytes = statSync(`${path}-wal`).size;

  const { message } = await write().catch((error) => error);
  expect(message).toContain(`(pid ${reader.child.pid}) kept a transaction open`);
  expect(message).not.toContain(`(pid ${owner.child.pid})`);
  expect(statSync(`${path}-wal`).size).toBe(logBytes);

  await reader.sql('COMMIT');
  await write();
  expect(query(path, 'SELECT key FROM state_meta')).toEqual(['a', 'c']);
});

test('a commit that lands between the checkpoint and the lock makes it start over', async () => {
  const path = store();
  const writer = open(path);
  const emptyLog = writer.emptyLog.bind(writer);
  let raced = false;
  writer.emptyLog = () => {
    const emptied = emptyLog();
    if (!raced) query(path, "INSERT INTO state_meta VALUES ('a', 'b') RETURNING key");
    raced = true;
    return emptied;
  };
  expect(await writer.transaction(() => statSync(`${path}-wal`).size)).toBe(0);
});

test('turns are long beside an owner that is idle, and short once it writes', async () => {
  const path = store();
  const [owner, writer] = [await startOwner(path), open(path)];
  const holdOfNextTurn = () =>
    writer.transaction(() => {
      writer.db.exec('INSERT INTO state_meta VALUES (random(), 1)');
      return writer.holdMs;
    });
  await holdOfNextTurn();
  const idleMs = await holdOfNextTurn();
  await owner.sql("INSERT INTO state_meta VALUES ('a', 'b')");
  expect(await holdOfNextTurn()).toBeLessThan(idleMs / 2);
});

test('closing never deletes the log, even as the last process to hold a lock', async () => {
  const path = store();
  const writer = open(path);
  await writer.transaction(() => writer.db.exec("INSERT INTO state_meta VALUES ('a', 'b')"));
  const inodes = () => ['', '-wal', '-shm'].map((suffix) => statSync(path + suffix).ino);
  const before = inodes();
  writer.close();
  expect(inodes()).toEqual(before);
});

test('it stops if the file is replaced', async () => {
  const path = store();
  const writer = open(path);
  copyFileSync(store(), `${path}.new`);
  renameSync(`${path}.new`, path);
  await expect(writer.transaction(() => {})).rejects.toThrow('was replaced');
});

describe('the page check', () => {
  test('refuses a freelist that lists a live page', async () => {
    const path = store();
    const [live] = query(path, "SELECT pageno FROM dbstat WHERE name = 'messages' AND pagetype = 'leaf'");
    const bytes = readFileSync(path);
    bytes.writeUInt32BE(live, (bytes.readUInt32BE(32) - 1) * 4096 + 8);
    writeFileSync(path, bytes);
    await expect(verifyPages(open(path), work)).rejects.toThrow(`page ${live} is in use but listed as free`);
  });

  test.each(['delete', 'wal'])('in %s mode goes on for as long as it keeps nobody waiting', async (journal) => {
    const writer = open(store({ journal }));
    expect(await verifyPages(writer, work, 0)).toBe(true);
    expect(writer.reader.inTransaction).toBe(false);
  });

  test('in rollback mode gives way to a commit, and then starts again', async () => {
    const path = store({ journal: 'delete' });
    const [owner, writer] = [await startOwner(path), open(path)];
    const steps: number[] = [];
    let commit: Promise<unknown> | undefined;
    const progress = ({ done }) => {
      steps.push(done);
      if (commit) return;
      commit = owner.sql("INSERT INTO state_meta VALUES ('during', 'the check')");
      // Until the owner has begun, and the check is due to look again.
      for (const lookAt = performance.now() + 100; !existsSync(`${path}-journal`) || performance.now() < lookAt; );
    };
    expect(await verifyPages(writer, { ...work, progress }, 0)).toBe(true);
    await commit;
    expect(steps.slice(0, 2)).toEqual([256, 256]);
  });
});

test('a release does more than a hole in each turn, even if reading the free list takes all of its time', async () => {
  const path = store();
  const writer = Object.defineProperty(open(path), 'deadline', { value: 0 });
  const holes = [...leafRanges(readFreelist(writer.fd, path, statSync(path).size / 4096), 4096, 0)].length;
  let turns = 0;
  await releaseFreePages(writer, { progress: () => turns++ });
  expect(turns).toBeLessThan(holes);
});

describeWith(['mount'], 'the checkpoint guard', () => {
  /** A checkpoint held back by a reader has put reused pages in the file, but not yet the freelist that says so. */
  async function releaseOverStaleFreelist(alter) {
    const path = store({}, mountFilesystem('tmpfs', 32));
    const owner = await startOwner(path);
    await owner.sql("INSERT INTO state_meta VALUES ('first', hex(randomblob(50000)))");
    const reader = await pinSnapshot(path);
    await owner.sql("INSERT INTO state_meta VALUES ('second', hex(randomblob(5000)))");
    const writer = open(path);
    alter(writer);
    await releaseFreePages(writer, work).catch(() => {});
    writer.close();
    await Promise.all([reader.stop(), owner.sql('PRAGMA wal_checkpoint(TRUNCATE)')]);
    return integrityProblems(path);
  }

  test('keeps the database whole', async () => {
    expect(await releaseOverStaleFreelist(() => {})).toEqual([]);
  });

  test('is what does it: taken out, the same steps corrupt the database', async () => {
    const unguarded = (writer) => Object.assign(writer, { emptyLog: () => true, logBytes: () => 0 });
    expect(await releaseOverStaleFreelist(unguarded)).not.toEqual([]);
  });
});
