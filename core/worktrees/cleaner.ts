import type { Cleaner, Findings } from '../cleaner.js';
import { removals } from '../cleaner.js';
import { count } from '../units.js';
import { sharesFilesystem } from '../usage/homes.js';
import { applyWorktrees } from './apply.js';
import { knownRepositories } from './known.js';
import { DEFAULT_OLDER_THAN_MS, planWorktrees, type WorktreePlan } from './plan.js';

const byPath = <I extends { path: string }>(item: I): I => ({ ...item, name: item.path });

export const worktreesCleaner: Cleaner<WorktreePlan & Findings> = {
  name: 'worktrees',
  summary: 'finished worktrees',
  tier: 2,

  async plan(work, { olderThanMs = 0 }) {
    const { paths, problems } = knownRepositories(work.settings);
    // Trees on another disk would free nothing on this one, and their archives would take from it.
    const here = paths.filter((path) => sharesFilesystem(work.settings.root, path));
    // An age that was meant for dumps or backups must not expose a tree that was worked in this morning.
    const selection = { olderThanMs: Math.max(olderThanMs, DEFAULT_OLDER_THAN_MS) };
    const plan = await planWorktrees({ paths: here, problems }, selection, work);
    const blind = removals(plan).length > 0 && !plan.seesAllProcesses;
    const passedBy = plan.problems.length + paths.length - here.length;
    const which = count(passedBy, 'repository', 'repositories');
    const warnings = [
      ...(passedBy > 0 ? [`Worktrees were not checked in ${which} (gone, unreadable or on another disk).`] : []),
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
