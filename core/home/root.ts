import { readFileSync, realpathSync } from 'node:fs';
import { homedir } from 'node:os';
import { basename, dirname, join, relative, resolve } from 'node:path';
import { UsageError, unlessMissing } from '../errors.js';
import { isWithin } from '../system/paths.js';
import type { RootSettings } from '../work.js';

export type Env = Record<string, string | undefined>;

export interface Home {
  /** With symlinks resolved. It need not exist. */
  root: string;
  /** The root as it was written, which differs if it is reached through a symlink. */
  spelled: string;
  /** Set when `HERMES_HOME` names a profile's folder. */
  profile?: string;
}

/** Expands `~`, `$VAR` and `${VAR}`, and makes the path absolute. */
export function expandPath(path: string, env: Env): string {
  const expanded = path.trim().replace(/\$(?:(\w+)|\{(\w+)\})/g, (text, bare, braced) => env[bare ?? braced] ?? text);
  return resolve(expanded.replace(/^~(?=\/|$)/, () => env.HOME ?? homedir()));
}

/** Finds the data root as Hermes does. */
export function findHome(env: Env): Home {
  const usual = expandPath(`~/.hermes${env.HERMES_DATA_DIR_SUFFIX ?? ''}`, env);
  const home = env.HERMES_HOME?.trim() ? expandPath(env.HERMES_HOME, env) : usual;
  const profile = basename(dirname(home)) === 'profiles' ? basename(home) : undefined;
  const spelled = profile ? dirname(dirname(home)) : home;
  if (spelled !== usual && isWithin(usual, spelled)) {
    // Hermes would share the usual root with a home that no profile name reaches; acting on `default` would be wrong.
    throw new UsageError(`HERMES_HOME is ${home}, which is inside ${usual} but is not one of its profiles.`);
  }
  return { root: unlessMissing(() => realpathSync(spelled)) ?? spelled, spelled, profile };
}

/** The name of the profile that Hermes's CLI would pick. */
export function activeProfileName(home: Home): string {
  return (
    home.profile ?? (unlessMissing(() => readFileSync(join(home.root, 'active_profile'), 'utf8'))?.trim() || 'default')
  );
}

/** A path that was written on the other side of a container, as it is called here. Any other path is left as it is. */
export function localPath({ root, aliases }: Pick<RootSettings, 'root' | 'aliases'>, path: string): string {
  const alias = aliases.find((other) => isWithin(other, path));
  // A path under both is already local if the root is the closer fit.
  const isLocal = !alias || (isWithin(root, path) && root.length >= alias.length);
  return isLocal ? path : join(root, relative(alias, path));
}
