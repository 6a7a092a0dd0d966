import { basename, dirname } from 'node:path';
import { setImmediate as nextTurn } from 'node:timers/promises';
import { isMissing } from '../errors.js';
import { type Entry, folderReader, isFolder, type Raw, readEntry } from './folder.js';
import type { LinkCounter } from './links.js';
import { listMounts } from './mounts.js';
import { nameOf, type PathEntry, rawOf } from './tree.js';

const ENTRIES_PER_TURN = 4096;
const ENTRIES_PER_CLOCK_CHECK = 64;
/** Past this many waiting folders, a walk against a deadline finishes some before it starts more. It bounds memory. */
const MAX_WAITING = 10_000;
/** Against a deadline, a folder waits for the others after this many entries. */
const ENTRIES_PER_VISIT = 4 * ENTRIES_PER_TURN;

/** Takes the entries of one folder. */
export interface Visitor {
  /** For a folder, it may give another visitor for what is inside. */
  visit(entry: Entry, folder: Raw): Visitor | undefined;
  /** No more entries will come from the folder that it was given for, though its subfolders may still be waiting. */
  end?(): void;
}

export interface WalkOptions {
  signal?: AbortSignal;
  /** When to stop, by `performance.now()`. Shallow folders then go first, so that one huge tree hides no other. */
  deadline?: number;
  /** Runs whenever a walk yields to the event loop. */
  onTurn?(): void;
  /** Told of each path that cannot be read, or of its folder. */
  onUnreadable?(path: Raw): void;
  /** Paths to pass by, unless a walk starts at one. */
  leaveOut?: string[];
  /** A file that it has met need not be visited again. Half of a Python environment is such links. */
  links?: LinkCounter;
}

export interface Walked {
  /** Entries that could not be read. */
  unreadable: number;
  /** The deadline came first. */
  partial: boolean;
}

/** Visits paths that have no symlink above them, and all that is under them. */
export type Walk = (starts: [path: string, visitor: Visitor][]) => Promise<Walked>;

interface Waiting {
  path: Raw;
  device: number;
  visitor: Visitor;
  /** Set once it is being read. */
  entries: Generator<Entry | undefined> | undefined;
}

/** Counted over all walks, so that many small ones yield too. */
let seen = 0;

/** Its walks follow no symlink and enter no mount. */
export function walker({ signal, deadline, onTurn, onUnreadable, leaveOut = [], links }: WalkOptions): Walk {
  const readFolder = folderReader();
  // From the mount table, because a bind mount has the device number of its surroundings.
  const skips = namesByFolder([...listMounts().map((mount) => mount.point), ...leaveOut]);
  const timed = deadline !== undefined;

  return async (starts) => {
    signal?.throwIfAborted();
    const walked: Walked = { unreadable: 0, partial: false };
    const waiting: Waiting[] = [];
    const unreadable = (path: Raw): void => {
      walked.unreadable++;
      onUnreadable?.(path);
    };

    /** Reads on in a folder. Says whether it reached the end, and not just a point at which to yield or stop. */
    const read = (folder: Waiting, found: Waiting[]): boolean => {
      const { path, device, visitor } = folder;
      const skip = skips.get(path);
      const prefix = path === '/' ? path : `${path}/`;
      try {
        folder.entries ??= readFolder(path, links?.passBy(device));
        for (let next = folder.entries.next(); !next.done; next = folder.entries.next()) {
          const entry = next.value;
          if (!entry) unreadable(path);
          else if (!skip?.has(entry.name)) {
            const inner = visitor.visit(entry, path);
            if (isFolder(entry))
              found.push({
                path: prefix + entry.name,
                device: entry.device,
                visitor: inner ?? visitor,
                entries: undefined,
              });
          }
          if (++seen % ENTRIES_PER_CLOCK_CHECK > 0) continue;
          walked.partial = timed && performance.now() >= deadline;
          if (walked.partial || seen % ENTRIES_PER_TURN === 0) return false;
        }
      } catch (error) {
        if (!isMissing(error)) unreadable(path);
      }
      return true;
    };

    for (const [path, visitor] of starts.toReversed()) {
      try {
        const top = readEntry(rawOf(path), rawOf(basename(path)));
        const inner = visitor.visit(top, rawOf(dirname(path)));
        if (isFolder(top))
          waiting.push({ path: rawOf(path), device: top.device, visitor: inner ?? visitor, entries: undefined });
      } catch (error) {
        if (!isMissing(error)) unreadable(rawOf(path));
      }
    }

    while (!walked.partial && !signal?.aborted) {
      const folder = timed && waiting.length < MAX_WAITING ? waiting.shift() : waiting.pop();
      if (!folder) break;
      const found: Waiting[] = [];
      const pauseAt = timed ? seen + ENTRIES_PER_VISIT : Infinity;
      let ended = read(folder, found);
      while (!ended && !walked.partial && !signal?.aborted) {
        onTurn?.();
        await nextTurn();
        if (seen >= pauseAt) break;
        ended = read(folder, found);
      }
      // In name order, so that a file linked from two folders is met in the same one first every day.
      if (found.length > 1) found.sort((a, b) => (a.path < b.path ? 1 : -1));
      for (const inner of found) waiting.push(inner);
      if (ended) folder.visitor.end?.();
      else waiting.push(folder);
    }

    for (const { entries, visitor } of waiting) {
      entries?.return(undefined);
      visitor.end?.();
    }
    signal?.throwIfAborted();
    return walked;
  };
}

/** Visits a path and all under it, for a cleaner. Gives whether everything could be read. */
export async function visitTree(
  path: string,
  visit: (found: PathEntry) => void,
  options: Pick<WalkOptions, 'signal' | 'leaveOut'> = {},
): Promise<boolean> {
  const visitorOf = (folder: string): Visitor => ({
    visit(entry) {
      const name = nameOf(entry.name);
      const found = { path: `${folder}/${name}`, name, entry };
      visit(found);
      return isFolder(entry) ? visitorOf(found.path) : undefined;
    },
  });
  const { unreadable } = await walker(options)([[path, visitorOf(path.slice(0, path.lastIndexOf('/')))]]);
  return unreadable === 0;
}

function namesByFolder(paths: string[]): Map<Raw, Set<Raw>> {
  const names = new Map<Raw, Set<Raw>>();
  for (const path of paths.map(rawOf)) {
    names.set(dirname(path), (names.get(dirname(path)) ?? new Set<Raw>()).add(basename(path)));
  }
  return names;
}
