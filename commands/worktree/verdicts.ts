import { removals, totalBytes } from '../../core/cleaner.js';
import { count, formatBytes, formatDuration } from '../../core/units.js';
import type { Tree, WorktreePlan } from '../../core/worktrees/plan.js';
import { listed } from '../leftovers.js';
import { type Block, code, type Line, line, type Reply, strong } from '../reply.js';

export function planReply(plan: WorktreePlan): Reply {
  const going = removals(plan);
  const kept = plan.candidates.filter(({ verdict }) => verdict === 'keep');
  const problems = listed(plan.problems, ({ path, reason }) => line`${code(path)} ${reason}.`);
  return {
    blocks: [
      ...headline(plan, going),
      ...groups('Remove', going, plan),
      ...groups('Keep', kept, plan),
      ...(problems.length > 0 ? ['', ...problems] : []),
    ],
    footer: going.length > 0 && !plan.seesAllProcesses ? ['', IN_A_CONTAINER] : [],
    data: plan,
  };
}

const IN_A_CONTAINER =
  "This is a container, so the host's processes cannot be seen. If you are working in one of these trees, add --keep NAME.";

function headline(plan: WorktreePlan, going: Tree[]): Line[] {
  const { repos, candidates } = plan;
  if (repos.length === 0) {
    return [
      line`No repository is known. Add its path to ${code('KEEPER_REPOS')}, or give ${code('--repo')} in a terminal.`,
    ];
  }
  const [only] = repos.length === 1 ? repos : [];
  const where = only ? code(only) : count(repos.length, 'repository', 'repositories');
  if (candidates.length === 0) return [line`No worktrees found in ${where}.`];
  const all = line`${count(candidates.length, 'worktree')} in ${where}, ${formatBytes(totalBytes(candidates))} in all.`;
  if (going.length === 0) return [[strong('Nothing to remove.')], all];
  return [line`Removing ${going.length} would free about ${strong(formatBytes(plan.estimatedBytes))}.`, all];
}

/** A phone has no room for a reason on each row, so trees that share one share a table. */
function groups(verdict: string, trees: Tree[], { repos }: WorktreePlan): Block[] {
  const why = ({ reason, archiveFiles }: Tree): string => {
    if (reason === 'locked') return 'locked, until you run git worktree unlock';
    return archiveFiles > 0 ? `${reason}; untracked and ignored files are archived first` : reason;
  };
  return repos.flatMap((repo) => {
    const here = trees.filter((tree) => tree.repo === repo);
    return [...new Set(here.map(why))].flatMap((reason) => [
      '',
      [strong(verdict), ...(repos.length > 1 ? line` in ${code(repo)}` : []), `: ${reason}`],
      { rows: here.filter((tree) => why(tree) === reason).map(row), right: [1, 2] },
    ]);
  });
}

function row({ name, ageMs, bytes }: Tree): string[] {
  return [name, ageMs === undefined ? '?' : formatDuration(ageMs), formatBytes(bytes)];
}
