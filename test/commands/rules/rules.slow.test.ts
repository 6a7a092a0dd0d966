import { existsSync, readFileSync, statSync, utimesSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { DAY, MiB } from '../../../core/units.js';
import { keeper } from '../../support/cli.js';
import { wrongClock } from '../../support/clock.js';
import { jobsAt } from '../../support/fleet.js';
import { fill, mountFilesystem } from '../../support/mount.js';
import { describeWith } from '../../support/needs.js';
import { holdLock, until } from '../../support/processes.js';
import { scratch, writeFiles } from '../../support/root.js';
import { configOf } from '../../support/service.js';
import { buildStore, execute, sessionIds } from '../../support/store.js';

const run = (root, words, options) => keeper(root, words.split(' '), options);
const rulesOf = (root) => readFileSync(join(root, 'keeper/rules.yaml'), 'utf8');
const SESSIONS = [
  { id: 'cron-old', source: 'cron', age: 10 },
  { id: 'cron-open', source: 'cron', age: 10, ended_at: null },
  { id: 'cron-new', source: 'cron', age: 2 },
  { id: 'mine', source: 'telegram', age: 900 },
];

function rootWith(files = {}) {
  const root = writeFiles(scratch(), { 'config.yaml': 'model: test\n', ...files });
  const store = buildStore(root, { sessions: SESSIONS });
  return { root, store, left: () => sessionIds(store) };
}

test('cron for a week and my chats for ever: it asks, keeps a copy, leaves Hermes alone, and can be undone', async () => {
  const { root, left } = rootWith();
  const plan = await run(root, 'rules set Sessions cron=7d');
  expect(plan).toMatchObject({
    code: 2,
    stdout: expect.stringMatching(/cron conversations idle for 7 days.*trash for 30 days.*2 conversations/s),
  });
  expect(existsSync(join(root, 'keeper/rules.yaml'))).toBe(false);

  const { stdout } = await run(root, 'rules set sessions cron=7d --yes');
  expect(left()).toEqual(['cron-new', 'mine']);
  expect(rulesOf(root)).toMatch(/\nsessions:\n {2}cron: 7d\n/);
  expect(configOf(root)).toBe('model: test\n');
  await run(root, /Undo: hermes-keeper (.*)/.exec(stdout)[1]);
  expect(left()).toHaveLength(4);
});

test('a trash line that cannot be read is not replaced, and the plan of a run says what becomes of the chats', async () => {
  const { root } = rootWith({ 'keeper/rules.yaml': 'sessions: {cron: 7d}\n' });
  expect((await run(root, 'rules run')).stdout).toMatch(/2 conversations.*trash for 30 days/s);
  writeFiles(root, { 'keeper/rules.yaml': 'trash: 1 yaer\n' });
  await run(root, 'rules set sessions cron=7d --yes');
  expect(rulesOf(root)).toContain('trash: 1 yaer');
});

test.each([
  ['rules set sessions cron=7d --yes', 'rules remove sessions'],
  ['rules run --yes', 'rules set sessions cron=off --yes'],
  ['rules set sessions cron=7d --yes', 'rules set sessions cron=70d --yes'],
])('"%s" deletes nothing once "%s" is sent', async (deleting, undoing) => {
  const { root, left } = rootWith({ 'keeper/rules.yaml': 'sessions: {cron: 7d}\n' });
  const lock = await holdLock(root);
  const first = run(root, deleting);
  await until(() => jobsAt(root).length > 0);
  const second = run(root, undoing);
  expect((await first).stdout).toContain('Cancelled');
  await Promise.all([lock.stop(), second]);
  expect(left()).toHaveLength(4);
  expect(rulesOf(root)).not.toContain('cron: 7d');
});

test('no hint suggests pruning the chats that the rules keep', async () => {
  const { root, store } = rootWith();
  execute(store, "UPDATE messages SET content = hex(randomblob(1000000)) WHERE session_id = 'mine'");
  // One after the other: messages this large are not pruned while another process has the store open.
  const hints = async () => [(await run(root, 'sessions stats')).stdout, (await run(root, 'reclaim')).stdout];
  for (const text of await hints()) expect(text).toContain('sessions prune');
  writeFiles(root, { 'keeper/rules.yaml': 'sessions: {cron: 7d}\n' });
  const [stats, reclaim] = await hints();
  expect(stats).toContain('cron conversations after 7 days');
  for (const text of [stats, reclaim]) expect(text).not.toContain('sessions prune');
});

test('run takes what each rule names and nothing else, and the list shows what each freed', async () => {
  const { root, left } = rootWith({
    'keeper/rules.yaml': 'logs: 1MB\ndumps: 3d\nmedia: never\n',
    'logs/agent.log': 'a line\n'.repeat(MiB / 2),
    'sessions/request_dump_a_1.json': '{}',
    'sessions/request_dump_a_2.json': '{}',
    'cache/images/old.png': 'x',
  });
  const age = (path, days) => utimesSync(join(root, path), ...Array(2).fill((Date.now() - days * DAY) / 1000));
  age('sessions/request_dump_a_1.json', 4);
  age('sessions/request_dump_a_2.json', 2);
  age('cache/images/old.png', 50);
  expect((await run(root, 'rules run --yes --json')).json()).toMatchObject({
    outcome: 'done',
    rules: ['pm-gc', 'logs', 'dumps', 'trash', 'copy-ahead'].map((name) => ({ name })),
  });
  const there = (path) => existsSync(join(root, path));
  expect(
    ['sessions/request_dump_a_1.json', 'sessions/request_dump_a_2.json', 'cache/images/old.png'].filter(there),
  ).toEqual(['sessions/request_dump_a_2.json', 'cache/images/old.png']);
  expect(statSync(join(root, 'logs/agent.log')).size).toBeLessThan(MiB);
  expect(left()).toHaveLength(4);
  expect((await run(root, 'rules')).stdout).toMatch(/^Line 3 of rules.yaml is ignored.*\nlogs 1mb: .* Freed 3 MiB on/);
});

test.each([
  ['a clock that has jumped', () => ({ env: wrongClock(365 * DAY).env }), 'Is it really'],
  [
    'a store that is not understood',
    ({ store }) => void execute(store, 'CREATE TABLE notes (message_id REFERENCES messages (id))'),
    'database has changed',
  ],
])('a run from cron deletes nothing under %s', async (_, spoil, said) => {
  const made = rootWith({ 'keeper/rules.yaml': 'sessions: {cron: 7d}\n' });
  const { code, stdout } = await run(made.root, 'rules run --yes', spoil(made));
  expect(stdout).toContain(said);
  expect(code).not.toBe(0);
  expect(made.left()).toHaveLength(4);
});

test('remove takes one source or all, and asks before it shortens the life of the trash', async () => {
  const { root } = rootWith({ 'keeper/rules.yaml': 'trash: 90d\nsessions: {cron: 7d, cli: 8d, acp: 9d}\n' });
  const names = async () => (await run(root, 'rules --json')).json().rules.map(({ name }) => name);
  await run(root, 'rules remove sessions cron');
  expect(await run(root, 'rules remove trash')).toMatchObject({
    code: 2,
    stdout: expect.stringContaining('older ones expire'),
  });
  expect(await names()).toEqual(['trash', 'sessions cli', 'sessions acp']);
  await run(root, 'rules remove sessions');
  expect(await names()).toEqual(['trash']);
  expect((await run(root, 'rules set lgos 1MB')).stderr).toContain('Did you mean "logs"?');
});

test.each([
  ['reclaim --only logs --log-size 1MB', 'rules set logs 1MB'],
  ['reclaim --only logs --log-size 1B --log-tail 0B', undefined],
  ['sessions prune --source cron --older-than 7d', 'rules set sessions cron=7d'],
  ['sessions prune', 'rules set sessions telegram=90d'],
  ['sessions prune --source cron --older-than 7d --min-messages 1', undefined],
])('the receipt of "%s" offers %s', async (words, habit) => {
  const { root } = rootWith({ 'logs/agent.log': 'a line\n'.repeat(MiB / 2) });
  const { stdout } = await run(root, `${words} --yes`);
  expect(stdout).toContain('Freed');
  expect(/To do this always: hermes-keeper (.*)/.exec(stdout)?.[1]).toBe(habit);
});

describeWith(['mount'], 'on a small disk', () => {
  test('a rule is set with no byte free and no reserve', async () => {
    const root = writeFiles(join(mountFilesystem('ext4', 32), 'hermes'), { 'logs/agent.log': 'a line\n'.repeat(MiB) });
    fill(dirname(root));
    expect(await run(root, 'rules set logs 1MB --yes')).toMatchObject({
      code: 0,
      stdout: expect.stringContaining('Rule set'),
    });
    expect(rulesOf(root)).toContain('logs: 1mb');
  });

  test('the floor clears what loses nothing, only when it is near, and never a kind without a rule', async () => {
    const files = { 'checkpoints/store/objects/pack/tmp_pack_1': 'x', 'cache/images/old.png': 'x' };
    const root = writeFiles(join(mountFilesystem('tmpfs', 32), 'hermes'), {
      ...files,
      'keeper/rules.yaml': 'free: 50%\n',
    });
    for (const path of Object.keys(files)) utimesSync(join(root, path), 1e9, 1e9);
    const leftAfterRun = () =>
      run(root, 'rules run --yes').then(() => Object.keys(files).filter((path) => existsSync(join(root, path))));
    expect(await leftAfterRun()).toHaveLength(2);
    fill(dirname(root), 10 * MiB);
    expect(await leftAfterRun()).toEqual(['cache/images/old.png']);
  });
});

test('a plan of rules shows every change that it saves, at its very age', async () => {
  const { root } = rootWith({ 'keeper/rules.yaml': 'sessions: {cron: 700d, subagent: 700d}\n' });
  const { stdout } = await run(root, 'rules set sessions subagent=off cli=60h');
  expect(stdout).toMatch(/sessions subagent off\?.*cli conversations idle for 60 hours/s);
  await run(root, 'rules set sessions off --yes');
  expect(rulesOf(root)).not.toContain('700d');
});

test('a rule that is younger than its kind allows says the age that counts', async () => {
  const { root } = rootWith({});
  expect((await run(root, 'rules set scratch 1h')).stdout).toContain('scratch files after 24 hours, the least');
  expect((await run(root, 'rules set dumps 1h')).stdout).toContain('dumps after 1 hour.');
});

test('a dry run of a setting says how to do it', async () => {
  const { root } = rootWith({ 'keeper/rules.yaml': 'logs: 100MB\n' });
  const { stdout } = await run(root, 'rules remove logs --dry-run');
  expect(rulesOf(root)).toContain('logs');
  await run(root, /To do it: hermes-keeper (.*)/.exec(stdout)[1]);
  expect(rulesOf(root)).not.toContain('logs');
});
