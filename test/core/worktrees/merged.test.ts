import { chmodSync } from 'node:fs';
import { join } from 'node:path';
import { commit, git, poem, project } from '../../support/git.js';
import { writeFiles } from '../../support/root.js';
import { verdict } from './pruning.js';

const lines = (folder, replaced) => commit(folder, { 'poem.txt': poem(replaced) });

async function verdictAfter(history) {
  const made = project();
  history({ ...made, task: made.tree('task') });
  made.push();
  return verdict(made);
}

test.each([
  [
    'several commits squashed into one',
    ({ task, squash }) => [lines(task, { 3: 'a' }), commit(task, { 'my é\n.md': '1' }), squash('task')],
  ],
  [
    'a rebase onto a trunk that changed the same file',
    ({ task, repo }) => [lines(repo, { 1: 'x\ny' }), git(repo, 'cherry-pick', lines(task, { 9: 'a' }))],
  ],
  [
    'a squash whose lines the trunk has since rewritten',
    ({ task, repo, squash }) => {
      lines(repo, { 1: 'x' });
      commit(task, { 'poem.txt': poem({ 9: 'a' }), 'new *.txt': 'first' });
      squash('task');
      commit(repo, { 'poem.txt': poem({ 1: 'x', 9: 'better' }), 'new *.txt': 'second' });
    },
  ],
  [
    'a squash of a branch that had merged the trunk in',
    ({ task, repo, squash }) => [lines(task, { 3: 'a' }), git(task, 'merge', lines(repo, { 9: 'x' })), squash('task')],
  ],
  ['a squashed rename', ({ task, squash }) => [git(task, 'mv', 'poem.txt', 'verse.txt'), commit(task), squash('task')]],
])('counts as merged: %s', async (_, history) => {
  expect(await verdictAfter(history)).toBe('remove: squashed or rebased into origin/main');
});

test.each([
  [
    'a commit made after the squash',
    ({ task, squash }) => [lines(task, { 3: 'a' }), squash('task'), lines(task, { 3: 'a', 9: 'b' })],
  ],
  ['a difference in whitespace only', ({ task, repo }) => [lines(task, { 3: '  a' }), lines(repo, { 3: '    a' })]],
  [
    'the same line added in another place',
    ({ task, repo }) => [lines(task, { 3: 'line 3\nnew' }), lines(repo, { 9: 'line 9\nnew' })],
  ],
  [
    'a difference in the last newline only',
    ({ task, repo }) => [commit(task, { 'poem.txt': `${poem()}end` }), commit(repo, { 'poem.txt': `${poem()}end\n` })],
  ],
  [
    'a file added in a merge commit',
    ({ task, repo }) => {
      const picked = commit(task, { one: '1' });
      git(task, 'merge', '--no-commit', commit(repo, { two: '2' }));
      commit(task, { 'only-here': '3' });
      git(repo, 'cherry-pick', picked);
    },
  ],
  [
    'a squash that was reverted',
    ({ task, repo, squash }) => [lines(task, { 3: 'a' }), squash('task'), lines(repo, { 15: 'other' })],
  ],
  ['commits that cancel out', ({ task }) => [lines(task, { 3: 'a' }), lines(task, {})]],
  [
    'a mode that the trunk did not take',
    ({ task, repo }) => [chmodSync(join(task, 'poem.txt'), 0o755), lines(task, { 3: 'a' }), lines(repo, { 3: 'a' })],
  ],
  [
    'a conflict that a merge driver would settle for the trunk',
    ({ task, repo }) => {
      git(writeFiles(repo, { '.git/info/attributes': '* merge=ours' }), 'config', 'merge.ours.driver', 'true');
      lines(task, { 3: 'a' });
      lines(repo, { 3: 'b' });
    },
  ],
  [
    'a commit grafted into the trunk',
    ({ task, repo }) => {
      const [own, tip] = [lines(task, { 3: 'a' }), commit(repo)];
      git(repo, 'replace', '--graft', tip, own);
      writeFiles(repo, { '.git/info/grafts': `${tip} ${own}\n` });
    },
  ],
])('does not count as merged: %s', async (_, history) => {
  expect(await verdictAfter(history)).toBe('keep: commits that are neither pushed nor merged');
});
