import { removals, totalBytes } from '../../core/cleaner.js';
import { count, formatBytes } from '../../core/units.js';
import type { RemovedTree, WorktreeReceipt } from '../../core/worktrees/apply.js';
import { archiveFolder } from '../../core/worktrees/archive.js';
import type { WorktreePlan } from '../../core/worktrees/plan.js';
import type { JobCommand } from '../command.js';
import { byReason, listed, outcomeOf } from '../leftovers.js';
import { type Block, code, command, type Line, line, strong } from '../reply.js';
import { planFor, SELECTION } from './selection.js';
import { planReply } from './verdicts.js';

export const worktreePrune: JobCommand<WorktreePlan> = {
  name: 'worktree prune',
  summary: 'Remove finished git worktrees, saving anything that only they hold',
  ...SELECTION,
  scope: 'root',
  role: 'admin',
  kind: 'job',
  confirms: () => true,

  async plan(context) {
    const plan = await planFor(context);
    const reply = planReply(plan);
    return removals(plan).length > 0 ? { plan, reply } : { reply: { ...reply, data: { ...plan, freedBytes: 0 } } };
  },

  async apply(plan, context) {
    const { applyWorktrees } = await import('../../core/worktrees/apply.js');
    const receipt = await applyWorktrees(plan, context);
    const { done, skipped, failed, installs, freedBytes } = receipt;
    const { root } = context.settings;
    return {
      blocks: [
        line`Removed ${count(done.length, 'worktree')} and freed ${strong(formatBytes(Math.max(0, freedBytes)))}.`,
        ...alsoRemoved(receipt),
        ...byReason('Could not remove (run this again once the cause is fixed):', failed, root),
        ...byReason('Kept after all:', skipped, root),
        ...byReason('Install state left for pm gc:', [...installs.failed, ...installs.skipped], root),
        ...(done.length > 0 ? ['', 'To bring one back, run its command in a terminal.'] : []),
        // Chat cuts from the end, so those with work that is nowhere else come first.
        ...done.toReversed().flatMap(wayBack),
      ],
      footer: [
        ...savedPlaces(done, root),
        ...(skipped.length > 0 ? [line`${command('worktree list')} shows what is left.`] : []),
      ],
      outcome: outcomeOf({ ...receipt, failed: [...failed, ...installs.failed] }, context.signal),
      data: receipt,
    };
  },
};

function alsoRemoved({ done, installs }: WorktreeReceipt): Line[] {
  const branches = done.filter(({ branchDeleted }) => branchDeleted).length;
  const states = `${count(installs.done.length, 'install state')} of removed trees`;
  return [
    ...(branches > 0 ? [`Deleted ${count(branches, 'merged branch', 'merged branches')}.`] : []),
    ...(installs.done.length > 0 ? [`Removed ${states} (${formatBytes(totalBytes(installs.done))}).`] : []),
  ];
}

function wayBack({ name, branch, branchDeleted, branchProblem, reflogRefs, restore }: RemovedTree): Block[] {
  const stays =
    branch && !branchDeleted ? line` (branch ${code(branch)} stays${branchProblem ? `: ${branchProblem}` : ''})` : [];
  const dropped = listed(reflogRefs, (ref) => line`A commit that it had amended or left behind: ${code(ref)}`, 2);
  return ['', [strong(name), ...stays], [code(restore)], ...dropped];
}

/** The footer is never cut, so it says where to look even when the commands above it are. */
export function savedPlaces(done: Partial<RemovedTree>[], root: string): Line[] {
  const hasRefs = done.some(({ ref, reflogRefs }) => ref || reflogRefs?.length);
  const record = done.find(({ recordedIn }) => recordedIn)?.recordedIn;
  return [
    ...(record ? [line`The commands that bring trees back are kept in ${code(record)}`] : []),
    ...(done.some(({ archive }) => archive) ? [line`Saved files are in ${code(archiveFolder(root))}`] : []),
    ...(hasRefs ? [line`Saved commits are listed by ${code('git for-each-ref refs/keeper')}`] : []),
  ];
}
