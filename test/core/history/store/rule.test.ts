import fc from 'fast-check';
import { survey } from '../../../../core/history/prune/survey.js';
import { autoSelection } from '../../../../core/history/store/rule.js';
import { readStore } from '../../../../core/history/store/store.js';
import { contextAt, scratch } from '../../../support/root.js';
import { buildStore, chain, daysAgo } from '../../../support/store.js';

async function going(sessions, sql = '') {
  const context = contextAt(scratch());
  buildStore(context.settings.root, {
    sessions: sessions.map((session) => ({ messages: [{ content: 'hi' }], ...session })),
    sql,
  });
  const found = await readStore(context.profile, (store) => survey(store, autoSelection(90, Date.now()), context));
  return found.conversations.flat().sort();
}

const at = (timestamp) => ({ content: 'hi', timestamp });
const [SOON, PAST] = [daysAgo(-1), daysAgo(1)];
const policy = (value) => `INSERT INTO state_meta VALUES ('gateway.local_policy.v1:a', '${value}')`;

test.each([
  ['never ended', { open: true }],
  ['is pinned', { pinned: 1 }],
  ['has a recent message', { messages: [at(daysAgo(200)), at(PAST)] }],
  ['has a recent heartbeat', { last_activity_at: PAST }],
  ['has no messages and started recently', { messages: [], started_at: PAST }],
  ['has no believable time at all', { messages: [at(-5)], started_at: 9e12 }],
  ['was closed by Hermes as abandoned only recently', { end_reason: 'startup_orphan_reap', ended_at: PAST }],
  ['is being compressed', {}, `INSERT INTO compression_locks VALUES ('a', '', ${SOON})`],
  ['is mid-turn', {}, `INSERT INTO session_turn_leases VALUES ('a', '', ${SOON})`],
  ['has a queued message', {}, "INSERT INTO session_admissions VALUES ('a', 'queued', '')"],
  ['has a worker in an unknown state', {}, "INSERT INTO worker_executions VALUES ('a', 'unknown')"],
  ['was emptied already', { messages: [] }, "INSERT INTO worker_executions VALUES ('a', 'terminal')"],
  [
    'shares a local chat with a recent one',
    {},
    policy('{"session_id": "a", "lineage": ["a"], "entry": {"session_id": "z"}}'),
  ],
])('a session stays if it %s', async (_, session, sql = '') => {
  expect(await going([{ id: 'a', ...session }, { id: 'b' }, { id: 'z', age: 1 }], sql)).toEqual(['b']);
});

test.each([
  ['ended only yesterday', { ended_at: PAST }],
  ['has old messages and a recent start', { started_at: PAST }],
  ['has times that cannot be true', { last_activity_at: 9e12, messages: [at(daysAgo(200)), at(9e12), at('soon')] }],
  ['has only an expired lease', {}, `INSERT INTO session_turn_leases VALUES ('a', '', ${PAST})`],
  ['is named only in a policy that is not JSON', {}, policy('["a"')],
])('an old session goes though it %s', async (_, session, sql = '') => {
  expect(await going([{ id: 'a', ...session }], sql)).toEqual(['a']);
});

test('a chain with one recent member stays whole, even the part after it', async () => {
  expect(await going(chain({ id: 'a' }, { id: 'b', age: 1 }, { id: 'c' }))).toEqual([]);
});

test('in any family of sessions, cycles too, one goes exactly when nothing it is linked to is held', async () => {
  const member = fc.record({
    parent: fc.nat(11),
    compressed: fc.boolean(),
    link: fc.constantFrom(
      'plain',
      'plain',
      'bad json',
      'inherited',
      'tool',
      '_branched_from',
      '_delegate_from',
      '_reset_from',
    ),
    held: fc.oneof(
      { weight: 4, arbitrary: fc.constant(undefined) },
      fc.constantFrom({ age: 1 }, { pinned: 1 }, { ended_at: null }),
    ),
  });
  const property = fc.asyncProperty(fc.array(member, { minLength: 8, maxLength: 12 }), async (family) => {
    const sessions = family.map(({ parent, compressed, link, held }, n) => ({
      id: `s${n}`,
      parent_session_id: family[parent] ? `s${parent}` : null,
      end_reason: compressed ? 'compression' : 'cli_close',
      source: link === 'tool' ? 'tool' : 'cli',
      model_config:
        { 'bad json': '{', inherited: '{"_delegate_from": "x"}' }[link] ?? JSON.stringify({ [link]: `s${parent}` }),
      ...held,
    }));
    const kept = family.map(({ held }) => held !== undefined);
    for (const _ of family) {
      for (const [n, { parent, link }] of family.entries()) {
        const continues = family[parent]?.compressed && ['plain', 'bad json', 'inherited'].includes(link);
        if (continues && (kept[n] || kept[parent])) [kept[n], kept[parent]] = [true, true];
      }
    }
    expect(await going(sessions)).toEqual(sessions.flatMap(({ id }, n) => (kept[n] ? [] : id)).sort());
  });
  await fc.assert(property, { seed: 1, numRuns: 50 });
});
