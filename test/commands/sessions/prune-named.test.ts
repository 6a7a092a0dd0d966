import { sessionsPrune } from '../../../commands/sessions/prune.js';
import { pruneReceipt } from '../../../commands/sessions/pruning.js';
import { sessionsRestore } from '../../../commands/sessions/restore.js';
import { prune } from '../../../core/history/prune/prune.js';
import { addMessages, messagesIn, rootWith, said } from '../../support/bulk.js';
import { contextAt, scratch } from '../../support/root.js';
import { buildStore, chain, execute, query, runJob, sessionIds } from '../../support/store.js';

const withMessages = (path) => query(path, 'SELECT DISTINCT session_id FROM messages ORDER BY 1');
const LEASE = `INSERT INTO session_turn_leases (conversation_id, holder, expires_at)
  VALUES ('busy', 'pid=1', unixepoch() + 300)`;

describe('sessions prune ID…', () => {
  test('takes whole conversations whatever their age, open or archived, and nothing else', async () => {
    const sessions = [
      ...chain({ id: 'first', age: 3 }, { id: 'second', age: 0 }),
      { id: 'shelved', age: 1, archived: 1 },
      { id: 'on-screen', age: 0, open: true },
      { id: 'undated', messages: [{ content: 'hi', timestamp: 9e9 }], started_at: 9e9 },
      { id: 'ancient', age: 900 },
    ];
    const { path, ask } = rootWith({ sessions }, { 'config.yaml': 'sessions: {retention_days: -1}' });
    const before = messagesIn(path).map(({ content }) => content);
    const receipt = await runJob(sessionsPrune, ask({ args: ['FIRST', 'sh', 'on-screen', 'undated', 'second'] }));
    expect([receipt.outcome, receipt.data.conversations]).toEqual(['done', 4]);
    expect(withMessages(path)).toEqual(['ancient']);
    // Hermes needs the row of an open session to store its next message.
    expect(sessionIds(path)).toEqual(['ancient', 'on-screen']);
    await runJob(sessionsRestore, ask({ values: { job: receipt.data.trash.job } }));
    expect(messagesIn(path).map(({ content }) => content)).toEqual(before);
  });

  test('leaves a pinned conversation and one in a turn, and names them', async () => {
    const sessions = [{ id: 'pin', pinned: 1, title: 'Tax notes' }, { id: 'busy' }, { id: 'free' }];
    const { path, ask } = rootWith({ sessions, sql: LEASE });
    const { reply } = await sessionsPrune.plan(ask({ args: ['pin', 'busy', 'free'], private: true }));
    expect(said(reply)).toContain('Tax notes stays: it is pinned. To let it go: sessions unpin pin');
    const receipt = await runJob(sessionsPrune, ask({ args: ['pin', 'busy', 'free'] }));
    expect(said(receipt)).toMatch(/pin stays: it is pinned.*\nbusy stays: it is in the middle of a turn/);
    expect([receipt.outcome, withMessages(path)]).toEqual(['partial', ['busy', 'pin']]);
    const again = await runJob(sessionsPrune, ask({ args: ['pin'], appliesAtOnce: true, private: false }));
    expect([again.outcome, again.data.held]).toEqual(['failed', [{ id: 'pin', reason: 'pinned' }]]);
    expect(JSON.stringify(again)).not.toContain('Tax notes');
  });

  test.each([
    ['user', ['live']],
    ['assistant', []],
  ])('where Hermes takes no lease, a last message from the %s leaves %j', async (role, left) => {
    const sessions = [{ id: 'live', open: true, age: 0, messages: [{ role, content: 'hello' }] }];
    const { path, ask } = rootWith({ sessions, version: 16 });
    await runJob(sessionsPrune, ask({ args: ['live'] }));
    expect(withMessages(path)).toEqual(left);
  });

  test('leaves a conversation that has gone on since the plan', async () => {
    const { path, ask } = rootWith({ sessions: [{ id: 'live', open: true, age: 0 }] });
    const context = ask({ args: ['live'], flags: ['for-good'] });
    const { plan } = await sessionsPrune.plan(context);
    addMessages(path, [{ session_id: 'live', role: 'assistant', content: 'one more thing', age: 0 }]);
    const receipt = await sessionsPrune.apply(plan, context);
    expect([receipt.outcome, receipt.data.skipped, messagesIn(path).length]).toEqual(['failed', 1, 4]);
  });

  test('a filter still narrows it', async () => {
    const { path, ask } = rootWith({
      sessions: [
        { id: 'a', age: 1 },
        { id: 'b', age: 50 },
      ],
    });
    const receipt = await runJob(sessionsPrune, ask({ args: ['a', 'b'], values: { 'older-than': '30d' } }));
    expect(said(receipt)).toContain('a stays: it does not match the filters');
    expect(sessionIds(path)).toEqual(['a']);
  });

  test.each([
    [['ab1', 'zz'], /No conversation .*"zz"/],
    [['ab'], /2 ids start with "ab"/],
    [[' '], /Give the id/],
  ])('%j is refused, and takes nothing', async (args, message) => {
    const { path, ask } = rootWith({ sessions: [{ id: 'ab1' }, { id: 'ab2' }] });
    await expect(runJob(sessionsPrune, ask({ args }))).rejects.toThrow(message);
    expect(sessionIds(path)).toEqual(['ab1', 'ab2']);
  });

  test.each([
    ['ab', ['ab1', '--for-good']],
    ['-x', ['--for-good', '--', '-x']],
  ])('the offer to delete %s for good keeps its whole id', async (typed, words) => {
    const { ask } = rootWith({ sessions: [{ id: 'ab1' }, { id: '-x' }] });
    const context = ask({ args: [typed] });
    const { plan } = await sessionsPrune.plan(context);
    const pruned = await prune(context, context.profile, plan, { objection: () => 'No room.' });
    const { offers } = pruneReceipt({ ...pruned, trashFull: true }, plan, context);
    expect(offers).toEqual([{ label: 'Delete for good', argv: ['sessions', 'prune', ...words] }]);
  });
});

test('sessions prune --archived takes only old conversations that are archived in every part', async () => {
  const sessions = [
    { id: 'old', archived: 1 },
    { id: 'young', archived: 1, age: 10 },
    { id: 'listed' },
    ...chain({ id: 'resumed1', archived: 1 }, { id: 'resumed2' }),
    { id: 'late', archived: 1 },
  ];
  const { path, ask } = rootWith({ sessions });
  const context = ask({ flags: ['archived'] });
  const { plan, reply } = await sessionsPrune.plan(context);
  expect(said(reply)).toContain('Prune 2 of 5 conversations (archived, last active before');
  execute(path, "UPDATE sessions SET archived = 0 WHERE id = 'late'");
  await sessionsPrune.apply(plan, context);
  expect(sessionIds(path)).toEqual(['late', 'listed', 'resumed1', 'resumed2', 'young']);
});

test.each(['30d', '90'])('the age %s without its option is not taken for the start of an id', async (age) => {
  const root = scratch();
  buildStore(root, { sessions: [{ id: `${age}4f1c` }] });
  await expect(sessionsPrune.plan(contextAt(root, { args: [age] }))).rejects.toThrow(`write --older-than ${age}`);
});
