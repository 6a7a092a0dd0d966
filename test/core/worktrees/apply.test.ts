import { execFileSync, execSync } from 'node:child_process';
import {
  existsSync,
  mkdirSync,
  readdirSync,
  readFileSync,
  readlinkSync,
  statSync,
  symlinkSync,
  writeFileSync,
} from 'node:fs';
import { join } from 'node:path';
import { worktreesCleaner } from '../../../core/cleaners/worktrees.js';
import { commit, git, poem, project } from '../../support/git.js';
import { addInstall, age } from '../../support/installs.js';
import { scratch, writeFiles } from '../../support/root.js';
import { GENERATED, prune, setEnv } from './pruning.js';

const filesIn = (folder) =>
  readdirSync(folder, { recursive: true })
    .filter((name) => statSync(join(folder, name)).isFile())
    .sort();

test('archives untracked and ignored files whatever their names, and symlinks as they are', async () => {
  const made = project();
  const files = {
    '.env': 'a',
    'my notes.md': 'b',
    'é.txt': 'c',
    'line\nbreak': 'd',
    '-rf': 'e',
    'deep/er/run.log': 'f',
  };
  const task = writeFiles(made.tree('task'), files);
  const notUtf8 = (folder) => Buffer.from(`${folder}/caf\xe9`, 'latin1');
  writeFileSync(notUtf8(task), 'g', { mode: 0o700 });
  const outside = writeFiles(scratch(), { precious: '1' });
  symlinkSync(outside, join(task, 'node_modules'));
  symlinkSync('nowhere', join(task, 'dangling'));
  execFileSync('mkfifo', [join(task, 'pipe')]);

  const [{ archive }] = (await prune(made)).done;
  expect(existsSync(task)).toBe(false);
  expect(archive).toMatch(new RegExp(`^${made.root}/archive/worktree-prune/task-\\d{8}-\\d{6}$`));
  for (const [name, content] of Object.entries(files)) expect(readFileSync(join(archive, name), 'utf8')).toBe(content);
  expect([archive, notUtf8(archive)].map((path) => statSync(path).mode & 0o777)).toEqual([0o700, 0o700]);
  expect(['node_modules', 'dangling'].map((name) => readlinkSync(join(archive, name)))).toEqual([outside, 'nowhere']);
  expect(readdirSync(outside)).toEqual(['precious']);
});

test('leaves a folder out of the archive only if it is ignored and known to be rebuildable', async () => {
  const made = project({ files: { '.gitignore': '.worktrees\nnode_modules\nenv\ndist\n' } });
  const rebuildable = {
    'app/node_modules/a.js': '',
    '.venv/.gitignore': '*',
    '.venv/lib/a.py': '',
    'env/pyvenv.cfg': '',
  };
  const others = { '.tox/not-ignored': '', 'app/env/secrets': '', 'dist/report.pdf': '' };
  writeFiles(made.tree('task'), { ...rebuildable, ...others });
  expect(filesIn((await prune(made)).done[0].archive)).toEqual(Object.keys(others));
});

test("archives what is in a virtual environment's folder but no part of it", async () => {
  const made = project({ files: { '.gitignore': '.worktrees\nenv\n.venv\n' } });
  const mine = { '.venv/.env': '1', '.venv/notes/todo.md': '2', 'env/prod.yaml': '3' };
  const task = writeFiles(made.tree('task'), mine);
  for (const name of ['env', '.venv']) execFileSync('python3', ['-m', 'venv', '--without-pip', join(task, name)]);
  expect(filesIn((await prune(made)).done[0].archive)).toEqual(Object.keys(mine));
});

test('archives files that git status never mentions', async () => {
  const made = project({ files: { '.gitattributes': 'notebook filter=strip', notebook: 'code\n' } });
  mkdirSync(join(made.repo, 'sub'));
  git(made.repo, 'update-index', '--add', '--cacheinfo', `160000,${'1'.repeat(40)},sub`);
  commit(made.repo);
  made.push();
  git(made.repo, 'config', 'core.ignoreCase', 'true');
  git(made.repo, 'config', 'filter.strip.clean', 'grep -v output');
  const task = writeFiles(made.tree('task'), { 'POEM.txt': '1', 'sub/notes': '2', notebook: 'code\noutput\n' });
  git(age(task, 60_000), 'add', 'notebook');
  expect(git(task, 'status', '--porcelain', '--ignored')).toBe('');
  expect(filesIn((await prune(made)).done[0].archive)).toEqual(['POEM.txt', 'notebook', 'sub/notes']);
});

test('a failed copy keeps the tree and its branch', async () => {
  const made = project();
  const task = writeFiles(made.tree('task'), { notes: 'mine' });
  writeFiles(made.root, { archive: 'a file in the way' });
  expect(await prune(made)).toMatchObject({ done: [], failed: [{ name: 'task' }] });
  expect(readFileSync(join(task, 'notes'), 'utf8')).toBe('mine');
  expect(made.refs('refs/heads/task')).toHaveLength(1);
});

test('trees of one name in two repositories get an archive each', async () => {
  const [one, two] = [project(), project()];
  for (const made of [one, two]) writeFiles(made.tree('task'), { notes: made.repo });
  const moment = one.context.now();
  Object.assign(one.context, { now: () => moment }).settings.repos = [two.repo];
  const notes = (await prune(one)).done.map(({ archive }) => readFileSync(join(archive, 'notes'), 'utf8'));
  expect(notes.sort()).toEqual([one.repo, two.repo].sort());
});

test.each([
  ['edited', (task) => writeFiles(task, { 'poem.txt': 'new' }), 'uncommitted changes'],
  ['committed to', (task) => commit(task, { new: '1' }), 'commits that are neither pushed nor merged'],
  ['locked', (task) => git(task, 'worktree', 'lock', task), 'locked'],
  ['switched to another branch', (task) => git(task, 'switch', '-c', 'next'), 'its HEAD has moved since the plan'],
])('a tree that is %s after the plan stays, and none is added', async (_, change, reason) => {
  const made = project();
  const task = made.tree('task');
  const receipt = await prune(made, {}, () => [change(task), made.tree('later')]);
  expect(receipt).toMatchObject({ done: [], failed: [], skipped: [{ name: 'task', reason }] });
  expect(readdirSync(join(made.repo, '.worktrees')).sort()).toEqual(['later', 'task']);
});

/** Puts a git on the PATH that runs some shell first, whenever its arguments hold `words`. */
function beforeGit(words, shell) {
  const folder = scratch();
  const script = `#!/bin/sh\ncase "$*" in *"${words}"*) ${shell};; esac\nPATH=${process.env.PATH} exec git "$@"\n`;
  writeFileSync(join(folder, 'git'), script, { mode: 0o755 });
  setEnv('PATH', `${folder}:${process.env.PATH}`);
}

function squashedWithNotes(name = 'task') {
  const made = project();
  const task = made.tree(name, '-b', 'task');
  const head = commit(task, { work: '1' });
  made.squash('task');
  return { ...made, head, task: writeFiles(task, { notes: 'one' }) };
}

test('a file written after it was archived keeps the tree, and leaves no half-saved copy', async () => {
  const made = squashedWithNotes();
  beforeGit('update-ref', `printf two > ${made.task}/notes`);
  expect((await prune(made)).skipped).toMatchObject([{ reason: 'its files changed while they were being saved' }]);
  expect(readFileSync(join(made.task, 'notes'), 'utf8')).toBe('two');
  expect([made.refs('refs/keeper'), readdirSync(join(made.root, 'archive/worktree-prune'))]).toEqual([[], []]);
});

test.each([
  ' config ',
  ' for-each-ref ',
  ' status ',
  ' ls-files ',
  ' ls-tree ',
  ' diff-tree ',
  ' rev-list ',
  ' update-ref ',
  ' worktree remove ',
])('a failure of git%skeeps the tree and its branch', async (words) => {
  const made = squashedWithNotes();
  const receipt = await prune(made, {}, () => beforeGit(words, 'echo "fatal: no" >&2; exit 1'));
  expect(receipt.done).toEqual([]);
  expect([...receipt.skipped, ...receipt.failed][0].reason).toContain('failed: no');
  expect(existsSync(join(made.task, 'notes'))).toBe(true);
  expect(git(made.repo, 'rev-parse', 'task')).toBe(made.head);
});

test("the receipt's command brings back the tree, its branch and its files", async () => {
  const made = squashedWithNotes("it's a..$(tree)");
  const [removed] = (await prune(made)).done;
  expect([existsSync(made.task), made.refs('refs/heads/task')]).toEqual([false, []]);
  git(made.repo, 'gc', '--prune=now');
  execSync(removed.restore, { stdio: 'pipe' });
  expect(git(made.task, 'status', '--short', '--branch')).toBe('## task\n?? notes');
  expect(git(made.task, 'rev-parse', 'HEAD')).toBe(made.head);
});

test('a tree comes back on the branch that was kept, with its private folders private', async () => {
  const made = project();
  const task = made.tree(GENERATED);
  commit(task, { work: '1' });
  git(task, 'push', 'origin', GENERATED);
  mkdirSync(join(task, 'keys'), { mode: 0o700 });
  writeFiles(task, { 'keys/deploy': 'secret' });
  execSync((await prune(made)).done[0].restore, { stdio: 'pipe' });
  expect(git(task, 'status', '--short', '--branch')).toBe(`## ${GENERATED}\n?? keys/`);
  expect(statSync(join(task, 'keys')).mode & 0o777).toBe(0o700);
});

test('a pushed tree keeps its branch and gets a ref, since the remote may have dropped it', async () => {
  const made = project();
  const head = commit(made.tree(GENERATED), { work: '1' });
  git(made.repo, 'push', 'origin', GENERATED);
  git(join(made.folder, 'origin.git'), 'branch', '-D', GENERATED);
  const [{ ref }] = (await prune(made)).done;
  expect(ref).toMatch(/^refs\/keeper\/removed\/hermes-0123abcd-\d{8}-\d{6}$/);
  expect(git(made.repo, 'rev-parse', ref, GENERATED)).toBe(`${head}\n${head}`);
});

test('saves commits that only a reflog held', async () => {
  const made = project();
  const task = made.tree('task');
  const reset = [commit(task, { 'poem.txt': poem({ 1: 'a' }) }), commit(task, { two: '2' })][1];
  git(task, 'reset', '--hard', 'main');
  git(task, 'checkout', '--detach');
  const leftBehind = commit(task, { three: '3' });
  git(task, 'checkout', 'task');
  const [{ reflogRefs }] = (await prune(made)).done;
  expect(
    git(made.repo, 'rev-parse', ...reflogRefs)
      .split('\n')
      .sort(),
  ).toEqual([reset, leftBehind].sort());
});

test('deletes only the merged branches of removed trees', async () => {
  const made = project();
  git(made.repo, 'config', 'core.logAllRefUpdates', 'false');
  for (const branch of ['hermes/hermes-00000000', 'pr-1']) git(made.repo, 'branch', branch);
  for (const name of ['merged', 'develop', 'shared']) made.tree(name);
  git(made.repo, 'worktree', 'add', '--force', join(made.folder, 'elsewhere'), 'shared');
  const { done } = await prune(made);
  expect(done).toHaveLength(3);
  expect(made.refs('refs/keeper')).toEqual([]);
  expect(made.refs('refs/heads').join(' ').replaceAll('refs/heads/', '')).toBe(
    'develop hermes/hermes-00000000 main pr-1 shared',
  );
});

test('a branch that moves while its tree is removed stays', async () => {
  const made = project();
  made.tree('task');
  const moved = git(made.repo, 'commit-tree', '-m', 'New', 'HEAD^{tree}');
  beforeGit('worktree remove', `echo ${moved} > ${made.repo}/.git/refs/heads/task`);
  expect((await prune(made)).done).toMatchObject([{ branchDeleted: false }]);
  expect(git(made.repo, 'rev-parse', 'task')).toBe(moved);
});

test("reclaims the install state of trees that are gone, and no one else's", async () => {
  const made = project();
  const checkouts = [made.tree('task'), made.tree('t_1'), join(made.root, 'deleted-checkout')];
  const installs = checkouts.map((checkout) => addInstall(made.root, checkout));
  expect((await prune(made)).installs.done).toMatchObject([{ name: installs[0] }]);
  expect(installs.map((install) => existsSync(install))).toEqual([false, true, true]);
});

test('cancelling takes effect between trees', async () => {
  const made = project();
  for (const name of ['one', 'two']) made.tree(name);
  const cancel = new AbortController();
  made.context.signal = cancel.signal;
  made.context.progress = ({ step, done }) => step === 'Removing worktrees' && done === 1 && cancel.abort();
  expect(await prune(made)).toMatchObject({ done: [{ branchDeleted: true }], skipped: [{ reason: 'cancelled' }] });
});

test('as a cleaner, it names trees by path and obeys the age limit', async () => {
  const { tree, context } = project();
  const task = tree('task');
  expect((await worktreesCleaner.plan(context, { olderThanMs: 1e12 })).candidates).toMatchObject([{ verdict: 'keep' }]);
  const receipt = await worktreesCleaner.apply(await worktreesCleaner.plan(context, {}), context);
  expect(receipt.done).toMatchObject([{ name: task }]);
  expect(existsSync(task)).toBe(false);
});

test('as a cleaner, it keeps a tree from the last 24 hours whatever the age limit', async () => {
  const { tree, context } = project();
  tree('task');
  const { candidates } = await worktreesCleaner.plan({ ...context, now: Date.now }, { olderThanMs: 0 });
  expect(candidates).toMatchObject([{ verdict: 'keep', reason: 'active in the last 24 hours' }]);
});
