/** What lies outside the data root, and must be within reach for worktrees and installs to be judged. */
import { existsSync } from 'node:fs';
import { messageOf } from '../../../core/errors.js';
import { checkoutOf } from '../../../core/installs/checkout.js';
import { listInstalls } from '../../../core/installs/layout.js';
import { count } from '../../../core/units.js';
import type { RootSettings } from '../../../core/work.js';
import { configuredPrograms, gitIn } from '../../../core/worktrees/git.js';
import { knownRepositories } from '../../../core/worktrees/known.js';
import { type Finding, ok, warn } from './finding.js';

const FOLDERS_SHOWN = 10;

export async function checkGit(): Promise<Finding> {
  try {
    const git = gitIn('/');
    await configuredPrograms(git);
    return ok('git', (await git(['--version'])).trim());
  } catch (error) {
    return warn('git', `${messageOf(error)}, so every worktree is kept.`, 'Install git 2.31 or newer.');
  }
}

export function checkMounts(settings: RootSettings): Finding[] {
  const { problems } = knownRepositories(settings);
  const unseen = listInstalls(settings.root)
    .map((install) => checkoutOf(install, settings))
    .flatMap(({ state, path }) => (path && (state === 'unseen' || state === 'denied') ? path : []));
  const unreadable = problems.filter(({ path }) => existsSync(path));
  const absent = problems.filter((problem) => !unreadable.includes(problem)).map(({ path }) => path);
  const findings = unreadable.map(({ path, reason }) =>
    warn(
      'mounts',
      `${path} ${reason}, so its worktrees are kept.`,
      'Mend it, or take it off the list of repositories.',
    ),
  );

  // A worktree is judged from its repository, so that is the folder to mount.
  const folders = [...new Set([...absent, ...unseen.map((path) => path.replace(/\/\.worktrees\/[^/]+$/, ''))])].sort();
  if (folders.length > 0) {
    const more = folders.length > FOLDERS_SHOWN ? `, and ${folders.length - FOLDERS_SHOWN} more` : '';
    const what = `${count(unseen.length, 'checkout')} and ${count(absent.length, 'repository', 'repositories')}`;
    const fix =
      `Mount these at the same paths, readable by this user: ${folders.slice(0, FOLDERS_SHOWN).join(', ')}${more}. ` +
      'If one lies in the data root under another path, add that path of the root to KEEPER_ROOT_ALIASES.';
    findings.push(warn('mounts', `${what} cannot be seen from here, so their installs and worktrees are kept.`, fix));
  }
  return findings.length > 0 ? findings : [ok('mounts', 'Every recorded checkout and repository can be judged.')];
}
