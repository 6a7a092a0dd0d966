/** Verdicts, and what cleaners with few candidates share: sizing them, and working through a plan. */
import { setImmediate as nextTurn } from 'node:timers/promises';
import { type Candidate, type Plan, type Receipt, removals } from '../cleaner.js';
import { codeOf, messageOf } from '../errors.js';
import { measureRelease } from '../system/freed.js';
import { formatDuration } from '../units.js';
import type { Work } from '../work.js';
import { type Guard, guardAt } from './guard.js';

export interface Verdict extends Pick<Candidate, 'verdict' | 'reason'> {
  /** It holds conversations that are nowhere else, and the reason says which. A reply always shows that. */
  onlyCopy?: true;
}

/** A verdict on the file or folder whose absolute path is `name`. */
export type Judged = Verdict & { name: string };

export const keep = (reason: string): Verdict => ({ verdict: 'keep', reason });
export const remove = (reason: string): Verdict => ({ verdict: 'remove', reason });

/** Whatever stops a check leaves the answer unknown, and unknown means keep. */
export function unchecked(error: unknown): Verdict {
  return keep(`it cannot be checked (${codeOf(error) ?? messageOf(error)})`);
}

export function orKeep(judge: () => Verdict): Verdict {
  try {
    return judge();
  } catch (error) {
    return unchecked(error);
  }
}

/** Removes what has not changed for `ms`. */
export function byAge(changedAt: number, ms: number, work: Work): Verdict {
  return work.now() - changedAt > ms
    ? remove(`over ${formatDuration(ms)} old`)
    : keep(`under ${formatDuration(ms)} old`);
}

/** Turns a removal into a keep if `hold` gives a reason. It is not asked about what stays anyway. */
export function unlessHeld(verdict: Verdict, hold: () => string | undefined): Verdict {
  const reason = verdict.verdict === 'remove' && hold();
  return reason ? keep(reason) : verdict;
}

/**
 * Works through a plan's removals. `clear` checks one again and gives the verdict that it acted on.
 * A failure does not stop the rest.
 */
export async function sweep<C extends Candidate>(
  plan: Plan<C>,
  work: Work,
  step: string,
  clear: (candidate: C, guard: Guard) => Promise<Verdict>,
  atOnce = 1,
): Promise<Receipt> {
  const freed = measureRelease(work.settings.root);
  const guard = guardAt(work);
  const receipt: Pick<Receipt, 'done' | 'skipped' | 'failed'> = { done: [], skipped: [], failed: [] };
  const planned = removals(plan);
  const queue = planned.values();
  let done = 0;
  const lane = async (): Promise<void> => {
    for (const candidate of queue) {
      const { name, bytes } = candidate;
      await nextTurn();
      try {
        const { verdict, reason } = work.signal.aborted ? keep('cancelled') : await clear(candidate, guard);
        receipt[verdict === 'remove' ? 'done' : 'skipped'].push({ name, bytes, reason });
      } catch (error) {
        receipt.failed.push({ name, bytes, reason: messageOf(error) });
      }
      work.progress({ step, done: ++done, total: planned.length });
    }
  };
  await Promise.all(Array.from({ length: atOnce }, lane));
  return { ...receipt, ...(await freed(guard.releasedBytes)) };
}
