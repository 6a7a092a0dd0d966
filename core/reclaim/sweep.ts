/** The two steps that all file cleaners share: sizing their verdicts, and working through a plan. */
import { setImmediate as nextTurn } from 'node:timers/promises';
import { type Candidate, type Plan, type Receipt, removals } from '../cleaner.js';
import { codeOf, messageOf } from '../errors.js';
import type { Work } from '../site.js';
import { measureFreed } from '../system/disk.js';
import { measure } from '../usage/measure.js';

export type Verdict = Pick<Candidate, 'verdict' | 'reason'>;

export const keep = (reason: string): Verdict => ({ verdict: 'keep', reason });
export const remove = (reason: string): Verdict => ({ verdict: 'remove', reason });

/** Whatever stops a check leaves the answer unknown, and unknown means keep. */
export function orKeep(judge: () => Verdict): Verdict {
  try {
    return judge();
  } catch (error) {
    return keep(`it cannot be checked (${codeOf(error) ?? messageOf(error)})`);
  }
}

/** Adds sizes to verdicts, each of which names a path. */
export async function sized<J extends Verdict & { name: string }>(
  judged: J[],
  work: Work,
): Promise<Plan<J & Candidate>> {
  const withBytes = async (verdict: Verdict['verdict']): Promise<Plan<J & Candidate>> => {
    const group = judged.filter((item) => item.verdict === verdict);
    const { each, together } = await measure(
      group.map((item) => item.name),
      work.signal,
    );
    const candidates = group.map((item, index) => ({ ...item, bytes: each[index]?.bytes ?? 0 }));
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
): Promise<Receipt> {
  const freed = measureFreed(work.site.root);
  const receipt: Receipt = { done: [], skipped: [], failed: [], freedBytes: 0 };
  const planned = removals(plan);
  for (const [done, candidate] of planned.entries()) {
    const { name, bytes } = candidate;
    work.progress({ step, done, total: planned.length });
    await nextTurn();
    try {
      const { verdict, reason } = work.signal.aborted ? keep('cancelled') : await clear(candidate);
      receipt[verdict === 'remove' ? 'done' : 'skipped'].push({ name, bytes, reason });
    } catch (error) {
      receipt.failed.push({ name, bytes, reason: messageOf(error) });
    }
  }
  return { ...receipt, freedBytes: freed() };
}
