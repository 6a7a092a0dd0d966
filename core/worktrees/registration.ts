import { lstatSync, readdirSync, readFileSync, realpathSync } from 'node:fs';
import { basename, dirname, join, resolve } from 'node:path';
import { unlessMissing } from '../errors.js';
import { localPath } from '../home/root.js';
import type { RootSettings } from '../work.js';
import { configuredPrograms, type Git, gitIn } from './git.js';
import type { Repository } from './repository.js';

/** What git leaves in a tree's admin folder while it is part-way through something. */
const UNDER_WAY: Record<string, string> = {
  'rebase-merge': 'a rebase',
  'rebase-apply': 'a rebase',
  MERGE_HEAD: 'a merge',
  MERGE_AUTOSTASH: 'a merge',
  NOTES_MERGE_REF: 'a merge',
  CHERRY_PICK_HEAD: 'a cherry-pick',
  REVERT_HEAD: 'a revert',
  sequencer: 'a cherry-pick or revert',
  BISECT_LOG: 'a bisect',
  'index.lock': 'a git command',
  'HEAD.lock': 'a git command',
};

/** What the repository holds about one tree. All of it goes when the tree does. */
export interface Registration {
  /** Runs in the tree. */
  git: Git;
  /** The folder in the repository that holds all this. */
  admin: string;
  /** The tree's path as git has it, which differs if it was made on the other side of a container. */
  gitPath: string;
  /** Whether either pointer makes sense only through an alias of the data root. Git cannot remove such a tree. */
  aliased: boolean;
  lock?: { reason: string; takenAt: number };
  underWay?: string;
  /** Whether its config names a filter other than Git LFS. */
  hasFilters: boolean;
  hasSubmodules: boolean;
  hasOwnRefs: boolean;
  /** When its HEAD last moved. The index's time would not do, since a mere `git status` can rewrite it. */
  movedAt: number;
}

/** Undefined unless the tree and the repository each point to the other. In any other folder, git answers for the parent. */
export async function readRegistration(
  repo: Repository,
  path: string,
  settings: RootSettings,
): Promise<Registration | undefined> {
  const link = join(path, '.git');
  const forth = follow(link, settings);
  if (!forth || dirname(forth.target) !== join(repo.commonDir, 'worktrees')) return undefined;
  const admin = forth.target;
  const back = follow(join(admin, 'gitdir'), settings);
  if (back?.target !== link) return undefined;

  const entries = readdirSync(admin);
  const ownConfig = repo.programs.conditional || entries.includes('config.worktree');
  const { overrides } = ownConfig ? await configuredPrograms(gitIn(path, {}, admin)) : repo.programs;
  const git = gitIn(path, overrides, admin);
  const holds = (folder: string): boolean => entries.includes(folder) && readdirSync(join(admin, folder)).length > 0;
  const ownRefs = ['for-each-ref', '--count=1', 'refs/worktree', 'refs/bisect', 'refs/rewritten'];
  const times = ['HEAD', 'logs/HEAD', 'reftable'].map((name) =>
    lstatSync(join(admin, name), { throwIfNoEntry: false }),
  );
  return {
    git,
    admin,
    gitPath: dirname(back.written),
    aliased: forth.aliased || back.aliased,
    lock: entries.includes('locked') ? readLock(join(admin, 'locked')) : undefined,
    underWay: Object.entries(UNDER_WAY).find(([marker]) => entries.includes(marker))?.[1],
    hasFilters: Object.keys(overrides).some((key) => /^filter\.(?!lfs\.)/.test(key)),
    hasSubmodules: holds('modules'),
    hasOwnRefs: (holds('refs') || holds('reftable')) && (await git(ownRefs)) !== '',
    movedAt: Math.max(...times.map((stat) => stat?.mtimeMs ?? 0)),
  };
}

function readLock(file: string): Registration['lock'] {
  return { reason: readFileSync(file, 'utf8').trim(), takenAt: lstatSync(file).mtimeMs };
}

/** The repository that a folder says it is a linked worktree of. Undefined for a main checkout or a plain folder. */
export function repositoryOf(tree: string, settings: RootSettings): string | undefined {
  const admin = follow(join(tree, '.git'), settings)?.target;
  if (!admin || basename(dirname(admin)) !== 'worktrees') return undefined;
  const commonDir = dirname(dirname(admin));
  return basename(commonDir) === '.git' ? dirname(commonDir) : commonDir;
}

/** Reads one of git's pointer files. Undefined if it is no plain file, or leads nowhere. */
function follow(
  pointer: string,
  settings: RootSettings,
): { written: string; target: string; aliased: boolean } | undefined {
  return unlessMissing(() => {
    if (!lstatSync(pointer).isFile()) return undefined;
    const written = resolve(dirname(pointer), readFileSync(pointer, 'utf8').replace(/^gitdir: |[\r\n]+$/g, ''));
    const here = localPath(settings, written);
    return { written, target: realpathSync.native(here), aliased: here !== written };
  });
}
