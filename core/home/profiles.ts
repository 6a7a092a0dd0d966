import { accessSync, constants, readdirSync, statSync } from 'node:fs';
import { join } from 'node:path';
import { codeOf, isMissing, messageOf } from '../errors.js';

export interface Profile {
  name: string;
  /** The folder that holds its `config.yaml`, `.env` and `state.db`. */
  home: string;
}

/** An entry of `profiles/` that was passed by, or that folder itself. */
export interface UnreadableProfile {
  /** Absent for the folder itself. */
  name?: string;
  path: string;
  /** Reads on from the path: `is a link that loops`. */
  reason: string;
}

const PROFILE_NAME = /^[a-z0-9][a-z0-9_-]{0,63}$/;
const REASONS: Record<string, string> = {
  EACCES: 'cannot be read by this user',
  ELOOP: 'is a link that loops',
  ENOENT: 'is a link that leads nowhere',
};

/** `default`, which is the root itself, and then the named profiles that can be read, in order. */
export function listProfiles(root: string): Profile[] {
  return readProfiles(root).profiles;
}

/** What `listProfiles` left out, so that one bad entry stops nothing else. */
export function unreadableProfiles(root: string): UnreadableProfile[] {
  return readProfiles(root).unreadable;
}

function readProfiles(root: string): { profiles: Profile[]; unreadable: UnreadableProfile[] } {
  const folder = join(root, 'profiles');
  const profiles = [{ name: 'default', home: root }];
  const unreadable: UnreadableProfile[] = [];
  let names: string[] = [];
  try {
    names = readdirSync(folder).filter((name) => PROFILE_NAME.test(name) && name !== 'default');
  } catch (error) {
    if (!isMissing(error)) unreadable.push({ path: folder, reason: reasonFor(error) });
  }
  for (const name of names.sort()) {
    const home = join(folder, name);
    try {
      if (!statSync(home).isDirectory()) continue;
      accessSync(home, constants.R_OK | constants.X_OK);
      profiles.push({ name, home });
    } catch (error) {
      unreadable.push({ name, path: home, reason: reasonFor(error) });
    }
  }
  return { profiles, unreadable };
}

function reasonFor(error: unknown): string {
  return REASONS[codeOf(error) ?? ''] ?? `cannot be read (${codeOf(error) ?? messageOf(error)})`;
}

export function storePath(profile: Profile): string {
  return join(profile.home, 'state.db');
}
