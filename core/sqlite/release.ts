import { fstatSync, fsyncSync, readSync, writeSync } from 'node:fs';
import { dirname } from 'node:path';
import { nextData, punchHole } from '../system/punch.js';
import { syncPath } from '../system/save.js';
import { MiB } from '../units.js';
import type { Work } from '../work.js';
import { type Freelist, leafRanges, readFreelist, unusedRanges } from './freelist.js';
import { pragmaNumber } from './open.js';
import type { Writer } from './writer.js';

/** One call cannot be interrupted, so a long run of free pages goes in pieces. */
const LARGEST_HOLE_BYTES = 8 * MiB;
const WIPE_BYTES = MiB;
const LEAST_WORK_MS = 30;

type BeforeTurn = (doneBytes: number, totalBytes: number) => void | Promise<void>;

/** Works on the free pages for one turn, and gives the offset to go on from. */
type Turn = (freelist: Freelist, offset: number, deadline: number) => number | undefined;

/**
 * Gives the blocks of free pages back to the filesystem, leaving the file's length and inode as they are.
 * Only after `verifyPages`: on a wrong freelist this would destroy rows that can still be read.
 */
export function releaseFreePages(writer: Writer, work: Pick<Work, 'progress'>): Promise<void> {
  const { fd } = writer;
  const beforeTurn = (done: number, total: number): void =>
    work.progress({ step: 'Returning free space', done, total });
  return inTurns(writer, beforeTurn, (freelist, offset, deadline) => {
    for (const [start, end] of leafRanges(freelist, blockBytes(fd), offset)) {
      for (let at = nextData(fd, start); at < end; at = nextData(fd, at)) {
        const length = Math.min(end - at, LARGEST_HOLE_BYTES);
        punchHole(fd, at, length);
        at += length;
        if (performance.now() > deadline) return at;
      }
    }
    return undefined;
  });
}

/**
 * Writes zeros over what free pages still hold, on any filesystem. It fills no hole, and needs no log.
 * Only after `verifyPages`, for the same reason.
 */
export async function wipeFreePages(writer: Writer, beforeTurn: BeforeTurn): Promise<void> {
  const { fd } = writer;
  const [zeros, buffer] = [Buffer.alloc(WIPE_BYTES), Buffer.alloc(WIPE_BYTES)];
  const skipHole = (at: number): number => (process.platform === 'linux' ? nextData(fd, at) : at);
  await inTurns(writer, beforeTurn, (freelist, offset, deadline) => {
    const step = Math.min(freelist.pageBytes, blockBytes(fd));
    for (const [start, end] of unusedRanges(freelist, offset)) {
      for (let at = skipHole(start); at < end; at = skipHole(at)) {
        const length = readSync(fd, buffer, 0, Math.min(end - at, WIPE_BYTES), at);
        for (let from = 0; from < length; from += step) {
          const bytes = Math.min(step, length - from);
          if (buffer.compare(zeros, 0, bytes, from, from + bytes) !== 0) writeSync(fd, zeros, 0, bytes, at + from);
        }
        at += length || WIPE_BYTES;
        if (performance.now() > deadline) return Math.min(at, end);
      }
    }
    return undefined;
  });
  // SQLite would otherwise write a free page back as it remembers it.
  writer.db.pragma('shrink_memory');
}

async function inTurns(writer: Writer, beforeTurn: BeforeTurn, turn: Turn): Promise<void> {
  const { fd, path } = writer;
  const total = fstatSync(fd).size;
  for (let offset: number | undefined = 0; offset !== undefined; ) {
    const from: number = offset;
    await beforeTurn(Math.min(from, total), total);
    // Syncing first, outside the lock, leaves little for the sync inside it.
    fsyncSync(fd);
    offset = await writer.transaction(() => {
      const { deadline } = writer;
      // After a power cut, the disk must not show an emptied page together with the older state that still used it,
      // nor bring back a log or journal of that state.
      fsyncSync(fd);
      syncPath(`${path}-wal`);
      syncPath(dirname(path));
      // The owner may have taken any free page since the last turn.
      const freelist = readFreelist(fd, path, pragmaNumber(writer.db, 'page_count'));
      // A huge list takes a whole turn to read, and a turn that then did one page would never end the job.
      return turn(freelist, from, Math.max(deadline, performance.now() + LEAST_WORK_MS));
    });
  }
  fsyncSync(fd);
}

/** A filesystem may prefer writes far larger than its blocks. */
function blockBytes(fd: number): number {
  return Math.min(fstatSync(fd).blksize, 4096);
}
