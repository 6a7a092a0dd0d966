import { realpathSync } from 'node:fs';
import { basename, dirname, join, relative } from 'node:path';
import type { Cleaner } from '../cleaner.js';
import { type Plan, removals, totalBytes } from '../cleaner.js';
import { isWithin } from '../system/paths.js';
import { SECOND } from '../units.js';
import type { Work } from '../work.js';
import { locateHomes, sharesFilesystem } from './homes.js';
import { kindOf, OUTSIDE } from './kinds.js';

const PLAN_DEADLINE_MS = 20 * SECOND;

/** Bytes that one cleaner's plan would free from one consumer. */
export interface Share {
  consumer: string;
  tier: Cleaner['tier'];
  bytes: number;
}

export interface Giveback {
  shares: Share[];
  /** The summaries of the cleaners whose plan failed or ran out of time. */
  unknown: string[];
}

/** What the cleaners could free on the root's filesystem. */
export async function giveback(cleaners: Cleaner[], work: Work): Promise<Giveback> {
  const found: Giveback = { shares: [], unknown: [] };
  for (const cleaner of cleaners) {
    work.progress({ step: `Checking ${cleaner.summary}` });
    const signal = AbortSignal.any([work.signal, AbortSignal.timeout(PLAN_DEADLINE_MS)]);
    try {
      const plan = await (cleaner.outline ?? cleaner.plan)({ ...work, signal, progress() {} }, {});
      signal.throwIfAborted();
      for (const [consumer, bytes] of byConsumer(plan, work.settings.root)) {
        found.shares.push({ consumer, tier: cleaner.tier, bytes: Math.round(bytes) });
      }
    } catch {
      work.signal.throwIfAborted();
      found.unknown.push(cleaner.summary);
    }
  }
  return found;
}

function byConsumer(plan: Plan, root: string): Map<string, number> {
  const homes = locateHomes(root).here.sort((a, b) => b.length - a.length);
  const items = removals(plan);
  // Candidates may share hard links, so only the plan's own total is what would be freed.
  const scale = plan.estimatedBytes / (totalBytes(items) || 1);
  const folders = new Map(
    [...new Set(items.map((item) => dirname(item.name)))].map((path) => [path, onDisk(root, path)]),
  );
  const sums = new Map<string, number>();
  for (const item of items) {
    const folder = folders.get(dirname(item.name));
    if (!folder) continue;
    const home = homes.find((each) => isWithin(each, folder));
    const consumer = home ? kindOf(relative(home, join(folder, basename(item.name)))) : OUTSIDE;
    sums.set(consumer, (sums.get(consumer) ?? 0) + item.bytes * scale);
  }
  return sums;
}

/** A folder's real path, if it is on the root's filesystem. Freeing space on another is no help here. */
function onDisk(root: string, folder: string): string | undefined {
  return sharesFilesystem(root, folder) ? realpathSync(folder) : undefined;
}
