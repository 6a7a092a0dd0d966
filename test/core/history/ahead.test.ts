import { existsSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { sessionsPrune } from '../../../commands/sessions/prune.js';
import { sessionsRestore } from '../../../commands/sessions/restore.js';
import { DAY } from '../../../core/units.js';
import { contextAt, scratch, writeFiles } from '../../support/root.js';
import { ruleJob } from '../../support/rules.js';
import { buildStore, chain, daysAgo, dump, execute, runJob } from '../../support/store.js';
import { listTrash, trashPaths } from '../../support/trash.js';

const SESSIONS = [
  { id: 'due', age: 91, messages: 200 },
  { id: 'soon', age: 88.5 },
  { id: 'later', age: 87 },
  { id: 'open', age: 200, open: true },
];

function setUp(store = {}, files = { 'config.yaml': 'sessions: {auto_prune: true}' }) {
  const root = writeFiles(scratch(), { ...files, 'sessions/due.jsonl': 'transcript' });
  const path = buildStore(root, { sessions: SESSIONS, ...store });
  const context = contextAt(root, { unattended: true });
  const on = (days) => ({ ...context, now: () => Date.now() + days * DAY });
  return {
    root,
    path,
    context,
    run: (name, days = 0) => runJob(ruleJob(name), on(days)),
    hermesDeletes: (where = 'TRUE') =>
      execute(
        path,
        `UPDATE sessions SET parent_session_id = NULL; DELETE FROM messages WHERE session_id IN (SELECT id FROM sessions WHERE ${where});
        DELETE FROM sessions WHERE ${where}`,
      ),
    listed: () =>
      listTrash(context.settings, context.profile)
        .conversations.map(({ id }) => id)
        .sort(),
  };
}

test('it copies what Hermes will take within two days, changes nothing, and shows a copy once that is gone', async () => {
  const { root, path, context, run, hermesDeletes, listed } = setUp();
  const before = dump(path, ['pinned']);
  await run('copy-ahead');
  await run('copy-ahead');
  expect([dump(path, ['pinned']), listed(), trashPaths(root).length]).toEqual([before, [], 1]);
  expect(readFileSync(join(root, 'sessions/due.jsonl'), 'utf8')).toBe('transcript');

  hermesDeletes("id IN ('due', 'soon')");
  await runJob(sessionsRestore, { ...context, args: ['due', 'soon'] });
  expect(dump(path, ['pinned'])).toEqual(before);
  hermesDeletes();
  expect(listed()).toEqual(['due', 'soon']);
});

test('an older Hermes takes the first part of a conversation in use, and that comes back in its place', async () => {
  const { path, context, run, hermesDeletes, listed } = setUp({
    version: 16,
    sessions: chain({ id: 'first' }, { id: 'tip', age: 1, open: true }),
  });
  const before = dump(path);
  await run('copy-ahead');
  hermesDeletes("id = 'first'");
  expect(listed()).toEqual(['tip']);
  await runJob(sessionsRestore, { ...context, args: ['tip'] });
  expect(dump(path)).toEqual(before);
});

test.each([
  ['is off', { 'config.yaml': 'sessions: {auto_prune: false}' }, false],
  ['has no key, and has never run', {}, false],
  [
    'is on, but so is "trash off"',
    { 'config.yaml': 'sessions: {auto_prune: true}', 'keeper/rules.yaml': 'trash: off' },
    false,
  ],
  ['is on by a quoted word', { 'config.yaml': 'sessions: {auto_prune: "false"}' }, true],
  ['has no key, but has left its mark', {}, true],
])("when Hermes's pruner %s", async (state, files, copies) => {
  const sql = state.includes('mark') ? `INSERT INTO state_meta VALUES ('last_auto_prune', '${daysAgo(1)}')` : '';
  const { root, run } = setUp({ sql }, files);
  await run('copy-ahead');
  expect(existsSync(join(root, 'keeper/trash'))).toBe(copies);
});

test("a copy's 30 days begin when Hermes takes the conversation, however long that is after the copy", async () => {
  const { run, hermesDeletes, listed } = setUp({ sessions: SESSIONS.slice(0, 1) });
  for (const day of [0, 25]) await run('copy-ahead', day);
  hermesDeletes();
  await run('trash', 50);
  expect(listed()).toEqual(['due']);
  await run('trash', 56);
  expect(listed()).toEqual([]);
});

test('a conversation that goes on is copied again, and no conversation stays in the trash twice', async () => {
  const { root, path, context, run, hermesDeletes, listed } = setUp();
  await run('copy-ahead');
  execute(
    path,
    `INSERT INTO messages (session_id, role, content, timestamp) VALUES ('soon', 'user', 'more', ${daysAgo(88.4)})`,
  );
  const before = dump(path, ['pinned']);
  await runJob(sessionsPrune, context);
  await run('copy-ahead');
  hermesDeletes("id = 'soon'");
  expect([listed(), trashPaths(root).length]).toEqual([['due', 'soon'], 2]);
  await runJob(sessionsRestore, { ...context, args: ['due', 'soon'] });
  expect(dump(path, ['pinned'])).toEqual(before);
});
