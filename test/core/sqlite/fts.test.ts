import { sessionsPrune } from '../../../commands/sessions/prune.js';
import { sessionsSlim } from '../../../commands/sessions/slim.js';
import { keepingIndex } from '../../../core/history/space/index-writes.js';
import { deferringMerges } from '../../../core/history/space/interim-merge.js';
import { readSchema } from '../../../core/history/store/schema.js';
import { levelsOf, withSetting } from '../../../core/sqlite/fts.js';
import { indexMerger } from '../../../core/sqlite/merge.js';
import { Writer } from '../../../core/sqlite/writer.js';
import { output, parts, picture, rootWith } from '../../support/bulk.js';
import { contextAt, scratch } from '../../support/root.js';
import {
  buildStore,
  execute,
  integrityProblems,
  layoutOf,
  oldAndNew,
  runJob,
  sessionIds,
  withStore,
} from '../../support/store.js';
import { startOwner } from '../../support/store-owner.js';

test.each(['compact', 'legacy'])(
  "an image that the owner's older SQLite indexed leaves a %s index sound",
  async (layout) => {
    const root = scratch();
    const path = buildStore(root, { sessions: oldAndNew(2, 1, 3), layout });
    const owner = await startOwner(path);
    // Longer than all other text, so that subtracting its tokens would take the total below zero.
    await owner.run(`db.execute("INSERT INTO messages (session_id, role, content, timestamp) VALUES ('old-1', 'user', ?, 1)",
    ('\\0json:' + os.urandom(20000).hex(),))`);

    expect((await runJob(sessionsPrune, contextAt(root))).outcome).toBe('done');
    expect(sessionIds(path)).toEqual(['new-0']);
    expect(integrityProblems(path)).toEqual([]);
  },
);

test("a slimmed picture's index entries stay deleted when the owner's older SQLite deletes it", async () => {
  const INDEX = 'messages_fts_trigram';
  const tell = (command, value) => `INSERT INTO ${INDEX} (${INDEX}, rank) VALUES ('${command}', ${value})`;
  const { path, ask } = rootWith(
    { sessions: oldAndNew(1, 40) },
    { 'config.yaml': 'sessions: {vacuum_after_prune: false}' },
  );
  const owner = await startOwner(path);
  await owner.run(`db.execute("""INSERT INTO messages (session_id, role, content, tool_name, timestamp)
    VALUES ('old-0', 'user', ?, 'vision', 1.6e9)""", (${JSON.stringify(parts(picture(1, 30_000)))},))`);
  await owner.sql(tell('merge', -100_000));

  const { data } = await runJob(sessionsSlim, ask({ values: { 'older-than': '30d' } }));
  expect(data.pictures).toBe(1);
  // Ours merges the newer segments, and leaves out the large one that holds the first entries.
  execute(path, `${tell('usermerge', 2)}; ${tell('merge', 1000)}`);
  // The owner's does the same, after its delete.
  await owner.sql("DELETE FROM messages WHERE tool_name = 'vision'");
  await owner.sql("INSERT INTO messages (session_id, role, content, timestamp) VALUES ('old-0', 'user', 'hello', 1)");
  await owner.sql(tell('merge', 1000));
  expect(integrityProblems(path)).toEqual([]);
});

test.each(['compact', 'legacy'])('however large an update is, a %s index gets it in one segment', (layout) => {
  const messages = [1, 2, 3].map((seed) => ({ content: output(seed, 400_000) }));
  const path = buildStore(scratch(), { sessions: [{ id: 'a', messages }], layout });
  withStore(path, (db) => {
    const schema = readSchema(db);
    for (const { name } of schema.indexes) db.exec(`INSERT INTO ${name} (${name}) VALUES ('optimize')`);
    const update = () => db.exec('UPDATE messages SET content = substr(content, 9)');
    db.transaction(() =>
      withSetting(db, schema.indexes, ['automerge', 0], () => keepingIndex({ db, schema }, [1, 2, 3], update)),
    )();
    for (const { name } of schema.indexes)
      expect(db.prepare(`SELECT count(DISTINCT segid) FROM ${name}_idx`).pluck().get()).toBe(2);
  });
});

describe('with automerge off for a transaction', () => {
  const INDEX = 'messages_fts';
  const ADD = "INSERT INTO messages (session_id, role, content, timestamp) VALUES ('new-0', 'user', ?, 1)";
  /** Enough words for FTS5 to merge of its own accord after a few such messages. */
  const words = (n) => Array.from({ length: 20_000 }, (_, k) => `w${n}x${k}`).join(' ');
  let writer;
  afterEach(() => writer.close());

  function setUp(sql, inUse = false) {
    const path = buildStore(scratch(), { sessions: oldAndNew(1, 1, 1), sql });
    writer = new Writer(path, { mayBeInUse: () => inUse });
    return path;
  }

  const mostSegments = () => Math.max(...levelsOf(writer.db, INDEX).map(({ segments }) => segments));
  const unmerged = (write) =>
    writer.transaction(() => withSetting(writer.db, [{ name: INDEX }], ['automerge', 0], write));

  test('segments gather until a merge is asked for, and the owner still merges of its own accord', async () => {
    const path = setUp();
    const owner = await startOwner(path);
    for (let n = 0; n < 9; n++) await unmerged(() => writer.db.prepare(ADD).run(words(n)));
    expect(mostSegments()).toBeGreaterThanOrEqual(9);
    await indexMerger(writer, INDEX)('crowded', async () => {});
    expect(mostSegments()).toBeLessThan(4);

    await owner.run(`for n in range(9): db.execute("${ADD}", (' '.join('o%dx%d' % (n, k) for k in range(20000)),))`);
    expect(mostSegments()).toBeLessThan(8);
    expect(integrityProblems(path)).toEqual([]);
  });

  test('a level that is not crowded is left as it is', async () => {
    setUp();
    while (mostSegments() < 7) await unmerged(() => writer.db.prepare(ADD).run('hello'));
    await indexMerger(writer, INDEX)('crowded', async () => {});
    expect(mostSegments()).toBe(7);
  });

  test.each([
    ['put off beside an owner, even an idle one', true],
    ['left to FTS5 with no other process', false],
  ])('merging during a batch is %s', async (_, inUse) => {
    setUp(undefined, inUse);
    const maintenance = { db: writer.db, schema: { indexes: [{ name: INDEX }] }, writer };
    for (let n = 0; n < 9; n++)
      await writer.transaction(() => deferringMerges(maintenance, () => writer.db.prepare(ADD).run(words(n))));
    expect(mostSegments() >= 9).toBe(inUse);
  });

  test("a whole merge of two segments is not stalled by the owner's commits", async () => {
    const path = setUp();
    const owner = await startOwner(path);
    await unmerged(() => {
      for (let n = 0; n < 4; n++) writer.db.prepare(ADD).run(words(n));
      writer.db.exec(`INSERT INTO ${INDEX} (${INDEX}) VALUES ('optimize')`);
    });
    await unmerged(() => writer.db.prepare(ADD).run('hello'));
    let commits = 0;
    await indexMerger(writer, INDEX)('all', async () => {
      while (commits++ < 3) await owner.run(`db.execute("${ADD}", ('hello',))`);
    });
    expect(commits).toBeGreaterThan(0);
    expect(levelsOf(writer.db, INDEX).filter(({ merging }) => merging > 0)).toEqual([]);
  });

  test.each([
    ['no setting', undefined],
    ['a setting of its own', `INSERT INTO ${INDEX} (${INDEX}, rank) VALUES ('automerge', 7)`],
  ])('an index with %s ends as it began, whether the write commits or fails', async (_, sql) => {
    const path = setUp(sql);
    const before = layoutOf(path);
    await unmerged(() => writer.db.prepare(ADD).run('hello'));
    expect(layoutOf(path)).toEqual(before);
    await expect(unmerged(() => writer.db.exec('DELETE FROM nowhere'))).rejects.toHaveProperty('code', 'SQLITE_ERROR');
    expect(layoutOf(path)).toEqual(before);
  });
});
