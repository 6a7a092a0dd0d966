import { mkdirSync, symlinkSync } from 'node:fs';
import { join } from 'node:path';
import { hermesGateway } from '../../../core/home/hermes-gateway.js';
import { hermesPlatform } from '../../../core/home/platforms.js';
import { readPolicy } from '../../../core/home/policy.js';
import { listProfiles, unreadableProfiles } from '../../../core/home/profiles.js';
import { activeProfileName, findHome } from '../../../core/home/root.js';
import { holdLock } from '../../support/processes.js';
import { scratch, settingsAt, writeFiles } from '../../support/root.js';

function inRoot(files, read) {
  const root = writeFiles(scratch(), files);
  return read(settingsAt(root, { managedDir: join(root, 'managed') }), { name: 'default', home: root });
}
const policyOf = (sessions, more) => inRoot({ 'config.yaml': `sessions:\n  ${sessions}\n`, ...more }, readPolicy);
const lines = (length, line) => Array.from({ length }, (_, n) => `${line(n)}\n`).join('');
const platformOf = (platform, files) =>
  inRoot(files, (settings, profile) => hermesPlatform(settings, profile, platform));

describe('the data root', () => {
  test.each([
    [{}, { root: '/nowhere/me/.hermes' }],
    [{ HERMES_DATA_DIR_SUFFIX: '-dev' }, { root: '/nowhere/me/.hermes-dev' }],
    [{ HERMES_HOME: ' ~/data/ ' }, { root: '/nowhere/me/data' }],
    [{ HERMES_HOME: '$BASE/h', BASE: '/nowhere' }, { root: '/nowhere/h' }],
    [{ HERMES_HOME: '/nowhere/h/profiles/work' }, { root: '/nowhere/h', profile: 'work' }],
  ])('is found from %j', (env, home) => {
    expect(findHome({ HOME: '/nowhere/me', ...env })).toMatchObject(home);
  });

  test('is resolved through a symlink, and names its active profile', () => {
    const folder = writeFiles(scratch(), { 'real/active_profile': '\uFEFFwork\r\n' });
    symlinkSync('real', join(folder, 'link'));
    const home = findHome({ HOME: folder, HERMES_HOME: join(folder, 'link') });
    expect([home.root, activeProfileName(home)]).toEqual([join(folder, 'real'), 'work']);
  });

  test('is not guessed for a home inside the usual root that is no profile', () => {
    expect(() => findHome({ HOME: '/nowhere', HERMES_HOME: '~/.hermes/other' })).toThrow('not one of its profiles');
  });
});

describe('the policy', () => {
  test.each([
    ...['true', 'yes', 'On', 'Y', 'TRUE'].map((value) => [value, 'on']),
    ...['false', 'no', 'OFF', 'n', 'null', ''].map((value) => [value, 'off']),
    ...['"true"', "'false'", '${PRUNE}', '1', 'tRuE', '[]'].map((value) => [value, 'unclear']),
  ])('reads auto_prune: %s as %s', (value, autoPrune) => {
    expect(policyOf(`auto_prune: ${value}`).autoPrune).toBe(autoPrune);
  });

  test('says how Hermes will read a quoted false', () => {
    expect(policyOf('auto_prune: "false"').autoPruneProblem).toContain('Hermes reads that as ON');
  });

  test.each([
    ['b: 1', 90],
    ['retention_days: 0', 0],
    ['retention_days: 1.5', 1.5],
    ['retention_days: 010', 8],
    ...['-1', '"30"', '30d', 'true', '', '.inf', '.nan'].map((value) => [`retention_days: ${value}`, undefined]),
  ])('reads %s as %s days', (sessions, days) => {
    expect(policyOf(sessions).retentionDays).toBe(days);
  });

  test('lets the managed overlay win leaf by leaf, unless it is broken', () => {
    const own = 'auto_prune: true\n  retention_days: 5';
    const managed = policyOf(own, { 'managed/config.yaml': 'sessions: {auto_prune: false}' });
    expect(managed).toMatchObject({ autoPrune: 'off', origin: 'managed', retentionDays: 5 });
    expect(policyOf(own, { 'managed/config.yaml': 'sessions: {' })).toMatchObject({
      autoPrune: 'on',
      origin: 'config',
    });
  });

  test.each([
    ['another config backend', { '.env': 'HERMES_CONFIG_BACKEND=vault' }, 'HERMES_CONFIG_BACKEND'],
    ['UTF-16', { 'config.yaml': Buffer.from('\uFEFFa: 1', 'utf16le') }, 'not UTF-8'],
    ['60,000 keys', { 'config.yaml': lines(60_000, (n) => `k${n}: 1`) }, 'the limit is about 10,000 keys'],
    ['60,000 keys with no value', { 'config.yaml': `{${lines(60_000, (n) => `k${n},`)}}` }, 'too long to read'],
    ['a key given twice', { 'config.yaml': 'a:\n  b: 1\n  "b": 2\n' }, 'duplicate key on line 3'],
    ['an alias before its anchor', { 'config.yaml': 'a: *b\nc: &b 1\n' }, 'an alias without its anchor on line 1'],
    ['a flood of aliases', { 'config.yaml': `a: &a [1]\n${lines(500, (n) => `k${n}: *a`)}` }, 'too many aliases'],
    ['a file over the limit', { 'config.yaml': '#'.repeat(2 << 20) }, 'over the limit of 1 MiB'],
  ])('is refused for %s', (_, files, message) => {
    expect(() => policyOf('auto_prune: true', files)).toThrow(message);
  });
});

describe("Hermes's home channel", () => {
  test('keeps every digit of an unquoted id', () => {
    const config =
      'platforms:\n  discord:\n    home_channel: {chat_id: 1234567890123456789, thread_id: 1234567890123456788}\n';
    expect(platformOf('discord', { 'config.yaml': config }).home).toEqual({
      id: '1234567890123456789',
      threadId: '1234567890123456788',
    });
  });

  test.each([
    'TELEGRAM_HOME_CHANNEL=-100123',
    '\uFEFFTELEGRAM_HOME_CHANNEL=-100123\r\nB=1\r\n',
    'not a line\nexport TELEGRAM_HOME_CHANNEL = "-100123" # ops\n',
    'TELEGRAM_HOME_CHANNEL=1\nID=-100123\nTELEGRAM_HOME_CHANNEL=${ID}\n',
    'TELEGRAM_HOME_CHANNEL=${UNSET_HERE:--100123}',
    Buffer.from('# caf\xe9\nTELEGRAM_HOME_CHANNEL=-100123\n', 'latin1'),
  ])('is read from the .env %j, ahead of config.yaml', (env) => {
    const config = 'platforms: {telegram: {home_channel: {chat_id: 5}}}';
    expect(platformOf('telegram', { '.env': env, 'config.yaml': config }).home?.id).toBe('-100123');
  });

  test('is still found while config.yaml is broken', () => {
    const files = {
      'config.yaml': 'a: [',
      'gateway.json': '{"platforms": {"slack": {"home_channel": {"chat_id": "C1"}}}}',
    };
    expect(platformOf('slack', files).home?.id).toBe('C1');
  });

  test('comes with the tokens Hermes uses, unless the platform is off', () => {
    const env = 'SLACK_BOT_TOKEN=one, two\nSLACK_APP_TOKEN=app';
    expect(platformOf('slack', { '.env': env }).tokens).toEqual(['one', 'two', 'app']);
    expect(platformOf('slack', { '.env': env, 'config.yaml': 'platforms: {slack: {enabled: no}}' }).tokens).toEqual([]);
  });
});

test.each([
  ['fresh', { updated_at: '2026-12-25T12:00:00.123456+00:00', served_profiles: ['work'] }, 'live'],
  ['fresh, but serves others', { updated_at: '2026-12-25T12:00:00Z', served_profiles: ['play'] }, 'stopped'],
  ['stale', { updated_at: '2026-12-25T11:00:00Z', served_profiles: ['work'] }, 'stopped'],
  ['undated', {}, 'unknown'],
])('a shared gateway whose state is %s', (_, state, expected) => {
  const root = writeFiles(scratch(), { 'gateway_state.json': JSON.stringify(state) });
  const home = join(root, 'profiles/work');
  mkdirSync(home, { recursive: true });
  expect(hermesGateway(root, { name: 'work', home }, Date.parse('2026-12-25T12:01:00Z'))).toBe(expected);
});

describe("Hermes's gateway", () => {
  const NOW = Date.parse('2026-12-25T12:01:00Z');
  const [LATELY, LONG_AGO] = ['2026-12-25T12:00:50+00:00', '2026-12-24T12:00:00+00:00'];
  const state = (moment) => ({
    'gateway_state.json': JSON.stringify({ gateway_state: 'running', updated_at: moment }),
  });
  const heartbeat = (moment) => ({ 'state/gateway.heartbeat': JSON.stringify({ pid: 7, updated_at: moment }) });
  const lifecycle = (phase) => ({ 'state/gateway.lifecycle.json': JSON.stringify({ phase }) });
  const [PID, LOCK] = [{ 'gateway.pid': '{"pid": 7}' }, { 'gateway.lock': '{"pid": 7}' }];
  const stateAt = (root) => hermesGateway(root, { name: 'default', home: root }, NOW);

  test.each([
    ['just ended by SIGTERM', [state(LATELY), heartbeat(LATELY), lifecycle('exited')], 'stopped'],
    ['just ended by SIGTERM, in a release with no lifecycle file', [state(LATELY), heartbeat(LATELY), LOCK], 'stopped'],
    ['idle where its process cannot be seen', [state(LONG_AGO), heartbeat(LATELY), PID, LOCK], 'live'],
    ['starting again after an exit', [state(LATELY), lifecycle('exited'), PID, LOCK], 'live'],
    ['killed long ago', [state(LONG_AGO), heartbeat(LONG_AGO), lifecycle('running'), PID, LOCK], 'stopped'],
    ['with a heartbeat that is cut short', [state(LONG_AGO), { 'state/gateway.heartbeat': '{' }, PID], 'unknown'],
  ])('%s', (_, files, expected) => {
    expect(stateAt(writeFiles(scratch(), Object.assign({}, ...files)))).toBe(expected);
  });

  (process.platform === 'linux' ? test : test.skip)('with no heartbeat is live while it holds its lock', async () => {
    const root = writeFiles(scratch(), { ...state(LONG_AGO), ...PID });
    const gateway = await holdLock(join(root, 'gateway.lock'));
    expect(stateAt(root)).toBe('live');
    await gateway.stop();
    expect(stateAt(root)).not.toBe('live');
  });
});

describe('profiles', () => {
  test('that loop or lead nowhere are passed by, and reported', () => {
    const root = writeFiles(scratch(), { 'profiles/work/config.yaml': '', 'profiles/a-file': '' });
    symlinkSync('loop', join(root, 'profiles/loop'));
    symlinkSync('/nowhere', join(root, 'profiles/moved'));
    expect(listProfiles(root).map(({ name }) => name)).toEqual(['default', 'work']);
    expect(unreadableProfiles(root)).toEqual([
      { name: 'loop', path: join(root, 'profiles/loop'), reason: 'is a link that loops' },
      { name: 'moved', path: join(root, 'profiles/moved'), reason: 'is a link that leads nowhere' },
    ]);
  });

  test('in a folder that itself loops leave the default one', () => {
    const root = scratch();
    symlinkSync('profiles', join(root, 'profiles'));
    expect(listProfiles(root)).toEqual([{ name: 'default', home: root }]);
    expect(unreadableProfiles(root)).toMatchObject([{ path: join(root, 'profiles') }]);
  });
});
