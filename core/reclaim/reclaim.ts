/** One plan over all the cleaners. */

import type { Cleaner, Findings, Limits } from '../cleaner.js';
import { type Receipt, removals } from '../cleaner.js';
import { messageOf, UsageError } from '../errors.js';
import { measureRemoval } from '../system/freed.js';
import { refuseIfReadOnly } from '../system/remove.js';
import type { Work } from '../work.js';
import { stopAt } from './target.js';

export interface Wish {
  /** Names of tier 2 cleaners, or `all`. */
  include: string[];
  limits: Limits;
  /** How much to free. Without it, everything chosen goes. */
  targetBytes?: number;
}

/** What one cleaner found, in brief. */
export interface Finding extends Pick<Cleaner, 'name' | 'summary' | 'tier'> {
  /** How many it would remove. */
  items: number;
  estimatedBytes: number;
  warnings: string[];
  /** Why the cleaner could make no plan. */
  problem?: string;
}

export interface Step extends Finding {
  plan: Findings;
}

export interface ReclaimPlan {
  /** What applying runs. */
  steps: Step[];
  /** The cleaners that were not included. */
  others: Finding[];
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
  refuseIfReadOnly(work.settings.root);
  const outcome: ReclaimPlan = { steps: [], others: [], estimatedBytes: 0, targetBytes };
  // What loses nothing counts towards the target first, though the database is worked on last.
  for (const cleaner of cleaners.toSorted((a, b) => a.tier - b.tier)) {
    const { name, summary, tier } = cleaner;
    const chosen = tier === 1 || include.includes(name) || include.includes('all');
    const { found, problem } = await tryPlan(
      cleaner,
      chosen ? cleaner.plan : (cleaner.outline ?? cleaner.plan),
      limits,
      work,
    );
    const plan = chosen && targetBytes !== undefined ? stopAt(found, targetBytes - outcome.estimatedBytes) : found;
    const { estimatedBytes, warnings = [] } = plan;
    const items = removals(plan).reduce((sum, lot) => sum + (lot.items ?? 1), 0);
    const finding = { name, summary, tier, items, estimatedBytes, warnings, problem };
    if (chosen) {
      outcome.steps.push({ ...finding, plan });
      outcome.estimatedBytes += estimatedBytes;
    } else {
      outcome.others.push(finding);
    }
  }
  return outcome;
}

async function tryPlan(
  cleaner: Cleaner,
  plan: Cleaner['plan'],
  limits: Limits,
  work: Work,
): Promise<{ found: Findings; problem?: string }> {
  work.signal.throwIfAborted();
  work.progress({ step: `Looking for ${cleaner.summary}` });
  try {
    return { found: await plan(work, limits) };
  } catch (error) {
    work.signal.throwIfAborted();
    return { found: { candidates: [], estimatedBytes: 0 }, problem: messageOf(error) };
  }
}

export function hasWork(finding: Finding): boolean {
  return finding.items > 0;
}

/** A cleaner that fails does not stop the next. */
export async function applyReclaim(cleaners: Cleaner[], plan: ReclaimPlan, work: Work): Promise<ReclaimReceipt> {
  const freed = measureRemoval(work.settings.root);
  const parts: (Receipt & Pick<Step, 'name' | 'summary'>)[] = [];
  for (const cleaner of cleaners) {
    const step = plan.steps.find(({ name }) => name === cleaner.name);
    if (!step || !hasWork(step)) continue;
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
