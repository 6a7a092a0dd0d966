/** Everything about a tree but its history: what is in it, and who is using it. */
import { lstatSync } from 'node:fs';
import { basename, join, relative } from 'node:path';
import { totalBytes } from '../cleaner.js';
import { messageOf } from '../errors.js';
import { listMounts } from '../system/mounts.js';
import { isWithin } from '../system/paths.js';
import { listProcessUses, type ProcessUse } from '../system/processes.js';
import { formatBytes, MiB } from '../units.js';
import type { Work } from '../work.js';
import { type Checkout, readCheckout } from './checkout.js';
import { type Contents, readContents } from './contents.js';
import type { Git } from './git.js';
import { type Registration, readRegistration } from './registration.js';
import type { Repository } from './repository.js';

export const MAX_ARCHIVE_BYTES = 100 * MiB;

const KANBAN = /^t_[0-9a-f]+$/;

/** What is mounted and running. Look before starting git, which would itself be found in the trees. */
export interface Surroundings {
  mounts: string[];
  /** Undefined if they could not be listed. */
  processes?: ProcessUse[];
}

export function lookAround(): Surroundings {
  const mounts = listMounts().map(({ point }) => point);
  try {
    return { mounts, processes: listProcessUses() };
  } catch {
    return { mounts };
  }
}

export interface Seen {
  path: string;
  /** Since it was last active. Undefined if not even that can be read. */
  ageMs?: number;
  branch?: string;
}

export interface Kept extends Seen {
  verdict: 'keep';
  reason: string;
}

/** Nothing in it or around it stands in the way. Its age and its commits still may. */
export interface Idle extends Seen, Pick<Contents, 'loose' | 'rebuildable'> {
  verdict?: undefined;
  ageMs: number;
  head: string;
  /** Runs in the tree. */
  git: Git;
}

export const kept = ({ path, ageMs, branch }: Seen, reason: string): Kept => ({
  path,
  ageMs,
  branch,
  verdict: 'keep',
  reason,
});
export const unchecked = (tree: Seen, error: unknown): Kept => kept(tree, `could not be checked: ${messageOf(error)}`);

/** Never throws: whatever cannot be found out is a reason to keep the tree. */
export async function inspect(repo: Repository, path: string, around: Surroundings, work: Work): Promise<Kept | Idle> {
  const seen: Seen = { path };
  const since = (...moments: number[]): number => Math.max(0, work.now() - Math.max(...moments));
  try {
    const stat = lstatSync(path);
    seen.ageMs = since(stat.mtimeMs);
    if (!stat.isDirectory()) return kept(seen, 'a symlink');
    if (around.mounts.some((point) => isWithin(path, point))) return kept(seen, 'holds a mount point');
    if (isWithin(path, work.settings.root)) return kept(seen, "holds Hermes's data root");
    const registration = await readRegistration(repo, path);
    if (!registration) return kept(seen, 'not a worktree that git lists');

    const { git, hasFilters, movedAt } = registration;
    const checkout = await readCheckout(git, path, hasFilters);
    const contents = await readContents(path, checkout);
    const tree = { path, branch: checkout.branch, ageMs: since(contents.touchedAt, movedAt) };
    if (KANBAN.test(basename(path))) return kept(tree, 'a kanban tree');
    const obstacle = obstacleIn(registration, checkout, contents) ?? useOf(path, contents, around, work);
    if (obstacle) return kept(tree, obstacle);
    if (!checkout.head) return kept(tree, 'its branch has no commit');
    return { ...tree, head: checkout.head, git, loose: contents.loose, rebuildable: contents.rebuildable };
  } catch (error) {
    return unchecked(seen, error);
  }
}

function obstacleIn(registration: Registration, checkout: Checkout, contents: Contents): string | undefined {
  // Whoever locked it, and whether or not they look alive: a container's process id means nothing here.
  if (registration.locked) return 'locked';
  if (registration.underWay) return `${registration.underWay} is under way`;
  if (checkout.changed) return 'uncommitted changes';
  if (registration.hasSubmodules) return 'holds a submodule';
  if (contents.nestedRepository) return `holds another repository, ${contents.nestedRepository}`;
  if (registration.hasOwnRefs) return 'has refs of its own, which would go with it';
  if (contents.readOnly) return `no permission to empty ${contents.readOnly}`;
  if (contents.unreadable) return `no permission to archive ${contents.unreadable}`;
  const loose = totalBytes(contents.loose);
  if (loose <= MAX_ARCHIVE_BYTES) return undefined;
  return `${formatBytes(loose)} of untracked files, over the archive limit of ${formatBytes(MAX_ARCHIVE_BYTES)}`;
}

function useOf(path: string, contents: Contents, { processes }: Surroundings, { settings }: Work): string | undefined {
  if (!processes) return 'running processes could not be listed';
  const aliases = isWithin(settings.root, path)
    ? settings.aliases.map((alias) => join(alias, relative(settings.root, path)))
    : [];
  const inside = (used: string): boolean => [path, ...aliases].some((name) => isWithin(name, used));
  const user = processes.find(
    ({ paths, args, cwdId }) => paths.some(inside) || args?.some(inside) || (cwdId && contents.folderIds.has(cwdId)),
  );
  return user && `in use by ${user.name} (pid ${user.pid})`;
}
