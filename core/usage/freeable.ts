/** What `reclaim` could free on one filesystem, by the row that `disk` shows it in. */
import { realpathSync } from 'node:fs';
import { basename, dirname, join, relative } from 'node:path';
import type { Resource } from '../advisor/warning.js';
import { withDeadline } from '../async.js';
import { type Plan, removals, totalBytes, totalItems } from '../cleaner.js';
import type { Kind } from '../cleaners/leftovers.js';
import { trashFolder } from '../history/trash/folders.js';
import type { Disk } from '../system/disk.js';
import { measure } from '../system/measure.js';
import { sharesFilesystem } from '../system/mounts.js';
import { isWithin } from '../system/paths.js';
import type { Work } from '../work.js';
import { type Homes, homeOf } from './homes.js';
import { findLowerLimit } from './lower-limits.js';
import { HISTORY, OUTSIDE, rowAt, rowOfKind, TRASH, WAL } from './rows.js';

/** What clearing one kind would free. */
export interface Fix extends Pick<Kind, 'name' | 'summary' | 'tier' | 'onlyByName'> {
  bytes: number;
  /** The files or folders that go. */
  items: number;
  /** Those bytes, by row. */
  rows: Record<string, number>;
  /** The option that lowers its usual limit, and the value. */
  args?: string[];
}

export interface Freeable {
  fixes: Fix[];
  /** The summaries of the kinds whose plan failed or ran out of time. */
  unknown: string[];
  /** The names of those that ran out of time. */
  late: string[];
  /** The stores whose search index holds deleted text. */
  deletedText: { canGo: boolean }[];
}

/** All kinds are planned side by side, so that a slow one takes no time from a quick one. */
export async function findFreeable(kinds: Kind[], work: Work, homes: Homes, deadlineMs: number): Promise<Freeable> {
  work.progress({ step: 'Checking what can be freed' });
  const deletedText: Freeable['deletedText'] = [];
  const plans = await Promise.allSettled(
    kinds.map(async ({ name, summary, tier, onlyByName, outline }): Promise<Fix> => {
      const planned = await withDeadline(
        // A signal of its own, as Node warns of more than ten listeners on one.
        AbortSignal.any([work.signal]),
        (signal) => outline({ ...work, signal, progress() {} }, {}),
        deadlineMs,
      );
      for (const each of planned.candidates) {
        if ('hasDeletedText' in each && each.hasDeletedText && sharesFilesystem(homes.base, each.name))
          deletedText.push({ canGo: each.verdict === 'remove' });
      }
      const rows = await byRow(planned, rowOfKind(name), homes, trashFolder(work.settings));
      const bytes = [...rows.values()].reduce((sum, more) => sum + more, 0);
      return {
        name,
        summary,
        tier,
        onlyByName,
        bytes,
        items: rows.size > 0 ? totalItems(removals(planned)) : 0,
        rows: Object.fromEntries(rows),
      };
    }),
  );
  work.signal.throwIfAborted();
  const isLate = (plan?: PromiseSettledResult<Fix>): boolean =>
    plan?.status === 'rejected' && plan.reason?.name === 'TimeoutError';
  return {
    deletedText,
    late: kinds.filter((_, index) => isLate(plans[index])).map(({ name }) => name),
    fixes: plans.flatMap((plan) => (plan.status === 'fulfilled' && plan.value.items > 0 ? [plan.value] : [])),
    unknown: kinds.filter((_, index) => plans[index]?.status === 'rejected').map(({ summary }) => summary),
  };
}

/** What kinds that give little as they are would give under a lower limit. One that runs out of time is left out. */
export async function findLowerFixes(
  kinds: Kind[],
  { fixes, late }: Freeable,
  disk: Disk,
  work: Work,
  deadlineMs: number,
): Promise<Fix[]> {
  const found = await Promise.allSettled(
    kinds
      .filter(({ name }) => !late.includes(name))
      .map((kind) => {
        const { items = 0, bytes: estimatedBytes = 0 } = fixes.find(({ name }) => name === kind.name) ?? {};
        return withDeadline(
          AbortSignal.any([work.signal]),
          (signal) => findLowerLimit(kind, { items, estimatedBytes }, { disk }, { ...work, signal, progress() {} }),
          deadlineMs,
        );
      }),
  );
  work.signal.throwIfAborted();
  return found.flatMap((result) => {
    if (result.status === 'rejected' || !result.value) return [];
    const { name, summary, tier, onlyByName, items, estimatedBytes: bytes, args } = result.value;
    return { name, summary, tier, onlyByName, items, bytes, args, rows: { [rowOfKind(name)]: bytes } };
  });
}

async function byRow(plan: Plan, ownRow: string, homes: Homes, trashDir: string): Promise<Map<string, number>> {
  const items = removals(plan);
  // Candidates may share hard links, so only the plan's own total is what would be freed.
  const scale = plan.estimatedBytes / (totalBytes(items) || 1);
  // Freeing space on another filesystem is no help here.
  const folders = new Map(
    [...new Set(items.map((item) => dirname(item.name)))].map((path) => [
      path,
      sharesFilesystem(homes.base, path) && realpathSync(path),
    ]),
  );
  const sums = new Map<string, number>();
  const add = (row: string, bytes: number): void => {
    sums.set(row, (sums.get(row) ?? 0) + bytes * scale);
  };
  for (const { name, bytes } of items) {
    const folder = folders.get(dirname(name));
    if (!folder) continue;
    const [path, home] = [join(folder, basename(name)), homeOf(homes, folder)];
    const row = isWithin(trashDir, name) ? TRASH : home ? (rowAt(relative(home, path)) ?? ownRow) : OUTSIDE;
    // A store's estimate includes its WAL, which is no history that can go.
    const walBytes = row === HISTORY ? Math.min(bytes, (await measure([`${path}-wal`])).together.bytes) : 0;
    if (walBytes > 0) add(WAL, walBytes);
    add(row, bytes - walBytes);
  }
  return new Map([...sums].map(([row, bytes]) => [row, Math.round(bytes)]));
}

/** The kind to clear first. `bytes` is absent if that is not known, or is not what is short. */
export interface BestFix {
  name: string;
  bytes?: number;
  args?: string[];
}

/** The fix that frees most for least loss, if it is worth a tap. One for the culprit's row may also stop the growth. */
export function bestFix(
  { fixes, late }: Pick<Freeable, 'fixes' | 'late'>,
  { disk, resource, culprit }: { disk: Disk; resource: Resource; culprit?: { row: string; bytes: number } },
): BestFix | undefined {
  const amount = (fix: Fix): number => (resource === 'bytes' ? fix.bytes : fix.name === 'logs' ? 0 : fix.items);
  const worth = (fix: Fix): number => {
    const relevance = culprit && Object.hasOwn(fix.rows, culprit.row) ? 3 : 1;
    return amount(fix) * relevance * (fix.tier === 1 ? 2 : fix.onlyByName ? 0.1 : 1) * (fix.args ? 0.25 : 1);
  };
  const least = resource === 'bytes' ? Math.max(1, Math.min(disk.freeBytes, disk.usedBytes) / 50) : 1;
  const [best] = fixes.filter((fix) => amount(fix) >= least).sort((a, b) => worth(b) - worth(a));
  // A million dumps are both the culprit and too many to size in time.
  const unsized = late.find(
    (name) => rowOfKind(name) === culprit?.row && culprit.row !== HISTORY && culprit.row !== TRASH,
  );
  if (unsized && (culprit?.bytes ?? 0) >= (best?.bytes ?? 0)) return { name: unsized };
  return best && { name: best.name, bytes: resource === 'bytes' ? best.bytes : undefined, args: best.args };
}
