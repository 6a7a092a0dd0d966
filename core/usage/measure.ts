import { realpathSync } from 'node:fs';
import { basename, dirname, join, resolve } from 'node:path';
import { listMounts } from '../system/mounts.js';
import { type Entry, walk } from './walk.js';

export interface Size {
  /** Allocated bytes, with hard links counted once. */
  bytes: number;
  /** What removal would free: a file counts only if all its links go. Clones and snapshots can make it less. */
  freeableBytes: number;
  /** Inodes, folders included. 0 for a path that is missing. */
  files: number;
  /** Entries that could not be read. What lies under them is in none of the figures. */
  unreadable: number;
}

export interface Measurement {
  /** In the order of the paths given. */
  each: Size[];
  /** All of them as one. A path that is repeated, or lies under another, counts once. */
  together: Size;
}

/** Sizes files and folders. It follows no symlink (a path that is one counts as the link) and enters no mount. */
export async function measure(paths: string[], signal?: AbortSignal): Promise<Measurement> {
  const mounts = new Set(listMounts().map((mount) => mount.point));
  const real = paths.map(locate);
  const given = new Set(real);
  const sizes = new Map<string, Size>();
  const together = tally();
  for (const path of given) {
    const own = tally();
    const outermost = !liesUnder(given, path);
    const visit = (entry: Entry): void => {
      own.add(entry);
      if (outermost) together.add(entry);
    };
    own.size.unreadable = await walk(path, mounts, visit, signal);
    if (outermost) together.size.unreadable += own.size.unreadable;
    sizes.set(path, own.size);
  }
  return { each: real.flatMap((path) => sizes.get(path) ?? []), together: together.size };
}

function locate(path: string): string {
  try {
    return join(realpathSync.native(dirname(path)), basename(path));
  } catch {
    return resolve(path);
  }
}

function liesUnder(folders: Set<string>, path: string): boolean {
  const parent = dirname(path);
  return parent !== path && (folders.has(parent) || liesUnder(folders, parent));
}

function tally(): { size: Size; add(entry: Entry): void } {
  const size = { bytes: 0, freeableBytes: 0, files: 0, unreadable: 0 };
  const seen = new Map<string, number>();
  const add = (entry: Entry): void => {
    const [links, key] = [entry.isDirectory() ? 1 : entry.nlink, `${entry.dev}:${entry.ino}`];
    const met = (seen.get(key) ?? 0) + 1;
    if (links > 1) seen.set(key, met);
    if (met === 1) {
      size.bytes += entry.blocks * 512;
      size.files++;
    }
    if (met === links) size.freeableBytes += entry.blocks * 512;
  };
  return { size, add };
}
