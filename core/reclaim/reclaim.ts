/** One plan over all the cleaners. */
import { type Receipt, removals } from '../cleaner.js';
import { messageOf, UsageError } from '../errors.js';
import type { Work } from '../site.js';
import { refuseIfReadOnly } from '../system/remove.js';
import type { Cleaner, Findings, Limits } from './cleaner.js';
import { measureRemoval } from './freed.js';
import { stopAt } from './target.js';

export interface Wish {
  /** Names of tier 2 cleaners, or `all`. */
  include: string[];
  limits: Limits;
  /** How much to free. Without it, everything chosen goes. */
  targetBytes?: number;
}

export interface Step extends Pick<Cleaner, 'name' | 'summary' | 'tier'> {
  plan: Findings;
  /** Why the cleaner could make no plan. Its plan is then empty. */
  problem?: string;
}

export interface ReclaimPlan {
  /** What applying runs, in order. */
  steps: Step[];
  /** The cleaners that were not included, with what they found. They are never applied. */
  others: Step[];
  estimatedBytes: number;
  targetBytes?: number;
}

export interface ReclaimReceipt extends Receipt {
  steps: { name: string; summary: string; removed: number; freedBytes: number }[];
}

export async function planReclaim(cleaners: Cleaner[], wish: Wish, work: Work): Promise<ReclaimPlan> {
  const { include, limits, targetBytes } = wish;
  const unknown = include.find((word) => word !== 'all' && !cleaners.some(({ name }) => name === word));
  if (unknown !== undefined) {
    const names = cleaners.filter(({ tier }) => tier === 2).map(({ name }) => name);
    throw new UsageError(`--include takes ${names.join(', ')} or all, not "${unknown}".`);
  }
  refuseIfReadOnly(work.site.root);
  const found: Step[] = [];
  for (const cleaner of cleaners) found.push(await planStep(cleaner, limits, work));
  const steps = found.filter(({ name, tier }) => tier === 1 || include.includes(name) || include.includes('all'));
  let estimatedBytes = 0;
  // What loses nothing counts towards the target first, though the database is worked on last.
  for (const step of steps.toSorted((a, b) => a.tier - b.tier)) {
    if (targetBytes !== undefined) step.plan = stopAt(step.plan, targetBytes - estimatedBytes);
    estimatedBytes += step.plan.estimatedBytes;
  }
  return { steps, others: found.filter((step) => !steps.includes(step)), estimatedBytes, targetBytes };
}

async function planStep(cleaner: Cleaner, limits: Limits, work: Work): Promise<Step> {
  const { name, summary, tier } = cleaner;
  work.signal.throwIfAborted();
  work.progress({ step: `Looking for ${summary}` });
  try {
    return { name, summary, tier, plan: await cleaner.plan(work, limits) };
  } catch (error) {
    work.signal.throwIfAborted();
    return { name, summary, tier, plan: { candidates: [], estimatedBytes: 0 }, problem: messageOf(error) };
  }
}

export function hasWork(step: Step): boolean {
  return removals(step.plan).length > 0;
}

/** A cleaner that fails does not stop the next. */
export async function applyReclaim(cleaners: Cleaner[], plan: ReclaimPlan, work: Work): Promise<ReclaimReceipt> {
  const freed = measureRemoval(work.site.root);
  const parts: (Receipt & Pick<Step, 'name' | 'summary'>)[] = [];
  for (const cleaner of cleaners) {
    const step = plan.steps.find(({ name }) => name === cleaner.name);
    if (step && hasWork(step))
      parts.push({ ...(await applyStep(cleaner, step.plan, work)), name: step.name, summary: step.summary });
  }
  return {
    done: parts.flatMap((part) => part.done),
    skipped: parts.flatMap((part) => part.skipped),
    failed: parts.flatMap((part) => part.failed),
    freedBytes: await freed(),
    steps: parts.map(({ name, summary, done, freedBytes }) => ({ name, summary, removed: done.length, freedBytes })),
  };
}

async function applyStep(cleaner: Cleaner, plan: Findings, work: Work): Promise<Receipt> {
  try {
    work.signal.throwIfAborted();
    return await cleaner.apply(plan, work);
  } catch (error) {
    const [list, reason] = work.signal.aborted ? ['skipped', 'cancelled'] : ['failed', messageOf(error)];
    const items = removals(plan).map(({ name, bytes }) => ({ name, bytes, reason }));
    return { done: [], skipped: [], failed: [], freedBytes: 0, [list]: items };
  }
}
