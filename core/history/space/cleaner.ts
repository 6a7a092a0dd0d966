/** Returns the unused space in session stores. No history changes. */

import {
  type Candidate,
  type Cleaner,
  type Item,
  type Plan,
  type Receipt,
  removals,
  totalBytes,
} from '../../cleaner.js';
import { messageOf } from '../../errors.js';
import { listProfiles, type Profile, storePath } from '../../home/profiles.js';
import { measureFreed } from '../../system/disk.js';
import { MiB } from '../../units.js';
import type { Work } from '../../work.js';
import type { OptimizePlan, SpaceReceipt } from './optimize.js';
import { optimize, planOptimize } from './optimize.js';
import type { Obstacle } from './outlook.js';

const WORTH_BYTES = MiB;

const OBSTACLES: Record<Obstacle['kind'], string> = {
  running: 'its unused space comes back only after stopping Hermes and running sessions optimize',
  unseen: 'its unused space comes back only after stopping Hermes and running sessions optimize --vacuum',
  replicated: 'Litestream copies it, so only sessions optimize --vacuum rewrites it',
  snapshot: 'a snapshot holds it, so nothing would come back',
  room: 'too little room to rewrite it',
  'no-need': 'too little unused space to be worth it',
  setting: 'turned off',
};

/** One store that the user named. It is optimized however little that seems to free, and a failure is thrown. */
export interface Chosen {
  profile: Profile;
  vacuum: boolean;
}

/** `hasDeletedText` says that most of its waste is in the search index. */
export type StorePlan = Plan<Candidate & { found?: OptimizePlan; hasDeletedText?: boolean }>;

/** Without `chosen`, it looks at every profile's store. */
export async function planStores(work: Work, chosen?: Chosen): Promise<StorePlan> {
  const candidates: StorePlan['candidates'] = [];
  for (const profile of chosen ? [chosen.profile] : listProfiles(work.settings.root)) {
    const name = storePath(profile);
    try {
      const found = await planOptimize(work, profile, chosen?.vacuum);
      if (!found) continue;
      const { slackBytes: bytes, indexBytes, outlook } = found;
      const obstacle = bytes < WORTH_BYTES ? 'no-need' : outlook.route === 'none' && outlook.obstacle.kind;
      const hasDeletedText = indexBytes > bytes / 2;
      const waste = hasDeletedText ? 'deleted text that its search index still holds' : 'unused space only';
      const reason = `${waste}; no history changes`;
      if (chosen) candidates.push({ name, bytes, verdict: 'remove', reason, found });
      else if (obstacle)
        candidates.push({
          name,
          bytes,
          verdict: 'keep',
          hasDeletedText: hasDeletedText && indexBytes > WORTH_BYTES,
          reason: (indexBytes > WORTH_BYTES ? `${waste}; ` : '') + OBSTACLES[obstacle],
        });
      else candidates.push({ name, bytes, verdict: 'remove', reason, hasDeletedText });
    } catch (error) {
      if (chosen) throw error;
      candidates.push({ name, bytes: 0, verdict: 'keep', reason: messageOf(error) });
    }
  }
  return { candidates, estimatedBytes: totalBytes(candidates.filter(({ verdict }) => verdict === 'remove')) };
}

export async function optimizeStores(
  plan: Plan,
  work: Work,
  chosen?: Chosen,
): Promise<Receipt & { stores: SpaceReceipt[] }> {
  const freed = measureFreed(work.settings.root);
  const [done, skipped, failed, stores]: [Item[], Item[], Item[], SpaceReceipt[]] = [[], [], [], []];
  for (const { name, reason, bytes } of removals(plan)) {
    const profile = chosen?.profile ?? listProfiles(work.settings.root).find((each) => storePath(each) === name);
    if (!profile || (work.signal.aborted && !chosen)) {
      skipped.push({ name, bytes, reason: profile ? 'cancelled' : 'its profile is gone' });
      continue;
    }
    try {
      const store = await optimize(work, profile, chosen?.vacuum);
      const { stopped, outlook, releasedBytes } = store;
      stores.push(store);
      if (stopped) (work.signal.aborted ? skipped : failed).push({ name, bytes, reason: stopped });
      else if (outlook?.route === 'none') skipped.push({ name, bytes, reason: OBSTACLES[outlook.obstacle.kind] });
      else done.push({ name, reason, bytes: releasedBytes });
    } catch (error) {
      if (chosen) throw error;
      failed.push({ name, bytes, reason: messageOf(error) });
    }
  }
  const releasedBytes = stores.reduce((sum, store) => sum + store.releasedBytes, 0);
  return { done, skipped, failed, freedBytes: freed(), releasedBytes, stores };
}

export const optimizeCleaner: Cleaner = {
  plan: (work) => planStores(work),
  apply: (plan, work) => optimizeStores(plan, work),
};
