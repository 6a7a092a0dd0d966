/** The first promise: what was released keeps working. Anything may be added, and wording is free. */
import { existsSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { describeWith } from '../support/needs.js';
import { standIn } from '../support/platforms/index.js';
import { until } from '../support/processes.js';
import { startRedis } from '../support/redis.js';
import { scratch, writeFiles } from '../support/root.js';
import { settingsFor } from '../support/service.js';
import { run, startService, UNDER_TEST } from './program.js';
import { observe, observeRoutes } from './situations.js';

const released = JSON.parse(readFileSync(new URL('./released/commands.json', import.meta.url), 'utf8'));
const lostFrom = (was, is) => was.filter((item) => !is.includes(item));
const quietRoot = () => writeFiles(scratch(), { 'config.yaml': 'sessions:\n  auto_prune: false\n' });

describeWith(['redis-server', 'git'], 'exit codes and JSON keys', () => {
  test.each(Object.keys(released.situations))('%s', async (name) => {
    const answers = await observe(UNDER_TEST, name);
    const broken = released.situations[name].flatMap((was, step) => {
      const { command, code, keys } = answers[step];
      const faults = lostFrom(was.keys.split(', '), keys).map((key) => `lost ${key}`);
      if (code !== was.code) faults.unshift(`exits with ${code}, not ${was.code}`);
      if (command !== was.command) faults.unshift(`was recorded as "${was.command}"`);
      return faults.map((fault) => `${command} (step ${step + 1}): ${fault}`);
    });
    expect(broken).toEqual([]);
  });

  test('routes and metrics', async () => {
    const { routes, health, metrics, code } = await observeRoutes(UNDER_TEST);
    expect(routes).toEqual(released.http.routes);
    expect(lostFrom(released.http.health, health)).toEqual([]);
    expect(lostFrom(released.http.metrics, metrics)).toEqual([]);
    expect(code).toBe(released.http.code);
  });
});

test('every command is still declared, with every option', async () => {
  const { commands } = JSON.parse((await run(UNDER_TEST, ['help', '--json'], scratch())).stdout);
  const spelled = (name, options) => [name, ...options.map((option) => `${name} ${option}`)];
  const declared = commands.flatMap(({ name, options = [] }) =>
    spelled(
      name,
      options.map((option) => `--${option.name}`),
    ),
  );
  const promised = Object.entries(released.options).flatMap(([name, options]) => spelled(name, options));
  expect(lostFrom(promised, declared)).toEqual([]);
});

test('--version, ask and slack-manifest print only what a script expects', async () => {
  const root = quietRoot();
  expect(await run(UNDER_TEST, ['--version'], root)).toMatchObject({
    code: 0,
    stdout: expect.stringMatching(/^\d+\.\d+\.\d+\n$/),
  });
  expect(await run(UNDER_TEST, ['ask'], root)).toEqual({ code: 0, stdout: '', stderr: '' });
  const { stdout } = await run(UNDER_TEST, ['slack-manifest'], root, { KEEPER_SLACK_COMMAND: '/disk' });
  expect(JSON.parse(stdout).features.slash_commands).toMatchObject([{ command: '/disk' }]);
});

describeWith(['redis-server'], 'settings', () => {
  const PLATFORMS = ['slack', 'discord', 'telegram'];
  const SECRET = /(TOKEN|KEEPER_REDIS_URL)$/;

  async function everySetting() {
    const chats = await Promise.all(PLATFORMS.map(standIn));
    const env = {
      KEEPER_REDIS_URL: (await startRedis()).url,
      KEEPER_SLACK_COMMAND: '/hermes',
      KEEPER_ROOT_ALIASES: '/opt/data',
      KEEPER_STATE_DIR: join(scratch(), 'state'),
      KEEPER_REPOS: scratch(),
      KEEPER_TRASH_DIR: scratch(),
      KEEPER_DEFAULT_REDIS_URL: 'redis://127.0.0.1:1',
      KEEPER_HERMES_BIN: 'hermes-is-not-installed',
      KEEPER_CHECK_INTERVAL: '200ms',
      KEEPER_DISK_WARNINGS: 'no',
      KEEPER_DESKTOP: '0',
      KEEPER_AUTO_GC: 'off',
      KEEPER_RELEASE_IN_PLACE: 'true',
      KEEPER_HOST: 'named',
      KEEPER_LOG_LEVEL: 'warn',
    };
    for (const chat of chats) {
      const prefix = `KEEPER_${chat.platform.toUpperCase()}`;
      Object.assign(env, settingsFor(chat), { [`${prefix}_VIEWERS`]: chat.stranger, [`${prefix}_RECEIVE`]: 'on' });
    }
    return { chats, env };
  }

  function withSecretsInFiles(env) {
    const inFile = (name, value) => [`${name}_FILE`, join(writeFiles(scratch(), { secret: `${value}\n` }), 'secret')];
    return Object.fromEntries(Object.entries(env).map((entry) => (SECRET.test(entry[0]) ? inFile(...entry) : entry)));
  }

  test.each([
    ['as values', (env) => env],
    ['in files', withSecretsInFiles],
  ])('serve takes them all, with the secrets %s', async (_, arrange) => {
    const { chats, env } = await everySetting();
    // The service is started with these three too.
    const given = [
      ...Object.keys({ ...env, ...withSecretsInFiles(env) }),
      'KEEPER_HTTP_PORT',
      'HERMES_HOME',
      'HERMES_MANAGED_DIR',
    ];
    // The changelog has the upgrade step for this one.
    expect(lostFrom(released.settings, given)).toEqual(['KEEPER_SOURCE_RETENTION']);

    const service = await startService(UNDER_TEST, 'serve', quietRoot(), { ...arrange(env), KEEPER_NONSENSE: '1' });
    for (const chat of chats) {
      await chat.connected();
      if (chat.platform === 'discord') await until(() => chat.state.registered.has('hosts'));
      chat.say('hosts', { user: chat.stranger });
      await chat.next('named');
    }
    expect(await service.metrics()).toContain('keeper_redis_up 1');
    expect(existsSync(env.KEEPER_STATE_DIR)).toBe(true);
    // A name that is not a setting is reported, so a setting that was dropped would show here.
    expect([...new Set(service.output.match(/KEEPER_\w+/g))]).toEqual(['KEEPER_NONSENSE']);
  });
});
