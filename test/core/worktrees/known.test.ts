import { symlinkSync } from 'node:fs';
import { join } from 'node:path';
import { chooseRepositories, knownRepositories } from '../../../core/worktrees/known.js';
import { project } from '../../support/git.js';
import { scratch, settingsAt, writeFiles } from '../../support/root.js';

const registry = (...repos) => JSON.stringify({ version: 1, repos });

test("joins every profile's registry with the setting, each repository once", () => {
  const [one, two, three] = [project(), project(), project()];
  symlinkSync(one.repo, join(one.folder, 'link'));
  writeFiles(one.root, { 'profiles/work/worktree_repos.json': `\ufeff${registry(two.repo, 'relative', 7)}\r\n` });
  expect(knownRepositories(settingsAt(one.root, { repos: [three.repo, join(one.folder, 'link')] }))).toEqual({
    paths: [one.repo, two.repo, three.repo].sort(),
    problems: [],
  });
});

test('finds a repository under the data root by its path on the other side of a container', () => {
  const { folder, repo } = project();
  writeFiles(folder, { 'worktree_repos.json': registry('/opt/data/repo') });
  expect(knownRepositories(settingsAt(folder, { aliases: ['/opt/data'] })).paths).toEqual([repo]);
  expect(knownRepositories(settingsAt(folder)).problems[0].reason).toContain('set KEEPER_ROOT_ALIASES');
});

test('names a broken registry and a missing repository, and goes on', () => {
  const { root, repo, folder } = project();
  writeFiles(root, { 'profiles/work/worktree_repos.json': '{"repos": ' });
  expect(knownRepositories(settingsAt(root, { repos: [join(folder, 'gone'), folder] }))).toEqual({
    paths: [repo],
    problems: [
      { path: join(root, 'profiles/work/worktree_repos.json'), reason: 'is not a valid list of repositories' },
      { path: join(folder, 'gone'), reason: 'is gone, or not mounted here' },
      { path: folder, reason: 'is not a git repository' },
    ],
  });
});

test("a terminal adds the repository around its working directory, even from inside one of that repository's trees", () => {
  const made = project();
  const settings = settingsAt(scratch());
  expect(chooseRepositories(settings, undefined, made.tree('task')).paths).toEqual([made.repo]);
  expect(chooseRepositories(settings, 'repo/', made.folder).paths).toEqual([made.repo]);
  expect(() => chooseRepositories(settings, 'typo', made.repo)).toThrow('not a git repository');
});

test('chat can name only a known repository', () => {
  const [known, other] = [project(), project()];
  const { settings } = known.context;
  for (const name of [known.repo, 'Repo'])
    expect(chooseRepositories(settings, name, undefined).paths).toEqual([known.repo]);
  expect(() => chooseRepositories(settings, other.repo, undefined)).toThrow('not a known repository');
  expect(() => chooseRepositories({ ...settings, repos: [other.repo] }, 'repo', undefined)).toThrow('could be');
});
