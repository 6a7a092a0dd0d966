/** One gateway and 200 simulated hosts on a real Redis, timed from a chat stand-in's command to its reply. */
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { envFor } from '../test/support/cli.js';
import { fleetOn, quietRoot } from '../test/support/fleet.js';
import { start, until } from '../test/support/processes.js';
import { scratch } from '../test/support/root.js';
import { ask } from '../test/support/service.js';
import { median, percentile, report, timeMs } from './measure.js';

const HOSTS = 200;
const IDLE_SECONDS = 30;

const spread = (times) => `median ${median(times).toFixed(1)} ms, p99 ${percentile(times, 0.99).toFixed(1)} ms`;

function counters(redis, { child }) {
  const info = redis.cli('info');
  const field = (name) => Number(new RegExp(`^${name}:(.*)`, 'm').exec(info)[1]);
  const [user, system] = readFileSync(`/proc/${child.pid}/stat`, 'utf8').split(' ').slice(13, 15).map(Number);
  return {
    commands: field('total_commands_processed'),
    kilobytes: (field('total_net_input_bytes') + field('total_net_output_bytes')) / 1000,
    redisCentiseconds: 100 * (field('used_cpu_sys') + field('used_cpu_user')),
    gatewayCentiseconds: user + system,
    connections: field('connected_clients') - 1,
    redisMegabytes: field('used_memory_rss') / 1e6,
    gatewayMegabytes: /VmRSS:\s*(\d+)/.exec(readFileSync(`/proc/${child.pid}/status`, 'utf8'))[1] / 1000,
  };
}

async function reportIdle(what, redis, gateway) {
  const before = counters(redis, gateway);
  await sleep(IDLE_SECONDS * 1000);
  const after = counters(redis, gateway);
  const rate = (name, digits) => ((after[name] - before[name]) / IDLE_SECONDS).toFixed(digits);
  report(
    `${what}, Redis`,
    `${after.connections} connections, ${rate('commands', 0)} commands/s (those in scripts too), ${rate('kilobytes', 0)} kB/s, ` +
      `${rate('redisCentiseconds', 2)}% of a core, ${after.redisMegabytes.toFixed(0)} MB`,
  );
  report(`${what}, gateway`, `${rate('gatewayCentiseconds', 2)}% of a core, ${after.gatewayMegabytes.toFixed(0)} MB`);
}

export default async function () {
  const fleet = await fleetOn('telegram', undefined, { KEEPER_CHECK_INTERVAL: '60s', KEEPER_LOG_LEVEL: 'info' });
  const { chat, redis, env } = fleet;
  const gateway = await fleet.gateway(quietRoot());
  await reportIdle('idle with no worker', redis, gateway.process);

  const folder = scratch();
  const program = [...process.execArgv, join(import.meta.dirname, 'fleet-workers.ts'), folder, `${HOSTS}`];
  const workers = start(process.execPath, program, { env: envFor(folder, env) });
  await until(() => workers.output.includes('all joined') || workers.child.exitCode !== null, 180_000);
  if (workers.child.exitCode !== null) throw new Error(workers.output);

  // Together these stay under the 600 commands a minute that one user may send.
  const times = async (rounds, exchange) => {
    const taken = [];
    for (let n = 0; n < rounds; n++) taken.push(await timeMs(() => ask(chat, ...exchange(n))));
    return taken;
  };
  const listing = await times(50, () => ['hosts', `${HOSTS + 1} hosts, none stale`]);
  report(`hosts, with ${HOSTS} workers`, spread(listing), '200 ms', percentile(listing, 0.99) < 200);
  const local = await times(100, () => ['autoprune status', /Auto-prune: off.*Host hub/s]);
  report('autoprune status, local', spread(local));
  const status = (name) => [`autoprune status --host ${name}`, new RegExp(`Auto-prune: not set.*Host ${name}`, 's')];
  const before = counters(redis, gateway.process);
  const remote = await times(2 * HOSTS, (n) => status(`host-${n % HOSTS}`));
  const after = counters(redis, gateway.process);
  const ratio = `${(median(remote) / median(local)).toFixed(1)}× local`;
  report('autoprune status, remote', `${spread(remote)}, ${ratio}`, 'p99 100 ms', percentile(remote, 0.99) < 100);
  const cpu = (name) => `${((10 * (after[name] - before[name])) / remote.length).toFixed(1)} ms`;
  report('CPU for a remote command', `gateway ${cpu('gatewayCentiseconds')}, Redis ${cpu('redisCentiseconds')}`);
  const all = await times(5, () => ['autoprune status --host all', /^Host host-0\nAuto-prune(?!.*Not done)/s]);
  report('autoprune status --host all', `median ${median(all).toFixed(0)} ms`);
  await reportIdle(`idle with ${HOSTS} workers`, redis, gateway.process);
}
