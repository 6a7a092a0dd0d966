/**
 * The trash against deleting for good, and a prune's memory, as whole commands on a mounted ext4. It needs root.
 * BENCH_STORE_MB sets the store's size (200), and BENCH_SCALE shrinks the counts (1). BENCH_PART picks one of
 * `copy`, `many`, `sessions` and `dumps`.
 */
import { execFileSync } from 'node:child_process';
import { closeSync, copyFileSync, mkdirSync, openSync, rmSync, statSync } from 'node:fs';
import { join } from 'node:path';
import { count, formatBytes, MiB } from '../dist/core/units.js';
import { cleanUp } from '../test/support/cleanup.js';
import { freeBytes, mountFilesystem } from '../test/support/mount.js';
import { scratch } from '../test/support/root.js';
import { buildStore } from '../test/support/store.js';
import { startWriter } from '../test/support/store-owner.js';
import { textSource } from '../test/support/store-text.js';
import { percentile, report } from './measure.js';
import { keeper } from './whole-command.js';

const MEGABYTES = Number(process.env.BENCH_STORE_MB ?? 200);
const scaled = (number) => Math.ceil(number * Number(process.env.BENCH_SCALE ?? 1));
const seconds = (ms) => `${(ms / 1000).toFixed(1)} s`;

function reportMemory(what, { memoryBytes, ms }) {
  report(`Memory, ${what}`, `${formatBytes(memoryBytes)} (${seconds(ms)})`, 'under 150 MB', memoryBytes < 150e6);
}

function reportQuick(what, { ms, cpuMs }) {
  report(what, `${seconds(ms)} (CPU ${seconds(cpuMs)})`, 'under 2 s', ms < 2000);
}

/** Half of a store goes, with too little room for a rewrite, as on a disk that needs pruning. */
async function copy() {
  const { random } = textSource(2);
  const total = (MEGABYTES * MiB) / 3700;
  const sessions = [];
  for (let made = 0; made < total; made += sessions.at(-1).messages) {
    const source = random() < 0.2 ? 'cron' : 'telegram';
    sessions.push({
      id: `s${sessions.length}`,
      age: made < total / 2 ? 200 : 1,
      source,
      messages: Math.ceil(3 * 100 ** random()),
    });
  }
  const original = buildStore(scratch(), { sessions });
  const { size } = statSync(original);
  const root = join(mountFilesystem('ext4', Math.ceil((2.2 * size) / MiB) + 64), 'root');

  async function run(flags, { live, roomBytes = 0.8 * size }) {
    rmSync(root, { recursive: true, force: true });
    mkdirSync(root);
    copyFileSync(original, join(root, 'state.db'));
    execFileSync('sync', ['-f', root]);
    execFileSync('fallocate', ['-l', String(freeBytes(root) - Math.round(roomBytes)), join(root, 'filler')]);
    const writer = live && (await startWriter(join(root, 'state.db'), { everyMs: 50 }));
    const before = freeBytes(root);
    const { said, ...figures } = await keeper(root, `sessions prune --yes --json${flags}`);
    const waits = writer ? await writer.finish() : {};
    if (writer) await writer.stop();
    const reserveBytes =
      statSync(join(root, 'keeper', '.cache', 'checkpoints', 'reserve'), { throwIfNoEntry: false })?.size ?? 0;
    return {
      ...figures,
      ...waits,
      job: JSON.parse(said).trash?.job,
      freedBytes: freeBytes(root) + reserveBytes - before,
    };
  }

  for (const [where, setting] of [
    ['beside a live writer, from 8 MiB free', { live: true, roomBytes: 8 * MiB }],
    ['beside a live writer', { live: true }],
    ['with no other process', {}],
  ]) {
    const [plain, trash] = [await run(' --for-good', setting), await run('', setting)];
    const [share, ratio] = [trash.freedBytes / plain.freedBytes, trash.ms / plain.ms];
    console.log(`\n### ${formatBytes(size)}, ${where}`);
    report(
      'Freed, against deleting',
      `${(100 * share).toFixed(1)}% of ${formatBytes(plain.freedBytes)}`,
      '80% or more',
      share >= 0.8,
    );
    const times = `${ratio.toFixed(2)}× (${seconds(trash.ms)}; CPU ${(trash.cpuMs / plain.cpuMs).toFixed(2)}×)`;
    report('Time, against deleting', times, '1.3× or less', ratio <= 1.3);
    reportMemory('with the copy', trash);
    if (setting.live) {
      const waits = ({ waitsMs, worstWaitMs, failures }) =>
        `${Math.round(percentile(waitsMs, 0.99))} ms at p99, ${Math.round(worstWaitMs)} ms at worst, ${failures} failed`;
      report("The writer's wait", `${waits(trash)}; deleting: ${waits(plain)}`);
    } else {
      rmSync(join(root, 'filler'));
      reportMemory('restoring it all', await keeper(root, `sessions restore --job ${trash.job}`));
    }
  }
}

function tinySessions(number) {
  return Array.from({ length: number }, (_, n) => ({
    id: `20260101_120000_${n.toString(16).padStart(8, '0')}`,
    title: `Nightly report number ${n}`,
    source: 'cron',
    messages: [{ content: `run ${n}` }, { role: 'assistant', content: `done ${n}` }],
  }));
}

async function many() {
  const [root, sessions] = [mountFilesystem('ext4', 512), tinySessions(scaled(130_000))];
  // Hermes has this index too.
  buildStore(root, { sessions, sql: 'CREATE UNIQUE INDEX by_title ON sessions (title) WHERE title IS NOT NULL' });
  console.log(`\n### ${count(sessions.length, 'conversation')} in the trash`);
  const pruned = await keeper(root, 'sessions prune --yes --json');
  reportMemory('putting them there', pruned);
  reportQuick('Listing', await keeper(root, 'sessions list --trash'));
  reportQuick('Restoring one', await keeper(root, `sessions restore ${sessions.at(sessions.length / 2).id}`));
  reportMemory(
    'restoring them all, where 30 s is the target',
    await keeper(root, `sessions restore --job ${JSON.parse(pruned.said).trash.job}`),
  );
}

async function sessions() {
  const [root, number] = [mountFilesystem('ext4', 512), scaled(150_000)];
  buildStore(root, { sessions: tinySessions(number) });
  reportMemory(`planning for ${count(number, 'session')}`, await keeper(root, 'sessions prune --dry-run'));
  reportMemory(`pruning ${count(number, 'session')}`, await keeper(root, 'sessions prune --yes'));
}

/** The worst case: every dump belongs to a session that goes. */
async function dumps() {
  const [root, number, owners] = [mountFilesystem('tmpfs', 256), scaled(1_000_000), tinySessions(1000)];
  execFileSync('mount', ['-o', `remount,nr_inodes=${number + 1000}`, root]);
  buildStore(root, { sessions: owners });
  mkdirSync(join(root, 'sessions'));
  for (let n = 0; n < number; n++) {
    const name = `request_dump_${owners[n % owners.length].id}_20260101_120000_${String(n).padStart(6, '0')}.json`;
    closeSync(openSync(join(root, 'sessions', name), 'w'));
  }
  reportMemory(`pruning beside ${count(number, 'request dump')}`, await keeper(root, 'sessions prune --yes'));
}

export default async function () {
  if (process.getuid() !== 0) return console.log('Skipped: it needs the right to mount (root).');
  for (const [name, part] of Object.entries({ copy, many, sessions, dumps })) {
    if ((process.env.BENCH_PART ?? name) === name) await part();
    await cleanUp();
  }
}
