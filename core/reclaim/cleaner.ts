import type { Candidate, Plan, Receipt } from '../cleaner.js';
import type { Work } from '../site.js';

/** The sizes and ages that the user may override. Each cleaner has its own defaults. */
export interface Limits {
  logBytes?: number;
  logTailBytes?: number;
  /** For tier 2 only. It lowers no age that tells debris from work in progress: tier 1's, or a worktree's. */
  olderThanMs?: number;
}

/** A candidate that may stand for many of its kind in one folder. */
export interface Lot extends Candidate {
  items?: number;
}

export interface Findings extends Plan<Lot> {
  /** Whole sentences on trouble that the plan came across, shown even if it is not applied. */
  warnings?: string[];
}

/** One kind of waste that `reclaim` can remove and `disk` can point to, across all profiles. */
export interface Cleaner<P extends Findings = Findings> {
  /** The word that `--include` takes: `logs`. */
  name: string;
  /** What it removes, in a few words: `oversized logs`. */
  summary: string;
  /** Tier 1 loses nothing and runs by default. Tier 2 is offered apart. */
  tier: 1 | 2;
  /** Each candidate's `name` is its absolute path. */
  plan(work: Work, limits: Limits): Promise<P>;
  /** The plan's removals in sum, where that is much cheaper than the plan. It is shown, and never applied. */
  outline?(work: Work, limits: Limits): Promise<Findings>;
  /** Acts only on candidates whose verdict is still `remove`: a target turns some to `keep`. */
  apply(plan: P, work: Work): Promise<Receipt>;
}
