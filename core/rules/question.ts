import { existsSync } from 'node:fs';
import { isLowForHermes } from '../advisor/low-disk.js';
import { readPolicy } from '../home/policy.js';
import { type Profile, storePath } from '../home/profiles.js';
import type { Disk } from '../system/disk.js';
import type { RootSettings } from '../work.js';
import { sessionAges } from './rules.js';

export type QuestionState = 'due' | 'no-store' | 'not-low' | 'decided' | 'unreadable' | 'snoozed';

/** Whether to ask, on every surface. It takes a stat and small file reads, and never opens the database. */
export function questionState(settings: RootSettings, profile: Profile, disk: Disk, snoozed: boolean): QuestionState {
  if (!existsSync(storePath(profile))) return 'no-store';
  if (!isLowForHermes(disk)) return 'not-low';
  try {
    if (readPolicy(settings, profile).autoPrune !== 'unset') return 'decided';
    // Whoever has said which conversations may go has said that the others stay.
    if (Object.keys(sessionAges(settings.root, profile.name)).length > 0) return 'decided';
  } catch {
    return 'unreadable';
  }
  return snoozed ? 'snoozed' : 'due';
}
