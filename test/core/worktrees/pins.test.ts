import { existsSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { project } from '../../support/git.js';
import { age } from '../../support/installs.js';
import { scratch } from '../../support/root.js';
import { buildStore, daysAgo, withStore } from '../../support/store.js';
import { clean, kind, plant } from '../../support/waste.js';
import { prune, verdict } from './pruning.js';

const PINNED = 'keep: a subagent that can be resumed has pinned it';

function pin(home, record, { state = 'resumable', pinned = 1, expiresAt = daysAgo(-1000) } = {}) {
  withStore(buildStore(home), (db) => {
    db.exec(`CREATE TABLE IF NOT EXISTS resumable_subagents (subagent_id TEXT PRIMARY KEY, state TEXT NOT NULL,
      pinned INTEGER NOT NULL DEFAULT 0, record_json TEXT NOT NULL, created_at REAL, updated_at REAL, expires_at REAL)`);
    db.prepare(
      "INSERT INTO resumable_subagents (subagent_id, state, pinned, record_json, expires_at) VALUES ('a', ?, ?, ?, ?)",
    ).run(state, pinned, typeof record === 'string' ? record : JSON.stringify(record), expiresAt);
  });
}

test.each([
  ['it', (tree) => [{ pin_paths: [tree] }]],
  ['a folder in it', (tree) => [{ pin_paths: [`${tree}/src`] }]],
  ['it with no end', (tree) => [{ pin_paths: [tree] }, { expiresAt: null }]],
  ['it by working there', (tree) => [{ cwd: `${tree}/src` }, { state: 'running' }]],
  ['it as its own', (tree) => [{ worktree: { path: tree } }, { state: 'claimed' }]],
  ['the trees made since it began', (_, repo) => [{ worktrees_at_start: [repo] }, { state: 'running' }]],
  ['those of another repository', (_, repo) => [{ repo_baselines: { [repo]: [repo] } }, { state: 'running' }]],
])('a tree stays, even by name, when a subagent of any profile pins %s', async (_, row) => {
  const made = project();
  pin(join(made.root, 'profiles/work'), ...row(made.tree('subagent-1'), made.repo));
  expect(await verdict(made, { names: ['subagent-1'], assumeIdle: true })).toBe(PINNED);
});

test.each([
  ['has run out', (tree) => [{ pin_paths: [tree] }, { expiresAt: daysAgo(1) }]],
  ['was lifted', (tree) => [{ pin_paths: [tree] }, { pinned: 0 }]],
  ['is on the repository and on another tree', (tree, repo) => [{ pin_paths: [repo, `${tree}0`] }]],
  ['is on later trees', (tree, repo) => [{ worktrees_at_start: [repo, tree] }, { state: 'running' }]],
])('a tree goes when the pin %s', async (_, row) => {
  const made = project();
  pin(made.root, ...row(made.tree('subagent-1'), made.repo));
  expect(await verdict(made)).toMatch(/^remove/);
});

test("a pin holds under the container's name for the root", async () => {
  const folder = scratch();
  const made = project({ folder, root: folder });
  const tree = made.tree('subagent-1');
  made.context.settings.aliases = ['/opt/data'];
  pin(made.root, { pin_paths: [tree.replace(made.folder, '/opt/data')] });
  expect(await verdict(made)).toBe(PINNED);
});

test('a pin that is made after the plan holds', async () => {
  const made = project();
  const tree = made.tree('subagent-1');
  expect(await prune(made, {}, () => pin(made.root, { pin_paths: [tree] }))).toMatchObject({
    skipped: [{ path: tree }],
  });
  expect(existsSync(tree)).toBe(true);
});

test.each([
  ['store', (root) => writeFileSync(join(root, 'state.db'), 'not a database'.repeat(100))],
  ['pin', (root) => pin(root, '{broken')],
  ['list of paths', (root) => pin(root, { pin_paths: [{ path: '/a' }] })],
])('a %s that cannot be read keeps every tree, unless the user vouches for them', async (_, spoil) => {
  const made = project();
  made.tree('subagent-1');
  spoil(made.root);
  expect(await verdict(made)).toMatch(/^keep: may be in use: .*subagent/);
  expect(await verdict(made, { assumeIdle: true })).toMatch(/^remove/);
});

test('a pinned folder in scratch stays too', async () => {
  const root = scratch();
  const left = plant(root, ['cache/scratch/job/notes.txt', 'cache/scratch/other/notes.txt']);
  age(join(root, 'cache/scratch'), 3 * 86_400_000);
  pin(root, { pin_paths: [join(root, 'cache/scratch/job')] });
  await clean(kind('scratch'), root, { assumeIdle: true });
  expect(left()).toEqual(['cache/scratch/job/notes.txt']);
});
