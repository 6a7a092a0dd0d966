/** The built service against loopback stand-ins: its round trip while a prune runs, and its idle memory. */
import { readFileSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import { cleanUp } from '../test/support/cleanup.js';
import { standIn } from '../test/support/platforms/index.js';
import { start } from '../test/support/processes.js';
import { freePort, startRedis } from '../test/support/redis.js';
import { scratch, writeFiles } from '../test/support/root.js';
import { ask, launch, settingsFor } from '../test/support/service.js';
import { buildStore, oldAndNew } from '../test/support/store.js';
import { median, percentile, report, timeMs } from './measure.js';

const PLATFORMS = ['slack', 'discord', 'telegram'];
const AS_SHIPPED = { KEEPER_CHECK_INTERVAL: '', KEEPER_LOG_LEVEL: '', KEEPER_AUTO_GC: '' };
/** Two runs of this many stay under the limit on commands a minute. */
const ROUND_TRIPS = 280;
const IDLE_MS = 30_000;

const residentMb = ({ child }) =>
  (/VmRSS:\s+(\d+)/.exec(readFileSync(`/proc/${child.pid}/status`, 'utf8'))[1] * 1024) / 1e6;

async function serve(platforms, { sessions, env }) {
  const chats = await Promise.all(platforms.map(standIn));
  const root = writeFiles(scratch(), { 'config.yaml': 'sessions: {auto_prune: false}\n' });
  buildStore(root, { sessions });
  const service = await launch(
    'serve',
    root,
    Object.assign({ ...AS_SHIPPED, ...env }, ...chats.map((chat) => settingsFor(chat))),
  );
  for (const chat of chats) await chat.connected();
  return { chats, service };
}

async function roundTrip(platform) {
  const { url } = await startRedis();
  const { chats } = await serve([platform], { sessions: oldAndNew(2000, 200), env: { KEEPER_REDIS_URL: url } });
  const [chat] = chats;
  const statuses = async (wanted) => {
    const times = [];
    for (let sent = 0; sent < ROUND_TRIPS; sent++) {
      let reply;
      const ms = await timeMs(async () => {
        reply = await ask(chat, 'autoprune status', 'Retention:');
      });
      if (reply.text.includes(wanted)) times.push(ms);
      // Under Discord's limit of 50 requests a second, and spread over more of the prune.
      await sleep(25);
    }
    return times;
  };
  const idle = await statuses('Auto-prune: off');
  await ask(chat, 'autoprune on', 'Auto-prune is on');
  const busy = await statuses('is running');
  const [p99, idleP99] = [percentile(busy, 0.99), percentile(idle, 0.99)];
  const figure = `p99 ${p99.toFixed(1)} ms, median ${median(busy).toFixed(1)} ms over ${busy.length}; ${(p99 / idleP99).toFixed(1)}× the idle p99`;
  report(`autoprune status during a prune, ${platform}`, figure, 'p99 under 50 ms', p99 < 50);
  await cleanUp();
}

export default async function () {
  for (const platform of PLATFORMS) await roundTrip(platform);

  const bare = start(process.execPath, ['-e', 'setInterval(() => {}, 1000)']);
  const everything = { KEEPER_REDIS_URL: (await startRedis()).url, KEEPER_HTTP_PORT: `${await freePort()}` };
  const setups = [
    ...PLATFORMS.map((name) => [name, [name], {}, 100]),
    ['all three, Redis and metrics', PLATFORMS, everything, 150],
  ];
  const running = [];
  for (const [name, platforms, env, limitMb] of setups) {
    const { chats, service } = await serve(platforms, { sessions: oldAndNew(5, 5), env });
    for (const chat of chats) await ask(chat, 'autoprune status', 'Retention:');
    running.push({ name, service, limitMb });
  }
  await sleep(IDLE_MS);
  for (const { name, service, limitMb } of running) {
    const mb = residentMb(service);
    report(
      `Idle memory, ${name}`,
      `${mb.toFixed(0)} MB, ${(mb / residentMb(bare)).toFixed(1)}× a bare Node`,
      `under ${limitMb} MB`,
      mb < limitMb,
    );
  }
}
