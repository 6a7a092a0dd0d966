import { readPolicy } from '../home/policy.js';
import type { Profile } from '../home/profiles.js';
import { DAY } from '../units.js';
import type { Work } from '../work.js';
import { autoSelection } from './rule.js';
import { loadTokenizer, readStore } from './store.js';
import { survey } from './survey.js';

export interface Estimate {
  /** Sessions that auto-prune would delete or empty, out of `total`. */
  prunable: number;
  total: number;
  cutoff: number;
  /** What would come back, transcript files and pages that are free already included. */
  bytes: number;
  /** What the store takes on disk. */
  storeBytes: number;
  /** False where the space comes back only with a later `sessions optimize`. */
  returnsNow: boolean;
  /** Sessions that are old enough, but stay because they were never ended. */
  neverEnded: number;
}

/** What auto-prune would take. It only reads, and a profile with no store has nothing. */
export async function estimatePrune(work: Work, profile: Profile, retentionDays: number): Promise<Estimate> {
  const now = work.now();
  const found = await readStore(profile, (store) => {
    loadTokenizer(store);
    return survey(store, autoSelection(work.settings, retentionDays, now), work, { summaries: false });
  });
  const outlook = found?.outlook;
  const blocked = outlook?.route === 'none' && outlook.obstacle.kind !== 'no-need';
  return {
    prunable: found?.going.sessions ?? 0,
    total: found?.all.sessions ?? 0,
    cutoff: now - retentionDays * DAY,
    bytes: found ? found.storeGainBytes + found.transcriptBytes : 0,
    storeBytes: found?.size.diskBytes ?? 0,
    returnsNow: !blocked && readPolicy(work.settings, profile).vacuumAfterPrune,
    neverEnded: found?.kept.open?.sessions ?? 0,
  };
}
