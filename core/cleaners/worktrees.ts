import { dirname, join } from 'node:path';
import type { Cleaner, Limits, Receipt } from '../cleaner.js';
import { messageOf } from '../errors.js';
import { measureRelease } from '../system/freed.js';
import { sharesFilesystem } from '../system/mounts.js';
import { count } from '../units.js';
import type { Work } from '../work.js';
import { type RemovedTree, removeTrees, type TreeItem } from '../worktrees/apply.js';
import { chooseRepositories } from '../worktrees/known.js';
import { DEFAULT_OLDER_THAN_MS, planWorktrees, type TreeSelection, type WorktreePlan } from '../worktrees/plan.js';
import { TREES_FOLDER } from '../worktrees/repository.js';
import { applyOrphans, planOrphans } from './installs/orphans.js';

export interface WorktreeReceipt extends Receipt<TreeItem> {
  done: RemovedTree[];
  /** The dependency state of trees that are gone. Its bytes are in the totals too. */
  installs: Receipt;
  releasedBytes: number;
}

interface WorktreesCleaner extends Cleaner<WorktreePlan> {
  /** With a selection, it covers what was asked for, on any disk. Without one, what would help the data root's disk. */
  plan(work: Work, limits: Limits, selection?: TreeSelection): Promise<WorktreePlan>;
  /** The lists hold trees and their install states together. `detail` has them apart. */
  apply(plan: WorktreePlan, work: Work): Promise<Receipt & { detail: WorktreeReceipt }>;
}

export const worktreesCleaner: WorktreesCleaner = {
  async plan(work, limits, selection) {
    if (!selection) return planForRootDisk(work, limits);
    return planWorktrees(chooseRepositories(work.settings, selection.repo, selection.cwd), selection, work);
  },

  async apply(plan, work) {
    const detail = await applyWorktrees(plan, work);
    const { done, skipped, failed, installs, freedBytes, releasedBytes } = detail;
    return {
      done: [...done, ...installs.done],
      skipped: [...skipped, ...installs.skipped],
      failed: [...failed, ...installs.failed],
      freedBytes,
      releasedBytes,
      detail,
    };
  },
};

async function planForRootDisk(work: Work, { olderThanMs = 0, assumeIdle }: Limits): Promise<WorktreePlan> {
  const known = chooseRepositories(work.settings);
  // Trees on another disk would free nothing on this one, and their archives would take from it.
  const isHere = (path: string): boolean => sharesFilesystem(work.settings.root, path);
  const here = {
    ...known,
    paths: known.paths.filter(isHere),
    taskTrees: known.taskTrees?.filter(({ path }) => isHere(path)),
  };
  // An age that was meant for dumps or backups must not expose a tree that was worked in this morning.
  const plan = await planWorktrees(
    here,
    { olderThanMs: Math.max(olderThanMs, DEFAULT_OLDER_THAN_MS), assumeIdle },
    work,
  );
  const passedBy = plan.problems.length + known.paths.length - here.paths.length;
  const warnings =
    passedBy > 0
      ? [`Worktrees were not checked in ${count(passedBy, 'place')} (gone, unreadable or on another disk).`]
      : [];
  return { ...plan, candidates: plan.candidates.map((tree) => ({ ...tree, name: tree.path })), warnings };
}

async function applyWorktrees(plan: WorktreePlan, work: Work): Promise<WorktreeReceipt> {
  const freed = measureRelease(work.settings.root, ...plan.repos);
  const trees = await removeTrees(plan, work);
  const installs = await reclaimInstalls(plan.repos, work);
  const releasedBytes = trees.done.reduce((sum, tree) => sum + tree.releasedBytes, installs.releasedBytes);
  return { ...trees, installs, ...(await freed(releasedBytes)) };
}

/** A failure here must not cost the user the receipt, which says where their work went. */
async function reclaimInstalls(repos: string[], work: Work): Promise<Receipt> {
  const nothing: Receipt = { done: [], skipped: [], failed: [], freedBytes: 0, releasedBytes: 0 };
  if (work.signal.aborted) return nothing;
  try {
    const folders = repos.map((repo) => join(repo, TREES_FOLDER));
    const orphans = await planOrphans(work);
    const candidates = orphans.candidates.filter(
      ({ checkout }) => checkout.state === 'deleted' && folders.includes(dirname(checkout.path ?? '')),
    );
    const receipt = await applyOrphans({ ...orphans, candidates }, work);
    const held = candidates.filter(({ verdict }) => verdict === 'keep');
    return { ...receipt, skipped: [...receipt.skipped, ...held] };
  } catch (error) {
    return { ...nothing, failed: [{ name: join(work.settings.root, 'installs'), reason: messageOf(error), bytes: 0 }] };
  }
}
