import { execFileSync } from 'node:child_process';
import { createHash } from 'node:crypto';
import { existsSync, mkdirSync, readdirSync, symlinkSync } from 'node:fs';
import { join } from 'node:path';
import { sessionsPrune } from '../../../../commands/sessions/prune.js';
import { batchPicker } from '../../../../core/history/prune/batch.js';
import { rechecker } from '../../../../core/history/store/chains.js';
import { readStore } from '../../../../core/history/store/store.js';
import { describeWith } from '../../../support/needs.js';
import { contextAt, scratch, writeFiles } from '../../../support/root.js';
import {
  buildStore,
  chain,
  daysAgo,
  execute,
  integrityProblems,
  oldAndNew,
  query,
  dump as rowsOf,
  runJob,
  sessionIds,
  withStore,
} from '../../../support/store.js';
import { compactIndex } from '../../../support/store-schema.js';
import { listTrash } from '../../../support/trash.js';

function setUp(store, files = {}) {
  const root = writeFiles(scratch(), files);
  return { root, path: buildStore(root, store), context: contextAt(root) };
}

const withMessages = (path) => query(path, 'SELECT DISTINCT session_id FROM messages ORDER BY 1');
const named = (...ids) => ids.map((id) => ({ id }));

test('what belongs to a deleted session goes with it, and its other children are detached', async () => {
  const { path, context } = setUp({
    sessions: [
      { id: 'old', system_prompt_hash: 'own', tool_names: 'own-tools' },
      { id: 'old-too', system_prompt_hash: 'shared', tool_names: 'shared-tools' },
      { id: 'child', age: 1, parent_session_id: 'old', system_prompt_hash: 'shared', tool_names: 'shared-tools' },
    ],
    sql: `INSERT INTO system_prompts VALUES ('own', ''), ('own-tools', ''), ('shared', ''), ('shared-tools', '');
      INSERT INTO telegram_dm_topic_bindings VALUES ('1', 'old'); INSERT INTO session_model_usage VALUES ('old', 'm')`,
  });
  await runJob(sessionsPrune, context);
  expect(query(path, "SELECT id || ifnull(parent_session_id, '') FROM sessions")).toEqual(['child']);
  expect(query(path, 'SELECT hash FROM system_prompts ORDER BY 1')).toEqual(['shared', 'shared-tools']);
  expect(integrityProblems(path)).toEqual([]);
});

test.each([
  ['a ledger row', "INSERT INTO session_admissions VALUES ('tip', 'terminal', '')"],
  ['a route', `INSERT INTO gateway_routing VALUES ('k', '{"session_id": "tip"}')`],
  ['a local policy', `INSERT INTO state_meta VALUES ('gateway.local_policy.v1:tip', '{"session_id": "tip"}')`],
  [
    'a row in an unknown table',
    "CREATE TABLE notes (s REFERENCES sessions ON DELETE CASCADE); INSERT INTO notes VALUES ('tip')",
  ],
])('a conversation with %s is emptied, once', async (_, sql) => {
  const sessions = [...chain({ id: 'root' }, { id: 'tip', tool_call_count: 2 }), { id: 'plain' }];
  const { root, path, context } = setUp({ sessions, sql }, { 'sessions/tip.jsonl': '' });
  expect((await runJob(sessionsPrune, context)).data).toMatchObject({ deleted: 1, emptied: 2, removed: 3 });
  expect(sessionIds(path)).toEqual(['root', 'tip']);
  expect(withMessages(path)).toEqual([]);
  expect(query(path, 'SELECT message_count + tool_call_count FROM sessions')).toEqual([0, 0]);
  expect(readdirSync(join(root, 'sessions'))).toEqual([]);
  expect((await sessionsPrune.plan(context)).plan).toBeUndefined();
});

test('an id is not mistaken for the part of it before a NUL', async () => {
  const { path, context } = setUp({ sessions: [{ id: 'a', age: 1, messages: 0 }, { id: 'a\0b' }] });
  await runJob(sessionsPrune, context);
  expect(sessionIds(path)).toEqual(['a']);
  expect(withMessages(path)).toEqual([]);
});

test('a batch is filled by the work of deleting, in which text that no index holds counts for little', async () => {
  const some = (prefix, role) =>
    Array.from({ length: 10 }, (_, n) => ({ id: prefix + n, messages: [{ role, content: 'word '.repeat(20_000) }] }));
  const [output, chat] = [some('output', 'tool'), some('chat', 'user')];
  const { context } = setUp({ sessions: [...output, ...chat] });
  const taken = await readStore(context.profile, (store) => {
    const pick = batchPicker(store, rechecker(store, { sql: 'NULL', values: {} }, context));
    return [output, chat].map(
      (sessions) =>
        pick(
          sessions.map(({ id }) => [id]),
          { cost: 200_000, bytes: 4_000_000 },
          new Set(),
        ).shares.length,
    );
  });
  expect(taken).toEqual([10, 1]);
});

describe('after the plan', () => {
  const continuation = `UPDATE sessions SET end_reason = 'compression' WHERE id = 'tip';
    INSERT INTO sessions (id, source, started_at, parent_session_id) VALUES ('next', 'cli', ${daysAgo(0)}, 'tip')`;
  test.each([
    ['resumed', "UPDATE sessions SET ended_at = NULL WHERE id = 'tip'"],
    ['pinned', "UPDATE sessions SET pinned = 1 WHERE id = 'root'"],
    ['leased', `INSERT INTO session_turn_leases VALUES ('root', '', ${daysAgo(-1)})`],
    ['continued', continuation],
    [
      'joined to a live chat',
      `INSERT INTO state_meta VALUES ('gateway.local_policy.v1:x', '{"lineage": ["tip", "new"]}')`,
    ],
  ])('a conversation that is %s is left whole', async (_, sql) => {
    const { path, context } = setUp({
      sessions: [{ id: 'other' }, ...chain(...named('root', 'tip')), { id: 'new', age: 1 }],
    });
    const { plan } = await sessionsPrune.plan(context);
    execute(path, sql);
    expect((await sessionsPrune.apply(plan, context)).data).toMatchObject({ deleted: 1, skipped: 1 });
    expect(withMessages(path)).toEqual(['new', 'root', 'tip']);
  });

  test('a local chat that takes in a planned session during the run keeps it', async () => {
    const policy = (id) =>
      `REPLACE INTO state_meta VALUES ('gateway.local_policy.v1:x', '{"lineage": ["${id}", "new-0"]}')`;
    const { path, context } = setUp({ sessions: oldAndNew(10, 2), sql: policy('new-1') });
    let batches = 0;
    context.progress = ({ step }) => step.startsWith('Deleting') && ++batches === 2 && execute(path, policy('old-9'));
    await runJob(sessionsPrune, context);
    expect(withMessages(path)).toEqual(['new-0', 'new-1', 'old-9']);
  });

  test('a session that has become eligible is not added', async () => {
    const { path, context } = setUp({ sessions: [{ id: 'a' }, { id: 'b', pinned: 1 }] });
    const { plan } = await sessionsPrune.plan(context);
    execute(path, 'UPDATE sessions SET pinned = 0');
    await sessionsPrune.apply(plan, context);
    expect(sessionIds(path)).toEqual(['b']);
  });
});

describe('a conversation too big for one batch', () => {
  const sessions = [
    ...chain({ id: 'root', started_at: daysAgo(1) }, { id: 'tip', messages: 300 }),
    ...chain({ id: 'next' }, { id: 'next2' }),
  ];
  function midway(act) {
    const made = setUp({ sessions });
    let batches = 0;
    made.context.progress = ({ step }) => step.startsWith('Deleting') && ++batches === 2 && act(made);
    return made;
  }

  test('is finished before a cancellation takes effect', async () => {
    const cancel = new AbortController();
    const { path, context } = midway(() => cancel.abort());
    const reply = await runJob(sessionsPrune, { ...context, signal: cancel.signal });
    expect(reply).toMatchObject({ outcome: 'partial', data: { deleted: 2, cutShort: [] } });
    expect(sessionIds(path)).toEqual(['next', 'next2']);
  });

  test.each(['for-good', 'trash'])(
    'with --%s, is put back whole if the job fails midway, and the next run takes it',
    async (flag) => {
      const { root, path, context } = midway(() => {
        throw new Error('failed');
      });
      const before = rowsOf(path);
      expect((await runJob(sessionsPrune, { ...context, flags: [flag] })).data).toMatchObject({
        putBack: ['tip'],
        cutShort: [],
        removed: 0,
      });
      expect(rowsOf(path)).toEqual(before);
      await runJob(sessionsPrune, contextAt(root));
      expect(sessionIds(path)).toEqual([]);
    },
  );

  test.each([[['for-good']], [['trash']], [['for-good', 'include-open']]])(
    'with flags %j, is put back whole if it is resumed midway',
    async (flags) => {
      const { root, path, context } = midway((made) => {
        expect(query(made.path, 'SELECT count(*) FROM messages')[0]).toBeLessThan(309);
        execute(made.path, "UPDATE sessions SET ended_at = NULL WHERE id = 'tip'");
      });
      const { messages } = rowsOf(path);
      const reply = await runJob(sessionsPrune, { ...context, flags });
      expect(reply).toMatchObject({ outcome: 'done', data: { putBack: ['tip'], skipped: 1, deleted: 2 } });
      expect(rowsOf(path).messages).toEqual(messages.slice(0, 303));
      expect(query(path, 'SELECT message_count + pinned FROM sessions ORDER BY id')).toEqual([3, 300]);
      expect(integrityProblems(path)).toEqual([]);
      const { conversations } = listTrash(context.settings, context.profile);
      expect(conversations.map(({ id }) => id)).toEqual(flags.includes('trash') ? ['next2'] : []);
      expect(readdirSync(join(root, 'keeper'), { recursive: true }).filter((name) => name.includes('.open'))).toEqual(
        [],
      );
    },
  );

  test('leaves no copy once it is deleted for good', async () => {
    const { root, context } = setUp({ sessions });
    await runJob(sessionsPrune, { ...context, flags: ['for-good'] });
    expect(readdirSync(join(root, 'keeper'), { recursive: true })).toEqual(['undo']);
  });
});

test('--include-open deletes idle runs, and empties an idle chat without closing it', async () => {
  const open = (id, source, age = 200) => ({ id, source, age, open: true });
  const { path, context } = setUp({
    sessions: [open('run', 'cron'), open('chat', 'telegram'), open('now', 'cron', 0)],
  });
  expect((await sessionsPrune.plan(context)).plan).toBeUndefined();
  const { data } = await runJob(sessionsPrune, { ...context, flags: ['include-open'] });
  expect(data).toMatchObject({ deleted: 1, emptied: 1 });
  expect(query(path, 'SELECT id FROM sessions WHERE ended_at IS NULL ORDER BY 1')).toEqual(['chat', 'now']);
  expect(withMessages(path)).toEqual(['now']);
});

test('--include-open leaves a session that was resumed after the plan, though it has no new message yet', async () => {
  const { path, context } = setUp({ sessions: [{ id: 'resumed' }, { id: 'idle', open: true }] });
  const { plan } = await sessionsPrune.plan({ ...context, flags: ['include-open'] });
  execute(path, "UPDATE sessions SET ended_at = NULL, end_reason = NULL WHERE id = 'resumed'");
  expect((await sessionsPrune.apply(plan, context)).data).toMatchObject({ deleted: 1, skipped: 1 });
  expect(withMessages(path)).toEqual(['resumed']);
});

test.each([
  ['in the store', `INSERT INTO gateway_routing VALUES ('k', '{"session_id": "a"}')`, '', ['a']],
  ['in sessions.json', '', '{"_note": "text", "k": {"session_id": "a"}}', ['a']],
  ['that cannot be read', '', '{"k": ', ['a', 'b']],
])('with no ledger, --include-open keeps the row of an open session with a route %s', async (_, sql, routes, kept) => {
  const sessions = [
    { id: 'a', open: true },
    { id: 'b', open: true },
  ];
  const { path, context } = setUp({ sessions, sql, version: 26 }, { 'sessions/sessions.json': routes });
  await runJob(sessionsPrune, { ...context, flags: ['include-open'] });
  expect(sessionIds(path)).toEqual(kept);
  expect(withMessages(path)).toEqual([]);
});

describe('transcript files', () => {
  const dump = (id) => `request_dump_${id}_20260101_120000_123456.json`;
  const inSessions = (names) => Object.fromEntries(names.map((name) => [`sessions/${name}`, 'x']));

  test('go by exact id, whatever the id holds', async () => {
    const odd = `session_x_y_${createHash('sha256').update('x:y').digest('hex').slice(0, 12)}.json`;
    const going = ['a.json', 'a.jsonl', 'session_a.json', dump('a'), odd, '*.jsonl'];
    const staying = ['a_b.jsonl', dump('a_b'), 'sessions.json', 'session_c.json', 'a.json.bak'];
    const sessions = [
      ...named('a', 'c', 'x:y', '*', '../secret', 'sessions'),
      { id: 'a_b', age: 1 },
      { id: 'session_c', age: 1 },
    ];
    const { root, context } = setUp({ sessions }, { ...inSessions([...going, ...staying]), 'secret.json': 'x' });
    expect((await runJob(sessionsPrune, context)).data).toMatchObject({ deleted: 6, files: going.length });
    expect(readdirSync(join(root, 'sessions')).sort()).toEqual(staying.sort());
    expect(existsSync(join(root, 'secret.json'))).toBe(true);
  });

  test('are not reached through a symlink', async () => {
    const { root, context } = setUp({ sessions: named('a') }, { 'elsewhere/a.json': 'x' });
    symlinkSync(join(root, 'elsewhere'), join(root, 'sessions'));
    await runJob(sessionsPrune, context);
    expect(readdirSync(join(root, 'elsewhere'))).toEqual(['a.json']);
  });

  test.each([
    ['in the middle of its path', (root) => join(root, 'link', 'chats')],
    ['outside the data root', (_, outside) => join(outside, 'chats')],
  ])('stay in a configured folder with a link %s, and the plan says so', async (_, folderIn) => {
    const outside = writeFiles(scratch(), { 'chats/a.json': 'x' });
    const { root, context } = setUp({ sessions: named('a') });
    symlinkSync(outside, join(root, 'link'));
    writeFiles(root, { 'config.yaml': `gateway: {sessions_dir: ${folderIn(root, outside)}}` });
    expect(JSON.stringify((await sessionsPrune.plan(context)).reply.blocks)).toContain('Transcript files stay');
    expect((await runJob(sessionsPrune, context)).data.deleted).toBe(1);
    expect(readdirSync(join(outside, 'chats'))).toEqual(['a.json']);
  });

  test('stay if another profile has the same folder and the same id, or may have', async () => {
    const { root, context } = setUp(
      { sessions: named('same', 'own', 'later') },
      inSessions(['same.jsonl', 'own.jsonl', 'later.jsonl']),
    );
    const work = writeFiles(join(root, 'profiles', 'work'), {
      'config.yaml': `gateway: {sessions_dir: ${root}/sessions/}`,
    });
    buildStore(work, { sessions: [{ id: 'same', age: 1 }] });
    const { plan } = await sessionsPrune.plan(context);
    await sessionsPrune.apply({ ...plan, conversations: [['same'], ['own']] }, context);
    expect(readdirSync(join(root, 'sessions')).sort()).toEqual(['later.jsonl', 'same.jsonl']);

    writeFiles(work, { 'state.db': 'not a database' });
    expect((await runJob(sessionsPrune, context)).data).toMatchObject({ deleted: 1, files: 0 });
  });

  test('of a conversation that was emptied before go with the next prune', async () => {
    const sql = "INSERT INTO session_admissions VALUES ('a', 'terminal', '')";
    const { root, path, context } = setUp(
      { sessions: [{ id: 'a', messages: 0 }], sql },
      inSessions(['a.jsonl', dump('a')]),
    );
    expect((await runJob(sessionsPrune, context)).data).toMatchObject({ removed: 0, files: 2 });
    expect(readdirSync(join(root, 'sessions'))).toEqual([]);
    expect(sessionIds(path)).toEqual(['a']);
    expect((await sessionsPrune.plan(context)).plan).toBeUndefined();
  });

  test('are found in the folder that the config names, under an alias of the root', async () => {
    const files = { 'config.yaml': 'gateway: {sessions_dir: /opt/data/chats}', 'chats/a.json': 'x' };
    const { root } = setUp({ sessions: named('a') }, files);
    await runJob(sessionsPrune, contextAt(root, { settings: { aliases: ['/opt/data'] } }));
    expect(readdirSync(join(root, 'chats'))).toEqual([]);
  });
});

describeWith(['gcc'], 'a CJK index', () => {
  const TOKENIZER = `
    #include "sqlite3ext.h"
    SQLITE_EXTENSION_INIT1
    int sqlite3_ftscjk_init(sqlite3 *db, char **error, const sqlite3_api_routines *routines) {
      SQLITE_EXTENSION_INIT2(routines);
      fts5_api *fts; sqlite3_stmt *ask; void *data; fts5_tokenizer plain;
      sqlite3_prepare_v2(db, "SELECT fts5(?)", -1, &ask, 0);
      sqlite3_bind_pointer(ask, 1, &fts, "fts5_api_ptr", 0);
      sqlite3_step(ask); sqlite3_finalize(ask);
      fts->xFindTokenizer(fts, "unicode61", &data, &plain);
      return fts->xCreateTokenizer(fts, "cjk_unicode61", data, &plain, 0);
    }`;

  test('is refused until its tokenizer is where Hermes keeps it', async () => {
    const { root, path, context } = setUp({ sessions: [{ id: 'a' }, { id: 'b', age: 1 }] });
    const library = join(scratch(), 'libfts5_cjk.so');
    const headers = join('node_modules', 'better-sqlite3', 'deps', 'sqlite3');
    execFileSync('gcc', ['-shared', '-fPIC', `-I${headers}`, '-xc', '-', '-o', library], { input: TOKENIZER });
    const index = `${compactIndex('messages_fts_cjk', 'cjk_unicode61')} INSERT INTO messages_fts_cjk (messages_fts_cjk) VALUES ('rebuild')`;
    withStore(path, (db) => db.loadExtension(library).exec(index));

    await expect(runJob(sessionsPrune, context)).rejects.toThrow('tokenizer will not load');
    mkdirSync(join(root, 'lib'));
    symlinkSync(library, join(root, 'lib', 'libfts5_cjk.so'));
    expect((await runJob(sessionsPrune, context)).outcome).toBe('done');
    expect(query(path, 'SELECT count(*) FROM messages_fts_cjk_docsize')).toEqual([3]);
  });
});
