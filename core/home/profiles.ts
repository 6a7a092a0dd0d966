import { readdirSync, statSync } from 'node:fs';
import { join } from 'node:path';
import { unlessMissing } from '../errors.js';

export interface Profile {
  name: string;
  /** The folder that holds its `config.yaml`, `.env` and `state.db`. */
  home: string;
}

const PROFILE_NAME = /^[a-z0-9][a-z0-9_-]{0,63}$/;

/** `default`, which is the root itself, and then the named profiles in order. */
export function listProfiles(root: string): Profile[] {
  const folder = join(root, 'profiles');
  const named = (unlessMissing(() => readdirSync(folder)) ?? [])
    .filter((name) => PROFILE_NAME.test(name) && name !== 'default')
    .sort()
    .map((name) => ({ name, home: join(folder, name) }))
    .filter(({ home }) => unlessMissing(() => statSync(home))?.isDirectory());
  return [{ name: 'default', home: root }, ...named];
}

export function storePath(profile: Profile): string {
  return join(profile.home, 'state.db');
}
