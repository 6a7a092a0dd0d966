import { realpathSync, statSync } from 'node:fs';
import { basename, join, relative } from 'node:path';
import { listProfiles } from '../home/profiles.js';
import { readDisk } from '../system/disk.js';
import { listMounts, sharesFilesystem } from '../system/mounts.js';
import { isWithin } from '../system/paths.js';

/** A mount or a symlink in the data root that a scan does not enter. */
export interface Detour {
  /** Relative to the root. */
  path: string;
  /** The free space where it leads. Absent if that is the root's own filesystem, where it counts as outside Hermes. */
  freeBytes?: number;
}

/** Where the profiles lie, seen from one filesystem. */
export interface Homes {
  root: string;
  /** A real path on that filesystem. */
  base: string;
  /** The real path of each profile's home on it, the root first, with the path that Hermes knows it by. */
  here: Map<string, string>;
  /** The homes on other filesystems, as Hermes names them. */
  away: string[];
}

export function locateHomes(root: string, base = root): Homes {
  const homes: Homes = { root, base, here: new Map(), away: [] };
  try {
    for (const { home } of listProfiles(root)) {
      const real = realpathSync(home);
      if (!sharesFilesystem(base, home)) homes.away.push(home);
      // A profile that links to a folder around the root would make all of that folder Hermes's.
      else if (!homes.here.has(real) && (real === root || !isWithin(real, root))) homes.here.set(real, home);
    }
    return homes;
  } catch {
    // The scan then meets `profiles` as a plain folder, and counts what it cannot read there.
    return { root, base, here: new Map([[base, base]]), away: [] };
  }
}

/** The real path of the nearest home around a real path. */
export function homeOf({ here }: Homes, path: string): string | undefined {
  return [...here.keys()].filter((home) => isWithin(home, path)).sort((a, b) => b.length - a.length)[0];
}

/** A real path as it is shown: from the root, and through `profiles/NAME` even where that is a link. */
export function pathFromRoot(homes: Homes, path: string): string | undefined {
  const home = homeOf(homes, path);
  return home && relative(homes.root, join(homes.here.get(home) ?? home, relative(home, path)));
}

export function mountPointOf(realPath: string): string {
  const around = listMounts().filter(({ point }) => isWithin(point, realPath));
  return around.reduce((nearest, { point }) => (point.length > nearest.length ? point : nearest), '/');
}

/** Of these mounts and symlinks, the ones that lead to a folder or a store that the scan has not counted. */
export function detoursAmong(paths: string[], homes: Homes): Detour[] {
  const { root, base, here } = homes;
  return [...new Set(paths)].sort().flatMap((path): Detour[] => {
    try {
      const target = realpathSync(path);
      // Each profile is counted, or reported, by itself.
      if (here.has(target) || path === join(root, 'profiles')) return [];
      if (!(statSync(target).isDirectory() || basename(path) === 'state.db')) return [];
      const shown = pathFromRoot(homes, path) ?? relative(root, path);
      if (!sharesFilesystem(base, target)) return [{ path: shown, freeBytes: readDisk(target).freeBytes }];
      const counted = target !== path && (homeOf(homes, target) !== undefined || basename(path) === 'state.db');
      return counted ? [] : [{ path: shown }];
    } catch {
      // A link that leads nowhere holds nothing.
      return [];
    }
  });
}
