import type { Cleaner } from '../cleaner.js';
import { type Candidate, type Plan, type Receipt, removals, totalBytes } from '../cleaner.js';
import { messageOf } from '../errors.js';
import { listProfiles, type Profile, storePath } from '../home/profiles.js';
import { measureFreed } from '../system/disk.js';
import { MiB } from '../units.js';
import type { Work } from '../work.js';
import type { Obstacle } from './outlook.js';

const WORTH_BYTES = MiB;

const OBSTACLES: Record<Obstacle['kind'], string> = {
  running: 'free pages come back only after stopping Hermes and running sessions optimize',
  unseen: 'free pages come back only after stopping Hermes and running sessions optimize --vacuum',
  room: 'too little room to rewrite it',
  'no-need': 'too few free pages to be worth it',
  setting: 'turned off',
};

/** Returns the free pages of each profile's store. No history changes. */
export const optimizeCleaner: Cleaner = {
  name: 'optimize',
  summary: 'free pages in session databases',
  tier: 1,

  async plan(work: Work): Promise<Plan> {
    const candidates: Candidate[] = [];
    for (const profile of listProfiles(work.settings.root)) candidates.push(...(await judge(work, profile)));
    return { candidates, estimatedBytes: totalBytes(candidates.filter(({ verdict }) => verdict === 'remove')) };
  },

  async apply(plan: Plan, work: Work): Promise<Receipt> {
    const { optimize } = await import('./optimize.js');
    const freed = measureFreed(work.settings.root);
    const receipt: Omit<Receipt, 'freedBytes'> = { done: [], skipped: [], failed: [] };
    for (const { name, reason, bytes } of removals(plan)) {
      const profile = listProfiles(work.settings.root).find((each) => storePath(each) === name);
      if (!profile || work.signal.aborted) {
        receipt.skipped.push({ name, bytes, reason: profile ? 'cancelled' : 'its profile is gone' });
        continue;
      }
      try {
        const { stopped, outlook, before, after } = await optimize(work, profile, { optimize: true });
        if (stopped) receipt[work.signal.aborted ? 'skipped' : 'failed'].push({ name, bytes, reason: stopped });
        else if (outlook?.route === 'none')
          receipt.skipped.push({ name, bytes, reason: OBSTACLES[outlook.obstacle.kind] });
        else receipt.done.push({ name, reason, bytes: Math.max(0, before.diskBytes - after.diskBytes) });
      } catch (error) {
        receipt.failed.push({ name, bytes, reason: messageOf(error) });
      }
    }
    return { ...receipt, freedBytes: freed() };
  },
};

async function judge(work: Work, profile: Profile): Promise<Candidate[]> {
  const { planOptimize } = await import('./optimize.js');
  const name = storePath(profile);
  try {
    const plan = await planOptimize(work, profile);
    if (!plan) return [];
    const { slackBytes: bytes, outlook } = plan;
    if (bytes < WORTH_BYTES) return [{ name, bytes, verdict: 'keep', reason: OBSTACLES['no-need'] }];
    if (outlook.route === 'none') return [{ name, bytes, verdict: 'keep', reason: OBSTACLES[outlook.obstacle.kind] }];
    return [{ name, bytes, verdict: 'remove', reason: 'free pages only; no history changes' }];
  } catch (error) {
    return [{ name, bytes: 0, verdict: 'keep', reason: messageOf(error) }];
  }
}
