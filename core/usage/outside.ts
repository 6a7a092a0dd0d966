/** What fills a filesystem apart from Hermes. All of it is only looked at. */
import { readdirSync, readFileSync, readlinkSync, statSync } from 'node:fs';
import { fromRaw, toRaw } from '../system/folder.js';
import { filesystemType, isSharedFilesystem } from '../system/mounts.js';
import { MiB } from '../units.js';
import { type Advice, adviceOutside, CONTAINER_LOG } from './advice.js';
import { mountPointOf } from './homes.js';
import { type Part, pinpoint, type Search, type Spot, Tally, Totals } from './sizes.js';
import { type Visitor, type Walked, type WalkOptions, walker } from './walk.js';

export interface OutsideScan extends Walked {
  /** What it could read. */
  bytes: number;
  files: number;
  /** Programs whose folder this user may not read. */
  closed: Advice[];
  find(by: Search['by']): Spot[];
}

/** Undefined for a network or VM-shared filesystem, where one call can outlast any deadline. */
export async function scanOutside(
  mountPoint: string,
  since: number,
  options: Required<Pick<WalkOptions, 'signal' | 'deadline' | 'leaveOut'>>,
): Promise<OutsideScan | undefined> {
  if (isSharedFilesystem(filesystemType(mountPoint))) return undefined;
  const totals = new Totals(since);
  const closed = new Map<Advice['name'], Advice>();
  const onUnreadable = (path: string): void => {
    const advice = adviceOutside(fromRaw(path), false);
    if (advice) closed.set(advice.name, advice);
  };
  let top: Part | undefined;
  const visit: Visitor['visit'] = (entry) => {
    top = totals.count(entry);
    return top && new Tally(top, totals);
  };
  // In a container the data root is often a mount of its own, and nothing around it can be seen.
  const starts: [string, Visitor][] = options.leaveOut.includes(mountPoint) ? [] : [[mountPoint, { visit }]];
  const walked = await walker({ ...options, onUnreadable, links: totals.links })(starts);
  const prefix = toRaw(mountPoint).replace(/\/?$/, '/');
  const trees = (top?.parts ?? []).map((part) => ({ ...part, name: prefix + part.name }));
  return {
    ...walked,
    bytes: totals.bytes,
    files: totals.files,
    closed: [...closed.values()],
    find: (by) => largestAmong(trees, by),
  };
}

function largestAmong(trees: Part[], by: Search['by']): Spot[] {
  const whole = pinpoint(trees, { by, share: 1 / 10, stopAt: (path) => adviceOutside(path, false) !== undefined });
  const logs = pinpoint(trees, { by, share: 1 / 10 }).filter(({ path }) => CONTAINER_LOG.test(path));
  const withoutLogs = (spot: Spot): Spot => {
    const inside = logs.filter(({ path }) => path.startsWith(`${spot.path}/`));
    const less = (key: 'bytes' | 'newBytes'): number => inside.reduce((left, log) => left - log[key], spot[key]);
    return { ...spot, bytes: less('bytes'), newBytes: less('newBytes') };
  };
  const others = whole.filter(({ path }) => !CONTAINER_LOG.test(path)).map(withoutLogs);
  return [...logs, ...others].sort((a, b) => b[by] - a[by]);
}

/** A file that has no name any more, and takes space until a process closes it. */
export interface DeletedFile extends Spot {
  /** The name that it had. `path` is where `/proc` still leads to it. */
  was: string;
  heldBy: { pid: number; name: string };
}

const DELETED = ' (deleted)';

/** Largest first, of the processes that this user may inspect. Empty where there is no `/proc`. */
export function deletedButOpen(base: string, since: number): DeletedFile[] {
  const [device, mountPoint] = [statSync(base).dev, mountPointOf(base)];
  const found = new Map<string, DeletedFile>();
  for (const pid of (attempt(() => readdirSync('/proc')) ?? []).filter((name) => /^\d+$/.test(name))) {
    for (const fd of attempt(() => readdirSync(`/proc/${pid}/fd`)) ?? []) {
      const path = `/proc/${pid}/fd/${fd}`;
      const target = attempt(() => readlinkSync(path));
      const stat = target?.endsWith(DELETED) ? attempt(() => statSync(path)) : undefined;
      if (!target || !stat || stat.nlink > 0 || stat.blocks * 512 < MiB) continue;
      const [key, was, bytes] = [`${stat.dev}:${stat.ino}`, target.slice(0, -DELETED.length), stat.blocks * 512];
      // Each Btrfs subvolume has a device number of its own.
      const inSubvolume = (): boolean =>
        filesystemType(base) === 'btrfs' && !was.startsWith('/memfd:') && mountPointOf(was) === mountPoint;
      if (found.has(key) || !(stat.dev === device || inSubvolume())) continue;
      const name = attempt(() => readFileSync(`/proc/${pid}/comm`, 'utf8').trim()) ?? '?';
      const [modifiedAt, heldBy] = [stat.mtimeMs, { pid: Number(pid), name }];
      found.set(key, { path, was, heldBy, bytes, files: 1, modifiedAt, newBytes: modifiedAt > since ? bytes : 0 });
    }
  }
  return [...found.values()].sort((a, b) => b.bytes - a.bytes);
}

/** A process may exit, or belong to another user, at any point. */
function attempt<T>(read: () => T): T | undefined {
  try {
    return read();
  } catch {
    return undefined;
  }
}
