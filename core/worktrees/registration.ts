import { lstatSync, readdirSync, readFileSync, realpathSync } from 'node:fs';
import { dirname, join, resolve } from 'node:path';
import { unlessMissing } from '../errors.js';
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
  locked: boolean;
  underWay?: string;
  /** Whether its config names a filter other than Git LFS. */
  hasFilters: boolean;
  hasSubmodules: boolean;
  hasOwnRefs: boolean;
  /** When its HEAD last moved. The index's time would not do, since a mere `git status` can rewrite it. */
  movedAt: number;
}

/** Undefined unless the tree and the repository each point to the other. In any other folder, git answers for the parent. */
export async function readRegistration(repo: Repository, path: string): Promise<Registration | undefined> {
  const link = join(path, '.git');
  if (!unlessMissing(() => lstatSync(link))?.isFile()) return undefined;
  const admin = follow(link);
  if (!admin || dirname(admin) !== join(repo.commonDir, 'worktrees')) return undefined;
  if (follow(join(admin, 'gitdir')) !== link) return undefined;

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
    locked: entries.includes('locked'),
    underWay: Object.entries(UNDER_WAY).find(([marker]) => entries.includes(marker))?.[1],
    hasFilters: Object.keys(overrides).some((key) => /^filter\.(?!lfs\.)/.test(key)),
    hasSubmodules: holds('modules'),
    hasOwnRefs: (holds('refs') || holds('reftable')) && (await git(ownRefs)) !== '',
    movedAt: Math.max(...times.map((stat) => stat?.mtimeMs ?? 0)),
  };
}

function follow(pointer: string): string | undefined {
  return unlessMissing(() => {
    const target = readFileSync(pointer, 'utf8').replace(/^gitdir: |[\r\n]+$/g, '');
    return realpathSync.native(resolve(dirname(pointer), target));
  });
}
