import type { Plan, Receipt } from '../cleaner.js';
import type { Work } from '../site.js';

/** The sizes and ages that the user may override. Each cleaner has its own defaults. */
export interface Limits {
  logBytes?: number;
  logTailBytes?: number;
  olderThanMs?: number;
}

/** One kind of waste that `reclaim` can remove and `disk` can point to, across all profiles. */
export interface Cleaner<P extends Plan = Plan> {
  /** The word that `--include` takes: `logs`. */
  name: string;
  /** What it removes, in a few words: `oversized logs`. */
  summary: string;
  /** Tier 1 loses nothing and runs by default. Tier 2 is offered apart. */
  tier: 1 | 2;
  /** Each candidate's `name` is its absolute path. */
  plan(work: Work, limits: Limits): Promise<P>;
  apply(plan: P, work: Work): Promise<Receipt>;
}
