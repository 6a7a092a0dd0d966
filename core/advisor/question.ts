import { existsSync } from 'node:fs';
import { type Profile, storePath } from '../home/profiles.js';
import type { Disk } from '../system/disk.js';
import type { RootSettings } from '../work.js';
import { isLow } from './low-disk.js';
import { readSnooze } from './snooze.js';

export type QuestionState = 'due' | 'no-store' | 'not-low' | 'snoozed' | 'decided' | 'unreadable';

/** The one gate for every surface: a stat and small file reads, cheapest first. It never opens the database. */
export async function questionState(
  settings: RootSettings,
  profile: Profile,
  disk: Disk,
  now: number,
): Promise<QuestionState> {
  if (!existsSync(storePath(profile))) return 'no-store';
  if (!isLow(disk)) return 'not-low';
  if (readSnooze(profile) > now) return 'snoozed';
  // Loaded late, so that `ask` in a shell profile pays for the YAML parser only on a low disk.
  const { readPolicy } = await import('../home/policy.js');
  try {
    return readPolicy(settings, profile).autoPrune === 'unset' ? 'due' : 'decided';
  } catch {
    return 'unreadable';
  }
}
