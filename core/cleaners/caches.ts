/** The download caches of uv, pip, npm, bun and the browser. Each tool fills its own again. */

import { lstatSync, readlinkSync, realpathSync } from 'node:fs';
import { dirname, join, resolve } from 'node:path';
import { attempt, unlessMissing } from '../errors.js';
import { listProfiles } from '../home/profiles.js';
import { localPath } from '../home/root.js';
import { isSymlink } from '../system/folder.js';
import { isSharedFilesystem, listMounts } from '../system/mounts.js';
import { isWithin } from '../system/paths.js';
import { hasEnded } from '../system/processes.js';
import { entriesIn, onDisk, type PathEntry } from '../system/tree.js';
import { visitTree } from '../system/walk.js';
import { MINUTE } from '../units.js';
import { changedAt } from './ages.js';
import { lockHold, removeUnderLock } from './installs/holds.js';
import { isPresent } from './listing.js';
import { foldersOf, type Pass, type Place, type PlaceRule, pathOf } from './places.js';
import { byAge, keep, remove, type Verdict } from './sweep.js';

/** Only uv has a lock. A change this recent is the sign that another tool is at work. */
const QUIET_MS = 10 * MINUTE;
/** uv holds this, shared, while it runs. It stays, so that a waiting uv has not locked a dead file. */
const LOCK = '.lock';
/** These can be huge or unreadable, and hold no environment of this host. */
const NO_ENVIRONMENTS = ['sessions', 'sandboxes', 'lost+found'];

const unusedCache: PlaceRule = (folder) => async (cache) => {
  const { work, guard, limits, quick } = folder;
  if (contentsOf(cache).length === 0) return undefined;
  if (isPresent(join(cache.path, '.seeded'))) return keep('it came with Hermes, for installing without a network');
  const lock = join(cache.path, LOCK);
  const hold =
    guard.inUse(cache.path) ??
    (isPresent(lock) ? (guard.locksUntrusted ?? lockHold(lock, 'lock', 'uv')) : guard.mayBeInUse());
  if (hold) return keep(hold);
  const aged = byAge(await changedAt(cache, work), Math.max(QUIET_MS, limits.olderThanMs ?? 0), work);
  if (aged.verdict === 'keep') return aged;
  if (!quick && (await folder.once(linkedCaches)).has(cache.path)) return keep('an environment is symlinked into it');
  return remove('it can be downloaded again');
};

async function empty(cache: PathEntry, { guard }: Pass): Promise<Verdict> {
  const [lock, going] = [join(cache.path, LOCK), remove('unused')];
  const removeAll = (): Promise<void> => guard.remove(...contentsOf(cache));
  if (isPresent(lock)) return removeUnderLock({ lock, holder: 'uv', judge: () => going, remove: removeAll });
  await removeAll();
  return going;
}

export const CACHES: Place[] = [
  { folder: 'cache', name: 'uv' },
  { folder: 'home/.cache', name: '{uv,pip}' },
  { folder: 'home/.npm', name: '{_cacache,_npx}' },
  { folder: 'home/.bun/install', name: 'cache' },
].map((place) => ({ ...place, type: 'folder', rule: unusedCache, clear: empty }));

/** `up` leads from the place to the browser's own folder, which it locks with a link to `HOST-PID`. */
const unusedBrowser =
  (up: string): PlaceRule =>
  (folder) =>
  async (cache) => {
    const { work, guard, limits } = folder;
    const [top, lock] = [resolve(folder.path, up), resolve(folder.path, up, 'SingletonLock')];
    const pid = isPresent(lock) ? Number(/-(\d+)$/.exec(readlinkSync(lock))?.[1]) : undefined;
    if (pid !== undefined && !(pid > 0 && hasEnded(pid, lstatSync(lock).mtimeMs)))
      return keep('a browser has its folder');
    const hold = guard.inUse(top) ?? guard.mayBeInUse();
    if (hold) return keep(hold);
    const aged = byAge(await changedAt(cache, work), Math.max(QUIET_MS, limits.olderThanMs ?? 0), work);
    return aged.verdict === 'keep' ? aged : remove('the browser fetches it again');
  };

export const BROWSER_CACHES: Place[] = ['chrome-debug', 'browser_profiles/*'].flatMap((top): Place[] => [
  { folder: top, name: 'OptGuideOnDeviceModel', type: 'folder', rule: unusedBrowser('.') },
  { folder: `${top}/*`, name: '{Cache,Code Cache,GPUCache}', type: 'folder', rule: unusedBrowser('..') },
]);

function contentsOf({ path }: PathEntry): string[] {
  return [...entriesIn(path)].flatMap((found) => (found && found.name !== LOCK ? [found.path] : []));
}

/** The caches that a symlink leads into, from anywhere that Hermes works. With uv's symlink mode, they are the only copy. */
async function linkedCaches({ work }: Pass): Promise<Set<string>> {
  const { root } = work.settings;
  const homes = listProfiles(root).map(({ home }) => home);
  const caches = homes.flatMap((home) => CACHES.flatMap((place) => foldersOf(home, pathOf(place))));
  const leaveOut = homes.flatMap((home) => NO_ENVIRONMENTS.map((name) => join(home, name)));
  const linked = new Set<string>();
  const { knownRepositories } = await import('../worktrees/known.js');
  const outside = [...homes, join(root, 'hermes-agent'), ...knownRepositories(work.settings).paths]
    .flatMap((path) => realPathOf(path) ?? [])
    .filter((path) => !isWithin(root, path));
  const isUnder = (folders: string[], path: string): boolean => folders.some((folder) => isWithin(folder, path));
  const volumes = listMounts().flatMap(({ point, type }) =>
    isUnder([root, ...outside], point) && !isUnder(leaveOut, point) && !isSharedFilesystem(type) ? point : [],
  );
  const tops = new Set([root, ...volumes, ...outside]);
  const visit = ({ path, entry }: PathEntry): void => {
    const text = isSymlink(entry) && unlessMissing(() => readlinkSync(onDisk(path)));
    if (!text) return;
    // A Hermes in a container writes the root's other name into its links.
    const targets = [localPath(work.settings, resolve(dirname(path), text)), realPathOf(path)];
    const cache = caches.find((each) => targets.some((spelled) => spelled && isWithin(each, spelled)));
    if (cache && !isWithin(cache, path)) linked.add(cache);
  };
  for (const top of tops) {
    if (!(await visitTree(top, visit, { signal: work.signal, leaveOut })))
      throw new Error('a folder that may link into it is unreadable');
  }
  return linked;
}

/** The root may be reached through a symlink, and a link may lead to another. */
function realPathOf(link: string): string | undefined {
  return attempt(() => realpathSync.native(onDisk(link)));
}
