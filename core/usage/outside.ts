/** What fills a filesystem apart from Hermes. All of it is only looked at. */

import { readdirSync, readFileSync, readlinkSync, statSync } from 'node:fs';
import { join, relative } from 'node:path';
import { attempt } from '../errors.js';
import { fromRaw } from '../system/folder.js';
import { filesystemType, isSharedFilesystem, type LinuxMount, linuxMounts } from '../system/mounts.js';
import { isWithin } from '../system/paths.js';
import { listPids } from '../system/processes.js';
import { type Visitor, type Walked, type WalkOptions, walker } from '../system/walk.js';
import { MiB } from '../units.js';
import { type Advice, adviceOutside, CONTAINER_LOG } from './advice.js';
import { mountPointOf } from './homes.js';
import { FolderSum, type Measure, pinpoint, type SizedPart, type Spot, Totals } from './sizes.js';

export interface OutsideScan extends Walked {
  /** What it could read. */
  bytes: number;
  files: number;
  /** Programs whose folder this user may not read. */
  closed: Advice[];
  find(by: Measure): Spot[];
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
  const { points, skipped } = viewsOf(mountPoint, options.leaveOut);
  const tops: SizedPart[] = [];
  const visit: Visitor['visit'] = (entry, folder) => {
    const top = totals.count({ ...entry, name: join(folder, entry.name) });
    if (top) tops.push(top);
    return top && new FolderSum(top, totals);
  };
  const walk = walker({ ...options, leaveOut: skipped, onUnreadable, links: totals.links });
  const walked = await walk(points.map((point) => [point, { visit }]));
  // A whole mount is no answer, unless it is some program's.
  const trees = tops.flatMap((top) =>
    top.is === 'file' || adviceOutside(fromRaw(top.name), false)
      ? [top]
      : top.parts.map((part) => ({ ...part, name: join(top.name, part.name) })),
  );
  return {
    ...walked,
    bytes: totals.bytes,
    files: totals.files,
    closed: [...closed.values()],
    find: (by) => largestAmong(trees, by),
  };
}

type View = Omit<LinuxMount, 'type'>;

/**
 * The mount points from which a walk sees each part of a filesystem once, and the paths by which it would meet Hermes.
 * There are several with Btrfs subvolumes, in a container, and in a service for which systemd has remounted `/usr`.
 */
function viewsOf(mountPoint: string, homes: string[]): { points: string[]; skipped: string[] } {
  // A later mount hides an earlier one at the same point.
  const all = new Map<string, View>(attempt(linuxMounts)?.map((mount) => [mount.point, mount]));
  const own = all.get(mountPoint) ?? { device: '', folder: '/', point: mountPoint };
  const views = [own, ...[...all.values()].filter((view) => view !== own && view.device === own.device)];
  const widest: View[] = [];
  const pathTo = (folder: string): string | undefined => {
    const around = widest.find((view) => isWithin(view.folder, folder));
    return around && join(around.point, relative(around.folder, folder));
  };
  for (const view of views.toSorted((a, b) => a.folder.length - b.folder.length)) {
    if (!pathTo(view.folder)) widest.push(view);
  }
  const otherPaths = homes.flatMap((home) => {
    const view = all.get(mountPointOf(home)) ?? own;
    return pathTo(join(view.folder, relative(view.point, home))) ?? [];
  });
  const skipped = [...homes, ...otherPaths];
  // A folder that is mounted on itself is passed by as a mount, so it needs a walk of its own.
  const points = views.filter((view) => pathTo(view.folder) === view.point).map((view) => view.point);
  return { points: points.filter((point) => !skipped.includes(point)), skipped };
}

function largestAmong(trees: SizedPart[], by: Measure): Spot[] {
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
  for (const pid of attempt(listPids) ?? []) {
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
