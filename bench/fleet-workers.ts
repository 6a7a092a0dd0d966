/** Many workers in one process, each with its own root, connections and queues. Only the disk watcher is left out. */
import { join } from 'node:path';
import { Member } from '../dist/gateway/fleet/member.js';
import { timingFor } from '../dist/gateway/fleet/timing.js';
import { LocalHost } from '../dist/gateway/host/local-host.js';
import { loadSettings } from '../dist/gateway/settings.js';
import { openStation } from '../dist/gateway/station.js';
import { writeFiles } from '../test/support/root.js';

const [folder, count] = process.argv.slice(2);
const log = { debug() {}, info() {}, warn: console.error };

for (let n = 0; n < Number(count); n++) {
  process.env.KEEPER_HOST = `host-${n}`;
  const settings = loadSettings({ home: writeFiles(join(folder, `${n}`), { 'config.yaml': 'model: test\n' }) });
  const { redis, runtime } = await openStation(settings, log, true);
  const host = new LocalHost(settings, runtime);
  await new Member(redis, host, runtime, timingFor(settings.checkIntervalMs), log).joined;
}
console.log('all joined');
