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
}

export function removals<C extends Candidate>(plan: Plan<C>): C[] {
  return plan.candidates.filter((candidate) => candidate.verdict === 'remove');
}

export function totalBytes(items: { bytes: number }[]): number {
  return items.reduce((sum, item) => sum + item.bytes, 0);
}
