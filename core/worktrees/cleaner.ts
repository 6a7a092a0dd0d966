import { removals } from '../cleaner.js';
import type { Cleaner, Findings } from '../reclaim/cleaner.js';
import { applyWorktrees } from './apply.js';
import { knownRepositories } from './known.js';
import { planWorktrees, type WorktreePlan } from './plan.js';

const byPath = <I extends { path: string }>(item: I): I => ({ ...item, name: item.path });

export const worktreesCleaner: Cleaner<WorktreePlan & Findings> = {
  name: 'worktrees',
  summary: 'finished worktrees',
  tier: 2,

  async plan(work, { olderThanMs }) {
    const plan = await planWorktrees(knownRepositories(work.site), { olderThanMs }, work);
    const blind = removals(plan).length > 0 && !plan.seesAllProcesses;
    const warnings = [
      ...plan.problems.map(({ path, reason }) => `Worktrees: ${path} ${reason}.`),
      ...(blind ? ["This is a container, so the host's processes cannot be seen. One may be using a worktree."] : []),
    ];
    return { ...plan, candidates: plan.candidates.map(byPath), warnings };
  },

  async apply(plan, work) {
    const { done, skipped, failed, installs, freedBytes } = await applyWorktrees(plan, work);
    return {
      done: [...done, ...installs.done],
      skipped: [...skipped, ...installs.skipped],
      failed: [...failed, ...installs.failed],
      freedBytes,
    };
  },
};
