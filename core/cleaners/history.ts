/** Tier 3: what pruning would free. `reclaim` only points to it. */
import { removals, totalBytes } from '../cleaner.js';
import { messageOf } from '../errors.js';
import { estimatePrune } from '../history/prune/estimate.js';
import { keepsOtherChats } from '../history/store/rule.js';
import { hasStore } from '../history/store/store.js';
import { readPolicy } from '../home/policy.js';
import { listProfiles, type Profile, storePath } from '../home/profiles.js';
import { SECOND } from '../units.js';
import type { Work } from '../work.js';
import type { KindPlan } from './reclaim.js';

const PATIENCE_MS = 10 * SECOND;

export interface PrunableHistory {
  /** `bytes` is beyond what the pending steps return from that store. */
  prunable: { profile: string; sessions: number; days: number; bytes: number }[];
  unknown: { profile: string; reason: string }[];
}

export async function lookAtHistory(pending: KindPlan[], work: Work): Promise<PrunableHistory> {
  const history: PrunableHistory = { prunable: [], unknown: [] };
  const signal = AbortSignal.any([work.signal, AbortSignal.timeout(PATIENCE_MS)]);
  for (const profile of listProfiles(work.settings.root)) {
    try {
      if (!hasStore(profile) || keepsOtherChats(work.settings, profile)) continue;
      const { retentionDays: days, retentionProblem } = readPolicy(work.settings, profile);
      if (days === undefined) throw new Error(retentionProblem);
      const { prunable: sessions, bytes } = await estimatePrune({ ...work, signal }, profile, days);
      const beyond = Math.max(0, bytes - plannedFrom(pending, profile));
      if (sessions > 0) history.prunable.push({ profile: profile.name, sessions, days, bytes: beyond });
    } catch (error) {
      work.signal.throwIfAborted();
      history.unknown.push({ profile: profile.name, reason: signal.aborted ? 'it took too long' : messageOf(error) });
    }
  }
  return history;
}

function plannedFrom(steps: KindPlan[], profile: Profile): number {
  const store = storePath(profile);
  return totalBytes(steps.flatMap(({ plan }) => removals(plan)).filter(({ name }) => name === store));
}
