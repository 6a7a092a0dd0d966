import { lstatSync, readdirSync } from 'node:fs';
import { basename, join } from 'node:path';
import { type Candidate, type Plan, sized, totalBytes } from '../cleaner.js';
import { messageOf, Refusal, UsageError, unlessMissing } from '../errors.js';
import { DAY } from '../units.js';
import type { Work } from '../work.js';
import { type Kept, kept, unchecked } from './inspect.js';
import { type Criteria, judge, type Removable } from './judge.js';
import { pathsCalled, type Repositories, shortName } from './known.js';
import type { Problem } from './repository.js';
import { openRepository, type Repository, TREES_FOLDER } from './repository.js';
import { forecastRoom } from './room.js';
import type { Standing } from './standing.js';

export const DEFAULT_OLDER_THAN_MS = DAY;

export interface Tree extends Candidate, Pick<Kept, 'unlock' | 'unseen'> {
  path: string;
  repo: string;
  ageMs?: number;
  branch?: string;
  /** Given for a tree whose work is safe. */
  head?: string;
  standing?: Standing;
  /** The untracked and ignored files that are archived first. */
  archiveFiles: number;
  archiveBytes: number;
}

export interface WorktreePlan extends Plan<Tree> {
  rules: Criteria;
  repos: string[];
  problems: Problem[];
  warnings?: string[];
}

export interface TreeSelection {
  olderThanMs?: number;
  /** Only these trees, if any are given. */
  names?: string[];
  keep?: string[];
  /** Only this repository. */
  repo?: string;
  /** The working directory, in a terminal only. */
  cwd?: string;
  assumeIdle?: boolean;
}

interface Found {
  repo: Repository;
  trees: string[];
}

export async function planWorktrees(repos: Repositories, selection: TreeSelection, work: Work): Promise<WorktreePlan> {
  const { found, problems } = await findTrees(repos);
  const paths = found.flatMap(({ trees }) => trees);
  const named = (selection.names ?? []).map((name) => theTreeCalled(name, paths));
  const spared = (selection.keep ?? []).flatMap((name) => treesCalled(name, paths));
  const rules = {
    olderThanMs: selection.olderThanMs ?? DEFAULT_OLDER_THAN_MS,
    named,
    assumeIdle: selection.assumeIdle,
  };

  const judged = new Map<string, { repo: Repository; tree: Kept | Removable }>();
  for (const { repo, trees } of found) {
    const chosen = trees.filter((path) => named.length === 0 || named.includes(path));
    for (const tree of await judge(repo, chosen, rules, work)) {
      judged.set(tree.path, { repo, tree: spared.includes(tree.path) ? kept(tree, 'you asked to keep it') : tree });
    }
  }

  const measured = await sized(
    [...judged.values()].map(({ repo, tree }) => entryFor(tree, repo.path)),
    work,
  );
  const lacksRoom = forecastRoom(work.settings.root);
  const candidates: Tree[] = [];
  let { estimatedBytes } = measured;
  for (const entry of inOrderOfRemoval(measured.candidates)) {
    const { repo, tree } = judged.get(entry.path) ?? {};
    const { freeableBytes = 0 } = entry;
    const reason =
      repo &&
      tree?.verdict === 'remove' &&
      (await lacksRoom(repo, tree, freeableBytes).catch((error) => unchecked(tree, error).reason));
    estimatedBytes -= reason ? freeableBytes : entry.archiveBytes;
    candidates.push({ ...entry, ...(reason && entryFor(kept(entry, reason), entry.repo)), name: basename(entry.path) });
  }
  return {
    candidates: candidates.sort((a, b) => b.bytes - a.bytes || a.path.localeCompare(b.path)),
    estimatedBytes: Math.max(0, estimatedBytes),
    rules,
    repos: allPaths(repos),
    problems,
  };
}

/** Those with least to save go first: on a full disk, they make room for the rest. */
export function inOrderOfRemoval<T extends Tree>(trees: T[]): T[] {
  const needsRef = ({ standing }: Tree): number => Number(standing !== 'ancestor');
  return trees.toSorted(
    (a, b) => a.archiveBytes - b.archiveBytes || needsRef(a) - needsRef(b) || a.path.localeCompare(b.path),
  );
}

function entryFor(tree: Kept | Removable, repo: string): Omit<Tree, 'bytes'> {
  const { path, verdict, reason, ageMs, branch } = tree;
  const entry = { name: path, path, repo, verdict, reason, ageMs, branch, archiveFiles: 0, archiveBytes: 0 };
  if (tree.verdict === 'keep') return { ...entry, unlock: tree.unlock, unseen: tree.unseen };
  const { head, standing, loose } = tree;
  return { ...entry, head, standing, archiveFiles: loose.length, archiveBytes: totalBytes(loose) };
}

function allPaths({ paths, taskTrees = [] }: Repositories): string[] {
  return [...new Set([...paths, ...taskTrees.map(({ repo }) => repo)])];
}

async function findTrees(repos: Repositories): Promise<{ found: Found[]; problems: Problem[] }> {
  const found: Found[] = [];
  const problems = [...repos.problems];
  for (const path of allPaths(repos)) {
    try {
      const ofTasks = (repos.taskTrees ?? []).filter(({ repo }) => repo === path).map((tree) => tree.path);
      const trees = [...new Set([...(repos.paths.includes(path) ? treesOf(path) : []), ...ofTasks])];
      if (trees.length > 0) found.push({ repo: await openRepository(path), trees });
    } catch (error) {
      problems.push({ path, reason: `was left alone: ${messageOf(error)}` });
    }
  }
  return { found, problems };
}

function treesOf(repo: string): string[] {
  const folder = join(repo, TREES_FOLDER);
  if (unlessMissing(() => lstatSync(folder))?.isSymbolicLink()) throw new Refusal(`${TREES_FOLDER} is a symlink`);
  return (unlessMissing(() => readdirSync(folder, { withFileTypes: true })) ?? [])
    .filter((entry) => entry.isDirectory() || entry.isSymbolicLink())
    .map((entry) => join(folder, entry.name));
}

/** A mistyped name is an error, above all after `--keep`: passing over it would remove the tree that was meant. */
function treesCalled(name: string, paths: string[]): string[] {
  const matches = pathsCalled(name, paths);
  if (matches.length === 0) throw new UsageError(`No worktree is called "${name}". worktree list shows their names.`);
  return matches;
}

function theTreeCalled(name: string, paths: string[]): string {
  const [path, ...others] = treesCalled(name, paths);
  if (path && others.length === 0) return path;
  const choices = treesCalled(name, paths).map((each) => shortName(each, paths));
  throw new UsageError(`"${name}" could be ${choices.join(' or ')}. Choose one with --repo.`);
}
