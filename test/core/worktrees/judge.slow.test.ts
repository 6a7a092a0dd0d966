import { existsSync, mkdirSync, renameSync, rmSync, symlinkSync, truncateSync, utimesSync } from 'node:fs';
import { join } from 'node:path';
import { DAY, HOUR } from '../../../core/units.js';
import { inspect, MAX_ARCHIVE_BYTES } from '../../../core/worktrees/inspect.js';
import { openRepository } from '../../../core/worktrees/repository.js';
import { commit, git, poem, project } from '../../support/git.js';
import { age } from '../../support/installs.js';
import { describeWith } from '../../support/needs.js';
import { start, until } from '../../support/processes.js';
import { scratch, writeFiles } from '../../support/root.js';
import { GENERATED, plan, prune, verdict } from './pruning.js';

const edit = (tree) => writeFiles(tree, { 'poem.txt': poem({ 1: 'edited' }) });
const admin = (tree) => git(tree, 'rev-parse', '--absolute-git-dir');
const hidden = (flag, change) => (tree) => {
  git(tree, 'update-index', flag, 'poem.txt');
  change(tree);
};
const removePoem = (tree) => rmSync(join(tree, 'poem.txt'));
const stopped = (tree, ...args) => expect(() => git(tree, ...args)).toThrow();
const UNIQUE = 'neither pushed nor merged';

test.each([
  ['an edit', edit, 'uncommitted'],
  ['a deleted file', removePoem, 'uncommitted'],
  ['a staged file', (tree) => git(writeFiles(tree, { new: '1' }), 'add', 'new'), 'uncommitted'],
  ['an edit behind skip-worktree', hidden('--skip-worktree', edit), 'uncommitted'],
  ['an edit behind assume-unchanged', hidden('--assume-unchanged', edit), 'uncommitted'],
  ['a deletion behind assume-unchanged', hidden('--assume-unchanged', removePoem), 'uncommitted'],
  [
    'a staged submodule commit',
    (tree) => {
      mkdirSync(join(tree, 'sub'));
      git(tree, 'update-index', '--add', '--cacheinfo', `160000,${'1'.repeat(40)},sub`);
    },
    'uncommitted',
  ],
  ['a commit', (tree) => commit(tree, { new: '1' }), UNIQUE],
  ['an empty commit', (tree) => commit(tree), UNIQUE],
  ['a commit on a detached HEAD', (tree) => [git(tree, 'checkout', '--detach'), commit(tree, { new: '1' })], UNIQUE],
  ['an unrelated history', (tree) => [git(tree, 'checkout', '--orphan', 'other'), commit(tree)], UNIQUE],
  ['a branch with no commit', (tree) => git(tree, 'switch', '--orphan', 'other'), 'no commit'],
  [
    'a merge that changed no file yet',
    (tree, { repo }) => git(tree, 'merge', '--no-ff', '--no-commit', commit(repo)),
    'a merge is under way',
  ],
  [
    'a paused rebase',
    (tree) => [commit(tree, { new: '1' }), stopped(tree, 'rebase', '--exec', 'false', 'main')],
    'a rebase is under way',
  ],
  ['a bisect', (tree) => git(tree, 'bisect', 'start'), 'a bisect is under way'],
  ['a locked index', (tree) => writeFiles(admin(tree), { 'index.lock': '' }), 'a git command is under way'],
  ['a lock with no reason', (tree) => git(tree, 'worktree', 'lock', tree), 'locked'],
  ["a dead process's lock", (tree) => git(tree, 'worktree', 'lock', '--reason=hermes pid=4194305', tree), 'locked'],
  ['a ref of its own', (tree) => git(tree, 'update-ref', 'refs/worktree/mine', 'HEAD'), 'refs of its own'],
  ['a nested repository', (tree) => git(tree, 'init', 'vendor/lib'), 'another repository, vendor/lib/'],
  ['a repository inside node_modules', (tree) => git(tree, 'init', 'node_modules/fork'), 'another repository'],
  ['a bare repository', (tree) => git(tree, 'init', '--bare', 'node_modules/backup'), 'another repository'],
  [
    'a submodule that is no longer checked out',
    (tree, { folder, repo, push }) => {
      git(tree, '-c', 'protocol.file.allow=always', 'submodule', 'add', join(folder, 'origin.git'), 'sub');
      git(repo, 'merge', commit(tree));
      push();
      commit(join(tree, 'sub'), { new: '1' });
      git(tree, 'submodule', 'deinit', '--force', 'sub');
    },
    'holds a submodule',
  ],
  ['an index that git cannot read', (tree) => writeFiles(admin(tree), { index: 'broken' }), 'git status failed'],
  [
    'too much to archive',
    (tree) => truncateSync(join(writeFiles(tree, { 'big.log': '' }), 'big.log'), MAX_ARCHIVE_BYTES + 1),
    'over the archive limit of 100 MiB',
  ],
])('keeps an old tree with %s', async (_, prepare, reason) => {
  const made = project();
  const tree = made.tree(GENERATED);
  prepare(tree, made);
  expect(await verdict(made, { names: [GENERATED] })).toMatch(new RegExp(`^keep: .*${reason}`));
});

test.each([
  ['nothing of its own', () => {}],
  ['an unedited file behind assume-unchanged', hidden('--assume-unchanged', () => {})],
  ['a file left out by a sparse checkout', (tree) => git(tree, 'sparse-checkout', 'set', '--no-cone', '/.gitignore')],
])('removes an old tree with %s', async (_, prepare) => {
  const made = project();
  prepare(made.tree('task'));
  expect(await verdict(made)).toBe('remove: merged into origin/main');
});

test('keeps kanban trees', async () => {
  const made = project();
  made.tree('t_0a1b');
  expect(await verdict(made, { names: ['t_0a1b'] })).toBe('keep: a kanban tree');
});

test('with no remote, keeps a unique commit and judges by the local trunk', async () => {
  const made = project({ remote: false });
  commit(made.tree(GENERATED), { new: '1' });
  expect(await verdict(made)).toContain(UNIQUE);
  made.squash(GENERATED);
  expect(await verdict(made)).toBe('remove: squashed or rebased into main');
});

test('with a remote, a merge that was never pushed does not count', async () => {
  const made = project();
  git(made.repo, 'merge', commit(made.tree(GENERATED), { new: '1' }));
  expect(await verdict(made)).toContain(UNIQUE);
});

test('with no trunk to be found, does not call a pushed tree unmerged', async () => {
  const made = project();
  git(made.repo, 'remote', 'rename', 'origin', 'github');
  made.tree('task');
  expect(await verdict(made)).toBe('keep: pushed, with no trunk to compare it with; goes only if you name it');
});

test('a pushed, unmerged tree that the user named goes only by name', async () => {
  const made = project();
  for (const name of ['my-idea', GENERATED]) {
    commit(made.tree(name), { [name]: '1' });
    git(made.repo, 'push', 'origin', name);
  }
  expect((await prune(made)).done.map(({ name }) => name)).toEqual([GENERATED]);
  expect(await verdict(made)).toMatch(/^keep: .*only if you name it/);
  expect(await verdict(made, { names: ['my-idea'] })).toMatch(/^remove/);
});

test('keeps folders that git does not list: plain, copied, cloned or linked', async () => {
  const made = project();
  const trees = join(made.repo, '.worktrees');
  writeFiles(trees, { 'plain/notes.md': 'mine' });
  renameSync(made.tree('before'), join(trees, 'moved'));
  git(trees, 'clone', made.repo, 'clone');
  git(made.repo, 'worktree', 'add', join(made.folder, 'outside'));
  symlinkSync(join(made.folder, 'outside'), join(trees, 'link'));
  const reasons = Object.fromEntries((await plan(made)).candidates.map(({ name, reason }) => [name, reason]));
  const unlisted = 'not a worktree that git lists';
  expect(reasons).toEqual({ plain: unlisted, moved: unlisted, clone: unlisted, link: 'a symlink' });
  expect((await prune(made)).done).toEqual([]);
  expect(existsSync(join(trees, 'plain/notes.md'))).toBe(true);
});

test('does not follow a .worktrees that is a symlink', async () => {
  const made = project();
  symlinkSync(scratch(), join(made.repo, '.worktrees'));
  made.tree('task');
  expect(await plan(made)).toMatchObject({ candidates: [], problems: [{ reason: expect.stringMatching('symlink') }] });
});

test('keeps the tree that holds the data root', async () => {
  const made = project();
  const root = join(made.tree('task'), 'home');
  renameSync(made.root, root);
  made.context.settings.root = root;
  expect(await verdict(made)).toMatch(/^keep: .*data root/);
});

test('an edit deep in a tree, or a move of its HEAD, is activity', async () => {
  const made = project();
  made.context.now = Date.now;
  const tree = writeFiles(made.tree('task'), { 'a/b/notes.log': '1' });
  const settle = () => [tree, admin(tree)].map((folder) => age(folder, 2 * DAY));
  settle();
  expect(await verdict(made)).toMatch(/^remove/);
  expect(await verdict(made, { olderThanMs: 3 * DAY })).toBe('keep: active in the last 3 days');

  const lately = new Date(Date.now() - 2 * HOUR);
  utimesSync(join(tree, 'a/b/notes.log'), lately, lately);
  expect(await verdict(made)).toBe('keep: active in the last 24 hours');
  expect(await verdict(made, { olderThanMs: HOUR })).toMatch(/^remove/);

  settle();
  git(tree, 'checkout', '--detach');
  expect(await verdict(made)).toMatch(/^keep: active/);
});

async function run(program, args, cwd) {
  const started = start(program, args, { cwd });
  await until(() => started.output.includes('ready'));
  return started;
}

test.each([
  ['works in', (tree) => run('sh', ['-c', 'echo ready; read line'], tree)],
  ['has a file open in', (tree) => run('sh', ['-c', `exec 3<${tree}/poem.txt; echo ready; read line`], '/')],
  ['runs a script from', (tree) => run(process.execPath, [join(tree, 'server.cjs')], '/')],
])('keeps a tree while a process %s it', async (_, launch) => {
  const made = project({ files: { 'server.cjs': "console.log('ready'); process.stdin.resume()" } });
  const user = await launch(made.tree('task'));
  expect(await verdict(made)).toMatch(new RegExp(`^keep: in use by .*pid ${user.child.pid}`));
  await user.stop();
  expect(await verdict(made)).toMatch(/^remove/);
});

test('keeps every tree if processes cannot be listed', async () => {
  const made = project();
  const tree = made.tree('task');
  const found = await inspect(
    await openRepository(made.repo),
    tree,
    { mounts: [], kanban: { tasks: [], problems: [] }, pins: { paths: [], baselines: [] } },
    made.context,
  );
  expect(found).toMatchObject({ verdict: 'keep', reason: 'running processes could not be listed' });
});

describeWith(['mount'], 'with containers', () => {
  test('keeps a tree in which a container has only a file open, under another path', async () => {
    const made = project();
    made.tree('task');
    const script = `mount --bind ${made.repo} "$PWD" && exec 3<"$PWD/.worktrees/task/poem.txt" && cd / && echo ready && read line`;
    await run('unshare', ['--mount', 'sh', '-c', script], scratch());
    expect(await verdict(made)).toMatch(/^keep: in use by sh/);
  });

  test('keeps a tree that a container works in under another path', async () => {
    const made = project();
    const script = `mount --bind ${made.tree('task')} "$PWD" && cd "$PWD" && echo ready && read line`;
    await run('unshare', ['--mount', 'sh', '-c', script], scratch());
    expect(await verdict(made)).toMatch(/^keep: in use by sh/);
  });
});
