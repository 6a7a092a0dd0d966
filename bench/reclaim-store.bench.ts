/**
 * Prunes the older half, and then nine tenths, of a store on a mounted ext4, so it needs root.
 * BENCH_STORE_MB sets the size (124), BENCH_ROUNDS how often each case runs (5), BENCH_LAYOUT picks compact or legacy,
 * and BENCH_TENFOLD=1 adds a memory run at ten times the size.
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
import { median, percentile, report } from './measure.js';
import { measureJob } from './store-job.js';
import { keeper } from './whole-command.js';

const MEGABYTES = Number(process.env.BENCH_STORE_MB ?? 124);
const ROUNDS = Number(process.env.BENCH_ROUNDS ?? 5);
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
async function run(job, { original, mount }, { roomBytes, owner, busyCores = false, whole = false } = {}) {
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
  const result = await (whole ? keeper(root, 'sessions prune --yes') : measureJob(job, root)).finally(() =>
    clearInterval(watch),
  );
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

/** Runs the baseline and each case in turn, so that a slow spell of the machine falls on all of them. */
async function runRounds(store, cases) {
  const rounds = [];
  while (rounds.length < ROUNDS) {
    const round = { baseline: await run('baseline', store) };
    for (const [name, options] of Object.entries(cases)) round[name] = await run('prune', store, options);
    rounds.push(round);
  }
  return rounds;
}

function reportTime(what, rounds, name, limit, against = 'baseline') {
  const ratios = rounds.map((round) => round[name].ms / round[against].ms);
  const ratio = median(ratios);
  const { ms, steps } = rounds[ratios.indexOf(ratio)][name];
  const figure = `${ratio.toFixed(2)}× (${seconds(ms)}; all rounds ${ratios.map((each) => each.toFixed(2)).join(', ')})`;
  report(what, figure, `${limit}× or less`, ratio <= limit);
  const spent = Object.entries(steps).map(([step, stepMs]) => `${step} ${seconds(stepMs)}`);
  console.log(`  ${spent.join(', ')}`);
}

/** Both sides with the start of their processes. */
function reportWhole(rounds, limit) {
  const ratio = median(rounds.map(({ whole, baseline }) => whole.ms / baseline.wholeMs));
  const figure = `${ratio.toFixed(2)}× (${seconds(median(rounds.map(({ whole }) => whole.ms)))})`;
  report('The whole command, with no other process and room to spare', figure, `${limit}× or less`, ratio <= limit);
}

function reportWaits(what, rounds, name) {
  const waitsMs = rounds.flatMap((round) => round[name].waitsMs);
  const failures = rounds.reduce((sum, round) => sum + round[name].failures, 0);
  const [worstMs, p99] = [Math.max(...waitsMs), percentile(waitsMs, 0.99)];
  const worst = `${Math.round(worstMs)} ms of ${waitsMs.length} writes, ${failures} failed`;
  report(`The writer's worst wait, ${what}`, worst, '200 ms or less', worstMs <= 200);
  report(`The writer's wait at p99, ${what}`, `${Math.round(p99)} ms`, '100 ms or less', p99 <= 100);
}

/** Gives the peak of all the prunes. */
function reportMemory(rounds) {
  const peak = Math.max(
    ...rounds.flatMap(({ baseline, ...prunes }) => Object.values(prunes).map((one) => one.memoryBytes)),
  );
  report('Memory', `${Math.round(peak / 1e6)} MB`, '150 MB', peak < 150e6);
  return peak;
}

function prepare(layout, megabytes, roomFactor, oldShare = 0.5) {
  const original = build(layout, megabytes, oldShare);
  const { size } = statSync(original);
  console.log(`\n### ${layout}, ${formatBytes(size)}, ${percent(oldShare)} old`);
  return { original, size, mount: mountFilesystem('ext4', Math.ceil((roomFactor * size) / MiB) + 64) };
}

async function compareHalf(layout) {
  const store = prepare(layout, MEGABYTES, 3.5);
  // Too little room for a VACUUM, as on a disk that needs pruning.
  const roomBytes = 0.8 * store.size;
  const rounds = await runRounds(store, {
    stopped: {},
    whole: { whole: true },
    alone: { roomBytes },
    idle: { roomBytes, owner: 'idle' },
    live: { roomBytes, owner: 'writing' },
    tight: { roomBytes: 30 * MiB, owner: 'writing' },
    busy: { roomBytes, owner: 'writing', busyCores: true },
  });
  const [{ baseline, alone, stopped, tight }] = rounds;
  report(
    'One transaction, optimize and VACUUM',
    `${seconds(median(rounds.map((round) => round.baseline.ms)))}, ${formatBytes(baseline.returnedBytes)} returned, ${formatBytes(baseline.scratchBytes)} of scratch`,
  );
  for (const [what, { returnedBytes, route, trash }] of Object.entries({ alone, stopped, 'from 30 MiB free': tight })) {
    const share = (returnedBytes + trash.bytes) / baseline.returnedBytes;
    report(
      `Space returned ${what} (${route}) with what the copy takes, against VACUUM`,
      percent(share),
      '95% or more',
      share >= 0.95,
    );
  }
  const error = alone.estimatedBytes / alone.returnedBytes - 1;
  report('Scratch space', formatBytes(alone.scratchBytes), '16 MB or less', alone.scratchBytes <= 16e6);
  report('Estimate against measured return', percent(error), 'within 10%', Math.abs(error) <= 0.1);
  reportWhole(rounds, 1.2);
  reportTime('Time in place, with no other process', rounds, 'alone', 1.3);
  reportTime('Time beside an idle owner, against the same prune alone', rounds, 'idle', 1.15, 'alone');
  reportTime('Time, beside a live writer', rounds, 'live', 2.2);
  reportTime('Time, beside a live writer with 30 MiB free', rounds, 'tight', 3.5);
  reportWaits('with no added load', rounds, 'live');
  reportWaits('with 30 MiB free', rounds, 'tight');
  reportWaits('with every core busy', rounds, 'busy');
  return reportMemory(rounds);
}

async function compareNineTenths(layout) {
  const rounds = await runRounds(prepare(layout, MEGABYTES, 3.5, 0.9), { whole: { whole: true } });
  reportWhole(rounds, 0.45);
  reportMemory(rounds);
}

export default async function () {
  if (process.getuid() !== 0) return console.log('Skipped: it needs the right to mount (root).');
  for (const layout of LAYOUTS) {
    const memoryBytes = await compareHalf(layout);
    await cleanUp();
    await compareNineTenths(layout);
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
