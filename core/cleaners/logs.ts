/** Cuts runaway logs to their tail, in place: unlinking one that a process has open would free nothing. */
import { closeSync, constants, fstatSync, ftruncateSync, lstatSync, openSync, writeFileSync, writeSync } from 'node:fs';
import { covers, type Limits } from '../cleaner.js';
import { isDiskFull } from '../errors.js';
import { listProfiles } from '../home/profiles.js';
import { readDisk } from '../system/disk.js';
import { noteRemoval } from '../system/freed.js';
import { fenceAround } from '../system/remove.js';
import { onDisk, type PathEntry } from '../system/tree.js';
import { formatBytes, MiB } from '../units.js';
import { readRange } from './listing.js';
import { foldersOf, listIn, type Pass, type Place, type PlaceRule } from './places.js';
import { keep, remove, type Verdict } from './sweep.js';

export const LOG_BYTES = 100 * MiB;
/** One log may take this share of a small volume. */
const LOG_SHARE = 0.05;
/** The size at which Hermes rotates the logs that it does rotate. */
const TAIL_BYTES = 5 * MiB;
/** The tail is held in memory. */
export const MAX_TAIL_BYTES = 64 * MiB;

/** The size over which a log is cut, unless the user names one. It is always over a tail that the user named. */
export function logLimit(root: string, { logBytes, logTailBytes = 0 }: Limits = {}): number {
  return logBytes ?? Math.min(LOG_BYTES, Math.max(MiB, 2 * logTailBytes, readDisk(root).totalBytes * LOG_SHARE));
}

function tailBytes({ work, limits }: Pass): number {
  return limits.logTailBytes ?? Math.min(TAIL_BYTES, Math.floor(logLimit(work.settings.root, limits) / 2));
}

/** A writer that does not append keeps its offset after a cut, which leaves a long file with few blocks. */
function isOver({ path, entry }: PathEntry, bytes: number): boolean {
  return entry.bytes > bytes && (lstatSync(onDisk(path), { throwIfNoEntry: false })?.size ?? 0) > bytes;
}

const oversized: PlaceRule = (folder) => {
  const limit = logLimit(folder.work.settings.root, folder.limits);
  const cut = remove(`cut to its last ${formatBytes(tailBytes(folder))}`);
  return (log) => {
    if (!isOver(log, limit)) return undefined;
    return log.entry.links > 1 ? keep('it has a second name, which would be cut too') : cut;
  };
};

async function clear({ path }: PathEntry, pass: Pass): Promise<Verdict> {
  noteRemoval(path);
  pass.guard.releasedBytes += cutToTail(path, tailBytes(pass));
  return remove('cut');
}

export const LOGS: Place[] = ['logs/**', 'kanban/{logs,boards/*/logs}'].map((folder) => ({
  folder,
  name: '*.log{,.<n>}',
  rule: oversized,
  tailBytes,
  clear,
}));

/** The logs that a plan would cut. It lists only the log folders, so it is cheap enough for every check. */
export function logsOver(root: string, bytes = logLimit(root), limits: Limits = {}): { path: string; bytes: number }[] {
  const over: PathEntry[] = [];
  for (const { home } of listProfiles(root).filter(({ name }) => covers(limits, name))) {
    for (const place of LOGS) {
      for (const folder of foldersOf(home, place.folder)) {
        try {
          for (const log of listIn(folder, place)) if (log.entry.links === 1 && isOver(log, bytes)) over.push(log);
        } catch {
          // A plan could not cut what is in it either.
        }
      }
    }
  }
  return over
    .filter(({ path }) => !fenceAround(root).obstacle(path))
    .map(({ path, entry }) => ({ path: String(onDisk(path)), bytes: entry.bytes }));
}

/** Gives the bytes that it released. */
function cutToTail(path: string, bytes: number): number {
  const fd = openSync(onDisk(path), constants.O_RDWR | constants.O_NOFOLLOW);
  try {
    const { size: end, blocks } = fstatSync(fd);
    if (end <= bytes) return 0;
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
    return Math.max(0, blocks - fstatSync(fd).blocks) * 512;
  } finally {
    closeSync(fd);
  }
}
