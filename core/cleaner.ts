import type { Work } from './work.js';
/** The shape that every cleaner shares: a plan that changes nothing, and a receipt for applying it. */

export interface Item {
  /** What the user would recognise: a path, a tree's name, an install's key. */
  name: string;
  /** Why it goes or stays, as a short lower-case phrase. */
  reason: string;
  bytes: number;
  /** For something removed that can be brought back: the shell command that does it. */
  restore?: string;
}

export interface Candidate extends Item {
  verdict: 'remove' | 'keep';
}

export interface Plan<C extends Candidate = Candidate> {
  candidates: C[];
  /** What applying would free. Hard links count once, and not at all if one of them stays. */
  estimatedBytes: number;
}

export interface Receipt<I extends Item = Item> {
  done: I[];
  /** Planned, but no longer eligible when checked again, or not reached before a cancellation. */
  skipped: I[];
  failed: I[];
  /** The change in the filesystem's free space, as measured. Other writers can make it negative. */
  freedBytes: number;
  /** The blocks that the job itself gave back, whatever else wrote meanwhile. */
  releasedBytes?: number;
}

export function removals<C extends Candidate>(plan: Plan<C>): C[] {
  return plan.candidates.filter((candidate) => candidate.verdict === 'remove');
}

export function totalBytes(items: { bytes: number }[]): number {
  return items.reduce((sum, item) => sum + item.bytes, 0);
}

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
