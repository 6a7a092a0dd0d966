import { relative } from 'node:path';
import { type Entry, fromRaw, isFolder, isSymlink } from '../system/folder.js';
import { listMounts } from '../system/mounts.js';
import { isWithin } from '../system/paths.js';
import { type Detour, detoursAmong, locateHomes } from './homes.js';
import { kindOf, MIXED_FOLDERS, SMALL_FILES } from './kinds.js';
import { linkCounter } from './links.js';
import { type Visitor, walker } from './walk.js';

/** One kind of thing, summed over all profiles. */
export interface Consumer {
  name: string;
  bytes: number;
  files: number;
  /** Its largest file. The path is relative to the root, if it lies under it. */
  largest?: { path: string; bytes: number };
}

export interface Scan {
  /** Largest first. */
  consumers: Consumer[];
  unreadable: number;
  detours: Detour[];
}

/** Sizes all that Hermes keeps on the root's filesystem, in one pass. `onProgress` gets the files counted so far. */
export async function scan(root: string, signal?: AbortSignal, onProgress?: (files: number) => void): Promise<Scan> {
  const homes = locateHomes(root);
  const consumers = new Map<string, Consumer>();
  const symlinks: string[] = [];
  const linkOf = linkCounter();
  let files = 0;

  const named = (name: string): Consumer => {
    const consumer = consumers.get(name) ?? { name: fromRaw(name), bytes: 0, files: 0 };
    consumers.set(name, consumer);
    return consumer;
  };

  const add = (consumer: Consumer, entry: Entry, folder: string): void => {
    const link = linkOf(entry);
    if (link !== 'only' && link !== 'first') return;
    files++;
    consumer.files++;
    consumer.bytes += entry.bytes;
    if (entry.bytes <= (consumer.largest?.bytes ?? 0) || isFolder(entry)) return;
    const path = fromRaw(`${folder}/${entry.name}`);
    consumer.largest = { path: isWithin(root, path) ? relative(root, path) : path, bytes: entry.bytes };
  };

  const allOf =
    (consumer: Consumer): Visitor =>
    (entry, folder) => {
      add(consumer, entry, folder);
      return entry.name === '.worktrees' && isFolder(entry) ? allOf(named(kindOf(entry.name))) : undefined;
    };

  /** Visits a home, or one of its mixed folders, where each entry's name decides its kind. */
  const sorting =
    (prefix: string): Visitor =>
    (entry, folder) => {
      const path = prefix + entry.name;
      const consumer = named(kindOf(isFolder(entry) ? `${path}/` : path, entry.bytes));
      add(consumer, entry, folder);
      if (isSymlink(entry)) symlinks.push(fromRaw(`${folder}/${entry.name}`));
      if (!isFolder(entry)) return undefined;
      return MIXED_FOLDERS.includes(path) ? sorting(`${path}/`) : allOf(consumer);
    };

  const home: Visitor = (entry, folder) => {
    add(named(SMALL_FILES), entry, folder);
    return sorting('');
  };

  // Each home is walked by itself, and left out of any walk that would pass through it.
  const walk = walker({ signal, onTurn: () => onProgress?.(files), leaveOut: homes.here });
  let unreadable = 0;
  for (const path of homes.here) unreadable += await walk(path, home);

  const mounts = listMounts().flatMap(({ point }) => (homes.here.some((path) => isWithin(path, point)) ? [point] : []));
  return {
    consumers: [...consumers.values()].sort((a, b) => b.bytes - a.bytes),
    unreadable,
    detours: detoursAmong([...homes.away, ...mounts, ...symlinks], root, homes),
  };
}
