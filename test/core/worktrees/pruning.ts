import { worktreesCleaner } from '../../../core/cleaners/worktrees.js';
import { chooseRepositories } from '../../../core/worktrees/known.js';
import { planWorktrees } from '../../../core/worktrees/plan.js';
import { onCleanup } from '../../support/cleanup.js';

export const GENERATED = 'hermes-0123abcd';

export const plan = ({ context }, selection = {}) =>
  planWorktrees(chooseRepositories(context.settings), selection, context);

/** Plans and applies. The plan goes through JSON, as it does between two processes. */
export async function prune(made, selection, between = () => {}) {
  const planned = JSON.parse(JSON.stringify(await plan(made, selection)));
  await between();
  return (await worktreesCleaner.apply(planned, made.context)).detail;
}

/** `keep: locked`, for the only tree. */
export async function verdict(made, selection) {
  const { candidates, problems } = await plan(made, selection);
  expect({ trees: candidates.length, problems }).toEqual({ trees: 1, problems: [] });
  return `${candidates[0].verdict}: ${candidates[0].reason}`;
}

export function setEnv(name, value) {
  const before = process.env[name];
  process.env[name] = value;
  onCleanup(() => {
    if (before === undefined) delete process.env[name];
    else process.env[name] = before;
  });
}
