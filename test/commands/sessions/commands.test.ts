import { chmodSync, existsSync, readFileSync, statSync } from 'node:fs';
import { join } from 'node:path';
import { sessionsArchive } from '../../../commands/sessions/archive.js';
import { sessionsOptimize } from '../../../commands/sessions/optimize.js';
import { sessionsOptimizeStorage } from '../../../commands/sessions/optimize-storage.js';
import { sessionsPrune } from '../../../commands/sessions/prune.js';
import { sessionsStats } from '../../../commands/sessions/stats.js';
import { contextAt, scratch, writeFiles } from '../../support/root.js';
import { buildStore, chain, execute, oldAndNew, query, runJob } from '../../support/store.js';
import { startOwner } from '../../support/store-owner.js';

function setUp(store, overrides = {}, files = {}) {
  const root = writeFiles(scratch(), files);
  return { root, path: buildStore(root, store), context: contextAt(root, overrides) };
}

const text = (reply) => JSON.stringify(reply.blocks);

test('a profile with no store has nothing to do, and gains no file', async () => {
  const context = contextAt(scratch(), { values: { source: 'cli' } });
  const jobs = [sessionsPrune, sessionsArchive, sessionsOptimize, sessionsOptimizeStorage];
  expect(text(await sessionsStats.run(context))).toContain('does not exist');
  for (const job of jobs) expect(text(await runJob(job, context))).toContain('does not exist');
  expect(existsSync(join(context.settings.root, 'state.db'))).toBe(false);
});

describe('sessions prune', () => {
  const sessions = [
    { id: 'a', age: 400, title: "Émile's 100% plan", cwd: '/src/app' },
    { id: 'b', age: 100, source: 'cron', title: '1000 plans', cwd: '/src/apple', messages: 5 },
    { id: 'c', age: 10, source: 'cron' },
    { id: 'd', age: 100, archived: 1 },
  ];
  const planned = async (values, { flags = [], config = '', version = 33 } = {}) => {
    const { context } = setUp({ sessions, version }, { values, flags }, { 'config.yaml': config });
    return (await sessionsPrune.plan(context)).plan?.conversations.join('') ?? '';
  };

  test.each([
    [{}, 'ab'],
    [{ source: 'Cron' }, 'b'],
    [{ source: 'cron', 'older-than': '1 Week' }, 'bc'],
    [{ before: '5d' }, 'abc'],
    [{ 'newer-than': '200' }, 'b'],
    [{ after: '200d', before: '50d' }, 'b'],
    [{ title: 'ÉMILE’S' }, 'a'],
    [{ title: '100%' }, 'a'],
    [{ title: "' OR 1 --" }, ''],
    [{ cwd: '/src/app/' }, 'a'],
    [{ 'min-messages': '4' }, 'b'],
  ])('%j takes "%s"', async (values, ids) => {
    expect(await planned(values)).toBe(ids);
  });

  test('takes archived sessions only when asked', async () => {
    expect(await planned({}, { flags: ['include-archived'] })).toBe('abd');
  });

  test('the default age is retention_days, and an unusable one needs --older-than', async () => {
    expect(await planned({}, { config: 'sessions: {retention_days: 365}' })).toBe('a');
    const config = 'sessions: {retention_days: -1}';
    await expect(planned({}, { config })).rejects.toThrow('Or give --older-than');
    expect(await planned({ 'older-than': '365' }, { config })).toBe('a');
  });

  test.each([
    [{ 'newer-than': '30d' }, 'The default age is 90 days'],
    [{ after: '5d', before: '9d' }, 'No conversation can be both'],
    [{ 'older-than': '-3' }, 'takes an age'],
    [{ title: ' ' }, 'needs a value'],
    [{ 'max-messages': 'few' }, 'whole number'],
    [{ 'chat-id': '1' }, 'does not record'],
  ])('%j is a usage error', async (values, message) => {
    await expect(planned(values, { version: 16 })).rejects.toMatchObject({
      name: 'UsageError',
      message: expect.stringContaining(message),
    });
  });

  test.each([
    [{}, 'sessions: {retention_days: 365}'],
    [{ source: 'cli' }, ''],
    [{ 'older-than': '14d' }, ''],
  ])('with %j and config "%s", suggests no shorter age than was chosen', async (values, config) => {
    const { context } = setUp({ sessions: [{ id: 'a', age: 10 }] }, { values }, { 'config.yaml': config });
    const { reply } = await sessionsPrune.plan(context);
    expect(text(reply)).toContain('too recent');
    expect(JSON.stringify(reply)).not.toContain('sessions prune');
  });

  test("the plan's sources count every session, however many there are", async () => {
    const { context } = setUp({ sessions: Array.from({ length: 12 }, (_, n) => ({ id: `s${n}`, source: `s${n}` })) });
    expect(text((await sessionsPrune.plan(context)).reply)).toMatch(/Sources: (.*"code":"s\d+"){3}.*, 9 other\./);
  });

  test.each([true, false])('names its largest and newest conversations, by title only if private: %j', async (seen) => {
    const sessions = [
      { id: 'big', title: 'Tax notes', messages: 60 },
      { id: 'late', title: 'Trip', age: 91 },
      { id: 'plain', title: 'Third' },
    ];
    const { reply } = await sessionsPrune.plan(setUp({ sessions }, { private: seen, flags: ['json'] }).context);
    expect(text(reply)).toMatch(/Largest: .*"big".*Newest: .*"late"/);
    expect(reply.data.conversations.map(({ id }) => id)).toEqual(['big', 'late', 'plain']);
    expect(/Tax notes|Trip|Third/.test(JSON.stringify(reply))).toBe(seen);
  });

  test('warns of an unknown trigger, and refuses where it cannot tell what has ended', async () => {
    const { path, context } = setUp({
      sessions,
      sql: 'CREATE TRIGGER audit AFTER DELETE ON messages BEGIN SELECT 1; END',
    });
    expect(text((await sessionsPrune.plan(context)).reply)).toContain('unknown trigger audit');
    execute(path, 'ALTER TABLE sessions RENAME ended_at TO closed_at');
    await expect(sessionsPrune.plan(context)).rejects.toThrow('sessions.ended_at is missing');
  });
});

describe('sessions archive', () => {
  const sessions = [
    ...chain({ id: 'a1', age: 400 }, { id: 'a2', title: 'trip', auto_archived: 1 }),
    ...chain({ id: 'b1', pinned: 1 }, { id: 'b2', title: 'trip 2' }),
    { id: 'open', title: 'trip 3', open: true },
    { id: 'childless', end_reason: 'compression' },
    { id: 'other' },
  ];

  test.each([
    [[], ['a1', 'a2']],
    [['include-open'], ['a1', 'a2', 'open']],
  ])('with flags %j hides whole conversations, and deletes nothing', async (flags, ids) => {
    const { path, context } = setUp({ sessions }, { values: { title: 'trip' }, flags });
    expect(text(await runJob(sessionsArchive, context))).toContain('frees no space');
    expect(query(path, 'SELECT id FROM sessions WHERE archived AND NOT auto_archived ORDER BY 1')).toEqual(ids);
    expect(query(path, 'SELECT count(*) FROM messages')).toEqual([21]);
  });

  test('needs a filter', async () => {
    await expect(sessionsArchive.plan(setUp({ sessions }).context)).rejects.toThrow('Say which');
  });
});

describe('sessions optimize-storage', () => {
  /** `script` stands in for Hermes, after noting how it was called. */
  function withHermes(script, layout = 'legacy') {
    const hermes = `#!/bin/sh\ncd "$HERMES_HOME"; echo "$*" > called; ${script}`;
    const made = setUp({ sessions: oldAndNew(5, 5), layout }, {}, { hermes });
    made.context.settings.hermesBin = join(made.root, 'hermes');
    chmodSync(made.context.settings.hermesBin, 0o755);
    return made;
  }

  test('estimates the gain, and runs Hermes for that profile with progress and never --force', async () => {
    const { root, path, context } = withHermes('echo "Rebuilding 40%"; sleep 0.2; cat compact/state.db > state.db');
    const gain = statSync(path).size - statSync(buildStore(join(root, 'compact'), { sessions: oldAndNew(5, 5) })).size;
    const { plan, reply } = await sessionsOptimizeStorage.plan(context);
    expect(Math.abs(reply.data.gainBytes / gain - 1)).toBeLessThan(0.25);
    const seen = [];
    expect(
      text(await sessionsOptimizeStorage.apply(plan, { ...context, progress: ({ done }) => seen.push(done) })),
    ).toContain('now compact');
    expect(readFileSync(join(root, 'called'), 'utf8')).toBe('-p default sessions optimize-storage --yes\n');
    expect(seen).toContain(40);
  });

  test.each([
    ['echo secret; exit 3', 'exit code 3'],
    ['true', 'left the old layout'],
  ])('a Hermes that runs "%s" is reported as failed, without its output', async (script, message) => {
    const reply = await runJob(sessionsOptimizeStorage, withHermes(script).context);
    expect([reply.outcome, text(reply)]).toEqual(['failed', expect.stringContaining(message)]);
    expect(text(reply)).not.toContain('secret');
  });

  test('does not run beside a holder, or on a compact index', async () => {
    const { path, context } = withHermes('');
    await startOwner(path);
    const held = await sessionsOptimizeStorage.plan(context);
    expect([held.plan, text(held.reply)]).toEqual([undefined, expect.stringContaining('Stop Hermes first')]);
    expect((await sessionsOptimizeStorage.plan(withHermes('', 'compact').context)).plan).toBeUndefined();
  });

  test('gives the command where Hermes is not installed', async () => {
    const { reply } = await sessionsOptimizeStorage.plan(setUp({ layout: 'legacy' }).context);
    expect(text(reply)).toContain('hermes -p default sessions optimize-storage');
  });
});
