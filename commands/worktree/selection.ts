import { parseDuration } from '../../core/units.js';
import { chooseRepositories } from '../../core/worktrees/known.js';
import type { WorktreePlan } from '../../core/worktrees/plan.js';
import type { Context, Declaration } from '../command.js';

/** `list` takes what `prune` takes, so that it can show the very plan. */
export const SELECTION: Pick<Declaration, 'argument' | 'options'> = {
  argument: { name: 'NAME', summary: 'Only these trees', repeats: true },
  options: [
    { name: 'keep', value: 'NAME', summary: 'Keep this tree', repeats: true },
    { name: 'older-than', value: 'AGE', summary: 'Keep trees active within this time (default 24h)' },
    { name: 'repo', value: 'REPO', summary: 'Only this repository: a known one, or any path in a terminal' },
  ],
};

export async function planFor(context: Context): Promise<WorktreePlan> {
  const { args, values, lists, settings } = context;
  const age = values['older-than'];
  const olderThanMs = age === undefined ? undefined : parseDuration(age, '--older-than');
  const repos = chooseRepositories(settings, values.repo, context.surface === 'terminal' ? context.cwd : undefined);
  const { planWorktrees } = await import('../../core/worktrees/plan.js');
  return planWorktrees(repos, { olderThanMs, names: args, keep: lists.keep }, context);
}

/** The `prune` that applies the plan which this input lists. */
export function pruneArgv({ args, values, lists }: Context): string[] {
  const options = ['older-than', 'repo'].flatMap((name) => (values[name] ? [`--${name}`, values[name]] : []));
  return ['worktree', 'prune', ...args, ...(lists.keep ?? []).flatMap((name) => ['--keep', name]), ...options];
}
