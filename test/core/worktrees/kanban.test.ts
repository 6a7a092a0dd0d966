import { existsSync, mkdirSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { openDatabase } from '../../../core/sqlite/driver.js';
import { commit, git, project } from '../../support/git.js';
import { writeFiles } from '../../support/root.js';
import { plan, prune, verdict } from './pruning.js';

function addTask(root, id, status, path, { kind = 'worktree', board = 'kanban.db' } = {}) {
  mkdirSync(dirname(join(root, board)), { recursive: true });
  const db = openDatabase(join(root, board));
  db.pragma('journal_mode = WAL');
  db.exec('CREATE TABLE IF NOT EXISTS tasks (id PRIMARY KEY, title, status, workspace_kind, workspace_path)');
  db.prepare("INSERT OR REPLACE INTO tasks VALUES (?, 'Task', ?, ?, ?)").run(id, status, kind, path);
  db.close();
}

/** A project that only kanban knows of. */
function unregistered() {
  const made = project();
  writeFiles(made.root, { 'worktree_repos.json': '{"repos": []}' });
  return made;
}

test.each(['kanban.db', 'kanban/boards/ops/kanban.db'])("finds an archived task's tree in %s", async (board) => {
  const made = unregistered();
  const [task, other] = [made.tree('t_0a1b'), made.tree('mine')];
  addTask(made.root, 't_0a1b', 'archived', task, { board });
  addTask(made.root, 't_dead', 'archived', join(made.repo, '.worktrees/t_dead'), { board });
  expect(await prune(made)).toMatchObject({ done: [{ path: task }], skipped: [], failed: [] });
  expect(existsSync(task)).toBe(false);
  expect(existsSync(other)).toBe(true);
});

test.each(['running', 'done'])('keeps the tree of a task that is %s', async (status) => {
  const made = unregistered();
  addTask(made.root, 't_0a1b', status, made.tree('t_0a1b'));
  expect(await verdict(made)).toBe('keep: its kanban task is not archived');
});

test("an archived task's tree gets the usual verdict", async () => {
  const made = unregistered();
  const task = made.tree('t_0a1b');
  addTask(made.root, 't_0a1b', 'archived', task);
  commit(task, { work: '1' });
  expect(await verdict(made)).toBe('keep: commits that are neither pushed nor merged');
});

test('keeps a tree that a later task works in, even one added since the plan', async () => {
  const made = project();
  const task = writeFiles(made.tree('t_0a1b'), { 'sub/notes.log': '1' });
  addTask(made.root, 't_0a1b', 'archived', task);
  const reuse = () => addTask(made.root, 't_2c3d', 'ready', join(task, 'sub'), { kind: 'dir' });
  expect(await prune(made, {}, reuse)).toMatchObject({ done: [], skipped: [{ path: task }] });
});

test("somebody's checkout is never a candidate, and their own tree goes only by name", async () => {
  const made = unregistered();
  const own = join(made.folder, 'my-feature');
  git(made.repo, 'worktree', 'add', own);
  addTask(made.root, 't_01', 'archived', made.repo);
  addTask(made.root, 't_02', 'archived', made.folder);
  addTask(made.root, 't_03', 'archived', own);
  expect(await verdict(made)).toBe('keep: may be your own; goes only if you name it');
  expect((await prune(made, { names: ['my-feature'] })).done).toMatchObject([{ path: own }]);
});

test("a damaged board is named and keeps kanban's trees, but no others", async () => {
  const made = project();
  made.tree('t_0a1b');
  made.tree('task');
  writeFileSync(join(made.root, 'kanban.db'), 'not a database'.repeat(100));
  const { candidates, problems } = await plan(made);
  expect(problems).toMatchObject([{ path: join(made.root, 'kanban.db') }]);
  expect(Object.fromEntries(candidates.map((tree) => [tree.name, tree.verdict]))).toEqual({
    t_0a1b: 'keep',
    task: 'remove',
  });
});
