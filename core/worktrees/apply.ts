import { type Item, removals } from '../cleaner.js';
import { messageOf } from '../errors.js';
import { shellWord } from '../system/paths.js';
import type { Work } from '../work.js';
import { recordRestore } from './archive.js';
import { inOrderOfRemoval, type Tree, type WorktreePlan } from './plan.js';
import { deleteMergedBranch } from './refs.js';
import { Changed, removeTree, type Saved } from './remove.js';

export interface TreeItem extends Item {
  path: string;
}

export interface RemovedTree extends TreeItem, Saved {
  branch?: string;
  branchDeleted: boolean;
  /** Why the branch could not be deleted, if that failed. */
  branchProblem?: string;
  /** A shell command that brings the tree back. */
  restore: string;
  /** The file that holds that command too, unless it could not be written. */
  recordedIn?: string;
}

export async function removeTrees(
  plan: WorktreePlan,
  work: Work,
): Promise<{ done: RemovedTree[]; skipped: TreeItem[]; failed: TreeItem[] }> {
  const planned = inOrderOfRemoval(removals(plan));
  const removed: [Tree, Saved][] = [];
  const left = { skipped: [] as TreeItem[], failed: [] as TreeItem[] };
  for (const [index, tree] of planned.entries()) {
    work.progress({ step: 'Removing worktrees', done: index, total: planned.length });
    try {
      if (work.signal.aborted) throw new Changed('cancelled');
      removed.push([tree, await removeTree(tree, plan.rules, work)]);
    } catch (error) {
      left[error instanceof Changed ? 'skipped' : 'failed'].push({ ...itemOf(tree), reason: messageOf(error) });
    }
  }

  const done: RemovedTree[] = [];
  for (const [tree, saved] of removed) {
    const fate = await branchPass(tree, saved);
    const restore = restoreCommand(tree, saved, fate.branchDeleted);
    done.push({
      ...itemOf(tree),
      ...saved,
      ...fate,
      restore,
      recordedIn: recordRestore(restore, saved.reflogRefs, work),
    });
  }
  return { done, ...left };
}

const itemOf = ({ name, path, reason, bytes }: Tree): TreeItem => ({ name, path, reason, bytes });

type BranchFate = Pick<RemovedTree, 'branch' | 'branchDeleted' | 'branchProblem'>;

async function branchPass({ repo, branch }: Tree, { head }: Saved): Promise<BranchFate> {
  try {
    return { branch, branchDeleted: branch !== undefined && (await deleteMergedBranch(repo, branch, head)) };
  } catch (error) {
    return { branch, branchDeleted: false, branchProblem: messageOf(error) };
  }
}

/** A branch that was kept is switched to last, since Hermes deletes some branches that have no tree. */
function restoreCommand({ repo, path, branch }: Tree, { head, ref, archive }: Saved, branchDeleted: boolean): string {
  const onto = branch && branchDeleted ? ['-b', branch] : ['--detach'];
  const steps = [
    ['git', '-C', repo, 'worktree', 'add', ...onto, path, ref ?? head],
    ...(archive ? [['cp', '-PR', `${archive}/.`, path]] : []),
    ...(branch && !branchDeleted ? [['git', '-C', path, 'switch', branch]] : []),
  ];
  return steps.map((step) => step.map(shellWord).join(' ')).join(' && ');
}
