import { execFileSync } from 'node:child_process';
import { existsSync, readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { keeper } from '../support/cli.js';
import { describeWith } from '../support/needs.js';
import { holdLock, until } from '../support/processes.js';
import { scratch, writeFiles } from '../support/root.js';
import { configOf, snoozeFile } from '../support/service.js';
import { buildStore, execute, oldAndNew, sessionIds } from '../support/store.js';

const BOTH = ['new-0', 'old-0'];

function rootWith(files = {}, store = {}) {
  const root = writeFiles(scratch(), files);
  buildStore(root, { sessions: oldAndNew(1, 1, 3), ...store });
  return root;
}
const left = (home) => sessionIds(join(home, 'state.db'));

test('on creates the config, prunes, ends the snooze, and reads back', async () => {
  const root = rootWith({ '.auto_prune_prompt.json': `{"snoozed_until": ${Date.now() / 1000 + 3600}}` });
  const { code, stdout } = await keeper(root, ['autoprune', 'ON']);
  expect(stdout).toMatch(/Auto-prune is on.*Hermes will also prune.*Pruned 1 conversation/s);
  expect([code, configOf(root), left(root), existsSync(snoozeFile(root))]).toEqual([
    0,
    'sessions:\n  auto_prune: true\n',
    ['new-0'],
    false,
  ]);
  expect((await keeper(root, ['config', 'get', 'sessions.auto_prune'])).stdout).toMatch(/^true\n/);
  expect((await keeper(root, ['autoprune', '--json'])).json()).toMatchObject({
    autoPrune: 'on',
    origin: 'config',
    lastRun: { outcome: 'done' },
  });
  expect((await keeper(root, ['status'])).stdout).toContain('Hermes also prunes');
  const [job] = (await keeper(root, ['jobs', 'history', '--json'])).json().jobs;
  expect(job).toMatchObject({
    title: 'rules run auto-prune --profile default',
    state: 'done',
    freedBytes: expect.any(Number),
  });
});

test('status says when Hermes itself is pruning, though no key is set', async () => {
  const root = rootWith();
  execute(join(root, 'state.db'), `INSERT INTO state_meta VALUES ('last_auto_prune', '${Date.now() / 1000 - 3600}')`);
  expect((await keeper(root, ['autoprune'])).stdout).toMatch(/not set.*Hermes itself is pruning/s);
});

test('off and later prune nothing', async () => {
  const root = rootWith();
  await keeper(root, ['autoprune', 'snooze']);
  expect(JSON.parse(readFileSync(snoozeFile(root), 'utf8')).snoozed_until).toBeCloseTo(
    Date.now() / 1000 + 7 * 86_400,
    -3,
  );
  await keeper(root, ['autoprune', 'no']);
  expect([configOf(root), left(root), existsSync(snoozeFile(root))]).toEqual([
    'sessions:\n  auto_prune: false\n',
    BOTH,
    false,
  ]);
});

test('reads, dry runs and typos create and change nothing', async () => {
  const root = rootWith();
  const typo = await keeper(root, ['autoprune', 'onn']);
  expect([typo.code, typo.stderr]).toEqual([2, expect.stringContaining('Did you mean "on"?')]);
  expect((await keeper(root, ['autoprune', 'on', '--dry-run'])).stdout).toContain('remove 1 of 2 conversations');
  for (const args of [['autoprune'], ['jobs'], ['hosts'], ['sessions', 'prune', '--dry-run']])
    expect((await keeper(root, args)).code).toBe(0);
  expect(readdirSync(root).filter((name) => !name.startsWith('state.db'))).toEqual([]);
  expect(left(root)).toEqual(BOTH);
});

test('on asks first when the retention is 0', async () => {
  const config = 'sessions: {retention_days: 0}';
  const root = rootWith({ 'config.yaml': config });
  const { code, stdout } = await keeper(root, ['autoprune', 'on']);
  expect([code, stdout, configOf(root), left(root)]).toEqual([
    2,
    expect.stringContaining('every ended conversation'),
    config,
    BOTH,
  ]);
  expect((await keeper(root, ['autoprune', 'on', '--yes'])).code).toBe(0);
  expect(left(root)).toEqual([]);
});

describe('beside a Hermes whose own pruner takes more', () => {
  const OURS_ALONE = 'sessions:\n  keeper_prune: true\n  auto_prune: false\n';
  const pinned = { version: 26, sessions: [{ id: 'pinned', pinned: 1 }, { id: 'old' }] };
  const statusOf = async (root) => (await keeper(root, ['autoprune', '--json'])).json();

  test('on prunes without it and says so, and status and off follow', async () => {
    const root = rootWith({}, pinned);
    const { code, stdout } = await keeper(root, ['autoprune', 'on']);
    expect(stdout).toMatch(/Auto-prune is on.*Hermes's own pruner stays off.*pinned conversations \(1 today\)/s);
    expect([code, configOf(root), left(root)]).toEqual([0, OURS_ALONE, ['pinned']]);
    expect(await statusOf(root)).toMatchObject({ autoPrune: 'on', hermesPrunes: false });
    expect((await keeper(root, ['status', '--json'])).json().autoPrune).toEqual(['default']);
    expect((await keeper(root, ['autoprune', 'later'])).stdout).toContain('already answered');

    await keeper(root, ['autoprune', 'off']);
    expect(await statusOf(root)).toMatchObject({ autoPrune: 'off', hermesPrunes: false });
  });

  test('status warns if it is armed, and its advice disarms it', async () => {
    const root = rootWith({ 'config.yaml': 'sessions:\n  auto_prune: true\n' }, pinned);
    const follow = async (words, pattern) => pattern.exec((await keeper(root, words.split(' '))).stdout)[1];
    const fix = await follow('status', /own pruner is on.*: hermes-keeper (.*)/);
    expect(await follow('autoprune status', /hermes-keeper (autoprune on)/)).toBe(fix);
    expect((await keeper(root, fix.split(' '))).stdout).toContain('is turned off');
    expect(configOf(root)).toBe(OURS_ALONE);
  });

  test.each([
    ['no store', {}],
    ['a store that cannot be read', { 'state.db': 'not a database'.repeat(100) }],
  ])('with %s, that is assumed', async (_, files) => {
    const root = writeFiles(scratch(), { 'config.yaml': '', ...files });
    expect((await keeper(root, ['autoprune', 'on'])).stdout).toContain('could not be checked');
    expect(configOf(root)).toBe(OURS_ALONE);
  });
});

test.each(['-1', '"30"'])('on with retention_days: %s deletes nothing, and says why', async (days) => {
  const root = rootWith({ 'config.yaml': `sessions: {retention_days: ${days}}` });
  expect((await keeper(root, ['autoprune', 'on'])).stdout).toContain('so nothing is pruned');
  expect(left(root)).toEqual(BOTH);
});

test.each([
  ['managed', { 'config.yaml': 'a: 1\n', 'no-managed-dir/config.yaml': 'sessions: {auto_prune: false}' }, 'is managed'],
  ['broken', { 'config.yaml': 'a: 1\nb: c: d\n' }, 'on line 2'],
])('a %s config is left alone', async (_, files, message) => {
  const root = rootWith(files);
  const { code, stderr } = await keeper(root, ['autoprune', 'on']);
  expect([code, stderr, configOf(root), left(root)]).toEqual([
    1,
    expect.stringContaining(message),
    files['config.yaml'],
    BOTH,
  ]);
});

test('config get shows a quoted value as quoted, and no other section', async () => {
  const root = rootWith({ 'config.yaml': 'model: {api_key: sk-planted}\nsessions: {auto_prune: "false"}' });
  expect((await keeper(root, ['config', 'get', 'Sessions.Auto_Prune'])).stdout).toMatch(/^"false"\n/);
  for (const key of ['model.api_key', 'sessions', 'sessions.constructor']) {
    expect(await keeper(root, ['config', 'get', key])).toMatchObject({
      code: 2,
      stdout: '',
      stderr: expect.not.stringContaining('planted'),
    });
  }
});

test("a terminal acts on the profile that Hermes's CLI would pick, or on all", async () => {
  const root = rootWith({ active_profile: 'work\n', 'profiles/broken/state.db': 'not a database'.repeat(100) });
  const work = join(root, 'profiles/work');
  buildStore(work, { sessions: oldAndNew(1, 1, 3) });
  expect((await keeper(root, ['autoprune', 'on', '--json'])).json()).toMatchObject({
    profile: 'work',
    host: 'testhost',
    root,
    removed: 1,
  });
  expect([left(root), left(work)]).toEqual([BOTH, ['new-0']]);
  expect((await keeper(root, ['autoprune', '--profile', 'wrok'])).stderr).toContain('Did you mean "work"?');

  const all = await keeper(root, ['sessions', 'prune', '--profile', 'all', '--yes']);
  expect([all.code, all.stdout, left(root)]).toEqual([
    3,
    expect.stringMatching(/Profile broken\n.*damaged/),
    ['new-0'],
  ]);
});

test('a job waits for the lock on the root, and off cancels it from another process', async () => {
  const root = rootWith();
  await holdLock(root);
  const turningOn = keeper(root, ['autoprune', 'on']);
  await until(async () =>
    (await keeper(root, ['jobs'])).stdout.includes('rules run auto-prune --profile default: running'),
  );
  expect((await keeper(root, ['autoprune', 'off'])).stdout).toContain('is cancelled');
  expect(await turningOn).toMatchObject({ code: 3, stdout: expect.stringContaining('Cancelled') });
  expect(left(root)).toEqual(BOTH);
});

describeWith(['mount'], "on another user's root", () => {
  test('root becomes that user first, and anyone else is told what to run', async () => {
    const root = rootWith();
    execFileSync('chown', ['-R', '4242:4242', root]);
    expect((await keeper(root, ['autoprune', 'on'])).code).toBe(0);
    expect(execFileSync('find', [root, '!', '-uid', '4242', '-o', '!', '-gid', '4242'], { encoding: 'utf8' })).toBe('');
    expect(existsSync(join(root, 'keeper/journal.db'))).toBe(true);
    const other = await keeper(root, ['autoprune', 'off'], { uid: 4343, gid: 4343, env: { HOME: '/nowhere' } });
    expect([other.code, other.stderr]).toEqual([
      1,
      expect.stringContaining(`sudo -u '#4242' hermes-keeper --home ${root} autoprune off`),
    ]);
  });
});
