import { existsSync, readFileSync, realpathSync, statSync } from 'node:fs';
import { basename, dirname, isAbsolute, join, relative, resolve } from 'node:path';
import { codeOf, messageOf, UsageError, unlessMissing } from '../errors.js';
import { listProfiles } from '../home/profiles.js';
import { isWithin } from '../system/paths.js';
import type { RootSettings } from '../work.js';
import { TREES_FOLDER } from './repository.js';

/** A registry or repository that could not be looked into. */
export interface Problem {
  path: string;
  reason: string;
}

export interface Repositories {
  /** Absolute, with symlinks resolved. */
  paths: string[];
  problems: Problem[];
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
  const alias = settings.aliases.find((other) => isWithin(other, path));
  const here = alias ? join(settings.root, relative(alias, path)) : path;
  if (unlessMissing(() => statSync(join(here, '.git')))) return realpathSync(here);
  throw new Error(existsSync(here) ? 'is not a git repository' : 'is gone, or not mounted here');
}

/**
 * The repositories that a command covers. `cwd` is given in a terminal only. Without it, `asked` can only pick from
 * the known ones, so that no path is ever built from a chat message.
 */
export function chooseRepositories(
  settings: RootSettings,
  asked: string | undefined,
  cwd: string | undefined,
): Repositories {
  const known = knownRepositories(settings);
  if (asked === undefined) {
    const here = cwd && repositoryAround(cwd);
    return here ? { ...known, paths: [...new Set([here, ...known.paths])] } : known;
  }
  const typed = cwd && repositoryAround(resolve(cwd, asked));
  if (typed) return { paths: [typed], problems: [] };
  const paths = pathsCalled(asked, known.paths);
  if (paths.length === 1) return { paths, problems: [] };
  if (paths.length > 1) throw new UsageError(`"${asked}" could be ${paths.join(' or ')}. Give --repo the whole path.`);
  const hint = known.paths.length > 0 ? `Known: ${known.paths.join(', ')}.` : 'Add its path to KEEPER_REPOS.';
  throw new UsageError(`"${asked}" is not a ${cwd ? 'git' : 'known'} repository. ${hint}`);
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
