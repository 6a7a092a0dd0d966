import { execFileSync } from 'node:child_process';
import { chmodSync, chownSync, readdirSync, rmSync, statSync, symlinkSync } from 'node:fs';
import { dirname } from 'node:path';
import { onCleanup } from '../../support/cleanup.js';
import { keeper } from '../../support/cli.js';
import { addInstall } from '../../support/installs.js';
import { fill } from '../../support/mount.js';
import { describeWith } from '../../support/needs.js';
import { standIn } from '../../support/platforms/index.js';
import { until } from '../../support/processes.js';
import { freePort, startRedis } from '../../support/redis.js';
import { scratch, writeFiles } from '../../support/root.js';
import { lowRoot, settingsFor } from '../../support/service.js';
import { buildStore } from '../../support/store.js';

const rootWith = (files = {}) => writeFiles(dirname(buildStore(scratch())), files);

/** `said` has a line for each finding, and `failed` the names of the checks that failed. */
async function doctor(root, env = {}, ...options) {
  const { code, stdout, json } = await keeper(root, ['doctor', '--json', ...options], { env });
  const { findings } = json();
  expect(findings.filter(({ status, fix }) => status !== 'ok' && !fix)).toEqual([]);
  const said = findings.map(({ status, check, detail, fix = '' }) => `${status} ${check}: ${detail} ${fix}`).join('\n');
  return { code, stdout, said, failed: findings.filter(({ status }) => status === 'fail').map(({ check }) => check) };
}

test.each(['slack', 'discord', 'telegram'])('passes on %s, and posts only when asked', async (platform) => {
  const [chat, root] = [await standIn(platform), rootWith()];
  const { code, said, stdout } = await doctor(root, settingsFor(chat));
  expect([code, chat.messages]).toEqual([0, []]);
  expect(said).toContain(`ok ${platform} token: Accepted`);
  expect(said.includes('https://discord.com/oauth2/authorize?client_id=')).toBe(platform === 'discord');
  expect(stdout).not.toContain(chat.options.botToken);

  expect((await doctor(root, settingsFor(chat), '--test-post')).said).toContain('The test post arrived');
  expect(chat.messages.map(({ channel }) => channel)).toEqual([chat.channel]);
  expect(readdirSync(root).filter((name) => !name.startsWith('state.db'))).toEqual([]);
});

test('reports a wrong token, no admins, no home channel and a refused post', async () => {
  const [slack, telegram] = [await standIn('slack'), await standIn('telegram')];
  const wrong = await doctor(rootWith(), { ...telegram.env, KEEPER_TELEGRAM_BOT_TOKEN: '1:wrong' });
  expect(wrong).toMatchObject({ code: 1, failed: ['telegram token', 'telegram admins', 'telegram home channel'] });
  slack.failPosts('refused');
  const refused = await doctor(rootWith(), settingsFor(slack), '--test-post');
  expect(refused).toMatchObject({ failed: ['slack home channel'], said: expect.stringMatching(/invite/i) });
});

test("finds a token or a slash command shared with Hermes, and uses Hermes's home channel", async () => {
  const chat = await standIn('slack');
  const root = rootWith({ '.env': `SLACK_BOT_TOKEN=${chat.options.botToken}\nSLACK_HOME_CHANNEL=C0HERMES\n` });
  const env = settingsFor(chat, { home: false });
  expect((await doctor(root, env)).said).toMatch(/warn slack sharing.*ok slack home channel: C0HERMES/s);
  const forced = await doctor(root, { ...env, KEEPER_SLACK_RECEIVE: 'true', KEEPER_SLACK_COMMAND: '/hermes' });
  expect(forced.failed).toEqual(['slack sharing', 'slack command']);
});

test('names every broken setting, leaves a platform with one alone, and checks the rest', async () => {
  const chat = await standIn('telegram');
  const broken = { KEEPER_TELEGRAM_HOME_CHANNEL: 'a b', KEEPER_CHECK_INTERVAL: '5', KEEPER_DESKTPO: 'on' };
  const { code, said } = await doctor(rootWith(), { ...chat.env, ...broken }, '--settings', `${scratch()}/gone`);
  expect([code, chat.calls]).toEqual([2, []]);
  expect(said).toMatch(/does not exist.*HOME_CHANNEL must.*INTERVAL must.*mean "KEEPER_DESKTOP".*ok schema/s);
});

test('with no root, says so in plain text, still checks the token, and creates nothing', async () => {
  const [chat, folder] = [await standIn('telegram'), scratch()];
  const { code, stdout } = await keeper(`${folder}/gone`, ['doctor'], { env: settingsFor(chat) });
  expect([code, readdirSync(folder)]).toEqual([1, []]);
  expect(stdout).toMatch(/FAIL {2}data root.*\n +Fix: Set HERMES_HOME.*\n(.*\n)*ok {4}telegram token/);
});

test('judges each profile by itself', async () => {
  const root = rootWith({
    active_profile: 'gone',
    'profiles/a/config.yaml': 'x: [\n',
    'profiles/a/state.db': 'not a database',
    'profiles/b/config.yaml': 'sessions:\n  auto_prune: "false"\n',
  });
  buildStore(`${root}/profiles/b`, { sql: 'CREATE TABLE notes (id INTEGER REFERENCES messages (id))' });
  const { failed, said } = await doctor(root);
  expect(failed).toEqual(['profiles', 'schema (a)', 'config (a)', 'config (b)']);
  expect(said).toMatch(/ok schema \(default\).*warn schema \(b\).*table notes/s);
});

test('warns of an entry of profiles/ that it passed by, and checks the rest', async () => {
  const root = rootWith({ 'profiles/good/config.yaml': '' });
  symlinkSync('loop', `${root}/profiles/loop`);
  const { code, said } = await doctor(root);
  expect(code).toBe(0);
  expect(said).toMatch(/ok config \(good\).*\nwarn profiles: \S+profiles\/loop /s);
});

test('says when Hermes itself is pruning, also with no key set', async () => {
  const on = 'sessions:\n  auto_prune: true\n';
  const root = rootWith({ 'profiles/older/config.yaml': on, 'profiles/newer/config.yaml': on });
  buildStore(`${root}/profiles/older`, { version: 26 });
  buildStore(`${root}/profiles/newer`);
  buildStore(`${root}/profiles/unasked`, { sql: "INSERT INTO state_meta VALUES ('last_auto_prune', '1760000000.5')" });
  const { said } = await doctor(root);
  expect(said).toContain("ok Hermes's pruning (default): Hermes has never pruned");
  expect(said).toContain("ok Hermes's pruning (newer): Hermes itself is pruning");
  expect(said).toMatch(/warn Hermes's pruning \(older\).*also takes .*autoprune on --profile older/);
  expect(said).toMatch(/warn Hermes's pruning \(unasked\).*with no key set: last on 2025-10-/);
});

test('with an admin, having no home channel is only a warning', async () => {
  const { code, said } = await doctor(rootWith(), settingsFor(await standIn('telegram'), { home: false }));
  expect(code).toBe(0);
  expect(said).toMatch(/warn telegram home channel: .* each admin directly/);
});

test('names the folders to mount, and a missing git', async () => {
  const away = `${scratch()}/away`;
  const root = rootWith({ 'worktree_repos.json': JSON.stringify({ repos: [`${away}/b`] }) });
  for (const checkout of [`${away}/a/.worktrees/1`, `${away}/a/.worktrees/2`, `${root}/gone`])
    addInstall(root, checkout);
  const { code, said } = await doctor(root, { PATH: scratch() });
  expect([code, said]).toEqual([0, expect.stringContaining('warn git: git is not installed')]);
  expect(said).toMatch(new RegExp(`2 checkouts and 1 repository .*: ${away}/a, ${away}/b\\. `));
});

describeWith(['redis-server'], 'Redis', () => {
  test('passes, warns of eviction, and fails when it is down, never showing its password', async () => {
    const [redis, root] = [await startRedis(), rootWith()];
    expect((await doctor(root, { KEEPER_REDIS_URL: redis.url })).said).toMatch(/ok redis: .* runs Redis \d/);
    expect(redis.cli('llen', 'keeper:trial:wait')).toBe('0');
    redis.cli('config', 'set', 'maxmemory-policy', 'allkeys-lru');
    expect((await doctor(root, { KEEPER_REDIS_URL: redis.url })).said).toContain('warn redis');
    await redis.kill();
    const down = await doctor(root, { KEEPER_REDIS_URL: redis.url.replace('//', '//:hunter2@') });
    expect([down.failed, down.stdout.includes('hunter2')]).toEqual([['redis'], false]);
  });

  test.each([
    [
      'cannot save',
      async () => {
        const folder = scratch();
        const redis = await startRedis((port) => ['--port', `${port}`, '--dir', folder]);
        redis.cli('config', 'set', 'save', '3600 1');
        rmSync(folder, { recursive: true });
        redis.cli('bgsave');
        await until(() => redis.cli('info', 'persistence').includes('rdb_last_bgsave_status:err'));
        return redis;
      },
    ],
    [
      'read-only replica',
      async () => {
        const [primary, folder] = [await startRedis(), scratch()];
        const replica = ['--dir', folder, '--replicaof', '127.0.0.1', `${primary.port}`];
        return startRedis((port) => ['--port', `${port}`, ...replica]);
      },
    ],
    [
      'part of a cluster',
      async () => {
        const cluster = ['--dir', scratch(), '--cluster-enabled', 'yes', '--cluster-port', `${await freePort()}`];
        const redis = await startRedis((port) => ['--port', `${port}`, ...cluster]);
        redis.cli('cluster', 'addslotsrange', '0', '16383');
        await until(() => redis.cli('cluster', 'info').includes('cluster_state:ok'));
        return redis;
      },
    ],
  ])('fails one that answers but takes no job: %s', async (cause, startIt) => {
    const { failed, said } = await doctor(rootWith(), { KEEPER_REDIS_URL: (await startIt()).url });
    expect(failed).toEqual(['redis']);
    expect(said).toMatch(new RegExp(`fail redis: .* takes no job: .*${cause}`));
  });
});

describeWith(['mount', 'bindfs'], 'on an awkward disk', () => {
  test('works with no byte free', async () => {
    const root = lowRoot({ megabytes: 16, old: 1, recent: 0 });
    fill(dirname(root));
    expect(await doctor(root)).toMatchObject({
      code: 0,
      said: expect.stringMatching(/ok schema.*warn disk: The disk is low/s),
    });
    expect(readdirSync(root)).not.toContain('keeper');
  });

  test('refuses a shared mount without opening the store', async () => {
    const [root, point] = [rootWith(), scratch()];
    execFileSync('bindfs', [root, point]);
    onCleanup(() => execFileSync('umount', ['--lazy', point]));
    expect((await doctor(point)).failed).toEqual(['schema', 'filesystem']);
    expect(readdirSync(root)).toEqual(['state.db']);
  });

  test('gives the setfacl line for a folder that the owner cannot enter', async () => {
    const home = scratch();
    chownSync(dirname(buildStore(`${home}/.hermes`)), 10_000, 10_000);
    const { failed, said } = await doctor(`${home}/.hermes`);
    expect(failed).toEqual(['owner']);
    expect(said).toContain(`Run: sudo setfacl -m u:10000:x ${home}`);
  });

  test('looks as the owner, and finds a file that root left behind', async () => {
    const root = rootWith({ 'config.yaml': 'model: test\n' });
    chmodSync(root, 0o755);
    for (const path of [root, `${root}/state.db`]) chownSync(path, 65534, 65534);
    const { failed, said } = await doctor(root);
    expect([failed, said]).toEqual([['owner'], expect.stringContaining(`sudo chown 65534 ${root}/config.yaml`)]);
    expect(statSync(`${root}/state.db-shm`).uid).toBe(65534);
  });
});
