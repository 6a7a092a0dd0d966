import { messageOf } from '../errors.js';
import { DEFAULTS } from '../home/config.js';
import { type Policy, readPolicy } from '../home/policy.js';
import type { Profile } from '../home/profiles.js';
import { sumOver } from '../sqlite/chunks.js';
import { findHolders, nameHolders } from '../sqlite/holders.js';
import { slackBytes } from '../sqlite/size.js';
import type { Work } from '../work.js';
import { autoSelection } from './rule.js';
import { hasLegacyIndex } from './schema.js';
import { readStore } from './store.js';
import { type Survey, survey } from './survey.js';
import { measureIndexes } from './weights.js';

export interface Stats {
  /** What auto-prune would do, whether or not it is on. */
  survey: Survey;
  retentionDays: number;
  /** If set, `retentionDays` is only Hermes's default. */
  retentionProblem?: string;
  /** `freeBytes` counts only the free pages that still take disk. */
  parts: { historyBytes: number; indexBytes: number; freeBytes: number };
  neverEnded: number;
  legacyIndex: boolean;
  version: number;
  concerns: string[];
  /** The visible processes that are in the middle of a transaction, if any. */
  pinnedBy: string;
}

/** Undefined if there is no store. */
export function readStats(work: Work, profile: Profile): Promise<Stats | undefined> {
  const { retentionDays = DEFAULTS.sessions.retention_days, retentionProblem } = retentionOf(work, profile);
  return readStore(profile, async (store) => {
    const { db, schema } = store;
    const found = await survey(store, autoSelection(work.settings, retentionDays, work.now()), work, {
      summaries: false,
    });
    const { size } = found;
    const indexBytes = (await measureIndexes(store, work.signal)).bytes;
    const freeBytes = Math.min(size.freeBytes, Math.max(0, slackBytes(size) - size.logBytes));
    return {
      survey: found,
      retentionDays,
      retentionProblem,
      parts: { historyBytes: Math.max(0, size.usedBytes - indexBytes), indexBytes, freeBytes },
      neverEnded: await sumOver(db, 'sessions', 'ended_at IS NULL', work.signal),
      legacyIndex: hasLegacyIndex(schema),
      version: schema.version,
      concerns: schema.concerns,
      pinnedBy: nameHolders(findHolders(store.path).filter(({ busy }) => busy)),
    };
  });
}

/** A broken config hides the retention, but none of the sizes. */
function retentionOf(work: Work, profile: Profile): Pick<Policy, 'retentionDays' | 'retentionProblem'> {
  try {
    return readPolicy(work.settings, profile);
  } catch (error) {
    return { retentionProblem: messageOf(error) };
  }
}
