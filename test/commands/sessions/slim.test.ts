import { sessionsList } from '../../../commands/sessions/list.js';
import { sessionsPrune } from '../../../commands/sessions/prune.js';
import { sessionsRestore } from '../../../commands/sessions/restore.js';
import { sessionsSlim } from '../../../commands/sessions/slim.js';
import { KiB } from '../../../core/units.js';
import { addMessages, messagesIn, output, parts, picture, rootWith, said } from '../../support/bulk.js';
import { chain, daysAgo, execute, integrityProblems, query, runJob } from '../../support/store.js';

const OLD = { values: { 'older-than': '30d' } };
const tool = (session_id, more = {}) => ({ session_id, role: 'tool', content: output(session_id, 20 * KiB), ...more });
const slimmedSessions = (path) =>
  query(path, "SELECT DISTINCT session_id FROM messages WHERE content GLOB '*Removed by*' ORDER BY 1");

/** Each session gets one long, old tool output. */
function bulky(sessions, store = {}, files = {}) {
  const made = rootWith({ sessions: sessions.map((each) => ({ messages: 1, ...each })), ...store }, files);
  addMessages(
    made.path,
    sessions.map(({ id }) => tool(id)),
  );
  return made;
}

test('replaces old pictures and tool output in an open chat, and nothing else', async () => {
  const { path, ask } = rootWith({
    sessions: [{ id: 'chat', title: 'Holiday', source: 'telegram', open: true, age: 0 }],
    sql: 'ALTER TABLE messages ADD api_content TEXT',
  });
  const changing = addMessages(path, [
    { session_id: 'chat', content: parts({ type: 'text', text: 'Which lighthouse?' }, picture(1, 90 * KiB)) },
    tool('chat', { content: `${output(1, 5 * KiB)} needle`, api_content: output(1, 6 * KiB), active: 0 }),
  ]);
  addMessages(path, [
    tool('chat', { age: 29 }),
    tool('chat', { timestamp: -5 }),
    { session_id: 'chat', role: 'assistant', content: output(2, 20 * KiB), tool_calls: '[{"id": "call_1"}]' },
  ]);
  const before = messagesIn(path);
  expect(query(path, "SELECT rowid FROM messages_fts('needle')")).toEqual([changing[1]]);

  const { reply, choices } = await sessionsSlim.plan(ask(OLD));
  expect(said(reply)).toMatch(/^Slim 1 conversation .*1 picture and 1 tool output.*mostly pictures.*Holiday/s);
  expect(said(reply).split(/\s+/).length).toBeLessThanOrEqual(80);
  expect(choices.map(({ label }) => label)).toEqual(['Move to trash', 'Delete for good']);
  expect(JSON.stringify((await sessionsSlim.plan(ask({ ...OLD, private: false }))).reply)).not.toContain('Holiday');
  expect(await runJob(sessionsSlim, ask(OLD))).toMatchObject({ outcome: 'done', data: { pictures: 1, outputs: 1 } });

  const note = { content: expect.stringContaining('[Removed by hermes-keeper'), api_content: null };
  expect(messagesIn(path)).toEqual(before.map((row) => (changing.includes(row.id) ? { ...row, ...note } : row)));
  expect(query(path, "SELECT rowid FROM messages_fts('needle')")).toEqual([]);
  expect(query(path, "SELECT rowid FROM messages_fts_trigram('ghthou')")).toEqual([changing[0]]);
  expect(integrityProblems(path)).toEqual([]);
  expect(said((await sessionsSlim.plan(ask(OLD))).reply)).toMatch(/^Nothing to slim/);
  expect((await sessionsList.run(ask({ flags: ['trash'] }))).data.total).toBe(1);
});

test('leaves the whole of a conversation that is pinned or in a turn, and says so', async () => {
  const sessions = [
    ...chain({ id: 'p1' }, { id: 'p2', pinned: 1 }),
    ...chain({ id: 't1' }, { id: 't2', open: true }),
    { id: 'archived', archived: 1 },
  ];
  const { path, ask } = bulky(sessions, { sql: `INSERT INTO session_turn_leases VALUES ('t1', '', ${daysAgo(-1)})` });
  expect(said((await sessionsSlim.plan(ask(OLD))).reply)).toContain('1 pinned, 1 in the middle of a turn');
  await runJob(sessionsSlim, ask(OLD));
  expect(slimmedSessions(path)).toEqual(['archived']);
});

test('on a Hermes with no leases, a recent message with no answer yet means a turn', async () => {
  const open = (id, role, age) => ({ id, open: true, age, messages: [{ role, content: 'Hello' }] });
  const sessions = [open('asking', 'user', 0), open('answered', 'assistant', 0), open('abandoned', 'user', 1)];
  const { path, ask } = bulky(sessions, { version: 16, layout: 'legacy' });
  await runJob(sessionsSlim, ask(OLD));
  expect(slimmedSessions(path)).toEqual(['abandoned', 'answered']);
});

test.each([
  [{ values: { 'older-than': '30d', source: 'cron' } }, ['run']],
  [{ ...OLD, args: ['a2'] }, ['a1', 'a2']],
])('%j slims only %j', async (input, expected) => {
  const { path, ask } = bulky([...chain({ id: 'a1' }, { id: 'a2' }), { id: 'run', source: 'cron' }, { id: 'other' }]);
  await runJob(sessionsSlim, ask(input));
  expect(slimmedSessions(path)).toEqual(expected);
});

test('a confirmed plan gains nothing, and spares what was pinned since', async () => {
  const { path, ask } = bulky([{ id: 'a' }, { id: 'b' }]);
  const { plan } = await sessionsSlim.plan(ask(OLD));
  const [imported] = addMessages(path, [tool('a')]);
  execute(path, "UPDATE sessions SET pinned = 1 WHERE id = 'b'");
  expect((await sessionsSlim.apply(plan, ask())).data).toMatchObject({ conversations: 1, outputs: 1, skipped: 1 });
  expect(slimmedSessions(path)).toEqual(['a']);
  expect(query(path, 'SELECT length(content) FROM messages WHERE id = ?', imported)).toEqual([20 * KiB]);
});

test.each([[[]], [['trash']]])('with flags %j, a pin that lands just before the lock holds', async (flags) => {
  const { path, ask } = bulky([{ id: 'a' }]);
  const { plan } = await sessionsSlim.plan(ask(OLD));
  // The clock is first read for the check that is made outside the lock, and the pin comes right after that.
  let slimming = false;
  const progress = ({ step }) => {
    slimming ||= step.startsWith('Slimming');
  };
  const now = () => {
    if (slimming) queueMicrotask(() => execute(path, 'UPDATE sessions SET pinned = 1 WHERE NOT pinned'));
    return Date.now();
  };
  const { data } = await sessionsSlim.apply(plan, ask({ flags, progress, now }));
  expect(data).toMatchObject({ conversations: 0, skipped: 1, trash: undefined });
  expect(slimmedSessions(path)).toEqual([]);
});

test('Move to trash lists the originals, and Undo brings them back', async () => {
  const { path, ask } = bulky([
    { id: 'a', title: 'Tax notes' },
    { id: 'run', source: 'cron' },
  ]);
  const before = messagesIn(path);
  const { plan, choices } = await sessionsSlim.plan(ask(OLD));
  const { offers, data } = await sessionsSlim.apply(plan, ask({ flags: choices[0].flags }));
  expect(plan.copyBytes / data.trash.bytes).toBeCloseTo(1, 0);

  const trash = (input) => sessionsList.run(ask({ flags: ['trash'], ...input }));
  expect(said(await trash({ values: { title: 'TAX' } }))).toMatch(
    /^1 conversation in the trash.*\nTax notes \(a\).*Slimmed/,
  );
  expect((await trash({ args: ['ru'] })).data.conversations).toMatchObject([{ id: 'run', kind: 'slim' }]);
  expect((await trash({ values: { source: 'cron', 'newer-than': '7d' } })).data.total).toBe(0);
  expect(JSON.stringify(await trash({ private: false }))).not.toContain('Tax');
  expect((await trash({ values: { model: 'x' } })).data.total).toBe(0);

  expect(offers[0]).toMatchObject({ label: 'Undo' });
  await runJob(sessionsRestore, ask({ values: { job: offers[0].argv.at(-1) } }));
  expect(messagesIn(path)).toEqual(before);
  expect(said(await trash())).toBe('No conversations in the trash.');
});

test('a conversation that was slimmed and then pruned comes back whole', async () => {
  const { path, ask } = bulky([{ id: 'a' }]);
  const before = messagesIn(path);
  await runJob(sessionsSlim, ask({ ...OLD, flags: ['trash'] }));
  await runJob(sessionsPrune, ask({ flags: ['trash'] }));
  await runJob(sessionsRestore, ask({ args: ['a'] }));
  expect(messagesIn(path)).toEqual(before);
});

test('unattended, it uses the trash while that rule is set', async () => {
  const { ask } = bulky([{ id: 'a' }], {}, { 'keeper/rules.yaml': 'trash: 30d\n' });
  expect((await runJob(sessionsSlim, ask({ ...OLD, unattended: true }))).data.trash.bytes).toBeGreaterThan(0);
});

test('needs an age', async () => {
  await expect(sessionsSlim.plan(bulky([{ id: 'a' }]).ask())).rejects.toThrow('such as --older-than 30d');
});

describe('an unfamiliar store', () => {
  const audit = 'CREATE TRIGGER audit AFTER UPDATE ON messages BEGIN SELECT 1; END';

  test('is refused if an index would not follow the change', async () => {
    const { ask } = bulky([{ id: 'a' }], { sql: 'DROP TRIGGER messages_fts_update' });
    await expect(sessionsSlim.plan(ask(OLD))).rejects.toThrow('nothing updates messages_fts');
  });

  test('gets a warning for an unknown trigger, and no unattended work', async () => {
    const { ask } = bulky([{ id: 'a' }], { sql: audit });
    expect(said((await sessionsSlim.plan(ask(OLD))).reply)).toContain('unknown trigger audit');
    await expect(sessionsSlim.plan(ask({ ...OLD, unattended: true }))).rejects.toThrow('unknown trigger audit');
  });

  test('stops a plan that was made before it changed', async () => {
    const { path, ask } = bulky([{ id: 'a' }]);
    const { plan } = await sessionsSlim.plan(ask(OLD));
    execute(path, audit);
    expect(await sessionsSlim.apply(plan, ask())).toMatchObject({ outcome: 'failed', data: { outputs: 0 } });
    expect(slimmedSessions(path)).toEqual([]);
  });
});
