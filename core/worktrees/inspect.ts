/** Everything about a tree but its history: what is in it, and who is using it. */
import { lstatSync } from 'node:fs';
import { join, relative } from 'node:path';
import { totalBytes } from '../cleaner.js';
import { messageOf } from '../errors.js';
import { listMounts } from '../system/mounts.js';
import { isWithin, shellWord } from '../system/paths.js';
import { foldersInside, hasEnded, listProcessUses, type ProcessUse } from '../system/processes.js';
import { formatBytes, MiB } from '../units.js';
import type { Work } from '../work.js';
import { type Checkout, readCheckout } from './checkout.js';
import { type Contents, readContents } from './contents.js';
import { type Kanban, kanbanHold, readKanban } from './kanban.js';
import { isPinned, type Pins, readPins } from './pins.js';
import { type Registration, readRegistration } from './registration.js';
import type { Repository } from './repository.js';

export const MAX_ARCHIVE_BYTES = 100 * MiB;

/** A lock that also names a database may belong to a session that outlives its process. */
const HERMES_LOCK = /^hermes pid=([1-9]\d{0,8})$/;

/** What is mounted, running, pinned and on the kanban. Look before starting git, which would itself be found in the trees. */
export interface Surroundings {
  mounts: string[];
  kanban: Kanban;
  pins: Pins;
  /** Undefined if they could not be listed. `folderIds` has the folders that one in a container uses. */
  processes?: (ProcessUse & { folderIds: string[] })[];
}

export function lookAround(work: Work): Surroundings {
  const [kanban, pins] = [readKanban(work.settings), readPins(work)];
  const mounts = listMounts().map(({ point }) => point);
  try {
    const processes = listProcessUses().map((use) => ({
      ...use,
      folderIds: [...(use.cwdId ? [use.cwdId] : []), ...foldersInside(use).map(({ id }) => id)],
    }));
    return { mounts, kanban, pins, processes };
  } catch {
    return { mounts, kanban, pins };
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
  /** For a lock whose process has ended: the shell command that releases it. */
  unlock?: string;
  /** It would go, but for a process or a subagent's pin that cannot be seen. */
  unseen?: boolean;
}

/** Nothing in it or around it stands in the way. Its age and its commits still may. */
export interface Idle
  extends Seen,
    Pick<Contents, 'loose' | 'rebuildable'>,
    Pick<Registration, 'git' | 'admin' | 'aliased'> {
  verdict?: undefined;
  ageMs: number;
  head: string;
  /** The user that its folder belongs to. */
  owner: number;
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
    const registration = await readRegistration(repo, path, work.settings);
    if (!registration) return kept(seen, 'not a worktree that git lists');

    const { git, admin, aliased, hasFilters, movedAt } = registration;
    const checkout = await readCheckout(git, path, hasFilters);
    const contents = await readContents(path, checkout);
    const tree = { path, branch: checkout.branch, ageMs: since(contents.touchedAt, movedAt) };
    const user = useOf(path, contents, around, work);
    const held = kanbanHold(around.kanban, path);
    if (held) return kept(tree, held);
    if (isPinned(around.pins, repo.path, path)) return kept(tree, 'a subagent that can be resumed has pinned it');
    if (registration.lock) return keptLocked(tree, repo, registration, user === undefined);
    const reason = obstacleIn(registration, checkout, contents) ?? user;
    if (reason) return kept(tree, reason);
    if (!checkout.head) return kept(tree, 'its branch has no commit');
    const { loose, rebuildable } = contents;
    return { ...tree, head: checkout.head, owner: stat.uid, git, admin, aliased, loose, rebuildable };
  } catch (error) {
    return unchecked(seen, error);
  }
}

/** A locked tree stays, whoever locked it. A killed `hermes -w` never unlocks its own, so that case is pointed out. */
function keptLocked(tree: Seen, repo: Repository, { lock, gitPath }: Registration, unused: boolean): Kept {
  const pid = HERMES_LOCK.exec(lock?.reason ?? '')?.[1];
  if (!lock || !pid || !unused || !hasEnded(Number(pid), lock.takenAt)) return kept(tree, 'locked');
  const unlock = ['git', '-C', repo.path, 'worktree', 'unlock', gitPath].map(shellWord).join(' ');
  return { ...kept(tree, 'locked by a Hermes process that is dead'), unlock };
}

function obstacleIn(registration: Registration, checkout: Checkout, contents: Contents): string | undefined {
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
    ({ paths, args, folderIds }) =>
      paths.some(inside) || args?.some(inside) || folderIds.some((id) => contents.folderIds.has(id)),
  );
  return user && `in use by ${user.name} (pid ${user.pid})`;
}
