/** What changing a store costs in free space, and how much of that a job may spend where none comes back. */
import { statSync } from 'node:fs';
import { readFloorBytes } from '../../advisor/floor.js';
import { warningBytes } from '../../advisor/warning.js';
import { Refusal } from '../../errors.js';
import { readDisk } from '../../system/disk.js';
import { heldBytesOfOpen } from '../../system/held.js';
import { filesystemType } from '../../system/mounts.js';
import { MiB } from '../../units.js';
import type { RootSettings } from '../../work.js';

/** A disk is near its floor, or nearly low, until it has this many times as much free. A warning ends there too. */
const NEAR = 1.25;
/** A full btrfs kills Hermes with SIGBUS, and can be full while it still shows several MiB. */
const LEAST_LEFT_BYTES = 32 * MiB;
/** A rewrite pays for less than this share of a store that is held elsewhere. */
const HELD_SHARE = 0.1;
/** Merging the indexes writes them all anew. On btrfs, prunes of 7% to 90% used 54% to 69% of the store's size. */
const OVERWRITTEN_SHARE = 0.75;

const takenBytes = (path: string): number => statSync(path).blocks * 512;

/** Whether a snapshot or a reflinked copy holds a store, which this process has open. Writing to it then frees nothing. */
export function isHeld(path: string): boolean {
  return heldBytesOfOpen(path) > HELD_SHARE * takenBytes(path);
}

/** About what a prune, a slim or a merge uses up where a page that is overwritten keeps its old blocks. Elsewhere 0. */
export function overwriteBytes(path: string): number {
  const keepsOld = ['btrfs', 'bcachefs'].includes(filesystemType(path)) || isHeld(path);
  return keepsOld ? OVERWRITTEN_SHARE * takenBytes(path) : 0;
}

/** The free space that belongs to Hermes: no job may use it up and leave it so. */
export function leftToHermesBytes({ root }: RootSettings, path: string): number {
  const disk = readDisk(path);
  return Math.max(LEAST_LEFT_BYTES, NEAR * readFloorBytes(root, disk), NEAR * warningBytes(disk.totalBytes));
}

/** What is free beyond that. It is negative on a low disk, and at or near the floor. */
export function spareBytes(settings: RootSettings, path: string): number {
  return readDisk(path).freeBytes - leftToHermesBytes(settings, path);
}

export function wouldUseUpRoom(held: boolean): Refusal {
  return new Refusal(
    'The disk is low, and changing the database now would use more of it than comes back. ' +
      (held
        ? 'A snapshot, or a copy that cp made, holds the database: remove that first.'
        : 'Stop Hermes or free other space first, with reclaim. Then try again.'),
  );
}
