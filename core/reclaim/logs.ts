/** Cuts runaway logs to their tail, in place: unlinking one that a process has open would free nothing. */
import { closeSync, constants, fstatSync, ftruncateSync, lstatSync, openSync, writeFileSync, writeSync } from 'node:fs';
import type { Cleaner, Limits } from '../cleaner.js';
import { totalBytes } from '../cleaner.js';
import { isDiskFull } from '../errors.js';
import { formatBytes, MiB } from '../units.js';
import { type LeafPlan, leafCleaner } from './leaves.js';
import { filesUnder, readRange } from './listing.js';
import { type Judged, keep, remove } from './sweep.js';

export const LOG_BYTES = 100 * MiB;
/** The size at which Hermes rotates the logs that it does rotate. */
const TAIL_BYTES = 5 * MiB;
/** The tail is held in memory. */
export const MAX_TAIL_BYTES = 64 * MiB;

function tailBytes({ logBytes = LOG_BYTES, logTailBytes }: Limits): number {
  return logTailBytes ?? Math.min(TAIL_BYTES, Math.floor(logBytes / 2));
}

const whole = leafCleaner({
  name: 'logs',
  summary: 'oversized logs',
  tier: 2,
  folder: 'logs',
  judge: (folder, _work, limits) => filesUnder(folder, /\.log(\.\d+)?$/).flatMap((name) => judge(name, limits)),
  shrink: (path, limits) => cutToTail(path, tailBytes(limits)),
});

export const logsCleaner: Cleaner<LeafPlan> = {
  ...whole,
  async plan(work, limits) {
    const plan = await whole.plan(work, limits);
    const candidates = plan.candidates.map((log) => {
      const bytes = Math.max(0, log.bytes - tailBytes(limits));
      return log.verdict === 'remove' ? { ...log, bytes, freeableBytes: bytes } : log;
    });
    return { ...plan, candidates, estimatedBytes: totalBytes(candidates.filter((log) => log.verdict === 'remove')) };
  },
};

function judge(name: string, limits: Limits): Judged[] {
  const stat = lstatSync(name, { throwIfNoEntry: false });
  // A writer that does not append keeps its offset after a cut, which leaves a long file with few blocks.
  if (!stat || Math.min(stat.size, stat.blocks * 512) <= (limits.logBytes ?? LOG_BYTES)) return [];
  if (stat.nlink > 1) return [{ name, ...keep('it has a second name, which would be cut too') }];
  return [{ name, ...remove(`cut to its last ${formatBytes(tailBytes(limits))}`) }];
}

function cutToTail(path: string, bytes: number): void {
  const fd = openSync(path, constants.O_RDWR | constants.O_NOFOLLOW);
  try {
    const end = fstatSync(fd).size;
    if (end <= bytes) return;
    // One byte more than the tail, to see whether it starts on a new line. A line longer than the tail is kept in part.
    const last = readRange(fd, end - bytes - 1, end);
    const tail = last.subarray(Math.max(0, last.subarray(0, -1).indexOf('\n')) + 1);
    try {
      // Overwriting the start needs no new block, and the tail is on disk throughout.
      writeFileSync(fd, tail);
      const since = readRange(fd, end, Math.min(fstatSync(fd).size, end + MAX_TAIL_BYTES));
      writeFileSync(fd, since);
      ftruncateSync(fd, tail.length + since.length);
    } catch (error) {
      if (!isDiskFull(error)) throw error;
      // It does need one on a copy-on-write filesystem, or over a hole. There the room has to come first.
      ftruncateSync(fd, 0);
      writeSync(fd, tail, 0, tail.length, 0);
    }
  } finally {
    closeSync(fd);
  }
}
