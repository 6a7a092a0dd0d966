/** What `reclaim` could free on one filesystem, by the row that `disk` shows it in. */
import { realpathSync } from 'node:fs';
import { basename, dirname, join, relative } from 'node:path';
import { withDeadline } from '../async.js';
import { type Plan, removals, totalBytes } from '../cleaner.js';
import type { Kind } from '../cleaners/leftovers.js';
import { isWithin } from '../system/paths.js';
import { trashFolder } from '../trash/files.js';
import type { Work } from '../work.js';
import { type Homes, homeOf, sharesFilesystem } from './homes.js';
import { measure } from './measure.js';
import { HISTORY, OUTSIDE, rowAt, rowOfKind, TRASH, WAL } from './rows.js';

/** What clearing one kind would free. */
export interface Fix extends Pick<Kind, 'name' | 'summary' | 'tier' | 'onlyByName'> {
  bytes: number;
  /** Those bytes, by row. */
  rows: Record<string, number>;
}

export interface Freeable {
  fixes: Fix[];
  /** The summaries of the kinds whose plan failed or ran out of time. */
  unknown: string[];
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
        AbortSignal.any([work.signal]),
        (signal) => outline({ ...work, signal, progress() {} }, {}),
        deadlineMs,
      );
      for (const { name: path, reason, verdict } of name === 'optimize' ? planned.candidates : []) {
        if (reason.includes('search index') && sharesFilesystem(homes.base, path))
          deletedText.push({ canGo: verdict === 'remove' });
      }
      const rows = await byRow(planned, rowOfKind(name), homes, trashFolder(work.settings));
      const bytes = Object.values(rows).reduce((sum, more) => sum + more, 0);
      return { name, summary, tier, onlyByName, bytes, rows };
    }),
  );
  work.signal.throwIfAborted();
  return {
    deletedText,
    fixes: plans.flatMap((plan) => (plan.status === 'fulfilled' && plan.value.bytes > 0 ? [plan.value] : [])),
    unknown: kinds.filter((_, index) => plans[index]?.status === 'rejected').map(({ summary }) => summary),
  };
}

async function byRow(plan: Plan, ownRow: string, homes: Homes, trashDir: string): Promise<Fix['rows']> {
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
    if (bytes > 0) sums.set(row, (sums.get(row) ?? 0) + bytes * scale);
  };
  for (const { name, bytes } of items) {
    const folder = folders.get(dirname(name));
    if (!folder) continue;
    const [path, home] = [join(folder, basename(name)), homeOf(homes, folder)];
    const row = isWithin(trashDir, name) ? TRASH : home ? (rowAt(relative(home, path)) ?? ownRow) : OUTSIDE;
    // A store's estimate includes its WAL, which is no history that can go.
    const walBytes = row === HISTORY ? Math.min(bytes, (await measure([`${path}-wal`])).together.bytes) : 0;
    add(WAL, walBytes);
    add(row, bytes - walBytes);
  }
  return Object.fromEntries([...sums].map(([row, bytes]) => [row, Math.round(bytes)]));
}

/** The fix that frees most for least loss. One that touches the culprit's row may also stop the growth. */
export function bestFix(fixes: Fix[], culpritRow?: string): Fix | undefined {
  const worth = ({ bytes, tier, onlyByName, rows }: Fix): number =>
    (bytes + 2 * (new Map(Object.entries(rows)).get(culpritRow ?? '') ?? 0)) * (tier === 1 ? 2 : onlyByName ? 0.1 : 1);
  return fixes.toSorted((a, b) => worth(b) - worth(a))[0];
}
