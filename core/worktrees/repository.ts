import { realpathSync } from 'node:fs';
import { resolve } from 'node:path';
import { fromRaw } from '../system/folder.js';
import { configuredPrograms, type Git, gitIn, type Programs, records } from './git.js';

export const TREES_FOLDER = '.worktrees';

export interface Trunk {
  /** As a user would write it: `origin/main`. */
  name: string;
  /** The local branch of that name. */
  branch: string;
  commit: string;
}

/** A repository as it was when opened. Open it again to see refs that have moved. */
export interface Repository {
  path: string;
  commonDir: string;
  git: Git;
  programs: Programs;
  /** Without one, nothing is provably merged. */
  trunk?: Trunk;
}

export async function openRepository(path: string): Promise<Repository> {
  const programs = await configuredPrograms(gitIn(path));
  const git = gitIn(path, programs.overrides);
  const commonDir = realpathSync(resolve(path, fromRaw(await git(['rev-parse', '--git-common-dir'])).slice(0, -1)));
  return { path, commonDir, git, programs, trunk: await findTrunk(git) };
}

/** Where there is a remote, a local branch is never the trunk: what is merged only there may still be undone. */
async function findTrunk(git: Git): Promise<Trunk | undefined> {
  const format = '--format=%(refname) %(objectname) %(symref) %(HEAD)';
  const refs = records(fromRaw(await git(['for-each-ref', format, 'refs/remotes', 'refs/heads']))).map((record) => {
    const [ref = '', commit = '', target, mark] = record.split(' ');
    return { ref, commit, target: target || ref, checkedOut: mark === '*' };
  });
  const choices = refs.some(({ ref }) => ref.startsWith('refs/remotes/'))
    ? ['refs/remotes/origin/HEAD', 'refs/remotes/origin/main', 'refs/remotes/origin/master']
    : ['refs/heads/main', 'refs/heads/master', refs.find(({ checkedOut }) => checkedOut)?.ref];
  const [found] = choices.flatMap((choice) => refs.filter(({ ref }) => ref === choice));
  return (
    found && {
      name: found.target.replace(/^refs\/(heads|remotes)\//, ''),
      branch: found.target.replace(/^refs\/(heads|remotes\/[^/]+)\//, ''),
      commit: found.commit,
    }
  );
}

export interface Problem {
  path: string;
  reason: string;
}
