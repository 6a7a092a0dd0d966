import { existsSync, readFileSync, realpathSync, statSync } from 'node:fs';
import { basename, dirname, isAbsolute, join, resolve } from 'node:path';
import { codeOf, messageOf, UsageError, unlessMissing } from '../errors.js';
import { listProfiles } from '../home/profiles.js';
import { localPath } from '../home/root.js';
import type { RootSettings } from '../work.js';
import { readKanban } from './kanban.js';
import { repositoryOf } from './registration.js';
import type { Problem } from './repository.js';
import { TREES_FOLDER } from './repository.js';

/** A registry or repository that could not be looked into. */

export interface Repositories {
  /** Absolute, with symlinks resolved. */
  paths: string[];
  problems: Problem[];
  /** The trees of kanban tasks, in any repository. That repository's other trees are not looked at because of them. */
  taskTrees?: { repo: string; path: string }[];
}

/** The repositories in every profile's registry, and in the settings. */
export function knownRepositories(settings: RootSettings): Repositories {
  const problems: Problem[] = [];
  const attempt = (path: string, read: (path: string) => string[]): string[] => {
    try {
      return read(path);
    } catch (error) {
      problems.push({ path, reason: codeOf(error) ? `cannot be read (${codeOf(error)})` : messageOf(error) });
      return [];
    }
  };
  const registered = listProfiles(settings.root).flatMap(({ home }) =>
    attempt(join(home, 'worktree_repos.json'), readRegistry),
  );
  const paths = [...new Set([...registered, ...settings.repos])].flatMap((path) =>
    attempt(path, () => [locate(settings, path)]),
  );
  return { paths: [...new Set(paths)].sort(), problems };
}

function readRegistry(path: string): string[] {
  const bytes = unlessMissing(() => readFileSync(path));
  if (!bytes) return [];
  try {
    return JSON.parse(new TextDecoder().decode(bytes)).repos.filter(
      (entry: unknown) => typeof entry === 'string' && isAbsolute(entry),
    );
  } catch {
    throw new Error('is not a valid list of repositories');
  }
}

function locate(settings: RootSettings, path: string): string {
  const here = localPath(settings, path);
  if (unlessMissing(() => statSync(join(here, '.git')))) return realpathSync(here);
  if (existsSync(here)) throw new Error('is not a git repository');
  const parts = path.split('/');
  const inRoot = parts.some((_, at) => at > 1 && existsSync(join(settings.root, ...parts.slice(at), '.git')));
  throw new Error(`is gone, or not mounted here${inRoot ? '. If Hermes is in Docker, set KEEPER_ROOT_ALIASES' : ''}`);
}

/**
 * The repositories that a command covers. `cwd` is given in a terminal only. Without it, `asked` can only pick from
 * the known ones, so that no path is ever built from a chat message.
 */
export function chooseRepositories(settings: RootSettings, asked?: string, cwd?: string): Repositories {
  const known = withTaskTrees(knownRepositories(settings), settings);
  if (asked === undefined) {
    const here = cwd && repositoryAround(cwd);
    return here ? { ...known, paths: [...new Set([here, ...known.paths])] } : known;
  }
  const all = [...new Set([...known.paths, ...known.taskTrees.map(({ repo }) => repo)])];
  const typed = cwd && repositoryAround(resolve(cwd, asked));
  const [path, ...others] = typed ? [typed] : pathsCalled(asked, all);
  if (path && others.length === 0) {
    const paths = typed || known.paths.includes(path) ? [path] : [];
    return { paths, problems: [], taskTrees: known.taskTrees.filter(({ repo }) => repo === path) };
  }
  // An error may be read by anyone in a chat, so there it holds no whole path.
  const show = (repos: string[]): string => repos.map((repo) => (cwd ? repo : shortName(repo, all))).join(', ');
  if (path) throw new UsageError(`"${asked}" could be any of ${show([path, ...others])}. Give --repo one of these.`);
  const hint = all.length > 0 ? `Known: ${show(all)}.` : 'Add its path to KEEPER_REPOS.';
  throw new UsageError(`"${asked}" is not a ${cwd ? 'git' : 'known'} repository. ${hint}`);
}

function withTaskTrees(known: Repositories, settings: RootSettings): Required<Repositories> {
  const kanban = readKanban(settings);
  const problems = [...known.problems, ...kanban.problems];
  const paths = new Set(kanban.tasks.filter(({ inWorktree }) => inWorktree).map(({ path }) => path));
  const taskTrees = [...paths].flatMap((path) => {
    try {
      const repo = repositoryOf(path, settings);
      return repo ? { repo, path } : [];
    } catch (error) {
      problems.push({ path, reason: `cannot be read (${codeOf(error)})` });
      return [];
    }
  });
  return { paths: known.paths, problems, taskTrees };
}

/** The shortest ending of a path that picks it from `paths`. */
export function shortName(path: string, paths: string[]): string {
  const parts = path.split('/');
  const endings = parts.map((_, index) => parts.slice(-index - 1).join('/'));
  return endings.find((ending) => pathsCalled(ending, paths).length === 1) ?? path;
}

/** From inside one of a repository's trees, that is the repository and not the tree. */
function repositoryAround(folder: string): string | undefined {
  const real = unlessMissing(() => realpathSync(folder));
  if (!real) return undefined;
  if (existsSync(join(real, '.git')) && basename(dirname(real)) !== TREES_FOLDER) return real;
  return dirname(real) === real ? undefined : repositoryAround(dirname(real));
}

/** The paths that are, or end in, what was typed. Letter case counts only where it tells them apart. */
export function pathsCalled(typed: string, paths: string[]): string[] {
  const ending = `/${typed.replace(/^\.?\/|\/+$/g, '')}`;
  const exact = paths.filter((path) => path.endsWith(ending));
  return exact.length > 0 ? exact : paths.filter((path) => path.toLowerCase().endsWith(ending.toLowerCase()));
}
