/** `worktree list`, and the plan in words, which `worktree prune` shows too. */

import { basename } from 'node:path';
import { removals, totalBytes } from '../../core/cleaner.js';
import { worktreesCleaner } from '../../core/cleaners/worktrees.js';
import { isWithin } from '../../core/system/paths.js';
import { count, formatBytes, formatDuration, parseDuration } from '../../core/units.js';
import type { Tree, WorktreePlan } from '../../core/worktrees/plan.js';
import { discreet } from '../cleaning.js';
import { type Context, type ReadHandler, SURFACES } from '../command.js';
import { joinWords } from '../input/words.js';
import { candidateJson } from '../json.js';
import { type Block, code, command, type Line, line, type Offer, type Reply, type Span, strong } from '../reply.js';

/** How much fits on a phone. `--all` lifts these. */
const SHOWN = { trees: 3, reasons: 2, problems: 1 };

export const worktreeList: ReadHandler = {
  async run(context) {
    const plan = await planFor(context);
    const reply = planReply(plan, context);
    if (removals(plan).length === 0) return reply;
    const prune = { label: 'Prune worktrees', argv: sameSelection('prune', context) };
    return {
      ...reply,
      footer: [...(reply.footer ?? []), line`To go ahead: ${command(joinWords(prune.argv))}`],
      offers: [prune, ...(reply.offers ?? [])],
    };
  },
};

export async function planFor(context: Context): Promise<WorktreePlan> {
  const { args, flags, values, lists } = context;
  const age = values['older-than'];
  const selection = {
    olderThanMs: age === undefined ? undefined : parseDuration(age, '--older-than'),
    names: args,
    keep: lists.keep,
    repo: values.repo,
    cwd: SURFACES[context.surface].shell ? context.cwd : undefined,
    assumeIdle: flags.includes('assume-idle'),
  };
  return worktreesCleaner.plan(context, {}, selection);
}

/** Another worktree command on the same trees. */
function sameSelection(verb: string, { args, flags, values, lists }: Context, ...more: string[]): string[] {
  return [
    ...['worktree', verb, ...args],
    ...(lists.keep ?? []).flatMap((name) => ['--keep', name]),
    ...['older-than', 'repo'].flatMap((name) => (values[name] ? [`--${name}`, values[name]] : [])),
    ...(flags.includes('assume-idle') ? ['--assume-idle'] : []),
    ...more,
  ];
}

export function planReply(plan: WorktreePlan, context: Context): Reply {
  const trees = plan.candidates.map((tree) => ({ ...tree, reason: discreet(tree.reason, context) }));
  const going = trees.filter(({ verdict }) => verdict === 'remove');
  const kept = trees.filter(({ verdict }) => verdict === 'keep');
  const whole = context.flags.includes('all');
  const [removing, keeping] = [groupsOf(going), groupsOf(kept)];
  // With few trees there is room for each one's reason.
  const brief = !whole && (plan.candidates.length > SHOWN.trees || plan.problems.length > SHOWN.problems);
  const problems = plan.problems
    .slice(0, whole ? undefined : SHOWN.problems)
    .map(({ path, reason }) => line`${place(path, context)} ${discreet(reason, context)}.`);
  const details = brief
    ? briefDetails(going, keeping)
    : [...removing, ...keeping].flatMap((group) => inFull(group, plan, context));

  const offers: Offer[] = [];
  const footer: Line[] = [];
  const suggest = (label: string, lead: string, argv: string[]): void => {
    offers.push({ label, argv });
    footer.push(line`${lead}: ${command(joinWords(argv))}`);
  };
  if (going.length === 0 && kept.some(({ unseen }) => unseen)) {
    suggest('Nobody is using them', 'If nobody is working in them', sameSelection('prune', context, '--assume-idle'));
  }
  if (brief) suggest('Details', 'Each tree', sameSelection('list', context, '--all'));
  return {
    blocks: [
      headline(plan, going, context),
      ...details,
      ...unlockLines(kept, context).slice(0, brief ? 1 : undefined),
      ...problems,
    ],
    footer,
    offers,
    data: {
      estimatedBytes: plan.estimatedBytes,
      candidates: plan.candidates.map((tree) => ({
        ...candidateJson(tree),
        path: tree.path,
        repo: tree.repo,
        branch: tree.branch,
        ageMs: tree.ageMs,
        archiveBytes: tree.archiveBytes,
      })),
      problems: plan.problems.map(({ path, reason }) => ({ path, reason })),
    },
  };
}

function headline({ repos, candidates, estimatedBytes }: WorktreePlan, going: Tree[], context: Context): Line {
  if (going.length > 0) {
    return line`Removing ${count(going.length, 'worktree')} would free about ${strong(formatBytes(estimatedBytes))}.`;
  }
  if (candidates.length > 0) return [strong('Nothing to remove.')];
  const [first] = repos;
  if (!first) {
    return line`No repository is known. Add its path to ${code('KEEPER_REPOS')}, or give ${code('--repo')} in a terminal.`;
  }
  return line`No worktrees found in ${repos.length > 1 ? `${repos.length} repositories` : place(first, context)}.`;
}

/** A path outside Hermes is shown whole only in private. */
function place(path: string, context: Context): Span {
  return code(context.private || isWithin(context.settings.root, path) ? path : basename(path));
}

/** Trees of one repository that share a verdict and a reason. Never empty. */
type Group = [Tree, ...Tree[]];

function groupsOf(trees: Tree[]): Group[] {
  const groups = new Map<string, Group>();
  for (const tree of trees) {
    const key = `${tree.repo}\0${why(tree)}`;
    if (!groups.get(key)?.push(tree)) groups.set(key, [tree]);
  }
  return [...groups.values()].sort((a, b) => totalBytes(b) - totalBytes(a));
}

function why({ reason, archiveFiles }: Tree): string {
  if (reason === 'locked') return 'locked, until you run git worktree unlock';
  return archiveFiles > 0 ? `${reason}; untracked files are archived first` : reason;
}

/** A phone has no room for a reason on each row, so trees that share one share a table. */
function inFull(group: Group, { repos }: WorktreePlan, context: Context): Block[] {
  const [first] = group;
  const where = repos.length > 1 ? line` in ${place(first.repo, context)}` : [];
  return ['', [strong(first.verdict === 'remove' ? 'Remove' : 'Keep'), ...where, `: ${why(first)}`], table(group)];
}

function briefDetails(going: Tree[], keeping: Group[]): Block[] {
  const more = going.length > SHOWN.trees ? `…and ${going.length - SHOWN.trees} more. ` : '';
  const kept = keeping.flat();
  const reasons = keeping.slice(0, SHOWN.reasons).map((group) => `• ${group[0].reason} (${group.length})`);
  return [
    ...(going.length > 0 ? [table(going.slice(0, SHOWN.trees)), `${more}Their work is saved first.`] : []),
    ...(kept.length > 0 ? ['', `Keeping ${kept.length} (${formatBytes(totalBytes(kept))}):`, ...reasons] : []),
    ...(keeping.length > SHOWN.reasons ? [`• other reasons (${keeping.slice(SHOWN.reasons).flat().length})`] : []),
  ];
}

function table(trees: Tree[]): Block {
  const age = ({ ageMs }: Tree): string => (ageMs === undefined ? '?' : formatDuration(ageMs));
  return { rows: trees.map((tree) => [tree.name, age(tree), formatBytes(tree.bytes)]), right: [1, 2] };
}

function unlockLines(kept: Tree[], context: Context): Line[] {
  return kept.flatMap(({ name, unlock }) => {
    if (!unlock) return [];
    const how = context.private ? unlock : joinWords(['git', 'worktree', 'unlock', name]);
    return [line`To lift the dead process's lock${context.private ? '' : ', in its repository'}: ${code(how)}`];
  });
}
