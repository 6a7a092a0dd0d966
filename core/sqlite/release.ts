import { fstatSync, fsyncSync } from 'node:fs';
import { dirname } from 'node:path';
import { nextData, punchHole } from '../system/punch.js';
import { syncPath } from '../system/save.js';
import { MiB } from '../units.js';
import type { Work } from '../work.js';
import { leafRanges, readFreelist } from './freelist.js';
import { pragmaNumber } from './open.js';
import type { Writer } from './writer.js';

/** One call cannot be interrupted, so a long run of free pages goes in pieces. */
const LARGEST_HOLE_BYTES = 8 * MiB;

/**
 * Gives the blocks of free pages back to the filesystem, leaving the file's length and inode as they are.
 * Only after `verifyPages`: on a wrong freelist this would destroy rows that can still be read.
 */
export async function releaseFreePages(writer: Writer, work: Pick<Work, 'progress'>): Promise<void> {
  const total = fstatSync(writer.fd).size;
  for (let offset: number | undefined = 0; offset !== undefined; ) {
    const from: number = offset;
    work.progress({ step: 'Returning free space', done: Math.min(from, total), total });
    // Syncing first, outside the lock, leaves little for the sync inside it.
    fsyncSync(writer.fd);
    offset = await writer.transaction(() => releaseFrom(writer, from));
  }
  fsyncSync(writer.fd);
}

/** Works for one turn, and gives the offset to go on from. */
function releaseFrom(writer: Writer, offset: number): number | undefined {
  const { fd, path, deadline } = writer;
  // After a power cut, the disk must not show a hole together with the older state that still used the page,
  // nor bring back a log or journal of that state.
  fsyncSync(fd);
  syncPath(`${path}-wal`);
  syncPath(dirname(path));

  // The owner may have taken any free page since the last turn.
  const freelist = readFreelist(fd, path, pragmaNumber(writer.db, 'page_count'));
  for (const [start, end] of leafRanges(freelist, blockBytes(fd), offset)) {
    for (let at = nextData(fd, start); at < end; at = nextData(fd, at)) {
      const length = Math.min(end - at, LARGEST_HOLE_BYTES);
      punchHole(fd, at, length);
      at += length;
      if (performance.now() > deadline) return at;
    }
  }
  return undefined;
}

/** A filesystem may prefer writes far larger than its blocks. */
function blockBytes(fd: number): number {
  return Math.min(fstatSync(fd).blksize, 4096);
}
