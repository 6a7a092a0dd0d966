import { lstatSync } from 'node:fs';
import { basename, join, relative } from 'node:path';
import { totalBytes } from '../cleaner.js';
import { messageOf } from '../errors.js';
import type { Work } from '../site.js';
import { listMounts } from '../system/mounts.js';
import { isWithin } from '../system/paths.js';
import { listProcessUses, type ProcessUse } from '../system/processes.js';
import { formatBytes, formatDuration, MiB } from '../units.js';
import { type Checkout, readCheckout } from './checkout.js';
import { type Contents, readContents } from './contents.js';
import { type Registration, readRegistration } from './registration.js';
import type { Repository } from './repository.js';
import { type Standing, standingOf } from './standing.js';

export const MAX_ARCHIVE_BYTES = 100 * MiB;

const KANBAN = /^t_[0-9a-f]+$/;
const NAMED_BY_HERMES = /^(hermes-[0-9a-f]{8}|subagent-.+)$/;

export interface Rules {
  olderThanMs: number;
  /** The paths of the trees that were asked for by name. */
  named: string[];
}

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

interface Facts {
  registration: Registration;
  checkout: Checkout;
  contents: Contents;
}

export interface Removable extends Facts {
  head: string;
  standing: Standing;
}

export interface Judgement {
  reason: string;
  /** Since it was last active. Undefined if not even that can be read. */
  ageMs?: number;
  branch?: string;
  /** Present only if the tree may go. */
  removable?: Removable;
}

/** Never throws: whatever cannot be found out is a reason to keep the tree. */
export async function judge(
  repo: Repository,
  path: string,
  rules: Rules,
  around: Surroundings,
  work: Work,
): Promise<Judgement> {
  const seen: Pick<Judgement, 'ageMs' | 'branch'> = {};
  const keep = (reason: string): Judgement => ({ ...seen, reason });
  try {
    const stat = lstatSync(path);
    seen.ageMs = Math.max(0, work.now() - stat.mtimeMs);
    if (!stat.isDirectory()) return keep('a symlink');
    if (around.mounts.some((point) => isWithin(path, point))) return keep('holds a mount point');
    if (isWithin(path, work.site.root)) return keep("holds Hermes's data root");
    const registration = await readRegistration(repo, path);
    if (!registration) return keep('not a worktree that git lists');

    const hasFilters = Object.keys(repo.programs.overrides).some((key) => /^filter\.(?!lfs\.)/.test(key));
    const checkout = await readCheckout(registration.git, path, hasFilters);
    const contents = await readContents(path, checkout);
    const facts = { registration, checkout, contents };
    seen.branch = checkout.branch;
    seen.ageMs = Math.max(0, work.now() - Math.max(contents.touchedAt, registration.movedAt));

    if (KANBAN.test(basename(path))) return keep('a kanban tree');
    const obstacle = obstacleIn(facts) ?? useOf(path, contents, around, work);
    if (obstacle) return keep(obstacle);
    if (seen.ageMs < rules.olderThanMs) return keep(`active in the last ${formatDuration(rules.olderThanMs)}`);
    if (!checkout.head) return keep('its branch has no commit');

    const standing = await standingOf(repo, checkout.head);
    if (standing === 'unique') return keep('commits that are neither pushed nor merged');
    if (standing === 'pushed' && !NAMED_BY_HERMES.test(basename(path)) && !rules.named.includes(path)) {
      return keep('pushed but not merged; goes only if you name it');
    }
    const reason = {
      ancestor: `merged into ${repo.trunk?.name}`,
      content: `squashed or rebased into ${repo.trunk?.name}`,
      pushed: 'pushed but not merged; its commits stay',
    }[standing];
    return { ...seen, reason, removable: { ...facts, head: checkout.head, standing } };
  } catch (error) {
    return keep(`could not be checked: ${messageOf(error)}`);
  }
}

function obstacleIn({ registration, checkout, contents }: Facts): string | undefined {
  // Whoever locked it, and whether or not they look alive: a container's process id means nothing here.
  if (registration.locked) return 'locked';
  if (registration.underWay) return `${registration.underWay} is under way`;
  if (checkout.changed) return 'uncommitted changes';
  if (registration.hasSubmodules) return 'holds a submodule';
  if (contents.nestedRepository) return `holds another repository, ${contents.nestedRepository}`;
  if (registration.hasOwnRefs) return 'has refs of its own, which would go with it';
  if (contents.readOnly) return `no permission to empty ${contents.readOnly}`;
  const loose = totalBytes(contents.loose);
  if (loose <= MAX_ARCHIVE_BYTES) return undefined;
  return `${formatBytes(loose)} of untracked files, over the archive limit of ${formatBytes(MAX_ARCHIVE_BYTES)}`;
}

function useOf(path: string, contents: Contents, { processes }: Surroundings, { site }: Work): string | undefined {
  if (!processes) return 'running processes could not be listed';
  const aliases = isWithin(site.root, path) ? site.aliases.map((alias) => join(alias, relative(site.root, path))) : [];
  const inside = (used: string): boolean => [path, ...aliases].some((name) => isWithin(name, used));
  const user = processes.find(
    ({ paths, args, cwdId }) => paths.some(inside) || args?.some(inside) || (cwdId && contents.folderIds.has(cwdId)),
  );
  return user && `in use by ${user.name} (pid ${user.pid})`;
}
