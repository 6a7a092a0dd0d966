/** The agent's scratch folder. Hermes clears what is idle there; we also look for work that git has not saved. */
import { dirname, join } from 'node:path';
import { isFolder } from '../system/folder.js';
import { visitTree } from '../system/tree.js';
import { DAY } from '../units.js';
import { configuredPrograms, gitIn } from '../worktrees/git.js';
import { fixedAge } from './ages.js';
import { isPresent } from './listing.js';
import type { Rule } from './places.js';
import { keep } from './sweep.js';

export const idleScratch: Rule = async (folder) => {
  const byItsAge = await fixedAge(Math.max(DAY, folder.limits.olderThanMs ?? 0))(folder);
  return async (found) => {
    const verdict = await byItsAge(found);
    if (verdict?.verdict !== 'remove') return verdict;
    const unseen = folder.guard.mayBeInUse();
    if (unseen) return keep(unseen);
    if (!isFolder(found.entry)) return verdict;
    const gitDirs: string[] = [];
    await visitTree(
      found.path,
      ({ path, name }) => {
        if (name === '.git') gitDirs.push(path);
        // A bare repository has no `.git`.
        else if (name === 'HEAD' && isPresent(join(dirname(path), 'objects'))) gitDirs.push(dirname(path));
        return name !== '.git';
      },
      folder.work.signal,
    );
    for (const gitDir of gitDirs) {
      folder.work.signal.throwIfAborted();
      const unsaved = await unsavedIn(gitDir);
      if (unsaved) return keep(`a git checkout in it has ${unsaved}`);
    }
    return verdict;
  };
};

async function unsavedIn(gitDir: string): Promise<string | undefined> {
  // Named outright, or git would answer for a repository above one that is broken.
  const top = dirname(gitDir);
  const git = gitIn(top, (await configuredPrograms(gitIn(top, {}, gitDir))).overrides, gitDir);
  if (isPresent(join(gitDir, 'worktrees'))) return 'worktrees of its own';
  // `--all` has HEAD, tags and the stash too.
  if (await git(['rev-list', '-1', '--all', '--not', '--remotes'])) return 'commits that are not pushed';
  if (!gitDir.endsWith('/.git')) return undefined;
  // A submodule has a `.git` of its own, and is asked in its turn, with its own filters switched off.
  const changed = await git(['status', '--porcelain', '--untracked-files=normal', '--ignore-submodules=dirty']);
  // A lower-case letter or an S marks a file whose changes `status` does not look for.
  return changed || /^[a-zS]/m.test(await git(['ls-files', '-v'])) ? 'uncommitted changes' : undefined;
}
