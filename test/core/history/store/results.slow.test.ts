/** The results in Hermes's ledger, which hold a second copy of every turn's tool output. */
import { createHash } from 'node:crypto';
import { sessionsList } from '../../../../commands/sessions/list.js';
import { sessionsPrune } from '../../../../commands/sessions/prune.js';
import { sessionsRestore } from '../../../../commands/sessions/restore.js';
import { sessionsStats } from '../../../../commands/sessions/stats.js';
import { batchPicker } from '../../../../core/history/prune/batch.js';
import { rechecker } from '../../../../core/history/store/chains.js';
import { readStore } from '../../../../core/history/store/store.js';
import { MiB } from '../../../../core/units.js';
import { output, rootWith } from '../../../support/bulk.js';
import { NEWEST, resultWith, turn } from '../../../support/newest.js';
import { execute, query, runJob } from '../../../support/store.js';

const results = (path: string): string[] =>
  query(path, "SELECT value FROM state_meta WHERE key GLOB 'gateway.admission.result.v1.*' ORDER BY key");
const digest = (path: string): string => createHash('sha256').update(results(path).join()).digest('hex');
const TRIMMED = '{"result":{"final_response":"Done.","messages":[]},"usage":{"tokens":7}}';
const REPLY = {
  final_response: 'Done.',
  messages: [
    { role: 'tool', content: 'x' },
    { role: 'assistant', content: null },
  ],
};

/** Empties a conversation that has these results, each under its name, and gives them as they are then. */
async function afterPrune(cases: unknown[][]): Promise<Record<string, string>> {
  const sql = NEWEST + cases.map(([name, result]) => turn('a', String(name), result)).join('');
  const { path, ask } = rootWith({ sessions: [{ id: 'a' }], sql });
  expect((await runJob(sessionsPrune, ask())).data).toMatchObject({ emptied: 1 });
  expect((await sessionsPrune.plan(ask())).plan).toBeUndefined();
  const stored = "SELECT value FROM state_meta WHERE key = 'gateway.admission.result.v1.' || ?";
  return Object.fromEntries(cases.map(([name]) => [name, query(path, stored, name)[0]]));
}

test('emptying a conversation trims its results as Hermes does', async () => {
  const cases = [
    [
      'the copies of the turn',
      {
        result: { ...REPLY, last_reasoning: 'why', tools: [{}], _turn_user_row: {}, _compressed: true, failed: false },
      },
      '{"result":{"final_response":"Done.","messages":[],"failed":false}}',
    ],
    ['reasoning with no messages', { result: { last_reasoning: 'why' } }, '{"result":{"messages":[]}}'],
    [
      'a pointer into the messages',
      { _stored: { reply_ref: 1, v: 1 }, result: REPLY },
      '{"result":{"final_response":"Done.","messages":[]}}',
    ],
    [
      'the messages beside a wrapped _stored',
      { _stored: { raw: null, v: 1 }, result: REPLY },
      '{"_stored":{"raw":null,"v":1},"result":{"final_response":"Done.","messages":[]}}',
    ],
    [
      'nothing of a number or an escape',
      '{"result": {"final_response": "\\ud83d\\u0000é", "messages": [1]}, "usage": [9007199254740993, 1.0]}',
      '{"result":{"final_response":"\\ud83d\\u0000é","messages":[]},"usage":[9007199254740993,1.0]}',
    ],
  ];
  expect(await afterPrune(cases)).toEqual(Object.fromEntries(cases.map(([name, , trimmed]) => [name, trimmed])));
});

test('a result of any other shape stays as it is', async () => {
  const cases = [
    ['is not JSON', '{"result": {"messages": [1]'],
    ['has a number that JSON has not', '{"result": {"messages": [1]}, "usage": NaN}'],
    ['has nothing to trim', '{"result": {"messages": []}}'],
    ['has a list for its result', { result: [{ messages: [1] }] }],
    ['has messages that are no list', { result: { messages: 'ref:7', tools: [] } }],
    ['has a newer _stored', { _stored: { v: 2, reply_ref: 1 }, result: REPLY }],
    ['has more in _stored', { _stored: { v: 1, reply_ref: 1, usage_ref: 0 }, result: REPLY }],
    ['has text for _stored', { _stored: 'zstd', result: REPLY }],
    ['points at no reply', { _stored: { v: 1, reply_ref: 0 }, result: REPLY }],
    ['points before the list', { _stored: { v: 1, reply_ref: -1 }, result: REPLY }],
    ['points past the list', { _stored: { v: 1, reply_ref: 2 }, result: REPLY }],
  ];
  const stored = cases.map(([name, result]) => [name, typeof result === 'string' ? result : JSON.stringify(result)]);
  expect(await afterPrune(cases)).toEqual(Object.fromEntries(stored));
});

test('the results of a conversation that stays are left alone', async () => {
  const sessions = [{ id: 'a' }, { id: 'pinned', pinned: 1 }, { id: 'recent', age: 1 }, { id: 'resumed' }];
  const sql = NEWEST + sessions.map(({ id }) => turn(id, id, resultWith(id))).join('');
  const { path, ask } = rootWith({ sessions, sql });
  const [, ...others] = results(path);
  const { plan } = await sessionsPrune.plan(ask());
  execute(path, "UPDATE sessions SET ended_at = NULL WHERE id = 'resumed'");
  await sessionsPrune.apply(plan, ask());
  expect(results(path)).toEqual([TRIMMED, ...others]);
});

test.each([
  ['changed', `UPDATE state_meta SET value = '{"result":{"messages":[]}}' WHERE key GLOB '*result*'`],
  ['retired', 'DELETE FROM session_admissions; DELETE FROM sessions'],
])('a restore leaves a result that Hermes has %s since', async (_, sql) => {
  const { path, ask } = rootWith({ sessions: [{ id: 'a' }], sql: NEWEST + turn('a', '1', resultWith('output')) });
  const { trash } = (await runJob(sessionsPrune, ask())).data;
  execute(path, sql);
  const left = results(path);
  await runJob(sessionsRestore, ask({ values: { job: trash.job } }));
  expect([results(path), query(path, 'SELECT count(*) FROM messages')]).toEqual([left, [3]]);
});

describe.each([
  ['with messages', 3],
  ['that was emptied before', 0],
])('a conversation %s, and with megabytes of results,', (_, messages) => {
  const turns = Array.from({ length: 8 }, (_, n) => turn('a', `a${n}`, resultWith(output(n, MiB / 2))));
  const store = {
    sessions: [
      { id: 'a', messages },
      { id: 'recent', age: 1 },
    ],
    sql: NEWEST + turns.join('') + turn('recent', 'r', resultWith(output('r', MiB))),
  };

  test('is listed, advised and planned at what its prune frees', async () => {
    const { path, ask } = rootWith(store);
    const [listed] = (await sessionsList.run(ask())).data.conversations.filter(({ id }) => id === 'a');
    const { advice, autoPrune } = (await sessionsStats.run(ask({ flags: ['all'] }))).data;
    const { reply, plan } = await sessionsPrune.plan(ask());
    const pages = (): number => query(path, 'PRAGMA page_count')[0];
    const before = pages();
    const { emptied, trash } = (await sessionsPrune.apply(plan, ask())).data;
    expect(emptied).toBe(1);
    expect(results(path).slice(0, 8)).toEqual(turns.map(() => TRIMMED));
    expect(advice.kind).toBe('prune');
    const planned = reply.data.conversations[0].bytes;
    for (const bytes of [listed.bytes, advice.bytes + trash.bytes, autoPrune.bytes, planned]) {
      expect(bytes / ((before - pages()) * 4096)).toBeCloseTo(1, 1);
    }
  });

  test('has them all again after a restore', async () => {
    const { path, ask } = rootWith(store);
    const before = digest(path);
    const { reply, plan } = await sessionsPrune.plan(ask());
    const { trash } = (await sessionsPrune.apply(plan, ask())).data;
    expect(reply.data.trashBytes / trash.bytes).toBeCloseTo(1, 1);
    expect(digest(path)).not.toBe(before);
    await runJob(sessionsRestore, ask({ values: { job: trash.job } }));
    expect(digest(path)).toBe(before);
  });

  test.each([[[]], [['for-good']]])('with flags %j, has them all again if the job fails midway', async (flags) => {
    const { path, ask } = rootWith(store);
    const before = digest(path);
    let failed = false;
    const progress = (): void => {
      if (results(path).includes(TRIMMED) && !failed) {
        failed = true;
        throw new Error('failed');
      }
    };
    const { data } = await runJob(sessionsPrune, ask({ flags, progress }));
    expect(data).toMatchObject({ putBack: ['a'], removed: 0 });
    expect(digest(path)).toBe(before);
  });

  test('is spread over batches', async () => {
    const { ask } = rootWith(store);
    const batch = await readStore(ask().profile, (opened) => {
      const pick = batchPicker(opened, rechecker(opened, { sql: 'NULL', values: {} }, ask()));
      return pick([['a']], { cost: Number.POSITIVE_INFINITY, bytes: 1.25 * MiB }, new Set());
    });
    expect(batch).toMatchObject({ partial: true, shares: [{ messageIds: [], resultKeys: { length: 3 } }] });
  });
});
