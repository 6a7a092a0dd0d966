import { basename, dirname } from 'node:path';
import { setImmediate as nextTurn } from 'node:timers/promises';
import { isMissing } from '../errors.js';
import { type Entry, folderReader, isFolder, readEntry, toRaw } from '../system/folder.js';
import { listMounts } from '../system/mounts.js';

const ENTRIES_PER_TURN = 4096;

/** Visits one entry of the folder at a raw path. For a folder, it may return another visitor for what is inside. */
export type Visitor = (entry: Entry, folder: string) => Visitor | undefined;

/** Visits a path that has no symlink above it, and all under it. Gives the number of entries it could not read. */
export type Walk = (path: string, visitor: Visitor) => Promise<number>;

export interface WalkOptions {
  signal?: AbortSignal;
  /** Runs whenever a walk yields to the event loop. */
  onTurn?(): void;
  /** Paths to pass by, unless a walk starts at one. */
  leaveOut?: string[];
}

/** Its walks follow no symlink and enter no mount. */
export function walker({ signal, onTurn, leaveOut = [] }: WalkOptions): Walk {
  const readFolder = folderReader();
  // From the mount table, because a bind mount has the device number of its surroundings.
  const skips = namesByFolder([...listMounts().map((mount) => mount.point), ...leaveOut]);
  let seen = 0;

  return async (path, first) => {
    signal?.throwIfAborted();
    const pending: [string, Visitor][] = [];
    let unreadable = 0;
    try {
      const top = readEntry(toRaw(path), toRaw(basename(path)));
      const inner = first(top, toRaw(dirname(path)));
      if (isFolder(top)) pending.push([toRaw(path), inner ?? first]);
    } catch (error) {
      if (!isMissing(error)) unreadable++;
    }
    for (let next = pending.pop(); next; next = pending.pop()) {
      const [folder, visit] = next;
      const skip = skips.get(folder);
      const found: typeof pending = [];
      try {
        for (const entry of readFolder(folder)) {
          if (!entry) unreadable++;
          else if (!skip?.has(entry.name)) {
            const inner = visit(entry, folder);
            if (isFolder(entry)) found.push([`${folder === '/' ? '' : folder}/${entry.name}`, inner ?? visit]);
          }
          if (++seen % ENTRIES_PER_TURN > 0) continue;
          onTurn?.();
          await nextTurn();
          signal?.throwIfAborted();
        }
      } catch (error) {
        signal?.throwIfAborted();
        if (!isMissing(error)) unreadable++;
      }
      // In name order, so that a file linked from two folders is met in the same one first every day.
      for (const child of found.sort(([a], [b]) => (a < b ? 1 : -1))) pending.push(child);
    }
    return unreadable;
  };
}

function namesByFolder(paths: string[]): Map<string, Set<string>> {
  const names = new Map<string, Set<string>>();
  for (const path of paths.map(toRaw)) {
    names.set(dirname(path), (names.get(dirname(path)) ?? new Set<string>()).add(basename(path)));
  }
  return names;
}
