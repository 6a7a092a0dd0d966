import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { parse } from 'dotenv';
import { unlessMissing } from '../errors.js';
import type { Site } from '../site.js';
import type { Profile } from './profiles.js';
import type { Env } from './root.js';

/** Gives undefined for a missing file. `${V}` and `${V:-default}` expand, as they do in python-dotenv. */
export function readEnvFile(path: string, outer: Env): Env | undefined {
  const text = unlessMissing(() => readFileSync(path, 'utf8'));
  if (text === undefined) return undefined;
  const env: Env = {};
  for (const [name, value] of Object.entries(parse(text))) {
    env[name] = value.replace(
      /\$\{(\w+)(?::-([^}]*))?\}/g,
      (_, key, fallback) => env[key] ?? outer[key] ?? fallback ?? '',
    );
  }
  return env;
}

/** The variables that Hermes would see for a profile: its `.env` beats the process, and the managed one beats both. */
export function hermesEnv(site: Site, profile: Profile): Env {
  const own = { ...process.env, ...readEnvFile(join(profile.home, '.env'), process.env) };
  try {
    return { ...own, ...readEnvFile(join(site.managedDir, '.env'), own) };
  } catch {
    return own;
  }
}
