import { readFileSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import type { Profile } from '../home/profiles.js';
import { saveText } from '../system/save.js';
import { DAY, SECOND } from '../units.js';

export const SNOOZE_MS = 7 * DAY;

/** Hermes's own file, so that neither program asks again after the other has. */
function snoozePath(profile: Profile): string {
  return join(profile.home, '.auto_prune_prompt.json');
}

/** When the snooze ends. A file that cannot be read means not snoozed, as it does for Hermes. */
export function readSnooze(profile: Profile): number {
  try {
    const seconds = Number(JSON.parse(readFileSync(snoozePath(profile), 'utf8')).snoozed_until);
    return believable(Math.round(seconds * SECOND));
  } catch {
    return 0;
  }
}

/** A snooze that ends further off than any can was written while the clock was wrong, and does not count. */
export function believable(until = 0): number {
  return until <= Date.now() + SNOOZE_MS + DAY ? until : 0;
}

export function writeSnooze(profile: Profile, until: number): void {
  saveText(snoozePath(profile), JSON.stringify({ snoozed_until: until / SECOND }));
}

export function clearSnooze(profile: Profile): void {
  rmSync(snoozePath(profile), { force: true });
}
