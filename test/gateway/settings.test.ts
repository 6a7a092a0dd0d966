import { join } from 'node:path';
import { checkVariables, required } from '../../gateway/settings.js';
import { keeper } from '../support/cli.js';
import { scratch, writeFiles } from '../support/root.js';

const hostFrom = async (root, args, options) => (await keeper(root, ['jobs', '--json', ...args], options)).json().host;

test.each([
  ['KEEPER_CHECK_INTERVAL', '60'],
  ['KEEPER_DISK_WARNINGS', 'maybe'],
  ['KEEPER_ROOT_ALIASES', 'relative/path'],
  ['KEEPER_REDIS_URL', 'planted-password@127.0.0.1'],
  ['KEEPER_TRASH_DIR', 'trash'],
  ['KEEPER_CHECK_INTERVAL', '2 moons'],
  ['KEEPER_CHECK_INTERVAL', '2d'],
  ['KEEPER_SLACK_APP_TOKEN', 'planted'],
  ['KEEPER_TELEGRAM_BOT_TOKEN_FILE', '/planted'],
  ['KEEPER_HOST', 'all'],
  ['KEEPER_HTTP_PORT', '70000'],
  ['KEEPER_TELEGRAM_ADMINS', '@someone'],
  ['KEEPER_TELEGRAM_ADMINS', '*'],
  ['KEEPER_TELEGRAM_BOT_TOKEN', '“planted”'],
  ['KEEPER_DISCORD_BOT_TOKEN_FILE', '/nowhere/token'],
])('%s=%s is one problem, which names the variable and shows no secret', (name, value) => {
  const { problems } = checkVariables({ HOME: '/nowhere', KEEPER_TELEGRAM_BOT_TOKEN: '1:planted', [name]: value });
  expect(problems).toMatchObject([{ message: expect.stringContaining(name) }]);
  expect(problems[0].message).not.toContain('planted');
});

test('a command names every bad setting, and exits with 2', async () => {
  const { code, stderr } = await keeper(scratch(), ['jobs'], { env: { KEEPER_AUTO_GC: '?', KEEPER_HTTP_PORT: '0' } });
  expect(code).toBe(2);
  expect(stderr).toBe('KEEPER_AUTO_GC must be on or off.\nKEEPER_HTTP_PORT must be a port number.\n');
});

test('reads each kind of value as people write it, and ignores a platform that has no token', () => {
  const HOME = writeFiles(scratch(), { token: '\uFEFFxoxb-1\r\n' });
  const env = {
    HOME,
    KEEPER_SLACK_BOT_TOKEN_FILE: '~/token',
    KEEPER_SLACK_ADMINS: 'u01a; U02B,',
    KEEPER_SLACK_HOME_CHANNEL: 'C1:17.5',
    KEEPER_SLACK_COMMAND: 'Keeper',
    KEEPER_DISCORD_ADMINS: '@left-over',
    KEEPER_TRASH_DIR: '$HOME/trash',
    KEEPER_CHECK_INTERVAL: '2 Min',
    KEEPER_AUTO_GC: ' NO ',
    KEEPER_HTTP_PORT: ' ',
  };
  expect(required(checkVariables(env))).toMatchObject({
    platforms: [{ botToken: 'xoxb-1', admins: ['U01A', 'U02B'], home: { id: 'C1', threadId: '17.5' } }],
    slackCommand: '/keeper',
    trashDir: `${HOME}/trash`,
    checkIntervalMs: 120_000,
    autoGc: false,
    httpPort: undefined,
  });
});

test('settings come from the environment, then a file, and never from the working directory', async () => {
  const root = writeFiles(scratch(), {
    '.env': 'KEEPER_HOST=from-cwd',
    'no-home/.config/hermes-keeper/env': '\uFEFFexport KEEPER_HOST="From-Home" # mine\r\n',
    'other.env': 'KEEPER_HOST=from-flag',
  });
  const unset = { env: { KEEPER_HOST: undefined }, cwd: root };
  expect(await hostFrom(root, [], unset)).toBe('from-home');
  expect(await hostFrom(root, ['--settings', join(root, 'other.env')], unset)).toBe('from-flag');
  expect(await hostFrom(root, [])).toBe('testhost');
  expect(await keeper(root, ['jobs', '--settings', 'gone.env'])).toMatchObject({
    code: 2,
    stderr: expect.stringContaining('does not exist'),
  });
});

test('a missing data root is a usage error, though help still works', async () => {
  const root = join(scratch(), 'gone');
  expect(await keeper(root, ['disk'])).toMatchObject({
    code: 2,
    stderr: expect.stringContaining('no Hermes data root'),
  });
  expect((await keeper(root, [])).stdout).toContain('reclaim');
});
