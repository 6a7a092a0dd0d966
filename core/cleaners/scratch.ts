/** The agent's scratch folder. Hermes clears what is idle there; we also look for work that git has not saved. */

import { dirname, join, resolve } from 'node:path';
import { localPath } from '../home/root.js';
import { fromRaw, isFolder } from '../system/folder.js';
import { isWithin } from '../system/paths.js';
import type { PathEntry } from '../system/tree.js';
import { visitTree } from '../system/walk.js';
import { DAY } from '../units.js';
import { readCheckout } from '../worktrees/checkout.js';
import { readContents } from '../worktrees/contents.js';
import { configuredPrograms, type Git, gitIn, records } from '../worktrees/git.js';
import { type Pins, readPins } from '../worktrees/pins.js';
import { fixedAge } from './ages.js';
import { isPresent } from './listing.js';
import type { Folder, Pass, PlaceRule } from './places.js';
import { keep } from './sweep.js';

const pinsOf = ({ work }: Pass): Pins => readPins(work);

export const idleScratch: PlaceRule = async (folder) => {
  const { guard } = folder;
  const byItsAge = await fixedAge(Math.max(DAY, folder.limits.olderThanMs ?? 0))(folder);
  return async (found) => {
    const verdict = await byItsAge(found);
    if (verdict?.verdict !== 'remove') return verdict;
    const unseen = guard.mayBeInUse();
    if (unseen) return keep(unseen);
    // Pins that cannot be read keep nothing here, since Hermes's own sweep would take the entry anyway.
    const { paths } = folder.once(pinsOf);
    if (paths.some((path) => isWithin(found.path, path))) return keep('a subagent that can be resumed has pinned it');
    const hold = isFolder(found.entry) && (await workIn(found.path, folder));
    return hold ? keep(hold) : verdict;
  };
};

/** Why a folder is not done with, however old its files are. */
async function workIn(top: string, folder: Folder): Promise<string | undefined> {
  const gitDirs = new Set<string>();
  let user: string | undefined;
  const visit = ({ path, name, entry }: PathEntry): void => {
    if (isFolder(entry)) user ??= folder.guard.workedIn(entry);
    if (name === '.git') gitDirs.add(path);
    // A bare repository has no `.git`. Nor has a submodule that is not checked out, which lies in its parent's.
    else if (name === 'HEAD' && isPresent(join(dirname(path), 'objects'))) gitDirs.add(dirname(path));
  };
  if (!(await visitTree(top, visit, { signal: folder.work.signal }))) return 'part of it is unreadable';
  if (user) return user;
  for (const gitDir of gitDirs) {
    folder.work.signal.throwIfAborted();
    const unsaved = await unsavedIn(gitDir, gitDirs, folder);
    if (unsaved) return `a git checkout in it has ${unsaved}`;
  }
  return undefined;
}

/** The remotes that count as another copy. A folder does not if it is gone, or is scratch too. */
async function lastingRemotes(git: Git, top: string, { work, path }: Folder): Promise<string[]> {
  const urls = await git(['config', '-z', '--get-regexp', String.raw`^remote\..*\.url$`], { mayFindNothing: true });
  return records(urls, '\0').flatMap((record) => {
    const [key = '', url = ''] = fromRaw(record).split('\n');
    const place = localPath(work.settings, resolve(top, url.replace(/^file:\/\//, '')));
    const lasts = /^(?!file:)[^/]+:/.test(url) || (!isWithin(path, place) && isPresent(place));
    return lasts ? key.slice('remote.'.length, -'.url'.length) : [];
  });
}

async function unsavedIn(gitDir: string, all: Set<string>, folder: Folder): Promise<string | undefined> {
  // Named outright, or git would answer for a repository above one that is broken.
  const top = dirname(gitDir);
  const { overrides } = await configuredPrograms(gitIn(top, {}, gitDir));
  const git = gitIn(top, overrides, gitDir);
  if (isPresent(join(gitDir, 'worktrees'))) return 'worktrees of its own';
  const pushed = (await lastingRemotes(git, top, folder)).map((remote) => `--remotes=${remote}`);
  // `--all` has HEAD, tags and the stash too. Only the reflog has a commit that a checkout left behind.
  if (await git(['rev-list', '-1', '--all', '--reflog', '--not', ...pushed])) return 'commits that are not pushed';
  if (!gitDir.endsWith('/.git')) return undefined;
  const checkout = await readCheckout(git, top, Object.keys(overrides).length > 0);
  if (checkout.changed || checkout.untracked.length > 0) return 'uncommitted changes';
  // A checkout inside this one, such as a submodule, is asked in its turn.
  const inner = [...all].filter((other) => other.endsWith('/.git')).map(dirname);
  const isOwn = (path: string): boolean =>
    !inner.some((other) => other !== top && isWithin(top, other) && isWithin(other, join(top, path)));
  const ignored = (await readContents(top, checkout)).loose.map(({ path }) => fromRaw(path)).find(isOwn);
  return ignored && `${ignored}, which git does not keep`;
}
