import { fromRaw, toRaw } from '../system/folder.js';
import { records } from './git.js';
import type { Removable } from './judge.js';
import { openRepository, type Repository } from './repository.js';
import { standings } from './standing.js';

const PROTECTED_BRANCHES = ['main', 'master', 'develop', 'dev', 'trunk'];

export interface SavedRef {
  ref: string;
  commit: string;
}

/** A tree's name may hold characters that a ref's may not. */
function refSafe(label: string): string {
  return label.replace(/[^\p{L}\p{N}_.-]|^\.|\.(?=\.)/gu, '_');
}

/** Being pushed is no reason to leave HEAD out: the remote-tracking ref may be stale, and the next fetch drops it. */
export function headRef({ head, standing }: Removable, label: string): SavedRef | undefined {
  return standing === 'ancestor' ? undefined : { ref: `refs/keeper/removed/${refSafe(label)}`, commit: head };
}

/** Commits that were amended, reset or left behind. Only reflogs hold them, and those go with the tree and its branch. */
export async function reflogRefs(repo: Repository, tree: Removable, label: string): Promise<SavedRef[]> {
  const { git } = tree;
  const logs = ['HEAD', ...(tree.branch ? [`refs/heads/${tree.branch}`] : [])];
  const visited = records(await git(['rev-list', '--walk-reflogs', ...logs, '--']));
  const input = [...visited, 'ORIG_HEAD', `^${tree.head}`, ...(repo.trunk ? [`^${repo.trunk.commit}`] : [])];
  const stray = records(
    await git(['rev-list', '--parents', '--ignore-missing', '--stdin'], { input: `${input.join('\n')}\n` }),
  ).map((record) => record.split(' '));
  const parents = new Set(stray.flatMap(([, ...others]) => others));
  return stray
    .flatMap(([commit = '']) => (parents.has(commit) ? [] : commit))
    .map((commit, index) => ({ ref: `refs/keeper/reflog/${refSafe(label)}/${index + 1}`, commit }));
}

/** All or none. `create` refuses a ref that exists, and `delete` one that has moved. */
export async function changeRefs(repo: Repository, verb: 'create' | 'delete', refs: SavedRef[]): Promise<void> {
  if (refs.length === 0) return;
  const input = refs.map(({ ref, commit }) => `${verb} ${toRaw(ref)} ${commit}\n`).join('');
  await repo.git(['update-ref', '--no-deref', '--stdin'], { input });
}

/** Deletes a removed tree's branch if it has not moved, is checked out nowhere, and its content is in the trunk. */
export async function deleteMergedBranch(repoPath: string, branch: string, head: string): Promise<boolean> {
  const repo = await openRepository(repoPath);
  if ([...PROTECTED_BRANCHES, repo.trunk?.branch].includes(branch)) return false;
  const ref = `refs/heads/${branch}`;
  if (fromRaw(await repo.git(['for-each-ref', '--format=%(refname) %(worktreepath)', ref])) !== `${ref} \n`)
    return false;
  const standingOf = await standings(repo, [head]);
  if (!['ancestor', 'content'].includes(await standingOf(head))) return false;
  await changeRefs(repo, 'delete', [{ ref, commit: head }]);
  return true;
}
