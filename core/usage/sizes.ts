/** A tree of sizes that keeps only what is large enough to name, and the search in it for what explains a total. */
import { dirname } from 'node:path';
import { type Entry, fromRaw, isFolder, type Raw } from '../system/folder.js';
import { LinkCounter } from '../system/links.js';
import type { Visitor } from '../system/walk.js';
import { KiB } from '../units.js';

/** A part is kept if it has this share of the bytes or files counted so far, and at least these many. */
const KEPT = { share: 1 / 1000, bytes: 256 * KiB, files: 100 };
/** A folder's entries are compared by name once it has this many, or if it turns out to be worth keeping. */
const MAX_UNSORTED = 512;
const MAX_PATTERNS = 256;
const MIN_LOOK_ALIKES = 3;

export interface Amount {
  bytes: number;
  files: number;
  /** The bytes of the files that were written after the tree's `since`. */
  newBytes: number;
  /** When a file in it was last written. */
  modifiedAt: number;
}

export type Measure = 'bytes' | 'files' | 'newBytes';

/** A file, a folder, or look-alike entries of one folder. */
export interface SizedPart extends Amount {
  /** The whole path at the top of a tree. For look-alikes, a pattern with one `*`. */
  name: Raw;
  /** `some` is a folder of which only some entries are counted here. */
  is: 'file' | 'folder' | 'some' | 'alike';
  /** How many look-alikes. */
  count: number;
  /** The large ones. */
  parts: readonly SizedPart[];
  /** The size of the largest file in it, and the entry that is or holds that file. */
  largestBytes: number;
  largestIn: SizedPart | undefined;
}

/** A part, with its absolute path. */
export interface Spot extends Amount {
  path: string;
  /** Only for look-alikes, whose path has a `*` in its last name. */
  count?: number;
}

const NONE: readonly SizedPart[] = [];

function newPart(name: Raw, is: SizedPart['is'], bytes = 0, files = 0, newBytes = 0, modifiedAt = 0): SizedPart {
  const largestBytes = is === 'file' ? bytes : 0;
  return { name, is, count: 0, bytes, files, newBytes, modifiedAt, parts: NONE, largestBytes, largestIn: undefined };
}

function addTo(sum: SizedPart, more: SizedPart): void {
  sum.bytes += more.bytes;
  sum.files += more.files;
  sum.newBytes += more.newBytes;
  if (more.modifiedAt > sum.modifiedAt) sum.modifiedAt = more.modifiedAt;
  if (more.largestBytes <= sum.largestBytes) return;
  sum.largestBytes = more.largestBytes;
  sum.largestIn = more;
}

/** What all the folders of one scan share. */
export class Totals {
  bytes = 0;
  files = 0;
  readonly links = new LinkCounter();

  constructor(
    private readonly since: number,
    /** May give a folder a sum of its own, outside the tree that it lies in. */
    readonly setApart?: (part: SizedPart, folder: Raw) => FolderSum | undefined,
  ) {}

  /** Counts an entry. A hard-linked file gives a part only the first time it is met. */
  count(entry: Entry): SizedPart | undefined {
    const link = this.links.meet(entry);
    if (link === 'another' || link === 'last') return undefined;
    const { name, bytes, modifiedAt } = entry;
    this.bytes += bytes;
    this.files++;
    if (isFolder(entry)) return newPart(name, 'folder', bytes, 1);
    return newPart(name, 'file', bytes, 1, modifiedAt > this.since ? bytes : 0, modifiedAt);
  }

  isWorthKeeping({ bytes, files }: Amount): boolean {
    return (
      (bytes >= KEPT.bytes && bytes >= KEPT.share * this.bytes) ||
      (files >= KEPT.files && files >= KEPT.share * this.files)
    );
  }
}

/** Adds up one folder. It closes, and joins its parent, once it and all its subfolders have been read. */
export class FolderSum implements Visitor {
  private open = 1;
  private unsorted: SizedPart[] = [];
  /** By pattern. */
  private alike?: Map<Raw, SizedPart>;
  /** The pattern met last, which in a huge folder is nearly always the next one too. */
  private last?: { start: Raw; ending: Raw; group: SizedPart };

  constructor(
    readonly part: SizedPart,
    private readonly totals: Totals,
    private readonly parent?: FolderSum,
  ) {
    if (parent) parent.open++;
  }

  /** For a folder whose entries are shared out among several sums. */
  static ofSome(name: Raw, totals: Totals, parent?: FolderSum): FolderSum {
    return new FolderSum(newPart(name, 'some'), totals, parent);
  }

  visit(entry: Entry, folder: Raw): FolderSum | undefined {
    const part = this.totals.count(entry);
    if (part?.is === 'folder') return this.totals.setApart?.(part, folder) ?? new FolderSum(part, this.totals, this);
    if (part) this.add(part);
    return undefined;
  }

  add(part: SizedPart): void {
    addTo(this.part, part);
    if (this.unsorted.push(part) >= MAX_UNSORTED) this.sort();
  }

  end(): void {
    // Thousands of folders may be waiting for their subfolders, and files too small to name need not wait with them.
    if (this.open > 1 && !this.totals.isWorthKeeping(this.part)) {
      this.unsorted = this.unsorted.filter((part) => part.is !== 'file');
    }
    this.leave();
  }

  private leave(): void {
    if (--this.open > 0) return;
    if (this.totals.isWorthKeeping(this.part)) {
      this.sort();
      this.part.parts = [...(this.alike?.values() ?? [])].flatMap((group) => this.worthKeeping(group));
    }
    this.parent?.add(this.part);
    this.parent?.leave();
  }

  private sort(): void {
    for (const part of this.unsorted) {
      const group = this.groupOf(part);
      addTo(group, part);
      group.count++;
      if (this.totals.isWorthKeeping(part)) group.parts = [...group.parts, part];
    }
    this.unsorted = [];
  }

  private groupOf({ name, is }: SizedPart): SizedPart {
    const { last } = this;
    if (last && is !== 'some' && name.startsWith(last.start) && name.endsWith(last.ending)) return last.group;
    const [start = '', ending = ''] = is === 'some' ? [] : splitName(name, is === 'file');
    this.alike ??= new Map();
    // Among names that are all different, the small ones give way.
    if (this.alike.size >= MAX_PATTERNS) {
      const rare = [...this.alike.values()].filter((group) => group.count === 1 && group.parts.length === 0);
      for (const group of rare) this.alike.delete(group.name);
    }
    const wanted = `${start}*${ending}`;
    const pattern = this.alike.has(wanted) || this.alike.size < MAX_PATTERNS ? wanted : '*';
    const group = this.alike.get(pattern) ?? newPart(pattern, 'alike');
    this.alike.set(pattern, group);
    if (start && pattern === wanted && group.count >= MAX_UNSORTED) this.last = { start, ending, group };
    return group;
  }

  /** A few entries, or one that dwarfs the others, go by their own names. */
  private worthKeeping(group: SizedPart): readonly SizedPart[] {
    const hasGiant = group.parts.some((part) => part.bytes > group.bytes / 2);
    if (group.name === '*' || group.count < MIN_LOOK_ALIKES || hasGiant) return group.parts;
    return this.totals.isWorthKeeping(group) ? [group] : NONE;
  }
}

/** What comes before a counter, a date or a random suffix. The first that matches is taken. */
const STARTS = [
  // As `mkdtemp` names them. The random part may have no digit, and may have an underscore.
  /^(?:tmp\.?|\D*-)(?=\w{8}$)/,
  /^\D*[-_. ](?=[a-zA-Z]*\d)/,
  /^\D{4,}(?=\d+(?:\.|$))/,
];

/** The start and the ending that a name would share with its look-alikes. Both are empty if it shows no sign of any. */
function splitName(name: Raw, isFile: boolean): [start?: Raw, ending?: Raw] {
  const ending = (isFile && /(?:\.tar)?\.[a-z][a-z\d]{0,4}$/i.exec(name)?.[0]) || '';
  for (const pattern of STARTS) {
    const start = pattern.exec(name)?.[0];
    if (start && start.length + ending.length < name.length) return [start, ending];
  }
  return /\d/.test(name) ? ['', ending] : [];
}

export interface Pinpointing {
  by: Measure;
  /** A part smaller than this share of the whole is not named. */
  share: number;
  /** Folders to name without looking inside. */
  stopAt?(path: string): boolean;
}

/** The deepest spots that between them explain most of these trees, largest first. None lies inside another. */
export function pinpoint(trees: readonly SizedPart[], { by, share, stopAt }: Pinpointing): Spot[] {
  const explain = (part: SizedPart, folder: Raw, least: number): Spot[] => {
    const path = folder + part.name;
    // Part of a folder cannot go by that folder's name, and look-alikes are one thing unless one stands out.
    const bar = { some: Math.min(least, part[by] / 10), alike: Math.max(least, part[by] / 2), folder: least, file: 0 };
    const large = part.parts.filter((inner) => inner[by] > bar[part.is]);
    const explained = large.reduce((sum, inner) => sum + inner[by], 0) > (part.is === 'some' ? 0 : part[by] / 2);
    if (!explained || stopAt?.(fromRaw(path))) return [spotOf(part, path)];
    const inside = part.is === 'alike' ? folder : path.replace(/\/?$/, '/');
    return large.flatMap((inner) => explain(inner, inside, part.is === 'some' ? share * inner[by] : least));
  };
  return trees
    .filter((tree) => tree[by] > 0)
    .flatMap((tree) => explain(tree, '', share * tree[by]))
    .sort((a, b) => b[by] - a[by]);
}

function spotOf({ is, count, bytes, files, newBytes, modifiedAt }: SizedPart, path: Raw): Spot {
  return { path: fromRaw(path), bytes, files, newBytes, modifiedAt, ...(is === 'alike' && { count }) };
}

export function largestFile(trees: readonly SizedPart[]): { path: string; bytes: number } | undefined {
  const [tree] = trees.toSorted((a, b) => b.largestBytes - a.largestBytes);
  if (!tree?.largestBytes) return undefined;
  let path = tree.name;
  for (let part = tree; part.largestIn; part = part.largestIn) {
    path = `${part.is === 'alike' ? dirname(path) : path}/${part.largestIn.name}`;
  }
  return { path: fromRaw(path), bytes: tree.largestBytes };
}
