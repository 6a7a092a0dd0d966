/** What a job really gave back. Space that a snapshot or a reflinked copy still holds is not freed. */
import { closeSync, existsSync, lstatSync, openSync } from 'node:fs';
import { dirname } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { attempt } from '../errors.js';
import { measureFreed } from './disk.js';
import { canShareBlocks, heldBytes } from './held.js';
import { libc } from './libc.js';
import { LinkCounter } from './links.js';
import { filesystemType, sharesFilesystem } from './mounts.js';
import { entriesIn, onDisk } from './tree.js';
import { visitTree } from './walk.js';

const syncfs = libc('syncfs', ['int']);
const XFS_WAIT = { times: 20, ms: 100 };

/**
 * A process runs one job, so this is that job's count. Files are `noted` just before they go, and a measurement that
 * ends moves those bytes to `held`, less any that came back after all.
 */
const tally = { noted: 0, held: 0 };

/** Call it just before a file is removed or cut. A fence does that itself. */
export function noteRemoval(path: string): void {
  tally.noted += heldBytes(path);
}

/** The same for a path and all under it. */
export async function noteTreeRemoval(path: string): Promise<void> {
  if (!canShareBlocks(path)) return;
  const links = new LinkCounter();
  await visitTree(path, (found) => links.freeable(found.entry) > 0 && noteRemoval(found.path));
}

/** What this process has removed, or planned to remove, that is held elsewhere. It starts the count again. */
export function takeHeldBytes(): number {
  const { held } = tally;
  tally.held = 0;
  return held;
}

export interface Release {
  /** The change in free space, as measured. Other writers can make it negative. */
  freedBytes: number;
  /** The blocks that the job itself gave back, whatever else wrote meanwhile. */
  releasedBytes: number;
}

/**
 * Starts a measurement on the filesystems of these paths. End it with the bytes that the job counted as removed.
 * A busy disk does not lower that figure. Only what was seen to be shared does, as far as it has not come back.
 */
export function measureRelease(...paths: string[]): (countedBytes: number) => Promise<Release> {
  const disks = paths
    .filter((path) => existsSync(path))
    .filter((path, at, all) => all.findIndex((other) => sharesFilesystem(other, path)) === at);
  const [measurements, notedBefore] = [disks.map(measureRemoval), tally.noted];
  return async (countedBytes) => {
    let freedBytes = 0;
    for (const freed of measurements) freedBytes += await freed();
    const counted = Math.max(0, countedBytes);
    const held = Math.max(0, Math.min(tally.noted - notedBefore, counted - Math.max(0, freedBytes)));
    [tally.noted, tally.held] = [notedBefore, tally.held + held];
    return { freedBytes, releasedBytes: counted - held };
  };
}

/** `measureFreed` for removals, whose blocks btrfs returns at its next commit and XFS in the background. */
export function measureRemoval(root: string): () => Promise<number> {
  const type = filesystemType(root);
  settle(root);
  const freed = measureFreed(root);
  return async () => {
    settle(root);
    for (let waits = 0; type === 'xfs' && waits < XFS_WAIT.times; waits++) {
      const before = freed();
      await sleep(XFS_WAIT.ms);
      if (freed() <= before) break;
    }
    return freed();
  };
}

/** Makes btrfs count all that has been written and removed so far. */
export function settle(folder: string): void {
  if (filesystemType(folder) !== 'btrfs') return;
  const fd = openSync(folder, 'r');
  try {
    syncfs(fd);
  } catch {
    // On a full disk it reports other writers' errors, which must not stop the work that would end them.
  } finally {
    closeSync(fd);
  }
}

const SAMPLE = { items: 32, filesEach: 32 };

/**
 * A plan's estimate without what is held elsewhere, going by a few files of its largest items. An item's `name` is a
 * file, a folder, or a pattern for files in one folder. None may be a database that this process has open.
 */
export function lessHeld(estimatedBytes: number, items: { name: string; bytes: number }[]): number {
  let [sampled, held] = [0, 0];
  for (const { name: path, bytes } of items.toSorted((a, b) => b.bytes - a.bytes).slice(0, SAMPLE.items)) {
    sampled += bytes;
    held += bytes * (attempt(() => heldShare(existsSync(onDisk(path)) ? path : dirname(path))) ?? 0);
  }
  const bytes = sampled > 0 ? Math.round((estimatedBytes * held) / sampled) : 0;
  tally.held += bytes;
  return estimatedBytes - bytes;
}

function heldShare(path: string): number {
  if (!canShareBlocks(path)) return 0;
  let [files, bytes, held] = [0, 0, 0];
  const look = (at: string): void => {
    const stat = lstatSync(onDisk(at));
    files += stat.isFile() ? 1 : 0;
    bytes += stat.isFile() ? stat.blocks * 512 : 0;
    held += heldBytes(at);
    for (const found of stat.isDirectory() ? entriesIn(at) : []) {
      if (files >= SAMPLE.filesEach) break;
      if (found) look(found.path);
    }
  };
  look(path);
  return bytes > 0 ? held / bytes : 0;
}
