/** Sizes all that Hermes keeps on one filesystem, in one pass. */
import { existsSync, realpathSync } from 'node:fs';
import { basename, dirname, join } from 'node:path';
import { type Entry, fromRaw, isFolder, isSymlink, type Raw, toRaw } from '../system/folder.js';
import { listMounts, sharesFilesystem } from '../system/mounts.js';
import { type Visitor, type Walked, type WalkOptions, walker } from '../system/walk.js';
import { MiB } from '../units.js';
import { type Detour, detoursAmong, type Homes, homeOf } from './homes.js';
import { HISTORY, ROW_PATTERNS, type RowPattern, SMALL_FILES, TRASH, WAL, WORKTREES } from './rows.js';
import { FolderSum, type SizedPart, Totals } from './sizes.js';

/** A single file in a home gets a row of its own from this size. */
const OWN_ROW_BYTES = 10 * MiB;

export interface Scan extends Walked {
  /** By row: a tree for each place where it was found. */
  rows: Map<string, SizedPart[]>;
  detours: Detour[];
  /** The real paths that were walked. */
  covered: string[];
}

export interface ScanOptions extends Pick<WalkOptions, 'signal' | 'deadline'> {
  /** Files written after this count as new. */
  since: number;
  trashDir: string;
  /** Gets the files counted so far. */
  onProgress?(files: number): void;
}

export async function scan(homes: Homes, { since, trashDir, onProgress, ...options }: ScanOptions): Promise<Scan> {
  const rows = new Map<string, SizedPart[]>();
  const addTree = (row: string, tree: SizedPart): void => {
    rows.set(row, [...(rows.get(row) ?? []), tree]);
  };
  const apart = (row: string, part: SizedPart, folder: Raw): FolderSum => {
    part.name = join(folder, part.name);
    addTree(row, part);
    return new FolderSum(part, totals);
  };
  const totals: Totals = new Totals(since, (part, folder) =>
    part.name === '.worktrees' ? apart(WORKTREES, part, folder) : undefined,
  );
  const shared: Shared = { totals, sorters: [], symlinks: [] };

  const tops = [...homes.here.keys()].map((home) => new Sorter(shared, toRaw(home), ROW_PATTERNS, SMALL_FILES));
  const starts = tops.map((top): [string, Visitor] => [fromRaw(top.name), { visit: (entry) => top.enter(entry) }]);
  const trash = realPathOn(homes.base, trashDir);
  if (trash && !homes.here.has(trash)) {
    const visit: Visitor['visit'] = (entry, folder) => {
      const part = totals.count(entry);
      return part && apart(TRASH, part, folder);
    };
    starts.push([trash, { visit }]);
  }

  for (const [path, row] of linkedStores(homes)) {
    const visit: Visitor['visit'] = (entry, folder) => {
      const sum = FolderSum.ofSome(folder, totals);
      sum.visit(entry, folder);
      sum.end();
      addTree(row, sum.part);
      return undefined;
    };
    starts.push([path, { visit }]);
  }

  // Each is walked by itself, and left out of any walk that would pass through it.
  const covered = starts.map(([path]) => path);
  const walked = await walker({
    ...options,
    onTurn: () => onProgress?.(totals.files),
    leaveOut: covered,
    links: totals.links,
  })(starts);
  for (const sorter of shared.sorters) sorter.close();
  for (const { sums } of tops) {
    for (const [row, { part }] of sums) {
      for (const [name, tree] of row === SMALL_FILES ? ownRows(part) : [[row, part] as const]) addTree(name, tree);
    }
  }

  const mounts = listMounts().flatMap(({ point }) => (homeOf(homes, point) ? [point] : []));
  return { ...walked, rows, covered, detours: detoursAmong([...homes.away, ...mounts, ...shared.symlinks], homes) };
}

/** The files of each store that a symlink leads to on this filesystem, with their rows. */
function linkedStores({ here, base }: Homes): Map<string, string> {
  const files = new Map<string, string>();
  for (const link of [...here.keys()].map((home) => join(home, 'state.db'))) {
    const real = realPathOn(base, link);
    if (!real || real === link || (here.has(dirname(real)) && basename(real) === 'state.db')) continue;
    files.set(real, HISTORY);
    if (existsSync(`${real}-wal`)) files.set(`${real}-wal`, WAL);
  }
  return files;
}

function realPathOn(base: string, path: string): string | undefined {
  try {
    return sharesFilesystem(base, path) ? realpathSync(path) : undefined;
  } catch {
    return undefined;
  }
}

/** Of what no rule claims in a home, each folder, large file and set of look-alikes is a row. The rest is one more. */
function ownRows(home: SizedPart): (readonly [string, SizedPart])[] {
  const own = home.parts.filter((part) => part.is !== 'file' || part.bytes >= OWN_ROW_BYTES);
  const left = (key: 'bytes' | 'files' | 'newBytes'): number => own.reduce((sum, part) => sum - part[key], home[key]);
  const parts = home.parts.filter((part) => !own.includes(part));
  const [largest] = parts.toSorted((a, b) => b.bytes - a.bytes);
  const rest: SizedPart = {
    ...home,
    parts,
    bytes: left('bytes'),
    files: left('files'),
    newBytes: left('newBytes'),
    ...(own.length > 0 && { largestIn: largest, largestBytes: largest?.bytes ?? 0 }),
  };
  const rowOf = ({ name, is }: SizedPart): string => fromRaw(is === 'file' || is === 'alike' ? name : `${name}/`);
  return [
    ...own.map((part) => [rowOf(part), { ...part, name: `${home.name}/${part.name}` }] as const),
    [SMALL_FILES, rest],
  ];
}

interface Shared {
  totals: Totals;
  sorters: Sorter[];
  symlinks: string[];
}

/** Visits a home, or a folder in it where each entry's name decides its row. */
class Sorter implements Visitor {
  /** By row. */
  readonly sums = new Map<string, FolderSum>();
  private readonly depth: number;

  constructor(
    private readonly shared: Shared,
    readonly name: Raw,
    /** Those that match the path so far, and go deeper. */
    private readonly rules: RowPattern[],
    /** For the entries that no rule claims. */
    private readonly row: string,
    private readonly parent?: Sorter,
  ) {
    this.depth = parent ? parent.depth + 1 : 0;
    shared.sorters.push(this);
  }

  /** Counts the folder's own blocks. */
  enter(entry: Entry): Sorter {
    const { part } = this.sumFor(this.row);
    this.shared.totals.count(entry);
    part.bytes += entry.bytes;
    part.files++;
    return this;
  }

  visit(entry: Entry, folder: Raw): Visitor | undefined {
    const { depth, rules } = this;
    const matches = (rule: RowPattern): boolean => rule.names[depth]?.test(entry.name) ?? false;
    const row = rules.find((rule) => rule.names.length === depth + 1 && matches(rule))?.row ?? this.row;
    if (isSymlink(entry)) this.shared.symlinks.push(fromRaw(`${folder}/${entry.name}`));
    if (!isFolder(entry)) return this.sumFor(row).visit(entry, folder);
    const deeper = rules.filter((rule) => rule.names.length > depth + 1 && matches(rule));
    if (deeper.length === 0) return this.sumFor(row).visit(entry, folder);
    return new Sorter(this.shared, entry.name, deeper, row, this).enter(entry);
  }

  /** Called once the whole walk is over, since a folder further down may still add a row until then. */
  close(): void {
    for (const sum of this.sums.values()) {
      if (this.parent && this.sums.size === 1) sum.part.is = 'folder';
      sum.end();
    }
  }

  private sumFor(row: string): FolderSum {
    let sum = this.sums.get(row);
    if (!sum) {
      sum = FolderSum.ofSome(this.name, this.shared.totals, this.parent?.sumFor(row));
      this.sums.set(row, sum);
    }
    return sum;
  }
}
