import { realpathSync, statSync } from 'node:fs';
import { basename, join, relative } from 'node:path';
import { unlessMissing } from '../errors.js';
import { listProfiles } from '../home/profiles.js';
import { readDisk } from '../system/disk.js';
import { listMounts } from '../system/mounts.js';
import { isWithin } from '../system/paths.js';

/** A mount or a symlink in the data root that a scan does not enter. */
export interface Detour {
  /** Relative to the root. */
  path: string;
  /** The free space where it leads. Absent if that is the root's own filesystem, where it counts as outside Hermes. */
  freeBytes?: number;
}

export interface Homes {
  /** The real path of each profile's home on the root's filesystem, the root first. */
  here: string[];
  /** The homes on other filesystems, as Hermes names them. */
  away: string[];
}

export function locateHomes(root: string): Homes {
  try {
    const homes = listProfiles(root).map((profile) => profile.home);
    const here = homes.filter((home) => sharesFilesystem(root, home));
    // A profile that links to a folder around the root would make all of that folder Hermes's.
    const real = here.map((home) => realpathSync(home)).filter((home) => !isWithin(home, root));
    return { here: [...new Set([root, ...real])], away: homes.filter((home) => !here.includes(home)) };
  } catch {
    // The scan then meets `profiles` as a plain folder, and counts what it cannot read there.
    return { here: [root], away: [] };
  }
}

/** A bind mount shares the device but not the mount point, and a Btrfs subvolume the reverse. */
export function sharesFilesystem(root: string, path: string): boolean {
  const device = unlessMissing(() => statSync(path).dev);
  if (device === undefined) return false;
  return device === statSync(root).dev || mountPointOf(realpathSync(path)) === mountPointOf(root);
}

export function mountPointOf(realPath: string): string {
  const around = listMounts().filter(({ point }) => isWithin(point, realPath));
  return around.reduce((nearest, { point }) => (point.length > nearest.length ? point : nearest), '/');
}

/** Of these mounts and symlinks, the ones that lead to a folder or a store that the scan has not counted. */
export function detoursAmong(paths: string[], root: string, { here }: Homes): Detour[] {
  return [...new Set(paths)].sort().flatMap((path): Detour[] => {
    try {
      const target = realpathSync(path);
      // Each profile is counted, or reported, by itself.
      if (here.includes(target) || path === join(root, 'profiles')) return [];
      if (!(statSync(target).isDirectory() || basename(path) === 'state.db')) return [];
      const shown = isWithin(root, path) ? relative(root, path) : path;
      if (!sharesFilesystem(root, target)) return [{ path: shown, freeBytes: readDisk(target).freeBytes }];
      const counted = target !== path && here.some((home) => isWithin(home, target));
      return counted ? [] : [{ path: shown }];
    } catch {
      // A link that leads nowhere holds nothing.
      return [];
    }
  });
}
