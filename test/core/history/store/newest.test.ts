/** The newest Hermes's store: local chats with a surface, and a policy for every chat and every cron run. */
import fc from 'fast-check';
import { sessionsArchive } from '../../../../commands/sessions/archive.js';
import { sessionsList } from '../../../../commands/sessions/list.js';
import { sessionsPrune } from '../../../../commands/sessions/prune.js';
import { sessionsStats } from '../../../../commands/sessions/stats.js';
import { batchPicker } from '../../../../core/history/prune/batch.js';
import { rechecker } from '../../../../core/history/store/chains.js';
import { policyFinder } from '../../../../core/history/store/policies.js';
import { readStore, type Store } from '../../../../core/history/store/store.js';
import { rootWith, said } from '../../../support/bulk.js';
import { NEWEST, policy } from '../../../support/newest.js';
import { autoPruneJob } from '../../../support/rules.js';
import { execute, integrityProblems, query, runJob, sessionIds } from '../../../support/store.js';

const NO_RULE = { sql: 'NULL', values: {} };
const withMessages = (path: string): string[] => query(path, 'SELECT DISTINCT session_id FROM messages ORDER BY 1');

describe('a local chat', () => {
  const local = (id: string, surface: string | null, more = {}) => ({
    id,
    source: 'local',
    created_source: surface,
    ...more,
  });
  const sessions = [
    local('typed', 'cli'),
    local('typed-reset', null, { chat_id: 'typed' }),
    local('desktop', 'desktop'),
    local('unstamped', 'unknown'),
    { id: 'older', source: 'cli' },
    { id: 'handed-over', source: 'telegram', created_source: 'cli' },
  ];
  const store = { sessions, sql: NEWEST + policy(['typed', 'typed-reset']) };

  test.each([
    ['CLI', ['older', 'typed', 'typed-reset']],
    ['desktop', ['desktop']],
    ['local', ['desktop', 'typed', 'typed-reset', 'unstamped']],
    ['unknown', []],
  ])('is found by --source %s', async (source, going) => {
    const { plan } = await sessionsPrune.plan(rootWith(store).ask({ values: { source } }));
    expect(plan?.conversations.flat().sort() ?? []).toEqual(going);
  });

  test('is shown by its surface', async () => {
    const { ask } = rootWith(store);
    const listed = (await sessionsList.run(ask())).data.conversations;
    expect(listed.map(({ source }) => source).sort()).toEqual(['cli', 'cli', 'desktop', 'local', 'telegram']);
    const { sources } = (await sessionsStats.run(ask())).data;
    expect(sources.find(({ source }) => source === 'cli').sessions).toBe(3);
    expect(said((await sessionsPrune.plan(ask())).reply)).toContain('Sources: 2 cli');
  });

  test('leaves the indexes sound, and is in the trash under its surface', async () => {
    const { path, ask } = rootWith(store);
    await runJob(sessionsPrune, ask({ flags: ['trash'] }));
    expect(integrityProblems(path)).toEqual([]);
    const from = async (source: string) =>
      (await sessionsList.run(ask({ flags: ['trash'], values: { source } }))).data.conversations;
    expect(await from('desktop')).toMatchObject([{ id: 'desktop', source: 'desktop' }]);
    expect(await from('local')).toHaveLength(3);
  });

  test('that never ended keeps its row, though its surface is one whose sessions Hermes closes', async () => {
    const { path, ask } = rootWith({ sessions: [local('typed', 'cli', { open: true })] });
    await runJob(sessionsPrune, ask({ flags: ['include-open'], values: { source: 'cli' } }));
    expect([sessionIds(path), withMessages(path)]).toEqual([['typed'], []]);
  });
});

test('the newest column and table do not pause unattended work', async () => {
  const { path, ask } = rootWith(
    { sessions: [{ id: 'a' }], sql: NEWEST },
    { 'config.yaml': 'sessions: {auto_prune: true}' },
  );
  await runJob(autoPruneJob, ask({ unattended: true }));
  expect(sessionIds(path)).toEqual([]);
});

test.each([0, 1])('a bulk archive spares Bot Chat with hidden %i', async (hidden) => {
  const sessions = [{ id: 'bot', title: 'Bot Chat' }, { id: 'other' }];
  const { path, ask } = rootWith({ sessions, sql: `${NEWEST} UPDATE sessions SET hidden = ${hidden}` });
  await runJob(sessionsArchive, ask({ values: { 'older-than': '30d' } }));
  expect(query(path, 'SELECT id FROM sessions WHERE archived')).toEqual(['other']);
});

describe('among many policies', () => {
  const runs = Array.from({ length: 300 }, (_, n) => ({
    id: `run-${n}`,
    source: 'cron',
    messages: [{ content: 'hi' }],
  }));
  const store = (config?: string) => ({
    sessions: [{ id: 'live', age: 1 }, { id: 'old' }, ...runs],
    sql: policy(['live']) + runs.map(({ id }) => policy([id], config)).join(''),
  });

  /** Counts the values that SQL checks for JSON from now on. */
  function countParsed({ db }: Store): { values: number } {
    const parsed = { values: 0 };
    db.function('json_valid', (value) => {
      if (value !== null) parsed.values++;
      return Number(value !== null);
    });
    return parsed;
  }

  test('a recheck after Hermes has written reads few of them, and none of their routes', async () => {
    const routes = `INSERT INTO gateway_routing SELECT 'agent:main:local:dm:' || id, json_object('session_id', id)
      FROM sessions WHERE source = 'cron'`;
    const { path, ask } = rootWith(store('x'.repeat(10_000)));
    execute(path, routes);
    await readStore(ask().profile, (opened) => {
      const parsed = countParsed(opened);
      const recheck = rechecker(opened, NO_RULE, ask());
      recheck(['old']);
      execute(path, policy(['new']));
      parsed.values = 0;
      expect(recheck(['run-1'])).toMatchObject({ anchored: true, hold: undefined });
      expect(recheck(['old'])).toMatchObject({ anchored: false });
      expect(parsed.values).toBeGreaterThan(0);
      expect(parsed.values).toBeLessThan(40);
    });
  });

  test.each([
    [
      'an old policy takes it in as Hermes does',
      `UPDATE sessions SET chat_id = 'live' WHERE id = 'old'; ${policy(['live', 'old'])}`,
    ],
    ['its own policy appears', policy(['old', 'live'])],
    ['a recent policy takes it in', policy(['run-299', 'old'])],
    [
      'a policy appears before many others',
      policy(['x', 'old']) + runs.map(({ id }) => policy([`${id}-next`])).join(''),
    ],
    [
      'a policy takes the place of the last',
      `DELETE FROM state_meta WHERE key GLOB '*run-299'; ${policy(['x', 'old'])}`,
    ],
  ])('a planned conversation is held once %s', async (_, sql) => {
    const { path, ask } = rootWith(store());
    await readStore(ask().profile, (opened) => {
      const recheck = rechecker(opened, NO_RULE, ask());
      expect(recheck(['old'])).toMatchObject({ anchored: false, hold: undefined });
      execute(path, sql);
      expect(recheck(['old'])).toMatchObject({ hold: 'linked' });
    });
  });

  test.each([
    [
      'a local route',
      "INSERT INTO gateway_routing VALUES ('agent:main:local:dm:x', json_object('session_id', 'old'))",
      '',
    ],
    [
      'a route that moves to it meanwhile',
      "INSERT INTO gateway_routing VALUES ('agent:main:telegram:dm:1', '{}')",
      "UPDATE gateway_routing SET entry_json = json_object('session_id', 'old')",
    ],
  ])('a session with no policy keeps its row for %s', async (_, before, meanwhile) => {
    const { path, ask } = rootWith({ sessions: [{ id: 'old' }, { id: 'other' }], sql: before });
    await readStore(ask().profile, (opened) => {
      const recheck = rechecker(opened, NO_RULE, ask());
      expect(recheck(['other'])).toMatchObject({ anchored: false });
      execute(path, meanwhile);
      expect(recheck(['old'])).toMatchObject({ anchored: true });
    });
  });

  test('those found for a session are those that name it, whatever Hermes has done meanwhile', async () => {
    const { path, ask } = rootWith(store());
    const chat = fc.nat(330).map((n) => `run-${n}`);
    const change = fc.record({ chat, segment: fc.nat(299), does: fc.constantFrom('grow', 'shrink', 'delete') });
    const naming = `SELECT key FROM state_meta
      WHERE ? IN (SELECT value FROM json_each(state_meta.value, '$.lineage')) ORDER BY key`;
    await readStore(ask().profile, (opened) => {
      const policiesOf = policyFinder(opened);
      const property = fc.property(change, ({ chat, segment, does }) => {
        const id = `run-${segment}`;
        const sql = {
          grow: `UPDATE sessions SET chat_id = '${chat}' WHERE id = '${id}'; ${policy([chat, id])}`,
          shrink: policy([chat]),
          delete: `DELETE FROM state_meta WHERE key = 'gateway.local_policy.v1:${chat}'`,
        };
        execute(path, `PRAGMA synchronous = OFF; ${sql[does]}`);
        for (const each of [id, chat])
          expect(policiesOf([each]).map(({ key }) => key)).toEqual(query(path, naming, each));
      });
      fc.assert(property, { seed: 1, numRuns: 100 });
    });
  });

  test("a batch's bytes count its policies, which go into its copy", async () => {
    const { ask } = rootWith(store('x'.repeat(30_000)));
    const batch = await readStore(ask().profile, (opened) => {
      const pick = batchPicker(opened, rechecker(opened, NO_RULE, ask()));
      return pick(
        runs.map(({ id }) => [id]),
        { cost: Number.POSITIVE_INFINITY, bytes: 300_000 },
        new Set(),
      );
    });
    expect(batch?.shares).toHaveLength(9);
  });
});
