/** The shape that every cleaner shares: a plan that changes nothing, and a receipt for applying it. */
import { measure } from './system/measure.js';
import type { Work } from './work.js';

export interface Item {
  /** What the user would recognise: a path, a tree's name, an install's key. */
  name: string;
  /** Why it goes or stays, as a short lower-case phrase. */
  reason: string;
  bytes: number;
  /** Set if it stands for this many files of one folder. `name` is then a pattern. */
  items?: number;
  /** For something removed that can be brought back: the shell command that does it. */
  restore?: string;
}

export interface Candidate extends Item {
  verdict: 'remove' | 'keep';
  /** What removing it alone would free, where hard links make that less than `bytes`. */
  freeableBytes?: number;
}

export interface Plan<C extends Candidate = Candidate> {
  candidates: C[];
  /** What applying would free. Hard links count once, and not at all if one of them stays. */
  estimatedBytes: number;
  /** Whole sentences on trouble that the plan came across, shown even if it is not applied. */
  warnings?: string[];
}

export interface Receipt<I extends Item = Item> {
  done: I[];
  /** Planned, but no longer eligible when checked again, or not reached before a cancellation. */
  skipped: I[];
  failed: I[];
  /** The change in the filesystem's free space, as measured. Other writers can make it negative. */
  freedBytes: number;
  /** The blocks that the job itself gave back, whatever else wrote meanwhile. What a snapshot holds is left out. */
  releasedBytes: number;
}

/** What a job did. Code reads this, and people read the job's reply. The two sizes are as in a Receipt. */
export interface Outcome {
  releasedBytes: number;
  freedBytes: number;
  /** Why it could not do all that it set out to do, in whole sentences. */
  problem?: string;
}

export const NOTHING_FREED: Outcome = { releasedBytes: 0, freedBytes: 0 };

/** What the user may override. Each cleaner has its own defaults. */
export interface Limits {
  logBytes?: number;
  logTailBytes?: number;
  /** It lowers no age that tells debris from work in progress: tier 1's, a worktree's, or the agent's scratch. */
  olderThanMs?: number;
  /** Plan only this absolute path and what is under it. It is compared with what is found, and never opened. */
  within?: string;
  /** Give every file a candidate of its own, however much memory that takes. */
  listsAll?: boolean;
  /** The user vouches that no process that cannot be seen is using what would go. */
  assumeIdle?: boolean;
  /** Plan only for this profile. */
  profile?: string;
  /** Plan for none of these profiles. */
  except?: string[];
}

/** Whether limits, or a rule, reach a profile. What belongs to no profile goes with `undefined`. */
export function covers(
  { profile, except = [] }: Pick<Limits, 'profile' | 'except'>,
  name: string | undefined,
): boolean {
  return (profile === undefined || profile === name) && !except.some((other) => other === name);
}

/** Clears one kind of leftover, across all profiles. `cleaners/leftovers.ts` lists them. */
export interface Cleaner<P extends Plan = Plan> {
  /** Each candidate's `name` is its absolute path. */
  plan(work: Work, limits: Limits): Promise<P>;
  /** The plan's removals without its slow checks, where that is much cheaper. It is shown, and never applied. */
  outline?(work: Work, limits: Limits): Promise<Plan>;
  /** Acts only on candidates whose verdict is still `remove`: a target or a path turns some to `keep`. */
  apply(plan: P, work: Work): Promise<Receipt>;
}

export function removals<C extends Candidate>(plan: Plan<C>): C[] {
  return plan.candidates.filter((candidate) => candidate.verdict === 'remove');
}

/** Adds sizes to verdicts. A plan that nobody reads can leave its `unsized` removals at 0: the receipt counts them. */
export async function sized<J extends Omit<Candidate, 'bytes'>>(
  judged: J[],
  work: Work,
  unsized = false,
): Promise<Plan<J & Candidate>> {
  const withBytes = async (verdict: Candidate['verdict']): Promise<Plan<J & Candidate>> => {
    const group = judged.filter((item) => item.verdict === verdict);
    const { each, together } = await measure(
      unsized && verdict === 'remove' ? [] : group.map((item) => item.name),
      work.signal,
    );
    const candidates = group.map((item, index) => ({
      ...item,
      bytes: each[index]?.bytes ?? 0,
      freeableBytes: each[index]?.freeableBytes,
    }));
    return { candidates, estimatedBytes: together.freeableBytes };
  };
  const [going, staying] = [await withBytes('remove'), await withBytes('keep')];
  return { ...going, candidates: [...going.candidates, ...staying.candidates] };
}

export function totalBytes(items: { bytes: number }[]): number {
  return items.reduce((sum, item) => sum + item.bytes, 0);
}

export function totalItems(items: Item[]): number {
  return items.reduce((sum, item) => sum + (item.items ?? 1), 0);
}
