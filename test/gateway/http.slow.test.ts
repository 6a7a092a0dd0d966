import { spawnSync } from 'node:child_process';
import { mkdirSync, readFileSync, renameSync } from 'node:fs';
import { join } from 'node:path';
import { HOUR, MINUTE } from '../../core/units.js';
import { healthCheck } from '../../gateway/http.js';
import { Journal } from '../../gateway/journal.js';
import { keeper } from '../support/cli.js';
import { addInstall, environment } from '../support/installs.js';
import { monitor } from '../support/monitor.js';
import { fill, freeBytes } from '../support/mount.js';
import { describeWith } from '../support/needs.js';
import { standIn } from '../support/platforms/index.js';
import { until } from '../support/processes.js';
import { startRedis } from '../support/redis.js';
import { scratch, writeFiles } from '../support/root.js';
import { ask, launch, lowRoot, serveOn } from '../support/service.js';

describeWith(['mount', 'redis-server', 'promtool'], '/healthz and /metrics', () => {
  test('count the deliveries, the jobs and the bytes freed, under the names that the alert rules use', async () => {
    const [chat, redis, http] = await Promise.all([standIn('telegram'), startRedis(), monitor()]);
    const root = lowRoot();
    addInstall(root, join(root, 'gone'), environment('b'.repeat(32), 4 << 20));
    const now = Date.now();
    const falling = Array.from({ length: 40 }, (_, index) => ({
      at: now - (40 - index) * 60_000,
      freeBytes: freeBytes(root) + (40 - index) * (10 << 20),
      freeInodes: 1000,
    }));
    mkdirSync(join(root, 'keeper'));
    new Journal(join(root, 'keeper')).put('samples', 'default', falling);
    await serveOn(chat, root, { ...http.env, KEEPER_REDIS_URL: redis.url });

    await until(() => http.value('keeper_deliveries_total{platform="telegram",status="delivered"}'));
    expect(await http.value('keeper_deliveries_total{platform="telegram",status="refused"}')).toBe(0);
    expect(await http.value('keeper_disk_size_bytes{profile="default"}')).toBe(128 << 20);
    expect(await http.value('keeper_disk_full_in_seconds{profile="default"}')).toBeLessThan(3600);
    await ask(chat, 'pm gc', /Removed 1/);
    expect(await http.value('keeper_jobs_total{state="done"}')).toBe(1);
    expect(await http.value('keeper_freed_bytes_total')).toBeGreaterThan(3 << 20);

    const text = await http.text();
    expect(spawnSync('promtool', ['check', 'metrics'], { input: text, encoding: 'utf8' })).toMatchObject({ status: 0 });
    const names = (source) => new Set(source.match(/\bkeeper_[a-z_]+/g));
    const served = names(text.replace(/^#.*/gm, ''));
    expect([...served]).toEqual(expect.arrayContaining([...names(readFileSync('deploy/alerts.yml', 'utf8'))]));
    expect(names(readFileSync('docs/deployment.md', 'utf8'))).toEqual(served);
  });

  test('stay healthy with no byte free, no platform and no Redis, and say what is wrong', async () => {
    const [chat, redis, http] = await Promise.all([standIn('telegram'), startRedis(), monitor()]);
    const root = lowRoot();
    fill(join(root, '..'));
    await serveOn(chat, root, { ...http.env, KEEPER_REDIS_URL: redis.url });
    await until(() => http.value('keeper_platform_up{platform="telegram"}'));
    chat.outage(true);
    chat.drop();
    await redis.kill();

    const problems = ['The disk is low.', 'Redis is not connected.', 'The bot is not connected to telegram.'];
    await until(async () => (await http.health()).problems.filter((each) => problems.includes(each)).length === 3);
    expect(await http.health()).toMatchObject({ code: 200, status: 'degraded' });
    const series = [
      'keeper_disk_free_bytes{profile="default"}',
      'keeper_redis_up',
      'keeper_platform_up{platform="telegram"}',
    ];
    expect(await Promise.all(series.map(http.value))).toEqual([0, 0, 0]);
  });

  test.each([
    ['is read-only', (redis) => redis.cli('replicaof', '127.0.0.1', `${redis.port}`)],
    ['has no memory left', (redis) => redis.cli('config', 'set', 'maxmemory', '1')],
  ])('name a Redis that answers but %s', async (_, spoil) => {
    const [redis, http] = await Promise.all([startRedis(), monitor()]);
    await launch('serve', scratch(), { ...http.env, KEEPER_REDIS_URL: redis.url });
    expect((await http.health()).problems).not.toContain('Redis takes no job.');
    spoil(redis);
    await until(async () => (await http.health()).problems.includes('Redis takes no job.'));
  });

  test('on a worker, show no old figure for a root that has gone', async () => {
    const [redis, http] = await Promise.all([startRedis(), monitor()]);
    const root = writeFiles(join(scratch(), 'hermes'), { 'config.yaml': '' });
    await launch('worker', root, { ...http.env, KEEPER_REDIS_URL: redis.url, KEEPER_STATE_DIR: scratch() });
    expect(await http.value('keeper_disk_free_bytes{profile="default"}')).toBeGreaterThan(0);

    renameSync(root, `${root}.away`);
    expect(await http.health()).toEqual({ code: 200, status: 'degraded', problems: ['The data root cannot be read.'] });
    expect(await http.value('keeper_root_readable')).toBe(0);
    expect(await http.value('keeper_disk_free_bytes{profile="default"}')).toBeUndefined();
  });

  test('listen on loopback only, and a second service is told that the port is in use', async () => {
    const http = await monitor();
    const service = await launch('serve', scratch(), http.env);
    const listening = `0100007F:${http.port.toString(16).toUpperCase().padStart(4, '0')} 00000000:0000 0A`;
    expect(readFileSync('/proc/net/tcp', 'utf8')).toContain(listening);
    expect([(await http.get('/')).status, (await http.get('/healthz?probe=1')).status]).toEqual([404, 200]);
    expect(await http.value('keeper_redis_up')).toBeUndefined();

    const second = await keeper(scratch(), ['serve'], { env: http.env });
    expect(second.code).toBe(2);
    expect(second.stdout + second.stderr).toContain(`Port ${http.port} on 127.0.0.1 is already in use`);
    expect(await service.stop('SIGTERM')).toEqual([0, null]);
  });
});

test('prom-client is loaded only when a port is set', async () => {
  const loads = async (env) =>
    (await launch('serve', scratch(), { ...env, NODE_DEBUG: 'module' })).output.includes('prom-client/');
  expect([await loads({}), await loads((await monitor()).env)]).toEqual([false, true]);
});

describe('the health check', () => {
  function service(disks, checkIntervalMs = MINUTE) {
    let now = 0;
    const watcher = { checkedAt: 0 };
    const health = healthCheck(
      { settings: { checkIntervalMs }, watcher, disks, record: () => ({ outages: [] }) },
      () => now,
    );
    const statusAt = async (time) => {
      now = time;
      return (await health()).status;
    };
    return { watcher, statusAt };
  }
  const roomy = () => [{ disk: { freeBytes: 2 ** 40, totalBytes: 2 ** 40 } }];

  test('is stalled once the checks have stopped, and well again when they resume', async () => {
    const { watcher, statusAt } = service(roomy);
    expect(await statusAt(10 * MINUTE)).toBe('ok');
    expect(await statusAt(HOUR)).toBe('stalled');
    watcher.checkedAt = HOUR;
    expect(await statusAt(HOUR + MINUTE)).toBe('ok');
  });

  test('takes a long interval for no stall', async () => {
    expect(await service(roomy, 6 * HOUR).statusAt(7 * HOUR)).toBe('ok');
  });

  test('takes a missing root for no stall, nor the moment of its return', async () => {
    let disks;
    const { statusAt } = service(() => disks);
    expect(await statusAt(HOUR)).toBe('degraded');
    disks = roomy();
    expect(await statusAt(HOUR + MINUTE)).toBe('ok');
    expect(await statusAt(2 * HOUR)).toBe('stalled');
  });

  test('has no checks to miss on a gateway without a root', async () => {
    expect(await service(() => []).statusAt(HOUR)).toBe('ok');
  });
});
