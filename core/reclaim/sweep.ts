/** What all file cleaners share: reaching verdicts, sizing them, and working through a plan. */
import { lstatSync } from 'node:fs';
import { setImmediate as nextTurn } from 'node:timers/promises';
import type { Limits } from '../cleaner.js';
import { type Candidate, type Plan, type Receipt, removals } from '../cleaner.js';
import { codeOf, messageOf } from '../errors.js';
import { measureRemoval } from '../system/freed.js';
import { formatDuration } from '../units.js';
import { measure } from '../usage/measure.js';
import type { Work } from '../work.js';

export type Verdict = Pick<Candidate, 'verdict' | 'reason'>;

/** A verdict on the file or folder whose absolute path is `name`. */
export type Judged = Verdict & { name: string };

export interface Sized extends Candidate {
  /** What removing it alone would free, where hard links make that less than `bytes`. */
  freeableBytes?: number;
}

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

/** Removes a file that nothing has written to for `ms`. */
export function byAge(path: string, ms: number, work: Work): Verdict {
  const old = work.now() - lstatSync(path).mtimeMs > ms;
  return old ? remove(`over ${formatDuration(ms)} old`) : keep(`under ${formatDuration(ms)} old`);
}

/** Removes a spare copy of any age, unless the user has named one. */
export function surplus(path: string, reason: string, work: Work, { olderThanMs }: Limits): Verdict {
  const aged = olderThanMs ? byAge(path, olderThanMs, work) : undefined;
  return aged?.verdict === 'keep' ? aged : remove(reason);
}

/** Turns a removal into a keep if `hold` gives a reason. It is not asked about what stays anyway. */
export function unlessHeld(verdict: Verdict, hold: () => string | undefined): Verdict {
  const reason = verdict.verdict === 'remove' && hold();
  return reason ? keep(reason) : verdict;
}

/** Adds sizes to verdicts. */
export async function sized<J extends Judged>(judged: J[], work: Work): Promise<Plan<J & Sized>> {
  const withBytes = async (verdict: Verdict['verdict']): Promise<Plan<J & Sized>> => {
    const group = judged.filter((item) => item.verdict === verdict);
    const { each, together } = await measure(
      group.map((item) => item.name),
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

/**
 * Works through a plan's removals. `clear` checks one again and gives the verdict that it acted on.
 * A failure does not stop the rest.
 */
export async function sweep<C extends Candidate>(
  plan: Plan<C>,
  work: Work,
  step: string,
  clear: (candidate: C) => Promise<Verdict>,
  atOnce = 1,
): Promise<Receipt> {
  const freed = measureRemoval(work.settings.root);
  const receipt: Receipt = { done: [], skipped: [], failed: [], freedBytes: 0 };
  const planned = removals(plan);
  const queue = planned.values();
  let done = 0;
  const lane = async (): Promise<void> => {
    for (const candidate of queue) {
      const { name, bytes } = candidate;
      await nextTurn();
      try {
        const { verdict, reason } = work.signal.aborted ? keep('cancelled') : await clear(candidate);
        receipt[verdict === 'remove' ? 'done' : 'skipped'].push({ name, bytes, reason });
      } catch (error) {
        receipt.failed.push({ name, bytes, reason: messageOf(error) });
      }
      work.progress({ step, done: ++done, total: planned.length });
    }
  };
  await Promise.all(Array.from({ length: atOnce }, lane));
  return { ...receipt, freedBytes: await freed() };
}
