import type { Cleaner, Limits, Receipt } from '../cleaner.js';
import { sharesFilesystem } from '../system/mounts.js';
import { count } from '../units.js';
import type { Work } from '../work.js';
import { applyWorktrees, type WorktreeReceipt } from './apply.js';
import { chooseRepositories } from './known.js';
import { DEFAULT_OLDER_THAN_MS, planWorktrees, type TreeSelection, type WorktreePlan } from './plan.js';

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
