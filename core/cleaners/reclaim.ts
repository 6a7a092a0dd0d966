/** One plan over all kinds of leftover. */
import { type Candidate, type Item, type Limits, type Plan, type Receipt, removals, totalItems } from '../cleaner.js';
import { messageOf, UsageError } from '../errors.js';
import { lessHeld, measureRemoval } from '../system/freed.js';
import { isWithin } from '../system/paths.js';
import { refuseIfReadOnly } from '../system/remove.js';
import type { Work } from '../work.js';
import type { Kind } from './leftovers.js';
import { keep } from './sweep.js';

export interface ReclaimOptions {
  /** Kinds to clear beside tier 1, or `all`. */
  include?: string[];
  /** Kinds to clear in place of tier 1. No other kind is looked at. */
  only?: string[];
  limits?: Limits;
  /** An age for each kind, in place of `limits.olderThanMs`. */
  ages?: Record<string, number | undefined>;
  /** How much to free. Without it, everything chosen goes. */
  targetBytes?: number;
}

/** How much of one kind could go. */
export interface KindTotal extends Pick<Kind, 'name' | 'summary' | 'tier' | 'onlyByName'> {
  items: number;
  estimatedBytes: number;
  warnings: string[];
  /** Why its cleaner could make no plan. */
  problem?: string;
}

export interface KindPlan extends KindTotal {
  plan: Plan;
}

export interface ReclaimPlan {
  /** What applying runs. */
  steps: KindPlan[];
  /** The kinds that were not chosen. */
  others: KindTotal[];
  estimatedBytes: number;
  targetBytes?: number;
}

export interface ReclaimReceipt extends Receipt {
  steps: { name: string; summary: string; removed: number; freedBytes: number; releasedBytes: number }[];
  /** The kinds of which something went, the largest first. */
  cleared: string[];
}

export async function planReclaim(kinds: Kind[], options: ReclaimOptions, work: Work): Promise<ReclaimPlan> {
  const { include = [], only, limits = {}, ages = {}, targetBytes } = options;
  const named = [...include, ...(only ?? [])];
  const unknown = named.find((word) => word !== 'all' && !kinds.some(({ name }) => name === word));
  if (unknown !== undefined) {
    const names = kinds.filter(({ tier }) => only || tier === 2).map(({ name }) => name);
    throw new UsageError(`--${only ? 'only' : 'include'} takes ${names.join(', ')} or all, not "${unknown}".`);
  }
  refuseIfReadOnly(work.settings.root);
  const outcome: ReclaimPlan = { steps: [], others: [], estimatedBytes: 0, targetBytes };
  // What loses nothing counts towards the target first, though the database is worked on last.
  for (const kind of kinds.toSorted((a, b) => a.tier - b.tier)) {
    const chosen = named.includes(kind.name) || (named.includes('all') ? !kind.onlyByName : !only && kind.tier === 1);
    const own = { ...limits, olderThanMs: ages[kind.name] ?? limits.olderThanMs };
    if (chosen) {
      const { plan, problem } = await tryPlan(kind, kind.plan, own, work);
      const cut = targetBytes === undefined ? plan : stopAt(plan, targetBytes - outcome.estimatedBytes);
      outcome.steps.push({ ...totalOf(kind, cut, problem), plan: cut });
      outcome.estimatedBytes += cut.estimatedBytes;
    } else if (!only) {
      outcome.others.push(await outlineKind(kind, own, work));
    }
  }
  // The store's cleaner has done this itself, and its file must not be opened a second time.
  for (const step of outcome.steps.filter(({ name }) => name !== 'optimize')) {
    step.estimatedBytes = lessHeld(step.estimatedBytes, removals(step.plan));
  }
  return { ...outcome, estimatedBytes: outcome.steps.reduce((sum, step) => sum + step.estimatedBytes, 0) };
}

export const isOnlyCopy = (item: Item): boolean => 'onlyCopy' in item && item.onlyCopy === true;

export async function outlineKind(kind: Kind, limits: Limits, work: Work): Promise<KindTotal> {
  const { plan, problem } = await tryPlan(kind, kind.outline, { ...limits, listsAll: false }, work);
  // An only copy is in a plan just when its path was named. Even then it is never offered as surplus.
  const onlyCopies = removals(plan).filter(isOnlyCopy);
  const warnings = onlyCopies.map(({ reason }) => `That is ${reason}. With --only ${kind.name}, it goes for good.`);
  const offered = spare(plan, onlyCopies, 'it is an only copy');
  return totalOf(kind, { ...offered, warnings: [...warnings, ...(plan.warnings ?? [])] }, problem);
}

function totalOf({ name, summary, tier, onlyByName }: Kind, plan: Plan, problem?: string): KindTotal {
  const { estimatedBytes, warnings = [] } = plan;
  return { name, summary, tier, onlyByName, items: totalItems(removals(plan)), estimatedBytes, warnings, problem };
}

async function tryPlan(
  { summary }: Kind,
  make: Kind['plan'],
  limits: Limits,
  work: Work,
): Promise<{ plan: Plan; problem?: string }> {
  work.signal.throwIfAborted();
  work.progress({ step: `Looking for ${summary}` });
  try {
    const { within } = limits;
    const plan = await make(work, limits);
    const elsewhere = within ? removals(plan).filter(({ name }) => !isWithin(within, name)) : [];
    return { plan: spare(plan, elsewhere, 'not the path that was named') };
  } catch (error) {
    work.signal.throwIfAborted();
    return { plan: { candidates: [], estimatedBytes: 0 }, problem: messageOf(error) };
  }
}

const gainOf = (candidate: Candidate): number => candidate.freeableBytes ?? candidate.bytes;

/** Keeps whatever a plan need not remove to free `wantedBytes`. The largest go first, so that the fewest do. */
export function stopAt(plan: Plan, wantedBytes: number): Plan {
  let gained = 0;
  const unneeded = removals(plan)
    .sort((a, b) => gainOf(b) - gainOf(a))
    .filter((candidate) => {
      if (Math.min(gained, plan.estimatedBytes) >= wantedBytes) return true;
      gained += gainOf(candidate);
      return false;
    });
  return spare(plan, unneeded, 'not needed to reach the target');
}

function spare(plan: Plan, those: Candidate[], reason: string): Plan {
  if (those.length === 0) return plan;
  const spared = new Set(those);
  const candidates = plan.candidates.map((each) => (spared.has(each) ? { ...each, ...keep(reason) } : each));
  const gained = removals({ ...plan, candidates }).reduce((sum, candidate) => sum + gainOf(candidate), 0);
  return { ...plan, candidates, estimatedBytes: Math.min(gained, plan.estimatedBytes) };
}

export function hasWork({ items }: KindTotal): boolean {
  return items > 0;
}

/** A cleaner that fails does not stop the next. */
export async function applyReclaim(kinds: Kind[], plan: ReclaimPlan, work: Work): Promise<ReclaimReceipt> {
  const freed = measureRemoval(work.settings.root);
  const receipts: Receipt[] = [];
  const steps: ReclaimReceipt['steps'] = [];
  for (const kind of kinds) {
    const step = plan.steps.find(({ name }) => name === kind.name);
    if (!step || !hasWork(step)) continue;
    const receipt = await tryApply(kind, step.plan, work);
    const { done, freedBytes, releasedBytes } = receipt;
    receipts.push(receipt);
    steps.push({ name: kind.name, summary: kind.summary, removed: totalItems(done), freedBytes, releasedBytes });
  }
  const cleared = steps.filter(({ removed }) => removed > 0).sort((a, b) => b.releasedBytes - a.releasedBytes);
  return {
    done: receipts.flatMap(({ done }) => done),
    skipped: receipts.flatMap(({ skipped }) => skipped),
    failed: receipts.flatMap(({ failed }) => failed),
    freedBytes: await freed(),
    releasedBytes: steps.reduce((sum, step) => sum + step.releasedBytes, 0),
    steps,
    cleared: cleared.map(({ name }) => name),
  };
}

async function tryApply(kind: Kind, plan: Plan, work: Work): Promise<Receipt> {
  try {
    work.signal.throwIfAborted();
    return await kind.apply(plan, work);
  } catch (error) {
    const [list, reason] = work.signal.aborted ? ['skipped', 'cancelled'] : ['failed', messageOf(error)];
    const left = removals(plan).map(({ name, bytes, items }) => ({ name, bytes, items, reason }));
    return { done: [], skipped: [], failed: [], freedBytes: 0, releasedBytes: 0, [list]: left };
  }
}
