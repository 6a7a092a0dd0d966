import { realpathSync } from 'node:fs';
import { basename, dirname, join, resolve } from 'node:path';
import type { Entry } from './folder.js';
import { LinkCounter } from './links.js';
import { walker } from './walk.js';

export interface Footprint {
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
  each: Footprint[];
  /** All of them as one. A path that is repeated, or lies under another, counts once. */
  together: Footprint;
}

/** Sizes files and folders. It follows no symlink (a path that is one counts as the link) and enters no mount. */
export async function measure(paths: string[], signal?: AbortSignal): Promise<Measurement> {
  const walk = walker({ signal });
  const parents = new Map([...new Set(paths.map(dirname))].map((parent) => [parent, locate(parent)]));
  const real = paths.map((path) => join(parents.get(dirname(path)) ?? '', basename(path)));
  const given = new Set(real);
  const sizes = new Map<string, Footprint>();
  const together = tally();
  for (const path of given) {
    const own = tally();
    const outermost = !liesUnder(given, path);
    const visit = (entry: Entry): undefined => {
      own.add(entry);
      if (outermost) together.add(entry);
    };
    own.size.unreadable = (await walk([[path, { visit }]])).unreadable;
    if (outermost) together.size.unreadable += own.size.unreadable;
    sizes.set(path, own.size);
  }
  return { each: real.flatMap((path) => sizes.get(path) ?? []), together: together.size };
}

function locate(folder: string): string {
  try {
    return realpathSync.native(folder);
  } catch {
    return resolve(folder);
  }
}

function liesUnder(folders: Set<string>, path: string): boolean {
  const parent = dirname(path);
  return parent !== path && (folders.has(parent) || liesUnder(folders, parent));
}

function tally(): { size: Footprint; add(entry: Entry): void } {
  const size = { bytes: 0, freeableBytes: 0, files: 0, unreadable: 0 };
  const links = new LinkCounter();
  const add = (entry: Entry): void => {
    const link = links.meet(entry);
    if (link === 'only' || link === 'first') {
      size.bytes += entry.bytes;
      size.files++;
    }
    if (link === 'only' || link === 'last') size.freeableBytes += entry.bytes;
  };
  return { size, add };
}
