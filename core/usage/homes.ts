import { realpathSync, statSync } from 'node:fs';
import { basename, dirname, relative } from 'node:path';
import { listProfiles } from '../home/profiles.js';
import { readDisk } from '../system/disk.js';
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
  const homes = listProfiles(root).map((profile) => profile.home);
  const here = homes.filter((home) => sharesFilesystem(root, home));
  // A profile that links to a folder around the root would make all of that folder Hermes's.
  const real = here.map((home) => realpathSync(home)).filter((home) => home === root || !isWithin(home, root));
  return { here: [...new Set(real)], away: homes.filter((home) => !here.includes(home)) };
}

export function sharesFilesystem(root: string, path: string): boolean {
  const [ours, theirs] = [root, path].map((each) => statSync(each, { throwIfNoEntry: false })?.dev);
  return ours === theirs;
}

export function mountPointOf(path: string): string {
  const parent = dirname(path);
  return parent !== path && sharesFilesystem(path, parent) ? mountPointOf(parent) : path;
}

/** Of these mounts and symlinks, the ones that lead to a folder or a store that the scan has not counted. */
export function detoursAmong(paths: string[], root: string, { here }: Homes): Detour[] {
  return [...new Set(paths)].sort().flatMap((path): Detour[] => {
    try {
      const target = realpathSync(path);
      if (here.includes(target) || !(statSync(target).isDirectory() || basename(path) === 'state.db')) return [];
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
