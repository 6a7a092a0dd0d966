import { readPolicy } from '../../home/policy.js';
import type { Profile } from '../../home/profiles.js';
import { readTrashRule } from '../../home/rules-file.js';
import { DAY } from '../../units.js';
import type { Work } from '../../work.js';
import { type Conversation, idsOf, pruneHold } from '../store/conversations.js';
import { autoSelection } from '../store/rule.js';
import { loadTokenizer, readStore, type Store } from '../store/store.js';
import { estimateCopy, trashIsBeside } from '../trash/estimate.js';
import { survey } from './survey.js';

export interface Estimate {
  /** Conversations that auto-prune would delete or empty, out of `total`. */
  prunable: number;
  total: number;
  cutoff: number;
  /** What would come back, transcript files and pages that are free already included, less the copy in the trash. */
  bytes: number;
  /** What the store takes on disk. */
  storeBytes: number;
  /** False where the space comes back only with a later `sessions optimize`. */
  returnsNow: boolean;
  /** Conversations that are old enough, but stay because they were never ended. */
  neverEnded: number;
}

/** Whether a copy in the trash takes up again some of what a prune or a slim frees. */
export function copyCostsRoom({ settings }: Work, { path, profile }: Store): boolean {
  return readTrashRule(settings.root, profile.name).copies && trashIsBeside(settings, path);
}

const MOST_SAMPLED = 1000;

export interface CopySizer {
  /** Takes any weighed conversation, and counts it if a prune would take it. */
  add(conversation: Conversation): void;
  /** About what their copy would take on the store's own disk, with that of so many bytes of transcript files. */
  bytes(fileBytes?: number): Promise<number>;
}

/** Sizes the copy of an evenly spaced sample and scales it, so that its time does not grow with the store. */
export function copySizer(store: Store, work: Work): CopySizer {
  let sample: { ids: string[]; weight: number }[] = [];
  let [seen, step, total] = [0, 1, 0];
  return {
    add(conversation) {
      if (pruneHold(conversation)) return;
      const weight = conversation.sessions.reduce((sum, session) => sum + session.weight, 0);
      total += weight;
      if (seen++ % step === 0 && sample.push({ ids: idsOf(conversation), weight }) === MOST_SAMPLED) {
        [sample, step] = [sample.filter((_, index) => index % 2 === 0), 2 * step];
      }
    },
    async bytes(fileBytes = 0) {
      if (seen === 0 || !copyCostsRoom(work, store)) return 0;
      const share = sample.reduce((sum, { weight }) => sum + weight, 0) / total || 1;
      const copy = await estimateCopy(
        store,
        work,
        sample.map(({ ids }) => ids),
        fileBytes * share,
      );
      return Math.round(copy.bytes / share);
    },
  };
}

/** What auto-prune would take. It only reads, and a profile with no store has nothing. */
export async function estimatePrune(work: Work, profile: Profile, retentionDays: number): Promise<Estimate> {
  const now = work.now();
  const found = await readStore(profile, async (store) => {
    loadTokenizer(store);
    const copy = copySizer(store, work);
    const selection = autoSelection(retentionDays, now);
    const surveyed = await survey(store, selection, work, { summaries: false, visit: copy.add });
    return { ...surveyed, copyBytes: await copy.bytes(surveyed.transcriptBytes) };
  });
  const outlook = found?.outlook;
  const blocked = outlook?.route === 'none' && outlook.obstacle.kind !== 'no-need';
  return {
    prunable: found?.going.conversations ?? 0,
    total: found?.all.conversations ?? 0,
    cutoff: now - retentionDays * DAY,
    bytes: found ? Math.max(0, found.storeGainBytes + found.transcriptBytes - found.copyBytes) : 0,
    storeBytes: found?.size.diskBytes ?? 0,
    returnsNow: !blocked && readPolicy(work.settings, profile).vacuumAfterPrune,
    neverEnded: found?.kept.open?.conversations ?? 0,
  };
}
