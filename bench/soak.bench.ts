/** Accelerated checks, commands and jobs, to see whether anything leaks. BENCH_SOAK_MINUTES sets how long (2). */
import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { addInstall } from '../test/support/installs.js';
import { standIn } from '../test/support/platforms/index.js';
import { startRedis } from '../test/support/redis.js';
import { ask, launch, lowRoot, settingsFor } from '../test/support/service.js';
import { execute } from '../test/support/store.js';
import { median, report } from './measure.js';

const CHECK_MS = 250;
const OLD_SESSION = "INSERT INTO sessions (id, source, started_at, ended_at) VALUES ('again', 'cli', 1, 2)";

function reading(pid) {
  return {
    mb: (/VmRSS:\s+(\d+)/.exec(readFileSync(`/proc/${pid}/status`, 'utf8'))[1] * 1024) / 1e6,
    descriptors: readdirSync(`/proc/${pid}/fd`).length,
    children: readdirSync('/proc').filter((entry) => parentOf(entry) === pid).length,
  };
}

function parentOf(pid) {
  try {
    return Number(/PPid:\s+(\d+)/.exec(readFileSync(`/proc/${pid}/status`, 'utf8'))[1]);
  } catch {
    return undefined;
  }
}

export default async function () {
  const minutes = Number(process.env.BENCH_SOAK_MINUTES ?? 2);
  const chats = await Promise.all(['slack', 'discord', 'telegram'].map(standIn));
  const root = lowRoot({ config: 'sessions: {auto_prune: false}\n' });
  const env = { KEEPER_REDIS_URL: (await startRedis()).url, KEEPER_CHECK_INTERVAL: `${CHECK_MS}ms` };
  const service = await launch(
    'serve',
    root,
    Object.assign({ ...env, KEEPER_LOG_LEVEL: 'info' }, ...chats.map((chat) => settingsFor(chat))),
  );
  for (const chat of chats) await chat.connected();

  const readings = [];
  for (const end = Date.now() + minutes * 60_000; Date.now() < end; ) {
    const chat = chats[readings.length % chats.length];
    addInstall(root, join(root, 'gone'));
    execute(join(root, 'state.db'), OLD_SESSION);
    await ask(chat, 'autoprune status', 'Retention:');
    await ask(chat, 'pm gc', 'Removed 1 install');
    await ask(chat, 'sessions prune', /Nothing to prune|Prune /);
    chat.press('Move to trash');
    await chat.next(/Pruned \d+ conversation/);
    await sleep(2000);
    readings.push(reading(service.child.pid));
  }

  // The first quarter is warm-up, and fills the bounded caches.
  const quarter = Math.floor(readings.length / 4);
  const [early, late] = [readings.slice(quarter, 2 * quarter), readings.slice(-quarter)];
  const change = (key) => [early, late].map((part) => median(part.map((each) => each[key])));
  const [[mbEarly, mbLate], [fdEarly, fdLate], [, children]] = ['mb', 'descriptors', 'children'].map(change);
  report(
    'Run',
    `${minutes} minutes, a check every ${CHECK_MS} ms, ${4 * readings.length} commands, ${2 * readings.length} jobs`,
  );
  report(
    'Memory, second quarter to last',
    `${mbEarly.toFixed(0)} MB to ${mbLate.toFixed(0)} MB, ${(mbLate / mbEarly).toFixed(2)}×`,
    'within 1.1×',
    mbLate <= 1.1 * mbEarly,
  );
  report('Descriptors', `${fdEarly} to ${fdLate}`, 'no growth', fdLate <= fdEarly);
  report('Child processes between jobs', `${children}`, 'none', children === 0);
}
