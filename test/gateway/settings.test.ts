import { join } from 'node:path';
import { keeper } from '../support/cli.js';
import { scratch, writeFiles } from '../support/root.js';

const hostFrom = async (root, args, options) => (await keeper(root, ['jobs', '--json', ...args], options)).json().host;

test.each([
  ['KEEPER_CHECK_INTERVAL', '60'],
  ['KEEPER_DISK_WARNINGS', 'maybe'],
  ['KEEPER_SOURCE_RETENTION', 'cron=0'],
  ['KEEPER_SOURCE_RETENTION', 'cron=7d,cron=1d'],
  ['KEEPER_ROOT_ALIASES', 'relative/path'],
  ['KEEPER_REDIS_URL', 'planted-password@127.0.0.1'],
  ['KEEPER_HOST', 'all'],
  ['KEEPER_HTTP_PORT', '70000'],
  ['KEEPER_TELEGRAM_ADMINS', '@someone'],
  ['KEEPER_TELEGRAM_ADMINS', '*'],
  ['KEEPER_TELEGRAM_BOT_TOKEN', '“planted”'],
  ['KEEPER_DISCORD_BOT_TOKEN_FILE', '/nowhere/token'],
])('%s=%s is an error that names the variable', async (name, value) => {
  const { code, stderr } = await keeper(scratch(), ['jobs'], {
    env: { KEEPER_TELEGRAM_BOT_TOKEN: '1:planted', [name]: value },
  });
  expect([code, stderr.includes(name), stderr.includes('planted')]).toEqual([2, true, false]);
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
  expect((await keeper(root, [])).stdout).toMatch(/least to most destructive\n1\. .*optimize.*\n4\. .*prune/s);
});
