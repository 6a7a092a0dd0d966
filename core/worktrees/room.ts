/** Whether a tree's work can be saved on a disk that may be full: foreseen in the plan, and seen to at removal. */
import { constants, existsSync, statSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { totalBytes } from '../cleaner.js';
import { Refusal } from '../errors.js';
import { readDisk } from '../system/disk.js';
import { fromRaw, toRaw } from '../system/folder.js';
import { measure } from '../system/measure.js';
import { fenceAround } from '../system/remove.js';
import { KiB } from '../units.js';
import { archiveFolder } from './archive.js';
import { isPermitted } from './contents.js';
import type { Removable } from './judge.js';
import { headRef, reflogRefs } from './refs.js';
import type { Repository } from './repository.js';

/** For folders, refs and their lock files. */
const OVERHEAD_BYTES = 64 * KiB;

const diskOf = (path: string): number => statSync(path).dev;
const tooLittle = (folder: string): string => `too little room in ${folder} to save its work`;

/** The archive folder, or the nearest one above it that exists. Either may be a link to another disk. */
export function archiveSite(root: string): string {
  let folder = archiveFolder(root);
  while (!existsSync(folder)) folder = dirname(folder);
  return folder;
}

/** Gives the reason why a tree could not be saved. Otherwise it books what the tree's removal takes and frees. */
export type RoomForecast = (repo: Repository, tree: Removable, freeableBytes: number) => Promise<string | undefined>;

/** Ask about the trees in the order of their removal, since each makes room for the next. */
export function forecastRoom(root: string): RoomForecast {
  const archive = archiveSite(root);
  const gained = new Map<number, number>();
  const gain = (path: string, bytes: number): void => {
    gained.set(diskOf(path), (gained.get(diskOf(path)) ?? 0) + bytes);
  };
  const fits = async (folder: string, bytes: number, tree: Removable): Promise<boolean> => {
    // A tree on another disk gives nothing back here, so archiving must not be what fills Hermes's disk.
    const share = diskOf(folder) === diskOf(tree.path) ? 1 : 1 / 2;
    const shortfall = bytes + OVERHEAD_BYTES - readDisk(folder).freeBytes * share - (gained.get(diskOf(folder)) ?? 0);
    return shortfall <= 0 || canSpare(tree, folder, shortfall);
  };

  return async (repo, tree, freeableBytes) => {
    const bytes = totalBytes(tree.loose);
    if (bytes > 0 && !isPermitted(archive, constants.W_OK)) return `no permission to archive its files in ${archive}`;
    if (bytes > 0 && !(await fits(archive, bytes, tree))) return tooLittle(archive);
    if (
      !(await fits(repo.commonDir, 0, tree)) &&
      (headRef(tree, '') || (await reflogRefs(repo, tree, '')).length > 0)
    ) {
      return tooLittle('its repository');
    }
    gain(archive, -bytes);
    gain(tree.path, freeableBytes);
    return undefined;
  };
}

/**
 * Sees to it that `bytes` can be written in `folder`, for a tree that has just been cleared to go. On a full disk its
 * rebuildable folders, which are not saved in any case, go first; but only if that would be enough.
 */
export async function removeRebuildable(folder: string, bytes: number, tree: Removable): Promise<void> {
  const shortfall = bytes + OVERHEAD_BYTES - readDisk(folder).freeBytes;
  if (shortfall <= 0) return;
  if (!(await canSpare(tree, folder, shortfall))) throw new Refusal(tooLittle(folder));
  // Some filesystems report the room a moment later, so the writes that follow are the test of it.
  await fenceAround(tree.path).remove(...spareFolders(tree));
}

async function canSpare(tree: Removable, folder: string, bytes: number): Promise<boolean> {
  return diskOf(folder) === diskOf(tree.path) && (await measure(spareFolders(tree))).together.freeableBytes >= bytes;
}

function spareFolders({ path: tree, rebuildable }: Removable): string[] {
  return rebuildable.filter((path) => toRaw(fromRaw(path)) === path).map((path) => join(tree, fromRaw(path)));
}
