import { removals } from '../../core/cleaner.js';
import { type WorktreeReceipt, worktreesCleaner } from '../../core/cleaners/worktrees.js';
import { readDisk } from '../../core/system/disk.js';
import { lessHeld } from '../../core/system/freed.js';
import { count, formatBytes } from '../../core/units.js';
import type { RemovedTree } from '../../core/worktrees/apply.js';
import { archiveFolder } from '../../core/worktrees/archive.js';
import type { WorktreePlan } from '../../core/worktrees/plan.js';
import { byReason, outcomeOf } from '../cleaning.js';
import type { Context, JobHandler } from '../command.js';
import { percentFull } from '../disk/words.js';
import { itemJson, receiptJson } from '../json.js';
import { type Block, code, command, type Line, line, strong } from '../reply.js';
import { hasOnly, typedAge } from '../rules/words.js';
import { planFor, planReply } from './list.js';

export const worktreePrune: JobHandler<WorktreePlan> = {
  async plan(context) {
    const plan = await planFor(context);
    const trees = removals(plan).map(({ path, bytes }) => ({ name: path, bytes }));
    plan.estimatedBytes = lessHeld(plan.estimatedBytes, trees);
    const reply = planReply(plan, context);
    if (removals(plan).length > 0) return { plan, estimatedBytes: plan.estimatedBytes, reply };
    return { reply: { ...reply, data: { ...reply.data, freedBytes: 0, releasedBytes: 0 } } };
  },

  async apply(plan, context) {
    const { detail, ...receipt } = await worktreesCleaner.apply(plan, context);
    const { done, skipped, failed, installs, releasedBytes } = detail;
    const { root } = context.settings;
    const disk = readDisk(removals(plan)[0]?.repo ?? root);
    const leftOver = installs.failed.length + installs.skipped.length;
    return {
      blocks: [
        line`Freed ${strong(formatBytes(releasedBytes))}. ${formatBytes(disk.freeBytes)} is free (${percentFull(disk)}% full).`,
        whatWent(detail),
        ...byReason('Could not remove (run this again once the cause is fixed):', failed, context),
        ...byReason('Kept after all:', skipped, context),
        ...(leftOver > 0 ? [line`Left ${count(leftOver, 'install state')} for ${command('pm gc')}.`] : []),
        ...waysBack(done, context),
      ],
      footer: savedPlaces(done, root),
      outcome: outcomeOf({ ...detail, failed: receipt.failed }, context.signal),
      did: detail,
      data: {
        ...receiptJson(detail),
        done: done.map((tree) => ({
          ...itemJson(tree),
          path: tree.path,
          branchDeleted: tree.branchDeleted,
          recordedIn: tree.recordedIn,
        })),
      },
    };
  },

  habit: (_, context) =>
    hasOnly(context, 'older-than') ? [{ name: 'worktrees', value: typedAge(context) ?? 'on' }] : [],
};

function whatWent({ done, installs }: WorktreeReceipt): Line {
  const branches = done.filter(({ branchDeleted }) => branchDeleted).length;
  const parts = [
    count(done.length, 'worktree'),
    ...(branches > 0 ? [count(branches, 'merged branch', 'merged branches')] : []),
    ...(installs.done.length > 0 ? [count(installs.done.length, 'install state')] : []),
  ];
  return `Removed ${new Intl.ListFormat('en-GB').format(parts)}.`;
}

/** The commands are long, so they are shown only on request, or when they could not be written to their file. */
function waysBack(done: RemovedTree[], context: Context): Block[] {
  const shown = done.filter(({ recordedIn }) => !recordedIn || context.flags.includes('all'));
  if (shown.length === 0 || !context.private) return [];
  // Chat cuts from the end, so those with work that is nowhere else come first.
  return ['', 'To bring one back, run its command in a terminal.', ...shown.toReversed().flatMap(wayBack)];
}

function wayBack({ name, branch, branchDeleted, branchProblem, reflogRefs, restore }: RemovedTree): Block[] {
  const stays =
    branch && !branchDeleted ? line` (branch ${code(branch)} stays${branchProblem ? `: ${branchProblem}` : ''})` : [];
  const dropped = reflogRefs.map((ref) => line`A commit that it had amended or left behind: ${code(ref)}`);
  return ['', [strong(name), ...stays], [code(restore)], ...dropped];
}

/** The footer is never cut, so it says where to look even when the commands above it are. */
export function savedPlaces(done: Partial<RemovedTree>[], root: string): Line[] {
  const hasRefs = done.some(({ ref, reflogRefs }) => ref || reflogRefs?.length);
  const record = done.find(({ recordedIn }) => recordedIn)?.recordedIn;
  return [
    ...(record ? [line`The commands that bring trees back are kept in ${code(record)}`] : []),
    ...(done.some(({ archive }) => archive) ? [line`Saved files: ${code(archiveFolder(root))}`] : []),
    ...(hasRefs ? [line`Saved commits: ${code('git for-each-ref refs/keeper')}`] : []),
  ];
}
