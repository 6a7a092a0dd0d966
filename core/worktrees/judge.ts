import { basename, dirname } from 'node:path';
import { unseenUser } from '../system/processes.js';
import { formatDuration } from '../units.js';
import type { Work } from '../work.js';
import { type Idle, inspect, type Kept, kept, lookAround, unchecked } from './inspect.js';
import { type Repository, TREES_FOLDER } from './repository.js';
import { type Standing, standings } from './standing.js';

const TREES_AT_ONCE = 4;
const NAMED_BY_HERMES = /^(hermes-[0-9a-f]{8}|subagent-.+|t_[0-9a-f]+)$/;

export interface Criteria {
  olderThanMs: number;
  /** The paths of the trees that were asked for by name. */
  named: string[];
  /** The user vouches that no process or subagent that cannot be seen needs a tree. */
  assumeIdle?: boolean;
}

export interface Removable extends Omit<Idle, 'verdict'> {
  verdict: 'remove';
  reason: string;
  standing: Standing;
}

/** Gives each of a repository's trees its verdict, in no particular order. A plan and a recheck both come from here. */
export async function judge(
  repo: Repository,
  paths: string[],
  rules: Criteria,
  work: Work,
): Promise<(Kept | Removable)[]> {
  const around = lookAround(work);
  const judged: (Kept | Removable)[] = [];
  const old: Idle[] = [];
  await inTurns(paths, work, async (path) => {
    work.progress({ step: 'Checking worktrees', done: judged.length + old.length, total: paths.length });
    const tree = await inspect(repo, path, around, work);
    if (tree.verdict === 'keep') judged.push(tree);
    else if (tree.ageMs >= rules.olderThanMs) old.push(tree);
    else judged.push(kept(tree, `active in the last ${formatDuration(rules.olderThanMs)}`));
  });

  let history: ReturnType<typeof standings> | undefined;
  await inTurns(old, work, async (tree) => {
    try {
      history ??= standings(
        repo,
        old.map(({ head }) => head),
      );
      const standingOf = await history;
      const found = byStanding(tree, await standingOf(tree.head), rules, repo);
      const doubt =
        found.verdict === 'remove' &&
        !rules.assumeIdle &&
        (unseenUser(tree.path, around.processes ?? [], tree.owner) ?? around.pins.doubt);
      judged.push(doubt ? { ...kept(tree, `may be in use: ${doubt}`), unseen: true } : found);
    } catch (error) {
      judged.push(unchecked(tree, error));
    }
  });
  return judged;
}

function byStanding(tree: Idle, standing: Standing, { named }: Criteria, { trunk }: Repository): Kept | Removable {
  if (standing === 'unique') return kept(tree, 'commits that are neither pushed nor merged');
  const pushed = trunk ? 'pushed but not merged' : 'pushed, with no trunk to compare it with';
  if (!NAMED_BY_HERMES.test(basename(tree.path)) && !named.includes(tree.path)) {
    if (standing === 'pushed') return kept(tree, `${pushed}; goes only if you name it`);
    // A kanban task can be pointed at any tree, also one that somebody made to work in.
    if (basename(dirname(tree.path)) !== TREES_FOLDER) return kept(tree, 'may be your own; goes only if you name it');
  }
  const reasons = {
    ancestor: `merged into ${trunk?.name}`,
    content: `squashed or rebased into ${trunk?.name}`,
    pushed: `${pushed}; its commits stay`,
  };
  return { ...tree, verdict: 'remove', reason: reasons[standing], standing };
}

async function inTurns<T>(items: T[], { signal }: Work, handle: (item: T) => Promise<void>): Promise<void> {
  const queue = items.values();
  const worker = async (): Promise<void> => {
    for (const item of queue) {
      signal.throwIfAborted();
      await handle(item);
    }
  };
  await Promise.all(Array.from({ length: TREES_AT_ONCE }, worker));
}
