import { readFileSync } from 'node:fs';
import { checkVariables, required, settingNames } from '../../gateway/settings.js';
import { composeConfig } from '../support/deploy.js';
import { describeWith } from '../support/needs.js';
import { scratch, writeFiles } from '../support/root.js';
import { launch } from '../support/service.js';

const FILLED = { HERMES_ROOT: '/srv/my hermes', HERMES_UID: 1001, HERMES_GID: 1002 };

describeWith(['docker-compose'], 'docker-compose.yml', () => {
  test("runs confined, as the root's owner, with the host's path as an alias and the tokens from .env", () => {
    const { keeper, redis } = composeConfig({ ...FILLED, KEEPER_TELEGRAM_BOT_TOKEN: '1:abc' }).services;
    expect(keeper).toMatchObject({
      user: '1001:1002',
      volumes: [{ source: '/srv/my hermes', target: '/opt/data' }],
      environment: {
        HERMES_HOME: '/opt/data',
        KEEPER_ROOT_ALIASES: '/srv/my hermes,',
        KEEPER_TELEGRAM_BOT_TOKEN: '1:abc',
      },
    });
    for (const service of [keeper, redis]) {
      expect(service).toMatchObject({ read_only: true, cap_drop: ['ALL'], logging: { options: { 'max-size': '2m' } } });
      expect([service.ports, service.pid]).toEqual([undefined, undefined]);
    }
    expect(redis.volumes).toBeUndefined();
    expect(redis.command.join(' ')).toMatch(/--save {2}--appendonly no .*noeviction/);
  });

  test('uses its own Redis, unless .env names another by URL or by file', () => {
    const file = `${writeFiles(scratch(), { url: 'rediss://from-file:6380\n' })}/url`;
    const redisWith = (named) =>
      required(checkVariables(composeConfig({ ...FILLED, ...named }).services.keeper.environment)).redisUrl;
    expect(redisWith({})).toBe('redis://redis:6379');
    expect(redisWith({ KEEPER_REDIS_URL: 'redis://named:6379' })).toBe('redis://named:6379');
    expect(redisWith({ KEEPER_REDIS_URL_FILE: file })).toBe('rediss://from-file:6380');
  });

  test.each(Object.keys(FILLED))('names %s when it is left blank', (name) => {
    expect(() => composeConfig({ ...FILLED, [name]: '' })).toThrow(/set it in \.env/);
  });
});

test('the example settings are all real, and start the service as they are', async () => {
  const text = readFileSync('deploy/.env.example', 'utf8');
  expect(settingNames()).toEqual(expect.arrayContaining(text.match(/KEEPER_\w+/g)));
  const HOME = writeFiles(scratch(), { '.config/hermes-keeper/env': text });
  expect((await launch('serve', scratch(), { HOME })).output).toContain('with no chat platform');
});
