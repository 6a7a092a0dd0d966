import { existsSync, readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { commit, git, poem, project } from '../../support/git.js';
import { age, fingerprint } from '../../support/installs.js';
import { scratch, writeFiles } from '../../support/root.js';
import { plan, prune, setEnv, verdict } from './pruning.js';

/** A program that passes its input through, and leaves a mark. */
function tripwire() {
  const folder = scratch();
  const program = join(folder, 'program');
  writeFileSync(program, `#!/bin/sh\ntouch ${folder}/ran\ncat\n`, { mode: 0o755 });
  return { program, ran: () => existsSync(join(folder, 'ran')) };
}

/** Squash-merged into a trunk that changed the same file, with file times that the index does not know. */
function squashed() {
  const made = project({ files: { '.gitattributes': '*.txt filter=a=b.c diff=x merge=x\n' } });
  const task = made.tree('task');
  commit(task, { 'poem.txt': poem({ 3: 'a' }) });
  commit(made.repo, { 'poem.txt': poem({ 15: 'b' }) });
  made.squash('task');
  return { ...made, task: age(task, 60_000) };
}

test('a plan writes nothing, not even a fresher index', async () => {
  const made = squashed();
  const before = fingerprint(made.folder);
  expect(await verdict(made)).toMatch(/^remove: squashed/);
  expect(fingerprint(made.folder)).toEqual(before);
});

const settings = (keys) => (made, program) => {
  for (const key of keys) git(made.repo, 'config', key, program);
};

test.each([
  ['a clean filter', settings(['filter.a=b.c.clean'])],
  ['a filter process', settings(['filter.a=b.c.process'])],
  ['fsmonitor', settings(['core.fsmonitor'])],
  ['diff and merge drivers', settings(['diff.external', 'diff.x.command', 'diff.x.textconv', 'merge.x.driver'])],
  [
    "a filter in the tree's own config",
    ({ task }, program) => {
      git(task, 'config', 'extensions.worktreeConfig', 'true');
      git(task, 'config', '--worktree', 'filter.a=b.c.clean', program);
    },
  ],
  [
    'a filter included on its branch only',
    ({ repo }, program) => {
      git(repo, 'config', '--file', '.git/extra', 'filter.a=b.c.clean', program);
      git(repo, 'config', 'includeIf.onbranch:task.path', 'extra');
    },
  ],
  [
    'hooks',
    ({ repo }, program) => {
      writeFiles(repo, { '.git/hooks/.keep': '' });
      for (const hook of ['reference-transaction', 'post-index-change']) {
        writeFileSync(join(repo, '.git/hooks', hook), readFileSync(program), { mode: 0o755 });
        git(repo, 'config', '--add', 'hook.mine.event', hook);
      }
      git(repo, 'config', 'hook.mine.command', program);
    },
  ],
])('a prune does not run %s', async (_, configure) => {
  const [made, wire] = [squashed(), tripwire()];
  configure(made, wire.program);
  expect((await prune(made)).done).toMatchObject([{ name: 'task', branchDeleted: true }]);
  expect(wire.ran()).toBe(false);
});

test('a partial clone fetches nothing, and keeps the tree that it cannot judge', async () => {
  const made = squashed();
  const clone = join(made.folder, 'clone');
  git(join(made.folder, 'origin.git'), 'config', 'uploadpack.allowFilter', 'true');
  git(made.folder, 'clone', '--filter=blob:none', `file://${made.folder}/origin.git`, clone);
  git(clone, 'worktree', 'add', '--no-checkout', '-b', 'task', '.worktrees/task', 'HEAD~2');
  commit(join(clone, '.worktrees/task'), { 'poem.txt': poem({ 3: 'a' }), ...unchangedIn(made.task) });
  writeFiles(made.root, { 'worktree_repos.json': JSON.stringify({ repos: [clone] }) });
  const packs = readdirSync(join(clone, '.git/objects/pack'));
  expect(await verdict(made)).toMatch(/^keep: could not be checked: git diff failed/);
  expect(readdirSync(join(clone, '.git/objects/pack'))).toEqual(packs);
});

const unchangedIn = (tree) =>
  Object.fromEntries(['.gitignore', '.gitattributes'].map((name) => [name, readFileSync(join(tree, name))]));

test('inherited git variables do not redirect it', async () => {
  const made = project();
  const task = made.tree('task');
  git(writeFiles(task, { staged: '1' }), 'add', 'staged');
  setEnv('GIT_INDEX_FILE', join(made.repo, '.git/index'));
  setEnv('GIT_DIR', join(made.folder, 'origin.git'));
  expect(await verdict(made)).toBe('keep: uncommitted changes');
});

test('says so when git is missing', async () => {
  const made = project();
  made.tree('task');
  setEnv('PATH', scratch());
  expect(await plan(made)).toMatchObject({
    candidates: [],
    problems: [{ reason: 'was left alone: git is not installed' }],
  });
});
