import { execFileSync } from 'node:child_process';
import { mkdirSync } from 'node:fs';
import { join } from 'node:path';
import { contextAt, scratch, writeFiles } from './root.js';

const ENV = {
  PATH: process.env.PATH,
  GIT_CONFIG_NOSYSTEM: '1',
  GIT_AUTHOR_NAME: 'Test',
  GIT_AUTHOR_EMAIL: 'test@example.invalid',
  GIT_COMMITTER_NAME: 'Test',
  GIT_COMMITTER_EMAIL: 'test@example.invalid',
};

export function git(folder, ...args) {
  return execFileSync('git', ['-C', folder, ...args], { env: ENV, encoding: 'utf8', stdio: 'pipe' }).trim();
}

let commits = 0;

/** Writes files, commits everything, and returns the commit's id. No two commits are the same. */
export function commit(folder, files = {}) {
  git(writeFiles(folder, files), 'add', '--all');
  git(folder, 'commit', '-q', '--allow-empty', '-m', `Change ${++commits}`);
  return git(folder, 'rev-parse', 'HEAD');
}

/** Twenty numbered lines, with some replaced: `poem({ 3: 'new' })`. */
export function poem(replaced = {}) {
  return Array.from({ length: 20 }, (_, index) => `${replaced[index + 1] ?? `line ${index + 1}`}\n`).join('');
}

/** A repository on `main`, pushed to a local origin, and a data root whose registry lists it. */
export function project({ folder = scratch(), root = join(folder, 'hermes'), remote = true, files = {} } = {}) {
  const repo = join(folder, 'repo');
  mkdirSync(repo);
  git(repo, 'init', '-q', '--template=', '-b', 'main');
  commit(repo, { '.gitignore': '.worktrees/\n.env\nnode_modules\n*.log\n', 'poem.txt': poem(), ...files });
  const push = () => remote && git(repo, 'push', '-q', 'origin', 'main');
  if (remote) {
    git(folder, 'init', '-q', '--template=', '--bare', '-b', 'main', 'origin.git');
    git(repo, 'remote', 'add', 'origin', join(folder, 'origin.git'));
    push();
  }
  writeFiles(root, { 'worktree_repos.json': JSON.stringify({ version: 1, repos: [repo] }) });
  return {
    folder,
    repo,
    root,
    push,
    /** Three days from now, when every tree is old enough. */
    context: contextAt(root, { now: () => Date.now() + 3 * 86_400_000 }),
    /** Adds a tree on a branch of the same name, unless other arguments for `git worktree add` are given. */
    tree(name, ...args) {
      const path = join(repo, '.worktrees', name);
      git(repo, 'worktree', 'add', '-q', ...(args.length > 0 ? args : ['-b', name]), path);
      return path;
    },
    squash(branch) {
      git(repo, 'merge', '-q', '--squash', branch);
      commit(repo);
      push();
    },
    refs: (prefix) => git(repo, 'for-each-ref', '--format=%(refname)', prefix).split('\n').filter(Boolean),
  };
}
