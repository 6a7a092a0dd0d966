import { type Plan, removals } from '../cleaner.js';
import { keep, type Sized } from './sweep.js';

const NOT_NEEDED = 'not needed to reach the target';

/** Keeps whatever a plan need not remove to free `wantedBytes`. The largest go first, so that the fewest do. */
export function stopAt<P extends Plan<Sized>>(plan: P, wantedBytes: number): P {
  const gain = (candidate: Sized): number => candidate.freeableBytes ?? candidate.bytes;
  const spared = new Set<Sized>();
  let gained = 0;
  for (const candidate of removals(plan).sort((a, b) => gain(b) - gain(a))) {
    if (Math.min(gained, plan.estimatedBytes) >= wantedBytes) spared.add(candidate);
    else gained += gain(candidate);
  }
  if (spared.size === 0) return plan;
  return {
    ...plan,
    candidates: plan.candidates.map((candidate) =>
      spared.has(candidate) ? { ...candidate, ...keep(NOT_NEEDED) } : candidate,
    ),
    estimatedBytes: Math.min(gained, plan.estimatedBytes),
  };
}
