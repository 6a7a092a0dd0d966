import { readFileSync } from 'node:fs';
import { estimatePrune } from '../../../core/history/prune/estimate.js';
import { holdLock } from '../../support/processes.js';
import { contextAt, scratch, writeFiles } from '../../support/root.js';
import { autoPruneJob } from '../../support/rules.js';
import { buildStore, execute, oldAndNew, query, runJob, sessionIds } from '../../support/store.js';

function setUp(config, store = { sessions: oldAndNew(2, 1, 3) }, overrides = {}) {
  const root = writeFiles(scratch(), { 'config.yaml': `sessions: {${config}}` });
  return { root, path: buildStore(root, store), context: contextAt(root, overrides) };
}

describe('consent', () => {
  test.each([
    '',
    'auto_prune: false',
    'auto_prune: "true"',
    'auto_prune: false, keeper_prune: "true"',
    'auto_prune: "false", keeper_prune: true',
    'auto_prune: "${PRUNE}"',
    'auto_prune: true, retention_days: -1',
    'auto_prune: true, retention_days: "30"',
    'auto_prune: true, retention_days: null',
  ])('nothing goes with {%s}', async (config) => {
    const { path, context } = setUp(config);
    expect((await runJob(autoPruneJob, context)).data).toMatchObject({ rules: [], freedBytes: 0 });
    expect(sessionIds(path)).toHaveLength(3);
  });

  test('a bare true prunes at 90 days, archived sessions too, and writes no stamp of Hermes', async () => {
    const sessions = [
      { id: 'a', age: 91, archived: 1 },
      { id: 'b', age: 89 },
    ];
    const { path, context } = setUp('auto_prune: true', { sessions });
    expect((await runJob(autoPruneJob, context)).data).toMatchObject({ removed: 1, freedBytes: expect.any(Number) });
    expect(sessionIds(path)).toEqual(['b']);
    expect(query(path, 'SELECT key FROM state_meta')).toEqual([]);
  });

  test('our own key does not overrule a managed false', async () => {
    const { root, path, context } = setUp('keeper_prune: true');
    writeFiles(root, { 'no-managed-dir/config.yaml': 'sessions: {auto_prune: false}' });
    await runJob(autoPruneJob, context);
    expect(sessionIds(path)).toHaveLength(3);
  });

  test('a retention of 0 takes every ended session, and no open one', async () => {
    const sessions = [
      { id: 'ended', age: 0.01 },
      { id: 'open', open: true },
    ];
    const { path, context } = setUp('auto_prune: true, retention_days: 0', { sessions });
    await runJob(autoPruneJob, context);
    expect(sessionIds(path)).toEqual(['open']);
  });

  test.each(['auto_prune: false', 'auto_prune: true, retention_days: 365'])(
    'changing the config to {%s} stops a run between batches',
    async (config) => {
      const { root, path, context } = setUp('auto_prune: true', { sessions: oldAndNew(40, 0, 12) });
      context.progress = ({ step, done }) => {
        if (step.startsWith('Deleting') && done > 0) writeFiles(root, { 'config.yaml': `sessions: {${config}}` });
      };
      const reply = await runJob(autoPruneJob, context);
      expect(reply).toMatchObject({ outcome: 'partial', data: { stopped: 'Its rule was changed.' } });
      expect(sessionIds(path).length).toBeGreaterThan(20);
      expect(query(path, 'SELECT DISTINCT count(*) FROM messages GROUP BY session_id')).toEqual([12]);
    },
  );
});

test.each([
  ['auto-maintenance', /its own maintenance/],
  ['repair', /repairing/],
  ['fts_rebuild', /rebuilding/],
])('it stays out while Hermes holds its %s lock', async (lock, message) => {
  const { path, context } = setUp('auto_prune: true');
  await holdLock(`${path}.${lock}.lock`);
  expect((await runJob(autoPruneJob, context)).reports).toMatchObject([
    { outcome: 'failed', summary: expect.stringMatching(message) },
  ]);
  expect(sessionIds(path)).toHaveLength(3);
});

describe('an unfamiliar store', () => {
  test.each([
    ['CREATE TABLE notes (message REFERENCES messages (id))', 'notes refers to messages'],
    ['CREATE TRIGGER audit AFTER DELETE ON sessions BEGIN SELECT 1; END', 'trigger audit'],
    ['ALTER TABLE sessions RENAME pinned TO starred', 'sessions.pinned is missing'],
    ['ALTER TABLE sessions RENAME ended_at TO closed_at', 'sessions.ended_at is missing'],
  ])('pauses it: %s', async (sql, reason) => {
    const { context } = setUp('auto_prune: true', { sessions: oldAndNew(2, 1, 3), sql });
    const { plan, reports } = await autoPruneJob.plan(context);
    expect([plan, reports]).toMatchObject([
      undefined,
      [{ outcome: 'paused', summary: expect.stringContaining(reason) }],
    ]);
  });

  test('a higher version alone does not pause it', async () => {
    const { context } = setUp('auto_prune: true', { sessions: oldAndNew(2, 1, 3), version: 40 });
    expect((await runJob(autoPruneJob, context)).data.removed).toBe(2);
  });

  test.each(['after the plan', 'during the run'])('a trigger that appears %s stops it', async (when) => {
    const { path, context } = setUp('auto_prune: true');
    const { plan } = await autoPruneJob.plan(context);
    const change = () =>
      execute(path, 'CREATE TRIGGER IF NOT EXISTS audit AFTER DELETE ON messages BEGIN SELECT 1; END');
    if (when === 'after the plan') change();
    else context.progress = ({ step }) => step.startsWith('Deleting') && change();
    expect((await autoPruneJob.apply(plan, context)).data.stopped).toContain('Ask for a new plan');
    expect(sessionIds(path)).toHaveLength(3);
  });
});

describe('the estimate', () => {
  test('counts what would go and what never ended, and changes nothing', async () => {
    const { path, context } = setUp('', { sessions: [...oldAndNew(10, 10), { id: 'cron', open: true }] });
    const bytes = readFileSync(path);
    const estimate = await estimatePrune(context, context.profile, 90);
    expect(estimate).toMatchObject({ prunable: 10, total: 21, neverEnded: 1 });
    expect(estimate.bytes / estimate.storeBytes).toBeCloseTo(0.45, 0.8);
    expect(readFileSync(path).equals(bytes)).toBe(true);
  });

  test('goes by bytes, not by the number of sessions', async () => {
    const sessions = [...oldAndNew(50, 0, 1), { id: 'big', age: 1, messages: 600 }];
    const { context } = setUp('', { sessions });
    const estimate = await estimatePrune(context, context.profile, 90);
    expect(estimate.bytes).toBeLessThan(estimate.storeBytes / 10);
  });

  test('is nothing for a profile with no store', async () => {
    const context = contextAt(scratch());
    expect(await estimatePrune(context, context.profile, 90)).toMatchObject({ total: 0, bytes: 0 });
  });
});
