/**
 * Prunes the older half, and then nine tenths, of a store on a mounted ext4, so it needs root.
 * BENCH_STORE_MB sets the size (400), BENCH_LAYOUT picks compact or legacy, and BENCH_TENFOLD=1 adds a memory run at
 * ten times the size.
 */
import { execFileSync } from 'node:child_process';
import { copyFileSync, mkdirSync, rmSync, statSync } from 'node:fs';
import { cpus } from 'node:os';
import { join } from 'node:path';
import { formatBytes, MiB } from '../dist/core/units.js';
import { cleanUp } from '../test/support/cleanup.js';
import { freeBytes, mountFilesystem } from '../test/support/mount.js';
import { start } from '../test/support/processes.js';
import { scratch } from '../test/support/root.js';
import { buildStore, query } from '../test/support/store.js';
import { startOwner, startWriter } from '../test/support/store-owner.js';
import { textSource } from '../test/support/store-text.js';
import { percentile, report } from './measure.js';
import { measureJob } from './store-job.js';

const MEGABYTES = Number(process.env.BENCH_STORE_MB ?? 400);
const LAYOUTS = process.env.BENCH_LAYOUT ? [process.env.BENCH_LAYOUT] : ['compact', 'legacy'];
const BYTES_PER_MESSAGE = { compact: 3700, legacy: 11_100 };

function build(layout, megabytes, oldShare) {
  const { random } = textSource(2);
  const total = (megabytes * MiB) / BYTES_PER_MESSAGE[layout];
  const sessions = [];
  for (let made = 0; made < total; made += sessions.at(-1).messages) {
    const [prefix, age] = made < total * oldShare ? ['old', 200] : ['new', 1];
    const source = random() < 0.2 ? 'cron' : 'telegram';
    sessions.push({ id: `${prefix}-${sessions.length}`, age, source, messages: Math.ceil(3 * 100 ** random()) });
  }
  return buildStore(scratch(), { sessions, layout });
}

/** Runs a job on a fresh copy with this much room, watching free space as it goes. */
async function run(job, { original, mount }, { roomBytes, owner, busyCores = false } = {}) {
  const root = join(mount, 'root');
  rmSync(root, { recursive: true, force: true });
  mkdirSync(root);
  const path = join(root, 'state.db');
  copyFileSync(original, path);
  execFileSync('sync', ['-f', root]);
  if (roomBytes)
    execFileSync('fallocate', ['-l', String(freeBytes(root) - Math.round(roomBytes)), join(root, 'filler')]);
  const idle = owner === 'idle' && (await startOwner(path));
  const writer = owner === 'writing' && (await startWriter(path, { everyMs: 50 }));
  const spinners = busyCores ? cpus().map(() => start('sh', ['-c', 'while :; do :; done'])) : [];

  const before = freeBytes(root);
  let lowest = before;
  const watch = setInterval(() => {
    lowest = Math.min(lowest, freeBytes(root));
  }, 2);
  const result = await measureJob(job, root).finally(() => clearInterval(watch));
  const figures = { ...result, returnedBytes: freeBytes(root) - before, scratchBytes: before - lowest };
  await Promise.all([...spinners, ...(idle ? [idle] : [])].map((other) => other.stop()));
  if (!writer) return figures;
  const { written, ...waits } = await writer.finish();
  await writer.stop();
  if (query(path, "SELECT id FROM messages WHERE session_id = 'live'").length !== written.length)
    throw new Error('A write was lost');
  return { ...figures, ...waits };
}

const seconds = (ms) => `${(ms / 1000).toFixed(1)} s`;
const percent = (share) => `${(100 * share).toFixed(1)}%`;

function reportTime(what, { ms, cpuMs, steps }, baseline, limit) {
  const figure = `${(ms / baseline.ms).toFixed(2)}× (${seconds(ms)}; CPU ${(cpuMs / baseline.cpuMs).toFixed(2)}×)`;
  report(what, figure, limit && `${limit}× or less`, ms <= limit * baseline.ms);
  console.log(
    `  ${Object.entries(steps)
      .map(([step, spent]) => `${step} ${seconds(spent)}`)
      .join(', ')}`,
  );
}

function reportWaits(what, { waitsMs, worstWaitMs, failures }) {
  const p99 = percentile(waitsMs, 0.99);
  const worst = `${Math.round(worstWaitMs)} ms of ${waitsMs.length} writes, ${failures} failed`;
  report(`The writer's worst wait, ${what}`, worst, '250 ms or less', worstWaitMs <= 250);
  report(`The writer's wait at p99, ${what}`, `${Math.round(p99)} ms`, '100 ms or less', p99 <= 100);
}

function prepare(layout, megabytes, roomFactor, oldShare = 0.5) {
  const original = build(layout, megabytes, oldShare);
  const { size } = statSync(original);
  console.log(`\n### ${layout}, ${formatBytes(size)}, ${percent(oldShare)} old`);
  return { original, size, mount: mountFilesystem('ext4', Math.ceil((roomFactor * size) / MiB) + 64) };
}

async function compare(layout) {
  const store = prepare(layout, MEGABYTES, 3.5);
  const baseline = await run('baseline', store);
  report(
    'One transaction, optimize and VACUUM',
    `${seconds(baseline.ms)}, ${formatBytes(baseline.returnedBytes)} returned, ${formatBytes(baseline.scratchBytes)} of scratch`,
  );

  // Too little room for a VACUUM, as on a disk that needs pruning.
  const roomBytes = 0.8 * store.size;
  const alone = await run('prune', store, { roomBytes });
  const [share, error] = [alone.returnedBytes / baseline.returnedBytes, alone.estimatedBytes / alone.returnedBytes - 1];
  report(`Space returned (${alone.outlook.route}), against VACUUM`, percent(share), '95% or more', share >= 0.95);
  report('Scratch space', formatBytes(alone.scratchBytes), '16 MB or less', alone.scratchBytes <= 16e6);
  report('Estimate against measured return', percent(error), 'within 10%', Math.abs(error) <= 0.1);
  report('Memory', formatBytes(alone.memoryBytes), 'under 200 MB', alone.memoryBytes < 200e6);
  reportTime('Time, with no other process', alone, baseline, 1.3);
  const idle = await run('prune', store, { roomBytes, owner: 'idle' });
  reportTime('Time beside an idle owner, against the same prune alone', idle, alone, 1.15);
  const live = await run('prune', store, { roomBytes, owner: 'writing' });
  reportTime('Time, beside a live writer', live, baseline, 2.2);
  reportWaits('with no added load', live);
  reportWaits('with every core busy', await run('prune', store, { roomBytes, owner: 'writing', busyCores: true }));
  await compareStopped(store, 0.7, baseline);
  if (layout !== 'compact') return alone;

  const tight = await run('prune', store, { roomBytes: 30 * MiB, owner: 'writing' });
  reportTime('Time, beside a live writer with 30 MiB free', tight, baseline, 3.5);
  reportWaits('with 30 MiB free', tight);
  report('Space returned from 30 MiB free, against VACUUM', percent(tight.returnedBytes / baseline.returnedBytes));
  return alone;
}

async function compareStopped(store, limit, known) {
  const [baseline, roomy] = [known ?? (await run('baseline', store)), await run('prune', store)];
  reportTime(`Time, with no other process and room to spare (${roomy.outlook.route})`, roomy, baseline, limit);
  report('Space returned, against VACUUM', percent(roomy.returnedBytes / baseline.returnedBytes));
  report('Memory', formatBytes(roomy.memoryBytes), 'under 150 MB', roomy.memoryBytes < 150e6);
}

export default async function () {
  if (process.getuid() !== 0) return console.log('Skipped: it needs the right to mount (root).');
  for (const layout of LAYOUTS) {
    const { memoryBytes } = await compare(layout);
    await cleanUp();
    await compareStopped(prepare(layout, MEGABYTES, 3.5, 0.9), 0.25);
    await cleanUp();
    if (!process.env.BENCH_TENFOLD) continue;
    const store = prepare(layout, 10 * MEGABYTES, 1.5);
    const big = await run('prune', store);
    const figure = `${formatBytes(big.memoryBytes)}, ${(big.memoryBytes / memoryBytes).toFixed(2)}× (${seconds(big.ms)})`;
    report(
      'Memory at ten times the size',
      figure,
      'under 200 MB, and flat',
      big.memoryBytes < Math.min(200e6, 1.25 * memoryBytes),
    );
    report('Scratch space at ten times the size', formatBytes(big.scratchBytes));
    await cleanUp();
  }
}
