import { type Finding, fail, ok, SILENT, warn } from './finding.js';

/** BullMQ's own minimum. */
const OLDEST_MAJOR_VERSION = 5;

export async function checkRedis(url: string | undefined): Promise<Finding[]> {
  if (!url) return [ok('redis', 'Not set, so jobs use the built-in queue. Only a fleet needs it.')];
  const redis = new (await import('../../redis.js')).RedisLink(url, SILENT);
  const { host } = new URL(url);
  try {
    if (!(await redis.connected())) {
      const fix =
        'Start Redis, or correct KEEPER_REDIS_URL. Meanwhile jobs run locally, and other hosts are out of reach.';
      return [fail('redis', `${host} cannot be used: ${redis.trouble}.`, fix)];
    }
    const info = await redis.client.info();
    const field = (name: string): string | undefined => new RegExp(`^${name}:(\\S+)`, 'm').exec(info)?.[1];
    const [version = '', policy = 'noeviction'] = [field('redis_version'), field('maxmemory_policy')];
    if (Number.parseInt(version, 10) < OLDEST_MAJOR_VERSION)
      return [fail('redis', `${host} runs Redis ${version}.`, `Use Redis ${OLDEST_MAJOR_VERSION} or newer.`)];
    if (policy !== 'noeviction')
      return [
        warn(
          'redis',
          `${host} may drop queued jobs: it evicts by ${policy}.`,
          'Set its maxmemory-policy to noeviction.',
        ),
      ];
    return [ok('redis', `${host} runs Redis ${version}, and evicts nothing.`)];
  } finally {
    redis.close();
  }
}
