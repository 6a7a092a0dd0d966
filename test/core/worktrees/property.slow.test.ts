import { createHash } from 'node:crypto';
import { existsSync, readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import fc from 'fast-check';
import { cleanUp } from '../../support/cleanup.js';
import { commit, git, project } from '../../support/git.js';
import { writeFiles } from '../../support/root.js';
import { prune } from './pruning.js';

/** Each step is given a text that is written nowhere else. */
const STEPS = {
  commit: ({ tree, text }) => commit(tree, { [`${text}.txt`]: text }),
  rewrite: ({ tree, name, text }) => commit(tree, { [`${name}.txt`]: text }),
  amend: ({ tree, text }) => [
    git(writeFiles(tree, { [text]: text }), 'add', '.'),
    git(tree, 'commit', '--amend', '-m', text),
  ],
  reset: ({ tree }) => git(tree, 'reset', '--hard', 'main'),
  detach: ({ tree }) => git(tree, 'checkout', '--detach'),
  rebase: ({ tree }) => git(tree, 'rebase', 'main'),
  push: ({ tree, name }) => git(tree, 'push', '--force', 'origin', `HEAD:refs/heads/${name}`),
  merge: ({ made, tree }) => [git(made.repo, 'merge', '--no-edit', git(tree, 'rev-parse', 'HEAD')), made.push()],
  squash: ({ made, tree }) => made.squash(git(tree, 'rev-parse', 'HEAD')),
  advance: ({ made, name, text }) => [commit(made.repo, { [`${name}.txt`]: text }), made.push()],
  untracked: ({ tree, text }) => writeFiles(tree, { [`é dir/"${text}"`]: text }),
  ignored: ({ tree, text }) => writeFiles(tree, { [`${text}.log`]: text }),
  edit: ({ tree, text }) => writeFiles(tree, { 'poem.txt': text }),
  hide: ({ tree, text }) => [git(tree, 'update-index', '--skip-worktree', 'poem.txt'), STEPS.edit({ tree, text })],
};
const stepsFrom = (names, maxLength) => fc.array(fc.constantFrom(...names), { maxLength });
const life = fc
  .tuple(
    stepsFrom(['commit', 'rewrite', 'rewrite', 'amend', 'reset', 'detach', 'advance', 'rebase'], 4),
    fc.constantFrom('squash', 'squash', 'merge', 'push', 'reset', 'commit'),
    stepsFrom([...Object.keys(STEPS), 'untracked', 'ignored', 'untracked', 'ignored'], 2),
  )
  .map((parts) => parts.flat());

function contentsUnder(folder) {
  if (!existsSync(folder)) return [];
  return readdirSync(folder, { recursive: true, withFileTypes: true })
    .filter((entry) => entry.isFile() && entry.name !== '.git')
    .map((entry) => readFileSync(join(entry.parentPath, entry.name), 'utf8'));
}

function live(made, name, steps) {
  const tree = made.tree(name);
  for (const [index, step] of steps.entries()) {
    try {
      STEPS[step]({ made, tree, name, text: `text-${name}-${index}-end` });
    } catch {
      // A conflict in the tree is one more state to survive. The main checkout is put back.
      git(made.repo, 'reset', '--hard');
    }
  }
  return git(tree, 'rev-list', '--walk-reflogs', 'HEAD').split('\n');
}

test('after a prune, every file and commit is still in a kept tree, a ref or the archive', async () => {
  const seen = { removed: 0, kept: 0, archived: 0, refs: 0, reflogs: 0 };
  const property = fc.asyncProperty(
    fc.array(life, { minLength: 4, maxLength: 4 }),
    fc.boolean(),
    async (lives, remote) => {
      const made = project({ remote });
      const trees = join(made.repo, '.worktrees');
      const commits = lives.flatMap((steps, index) => live(made, `hermes-0000000${index}`, steps));
      const contents = contentsUnder(trees);

      const { done, failed, skipped } = await prune(made);
      expect([...failed, ...skipped]).toEqual([]);

      // The remote may have dropped every branch but the trunk, and the main checkout's reflog will expire.
      for (const ref of made.refs('refs/remotes/origin/hermes-*')) git(made.repo, 'update-ref', '-d', ref);
      const inKeptTrees = readdirSync(trees).flatMap((name) =>
        git(join(trees, name), 'rev-list', '-g', 'HEAD').split('\n'),
      );
      const tips = ['--glob=refs/*', ...inKeptTrees];
      const reachable = git(made.repo, 'rev-list', ...tips).split('\n');
      expect(commits.filter((id) => !reachable.includes(id))).toEqual([]);

      const onDisk = [...contentsUnder(trees), ...contentsUnder(join(made.root, 'archive'))];
      const blobs = git(made.repo, 'rev-list', '--objects', ...tips);
      expect(contents.filter((content) => !onDisk.includes(content) && !blobs.includes(blobId(content)))).toEqual([]);

      seen.removed += done.length;
      seen.kept += lives.length - done.length;
      seen.archived += done.filter(({ archive }) => archive).length;
      seen.refs += done.filter(({ ref }) => ref).length;
      seen.reflogs += done.filter(({ reflogRefs }) => reflogRefs.length > 0).length;
    },
  );
  await fc.assert(property.afterEach(cleanUp), { seed: 20261007, numRuns: 15 });
  expect(Object.keys(seen).filter((kind) => seen[kind] < 3)).toEqual([]);
});

const blobId = (content) =>
  createHash('sha1')
    .update(`blob ${Buffer.byteLength(content)}\0${content}`)
    .digest('hex');
