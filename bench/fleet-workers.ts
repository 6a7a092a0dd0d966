/** Many workers in one process, each with its own root, connections and queue. Only the disk watcher is left out. */
import { join } from 'node:path';
import { LocalHost } from '../dist/gateway/host.js';
import { Journal } from '../dist/gateway/journal.js';
import { RedisLink } from '../dist/gateway/redis.js';
import { loadSettings } from '../dist/gateway/settings.js';
import { joinFleet } from '../dist/gateway/worker.js';
import { writeFiles } from '../test/support/root.js';

const [folder, count] = process.argv.slice(2);
const log = { debug() {}, info() {}, warn: console.error };

for (let n = 0; n < Number(count); n++) {
  process.env.KEEPER_HOST = `host-${n}`;
  const settings = loadSettings({ home: writeFiles(join(folder, `${n}`), { 'config.yaml': 'model: test\n' }) });
  const redis = new RedisLink(settings.redisUrl, log);
  await redis.connected();
  await joinFleet(redis, new LocalHost(settings, new Journal(settings.stateDir)), log, new AbortController().signal)
    .joined;
}
console.log('all joined');
