import { execFileSync } from 'node:child_process';
import { randomBytes } from 'node:crypto';
import {
  appendFileSync,
  existsSync,
  readFileSync,
  rmSync,
  statSync,
  truncateSync,
  utimesSync,
  writeFileSync,
} from 'node:fs';
import { dirname, join } from 'node:path';
import { gzipSync } from 'node:zlib';
import { sessionsExport, sessionsList } from '../../../../commands/sessions/list.js';
import { sessionsPrune } from '../../../../commands/sessions/prune.js';
import { sessionsRestore } from '../../../../commands/sessions/restore.js';
import { sessionsSlim } from '../../../../commands/sessions/slim.js';
import { trashCleaner } from '../../../../core/history/trash/cleaner.js';
import { readParts } from '../../../../core/history/trash/format.js';
import { Writer } from '../../../../core/sqlite/writer.js';
import { DAY } from '../../../../core/units.js';
import { output, said as text } from '../../../support/bulk.js';
import { contextAt, scratch, writeFiles } from '../../../support/root.js';
import { autoPruneJob, ruleJob } from '../../../support/rules.js';
import {
  buildStore,
  chain,
  daysAgo,
  dump,
  execute,
  integrityProblems,
  oldAndNew,
  query,
  runJob,
  sessionIds,
} from '../../../support/store.js';
import { startOwner } from '../../../support/store-owner.js';
import { addNewestRules, listTrash, trashPaths } from '../../../support/trash.js';

const JOB = '0123abcd';

function setUp(store, files = {}) {
  const root = writeFiles(scratch(), files);
  const path = buildStore(root, store);
  const context = contextAt(root, { jobId: JOB });
  return {
    root,
    path,
    context,
    trash: (overrides = {}) => runJob(sessionsPrune, { ...context, flags: ['trash'], ...overrides }),
    restore: (...args) => runJob(sessionsRestore, { ...context, args, values: args.length > 0 ? {} : { job: JOB } }),
    listed: () => listTrash(context.settings, context.profile).conversations.map(({ id }) => id),
  };
}

/** Lets a job make some transactions and fails all later ones, so that it cannot tidy up either. */
async function interrupted(transactions, job) {
  const { transaction } = Writer.prototype;
  let left = transactions;
  Writer.prototype.transaction = function (body) {
    return left-- > 0 ? transaction.call(this, body) : Promise.reject(new Error('interrupted'));
  };
  try {
    expect(text(await job())).toContain('interrupted');
  } finally {
    Writer.prototype.transaction = transaction;
  }
}

describe('a conversation that is left half in the store', () => {
  const big = () => {
    const made = setUp({ sessions: [{ id: 'big', messages: 300 }] });
    return { ...made, left: () => query(made.path, 'SELECT count(*) FROM messages')[0] };
  };

  test('by a delete for good is told of by list and export, and restore puts it back', async () => {
    const { root, context, restore, left } = big();
    await interrupted(2, () => runJob(sessionsPrune, { ...context, flags: ['for-good'] }));
    expect(left()).toBeLessThan(300);
    const exported = await sessionsExport.run({ ...context, values: { output: join(root, 'out.jsonl') } });
    expect(exported.outcome).toBe('partial');
    for (const reply of [exported, await sessionsList.run(context)])
      expect(text(reply)).toContain('sessions restore big');
    const reply = await restore('big');
    expect(reply.outcome).toBe('done');
    expect(text(reply)).toMatch(/^Put back whole/);
    expect(left()).toBe(300);
    expect(text(await sessionsList.run(context))).not.toContain('may lack');
  });

  test('by a restore keeps its copy from expiring, and the upkeep finishes it', async () => {
    const { root, context, trash, restore, left } = big();
    await trash();
    await interrupted(1, restore);
    expect(left()).toBeLessThan(300);
    expect((await trashCleaner.plan(context, {})).candidates).toMatchObject([{ verdict: 'keep' }]);
    const later = { ...context, now: () => Date.now() + 400 * DAY };
    await runJob(ruleJob('mend'), later);
    expect(left()).toBe(300);
    expect((await ruleJob('mend').plan(later)).plan).toBeUndefined();
    await runJob(ruleJob('trash'), later);
    expect(trashPaths(root)).toEqual([]);
  });

  test('by a second restore is finished by running that again', async () => {
    const { path, trash, restore, left } = big();
    await trash();
    await restore();
    // As Hermes's own delete does.
    execute(path, 'DELETE FROM messages; DELETE FROM sessions');
    await interrupted(1, restore);
    expect(left()).toBeLessThan(300);
    await restore();
    expect(left()).toBe(300);
    expect(query(path, 'SELECT message_count FROM sessions')).toEqual([300]);
  });
});

test('a conversation comes back whole by any of its ids, pinned, with its files, and only once', async () => {
  const files = {
    'sessions/part1.jsonl': `\uFEFF${'é'.repeat(1_400_001)}`,
    'sessions/request_dump_part2_20260101_000000_000123.json': randomBytes(700_000),
    'sessions/part2.json': '',
  };
  const sessions = [...chain({ id: 'part1', title: 'Été' }, { id: 'part2' }), { id: 'other' }];
  const { root, path, trash, restore, listed } = setUp({ sessions }, files);
  const before = dump(path, ['pinned']);
  const receipt = await trash();
  expect(receipt.data).toMatchObject({ removed: 3, files: 3 });
  expect(receipt.offers).toEqual([{ label: 'Undo', argv: ['sessions', 'restore', '--job', JOB] }]);
  expect(listed().sort()).toEqual(['other', 'part2']);

  const reply = await restore('PART');
  expect(reply.data).toMatchObject({ restored: 1, filesRestored: 3 });
  expect(text(reply)).toMatch(/Été.*pinned, so no prune/s);
  expect(query(path, 'SELECT id FROM sessions WHERE pinned ORDER BY 1')).toEqual(['part1', 'part2']);
  for (const [name, content] of Object.entries(files)) {
    expect(readFileSync(join(root, name)).equals(Buffer.from(content))).toBe(true);
  }
  expect(listed()).toEqual(['other']);

  await restore();
  expect(dump(path, ['pinned'])).toEqual(before);
  expect(integrityProblems(path)).toEqual([]);
  expect(text(await restore())).toContain('back already');
  execute(path, 'DELETE FROM messages WHERE id = 2');
  expect(listed()).toEqual(['part2']);
  await restore();
  expect(dump(path, ['pinned'])).toEqual(before);
});

test('the file is for its owner only, and zcat reads it as JSON Lines', async () => {
  const { root, trash } = setUp({ sessions: [{ id: 'a', messages: [{ content: 'hello' }] }, ...oldAndNew(5, 0)] });
  await trash();
  const [file] = trashPaths(root);
  expect(statSync(file).mode & 0o777).toBe(0o600);
  expect(statSync(dirname(file)).mode & 0o777).toBe(0o700);
  const lines = execFileSync('zcat', [file], { encoding: 'utf8' }).trimEnd().split('\n').map(JSON.parse);
  expect(lines[0].version).toBe(1);
  expect(lines.filter(({ table }) => table === 'messages')).toHaveLength(151);
  expect(lines.find(({ row }) => row?.session_id === 'a').row.content).toBe('hello');
});

test('a file of format 1 still restores', async () => {
  const { root, path, restore } = setUp({});
  const row = (table, values) => `${JSON.stringify({ table, row: values })}\n`;
  const lines =
    row('sessions', { id: 'a', source: 'cli', parent_session_id: null, started_at: 1 }) +
    row('messages', { id: 7, session_id: 'a', role: 'user', content: { hex: '00FF' }, timestamp: 2 });
  const piece = { id: 'a', ids: ['a'], title: null, source: 'cli', lastActiveAt: 2000, bytes: 9, sessions: 1 };
  const pieces = [{ ...piece, number: 0, last: true, newestMessage: 7, lines: [0, lines.length] }];
  const [list, body] = [gzipSync(`${JSON.stringify({ version: 1, pieces })}\n`).subarray(10), gzipSync(lines)];
  const header = Buffer.from('1f8b08040000000000ff0c00484b08000000000000000000', 'hex');
  header.writeUInt32LE(24 + list.length, 16);
  header.writeUInt32LE(body.length, 20);
  writeFiles(root, {
    [`keeper/trash/default/20260101T000000000Z-${JOB}-prune.jsonl.gz`]: Buffer.concat([header, list, body]),
  });
  await restore('a');
  expect(query(path, 'SELECT id || quote(content) FROM messages')).toEqual(["7X'00FF'"]);
});

describe('into a store that has changed since', () => {
  test('new columns get their defaults, and a title that was taken gets a suffix', async () => {
    const { path, trash, restore } = setUp({ sessions: [{ id: 'a', title: 'Trip' }] });
    await trash();
    execute(
      path,
      "ALTER TABLE sessions ADD mood TEXT NOT NULL DEFAULT 'calm'; INSERT INTO sessions (id, source, started_at, title) VALUES ('b', 'cli', 1, 'Trip')",
    );
    addNewestRules(path);
    expect(text(await restore('a'))).toContain('(restored)');
    expect(query(path, 'SELECT title || mood FROM sessions ORDER BY id')).toEqual(['Trip (restored)calm', 'Tripcalm']);
    expect(query(path, 'SELECT count(message_uid) FROM messages')).toEqual([3]);
  });

  test('a chat that was emptied twice, and went on, gets all its messages and their count', async () => {
    const { path, context, trash, restore } = setUp({ sessions: [{ id: 'chat', source: 'telegram', open: true }] });
    const say = (days) =>
      execute(
        path,
        `INSERT INTO messages (session_id, role, content, timestamp) VALUES ('chat', 'user', 'more', ${daysAgo(days)});
        UPDATE sessions SET message_count = message_count + 1`,
      );
    await trash({ flags: ['trash', 'include-open'] });
    say(100);
    await trash({ flags: ['trash', 'include-open'], jobId: 'ffffffff' });
    say(0);
    await runJob(sessionsRestore, { ...context, args: ['chat'], appliesAtOnce: true });
    await restore('chat');
    expect(query(path, 'SELECT id FROM messages ORDER BY id')).toEqual([1, 2, 3, 4, 5]);
    expect(query(path, 'SELECT message_count FROM sessions WHERE ended_at IS NULL')).toEqual([5]);
  });

  test('in a new store whose messages have taken its ids, it gets new ones, in order and with every twin', async () => {
    const { root, path, context, trash, restore } = setUp({ sessions: [{ id: 'a', messages: 200 }] });
    // Compaction adds active copies that keep their old times.
    execute(
      path,
      `UPDATE messages SET active = 0;
      INSERT INTO messages (session_id, role, content, timestamp) SELECT session_id, role, content, timestamp FROM messages WHERE id % 2`,
    );
    addNewestRules(path);
    execute(path, 'UPDATE messages SET compacted = 1 WHERE active = 0');
    const said = () =>
      query(
        path,
        `SELECT active || (SELECT count(*) FROM messages WHERE session_id = 'a' AND id < m.display_order) || content
        FROM messages AS m WHERE session_id = 'a' ORDER BY id`,
      );
    const before = said();
    await trash();
    for (const suffix of ['', '-wal', '-shm']) rmSync(path + suffix, { force: true });
    addNewestRules(buildStore(root, { sessions: [{ id: 'b', age: 1 }] }));
    await interrupted(3, () => runJob(sessionsRestore, { ...context, args: ['a'] }));
    execute(path, "INSERT INTO messages (session_id, role, timestamp) VALUES ('b', 'user', 1)");
    await restore('a');
    expect(said()).toEqual(before);
    expect(query(path, "SELECT count(*) FROM messages WHERE session_id = 'b'")).toEqual([4]);
    expect(integrityProblems(path)).toEqual([]);
  });

  test('in a new, empty store, a message that Hermes writes meanwhile takes none of its ids', async () => {
    const { root, path, trash, restore } = setUp({ sessions: [{ id: 'a', messages: 200 }] });
    await trash();
    for (const suffix of ['', '-wal', '-shm']) rmSync(path + suffix, { force: true });
    buildStore(root, { sessions: [{ id: 'b', messages: 0 }] });
    await interrupted(2, restore);
    execute(path, "INSERT INTO messages (session_id, role, timestamp) VALUES ('b', 'user', 1)");
    await restore();
    expect(query(path, 'SELECT max(id) FROM messages GROUP BY session_id ORDER BY session_id')).toEqual([200, 201]);
    expect(query(path, 'SELECT count(*) FROM messages')).toEqual([201]);
  });

  test('a transcript whose name has been taken comes back beside the newer file', async () => {
    const { root, trash, restore } = setUp(
      { sessions: [{ id: 'a' }] },
      { 'sessions/a.jsonl': 'old', 'sessions/a.json': 'same' },
    );
    await trash();
    writeFiles(root, { 'sessions/a.jsonl': 'new', 'sessions/a.json': 'same' });
    expect((await restore('a')).data).toMatchObject({ filesRestored: 1, filesRenamed: 1 });
    expect(readFileSync(join(root, 'sessions/a.jsonl'), 'utf8')).toBe('new');
    expect(readFileSync(join(root, `sessions/a.jsonl.restored-${JOB}`), 'utf8')).toBe('old');
  });

  describe('the originals of a slimmed chat', () => {
    async function slimmed() {
      const messages = [1, 2, 3].map((n) => ({ role: 'tool', content: output(n, 20_000) }));
      const made = setUp({ sessions: [{ id: 'chat', source: 'telegram', open: true, messages }] });
      await runJob(sessionsSlim, { ...made.context, flags: ['trash'], values: { 'older-than': '30d' } });
      const contents = () => query(made.path, 'SELECT content FROM messages ORDER BY id');
      return { ...made, contents, originals: messages.map(({ content }) => content) };
    }

    test('go back after Hermes has rewritten it under new ids', async () => {
      const { path, restore, listed, contents, originals } = await slimmed();
      execute(
        path,
        `INSERT INTO messages (session_id, role, content, timestamp) SELECT session_id, role, content, 5 FROM messages;
        DELETE FROM messages WHERE id <= 3`,
      );
      expect((await restore()).outcome).toBe('done');
      expect(contents()).toEqual(originals);
      expect(listed()).toEqual([]);
    });

    test('stay in the trash while their messages are gone, and the reply says so', async () => {
      const { path, trash, restore, listed, contents, originals } = await slimmed();
      await trash({ flags: ['trash', 'include-open'], jobId: 'ffffffff' });
      execute(
        path,
        `INSERT INTO messages (session_id, role, content, timestamp) VALUES ('chat', 'user', 'hi', ${daysAgo(0)})`,
      );
      expect(await restore()).toMatchObject({ outcome: 'failed', data: { absent: ['chat'] } });
      expect(listed()).toEqual(['chat', 'chat']);
      await restore('chat');
      expect(contents()).toEqual([...originals, 'hi']);
    });
  });

  test.each([
    ['parent', 'branch'],
    ['branch', 'parent'],
  ])('a branch has its parent again after restoring the %s and then the %s', async (...ids) => {
    const sessions = [
      { id: 'parent', messages: 200 },
      { id: 'branch', parent_session_id: 'parent' },
    ];
    const { path, trash, restore } = setUp({ sessions });
    await trash();
    for (const id of ids) await restore(id);
    expect(query(path, "SELECT parent_session_id FROM sessions WHERE id = 'branch'")).toEqual(['parent']);
  });

  test.each([
    [16, 'true', /ignores pins, and will take it again/],
    [26, 'true', /ignores pins, and will take it again/],
    [26, 'false', /pinned, so no prune of ours takes it again/],
  ])('at schema %d with auto_prune %s, it says that Hermes may prune it anyway', async (version, on, warning) => {
    const { trash, restore } = setUp(
      { sessions: [{ id: 'a' }], version },
      { 'config.yaml': `sessions: {auto_prune: ${on}}` },
    );
    await trash();
    expect(text(await restore('a'))).toMatch(warning);
  });

  test('where Hermes has no pins, no rule of ours takes it again', async () => {
    const { path, context, trash, restore } = setUp(
      { sessions: [{ id: 'a' }], version: 16 },
      { 'keeper/rules.yaml': 'sessions: {cli: 7d}' },
    );
    await trash();
    await restore('a');
    await runJob(ruleJob('sessions'), context);
    expect(sessionIds(path)).toEqual(['a']);
  });
});

test.each(['compact', 'legacy'])("a picture comes back in a %s index as the owner's SQLite had it", async (layout) => {
  const { path, trash, restore } = setUp({ sessions: oldAndNew(2, 1, 3), layout });
  const owner = await startOwner(path);
  await owner.run(`db.execute("INSERT INTO messages (session_id, role, content, timestamp) VALUES ('old-1', 'user', ?, 1)",
    ('\\0json:' + os.urandom(20000).hex(),))`);
  await trash();
  await restore();
  expect(integrityProblems(path)).toEqual([]);
  await owner.sql('DELETE FROM messages');
  expect(integrityProblems(path)).toEqual([]);
});

test('what changes between its copy and its delete is copied again', async () => {
  const files = { 'sessions/a.jsonl': 'first' };
  const { root, path, context, restore } = setUp({ sessions: [{ id: 'a' }] }, files);
  const { plan } = await sessionsPrune.plan({ ...context, flags: ['trash'] });
  let edits = 0;
  // The job yields once between syncing a copy and taking the lock.
  const progress = ({ step }) => {
    if (!step.startsWith('Deleting')) return;
    setImmediate(() =>
      ++edits === 1
        ? execute(path, "UPDATE messages SET content = 'edited' WHERE id = 1")
        : appendFileSync(join(root, 'sessions/a.jsonl'), '!'),
    );
  };
  expect((await sessionsPrune.apply(plan, { ...context, progress })).data).toMatchObject({ removed: 1, files: 0 });
  expect(readFileSync(join(root, 'sessions/a.jsonl'), 'utf8')).toBe('first!');
  await restore('a');
  expect(query(path, 'SELECT content FROM messages WHERE id = 1')).toEqual(['edited']);
});

describe('damage', () => {
  const flip = (file, at) => writeFileSync(file, readFileSync(file).fill(0x55, at, at + 8));
  test.each([
    ['in its rows', (file, { offset }) => flip(file, offset + 30)],
    ['in its list', (file, { offset }) => flip(file, offset - 30)],
    ['in a length', (file) => flip(file, 16)],
  ])('%s spoils one conversation, which is not half restored, and no other', async (_, damage) => {
    const { root, path, trash, restore } = setUp({
      sessions: [
        { id: 'big', messages: 200 },
        { id: 'big2', messages: 200 },
      ],
    });
    await trash();
    const [file] = trashPaths(root);
    damage(file, [...readParts(file)][0].place);
    const reply = await restore();
    expect(reply.outcome).toBe('partial');
    expect(text(reply)).toMatch(/The trash file .* is damaged/);
    expect(query(path, 'SELECT session_id || count(*) FROM messages GROUP BY session_id')).toEqual(['big2200']);
    expect((await restore('big')).outcome).toBe('failed');
  });

  test.each([0, 40])("a file cut to %d bytes is named, and another job's file still restores", async (length) => {
    const { root, path, context, trash, restore } = setUp({ sessions: [{ id: 'a' }, { id: 'b', source: 'cron' }] });
    await trash({ values: { source: 'cli' } });
    await trash({ jobId: 'ffffffff' });
    truncateSync(trashPaths(root)[0], length);
    await expect(restore('a')).rejects.toThrow('is damaged');
    expect((await restore()).outcome).toBe('failed');
    expect((await restore('b')).outcome).toBe('done');
    expect(sessionIds(path)).toEqual(['b']);
    expect(listTrash(context.settings, context.profile).problems).toHaveLength(1);
  });
});

test.each([
  [{}, 'Give the ids'],
  [{ args: ['a'], values: { job: JOB } }, 'Give the ids'],
  [{ values: { job: '../x' } }, '--job takes'],
  [{ values: { job: 'ffffffff' } }, 'nothing from job'],
  [{ args: ['old'] }, 'Type more'],
  [{ args: ['none'] }, 'No conversation in the trash'],
  [{ args: [' '] }, 'Give the id'],
])('restoring %j is a usage error', async (input, message) => {
  const { context, trash } = setUp({ sessions: oldAndNew(2, 0, 1) });
  await trash();
  const error = { name: 'UsageError', message: expect.stringContaining(message) };
  await expect(sessionsRestore.plan({ ...context, ...input })).rejects.toMatchObject(error);
});

describe('who gets a copy', () => {
  const rules = (value) => (value ? { 'keeper/rules.yaml': `trash: ${value}` } : {});
  test.each([
    [undefined, ['Move to trash', 'Delete for good']],
    ['off', ['Delete for good']],
  ])('with the trash rule %s, a plan offers %j, and the first is what happens', async (rule, labels) => {
    const { context, listed } = setUp({ sessions: [{ id: 'a' }] }, rules(rule));
    const { plan, choices } = await sessionsPrune.plan(context);
    expect(choices.map(({ label }) => label)).toEqual(labels);
    await sessionsPrune.apply(plan, { ...context, flags: choices[0].flags });
    expect(listed()).toEqual(rule ? [] : ['a']);
  });

  test.each([
    [undefined, ['a']],
    ['off', []],
    ['7d', ['a']],
  ])('with the trash rule %s, auto-prune keeps %j', async (rule, ids) => {
    const { context, listed } = setUp(
      { sessions: [{ id: 'a' }] },
      { ...rules(rule), 'config.yaml': 'sessions: {auto_prune: true}' },
    );
    expect((await runJob(autoPruneJob, { ...context, unattended: true })).data.removed).toBe(1);
    expect(listed()).toEqual(ids);
  });

  test.each([
    [undefined, 29, true],
    [undefined, 31, false],
    ['60d', 31, true],
    ['2d', 3, false],
    ['[', 400, true],
  ])('with the trash rule %s, a copy of %d days is kept: %j', async (rule, days, kept) => {
    const { root, context, trash } = setUp({ sessions: [{ id: 'a' }] });
    await trash();
    writeFiles(root, { ...rules(rule), 'keeper/trash/default/notes.jsonl.gz': 'mine' });
    await runJob(ruleJob('trash'), { ...context, now: () => Date.now() + days * DAY });
    expect(trashPaths(root)).toHaveLength(kept ? 2 : 1);
  });

  test('the trash can be in another folder, and its cleaner leaves an unfinished file', async () => {
    const { root, context, trash } = setUp({ sessions: [{ id: 'a' }] });
    context.settings.trashDir = join(scratch(), 'deep', 'trash');
    await trash();
    expect(existsSync(join(root, 'keeper/trash'))).toBe(false);
    const open = join(context.settings.trashDir, 'default', `20200101T000000000Z-${JOB}-prune.open.jsonl.gz`);
    writeFileSync(open, 'x');
    utimesSync(open, 1, 1);
    const receipt = await trashCleaner.apply(await trashCleaner.plan(context, {}), context);
    expect(receipt.done).toHaveLength(1);
    expect(existsSync(open)).toBe(true);
  });
});

test("a restore leaves one copy in each index, so that an older SQLite's next delete is not undone", async () => {
  const { path, trash, restore } = setUp(
    { sessions: oldAndNew(1, 40) },
    { 'config.yaml': 'sessions: {vacuum_after_prune: false}' },
  );
  await trash();
  await restore();
  for (const index of ['messages_fts', 'messages_fts_trigram'])
    expect(query(path, `SELECT count(DISTINCT segid) FROM ${index}_idx`)).toEqual([1]);
  const owner = await startOwner(path);
  await owner.sql("DELETE FROM messages WHERE session_id = 'old-0'");
  await owner.sql("INSERT INTO messages_fts (messages_fts, rank) VALUES ('merge', -1000)");
  expect(integrityProblems(path)).toEqual([]);
});
