import { readFileSync } from 'node:fs';
import { createRequire } from 'node:module';
import { join } from 'node:path';
import { codeOf, isMissing, messageOf, UsageError } from '../errors.js';
import type { RootSettings } from '../work.js';
import type { Profile } from './profiles.js';
import type { Env } from './root.js';

/** Required, because importing a CommonJS package first scans it for exports, and `ask` waits for that at each login. */
const { parse } = createRequire(import.meta.url)('dotenv') as typeof import('dotenv');

/** hermes-keeper's own. */
export const SETTINGS_FILE = '~/.config/hermes-keeper/env';

/** Gives undefined for a missing file. `${V}` and `${V:-default}` expand, as they do in python-dotenv. */
export function readEnvFile(path: string, outer: Env): Env | undefined {
  let text: string;
  try {
    text = readFileSync(path, 'utf8');
  } catch (error) {
    if (isMissing(error)) return undefined;
    throw new UsageError(`${path} cannot be read (${codeOf(error)}).`);
  }
  if (text.includes('\0')) throw new UsageError(`${path} is not UTF-8 text. Save it as UTF-8.`);
  const env: Env = parse(text);
  for (const [name, value] of Object.entries(env)) {
    const expand = (_: string, key: string, fallback = ''): string =>
      (key === name ? undefined : env[key]) ?? outer[key] ?? fallback;
    env[name] = value?.replace(/\$\{(\w+)(?::-([^}]*))?\}/g, expand);
  }
  return env;
}

/**
 * The variables that Hermes would see for a profile: its `.env` beats the process, and the managed one beats both.
 * A file that cannot be read is passed over, and named in `problems`.
 */
export function hermesEnv(settings: RootSettings, profile: Profile): { env: Env; problems: string[] } {
  const env: Env = { ...process.env };
  const problems: string[] = [];
  for (const folder of [profile.home, settings.managedDir]) {
    try {
      Object.assign(env, readEnvFile(join(folder, '.env'), env));
    } catch (error) {
      problems.push(messageOf(error));
    }
  }
  return { env, problems };
}
