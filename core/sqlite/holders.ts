import { existsSync, readdirSync, readFileSync, readlinkSync, statSync } from 'node:fs';
import { basename } from 'node:path';
import { describeProcesses, listPids, listProcessUses, type ProcessUse } from '../system/processes.js';
import { sharesFiles } from '../system/sharers.js';

/** Another process that has a database, or one of its sidecars, open. */
export interface Holder {
  pid: number;
  name: string;
  /** It is in the middle of a transaction in WAL mode. */
  busy: boolean;
  /** It holds the file for someone behind a shared folder, whose locks do not reach this side. */
  shares?: true;
  /** Why it is unsafe to open the database beside it. */
  fault?: string;
}

const SUFFIXES = ['', '-wal', '-shm'];
/** Every connection locks this byte of the `-shm`. Those below it are locked only during a transaction. */
const SHM_PRESENCE_BYTE = 128;

/**
 * The holders that this process may inspect. `path` has its symlinks resolved. So have `signs`: other files that show,
 * if they are held through a share, that an owner on the other side is about to open the database.
 */
export function findHolders(path: string, signs: string[] = []): Holder[] {
  return listProcessUses().flatMap((use) => holderOf(use, sharesFiles(use) ? [path, ...signs] : [path]));
}

/** The process as a holder of the first of these files that it has open, if any. */
function holderOf(use: ProcessUse, paths: string[]): Holder[] {
  for (const path of paths.filter((each) => use.paths.some((open) => isNamedLike(each, open)))) {
    const holder = process.platform === 'linux' ? inspect(use, path) : matchByName(use, path);
    if (holder) return [holder];
  }
  return [];
}

function matchByName(use: ProcessUse, path: string): Holder | undefined {
  if (!SUFFIXES.some((suffix) => use.paths.includes(path + suffix))) return undefined;
  return { pid: use.pid, name: use.name, busy: false, ...(sharesFiles(use) && { shares: true }) };
}

/**
 * Gives a quick way to find those holders that share files. It looks at each process once, and after that only at the
 * ones that could be. It finds none on macOS, which has no quick way.
 */
export function sharerFinder(path: string, signs: string[]): () => Holder[] {
  if (process.platform !== 'linux') return () => [];
  let [seen, sharers]: [Set<string>, string[]] = [new Set(), []];
  return () => {
    const pids = listPids().filter((pid) => pid !== `${process.pid}`);
    const newcomers = describeProcesses(pids.filter((pid) => !seen.has(pid))).filter(sharesFiles);
    seen = new Set(pids);
    sharers = [...sharers, ...newcomers.map(({ pid }) => `${pid}`)].filter((pid) => seen.has(pid));
    return describeProcesses(sharers).flatMap((use) => holderOf(use, [path, ...signs]));
  };
}

export function nameHolders(holders: Pick<Holder, 'name' | 'pid'>[]): string {
  return holders.map(({ name, pid }) => `${name} (pid ${pid})`).join(', ');
}

function isNamedLike(path: string, open: string): boolean {
  return basename(open).startsWith(basename(path));
}

function identity(path: string): string | undefined {
  const stat = statSync(path, { bigint: true, throwIfNoEntry: false });
  return stat && `${stat.dev}:${stat.ino}`;
}

/** A process in a container knows the file by another path, so files are matched by device and inode. */
function inspect(use: ProcessUse, path: string): Holder | undefined {
  const { pid, name } = use;
  const files = openFiles(pid, path);
  const [main = [], wal = [], shm = []] = SUFFIXES.map((suffix) => identity(path + suffix)).map((id) =>
    files.filter((file) => id !== undefined && file.id === id),
  );
  const holdsAny = main.length + wal.length + shm.length > 0;
  if (holdsAny && sharesFiles(use)) return { pid, name, busy: false, shares: true };
  const holdsDeleted = (file: string): boolean => files.some(({ link }) => link === `${file} (deleted)`);
  // One gateway serves many profiles. A deleted log is this store's only if it had this store's name, and was not
  // deleted together with an earlier store of that name.
  const lost = [path, ...main.map(({ link }) => link)].some(
    (store) =>
      (holdsDeleted(`${store}-wal`) || holdsDeleted(`${store}-shm`)) &&
      !(holdsDeleted(store) && (main.length === 0 || (wal.length > 0 && shm.length > 0))),
  );
  if (lost) return { pid, name, busy: false, fault: 'holds a write-ahead log that has been deleted' };
  if (!holdsAny) return undefined;

  const [mainLocks, shmLocks] = [main.flatMap((file) => file.locks), shm.flatMap((file) => file.locks)];
  const inWalMode = main.length > 0 && shm.length > 0;
  const unlocked = inWalMode && (mainLocks.length === 0 || shmLocks.length === 0) && existsSync('/proc/locks');
  const busy = shmLocks.some((start) => start < SHM_PRESENCE_BYTE);
  return { pid, name, busy, fault: unlocked ? 'has it open but has lost its lock' : undefined };
}

/** `locks` has the first byte of each lock held through that descriptor. */
function openFiles(pid: number, path: string): { link: string; id?: string; locks: number[] }[] {
  return unlessGone(() => readdirSync(`/proc/${pid}/fd`)).flatMap((fd) =>
    unlessGone(() => {
      const link = readlinkSync(`/proc/${pid}/fd/${fd}`);
      if (!isNamedLike(path, link)) return [];
      const locks = [...readFileSync(`/proc/${pid}/fdinfo/${fd}`, 'utf8').matchAll(/^lock:.* (\d+) \S+$/gm)];
      return [{ link, id: identity(`/proc/${pid}/fd/${fd}`), locks: locks.map((lock) => Number(lock[1])) }];
    }),
  );
}

/** A process may exit, or close a file, at any point. */
function unlessGone<T>(read: () => T[]): T[] {
  try {
    return read();
  } catch {
    return [];
  }
}
