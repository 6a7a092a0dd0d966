/** Empties the trash, or removes the files in it that are past an age. */
import { existsSync, lstatSync, readdirSync, realpathSync } from 'node:fs';
import { join } from 'node:path';
import { type Candidate, type Cleaner, covers, type Plan, type Receipt, removals, totalBytes } from '../../cleaner.js';
import { messageOf, unlessMissing } from '../../errors.js';
import { measureRelease } from '../../system/freed.js';
import { fenceAround } from '../../system/remove.js';
import { formatDuration } from '../../units.js';
import type { RootSettings, Work } from '../../work.js';
import { filesIn, isUnfinished, marksPath, restoringPath, type TrashFile, trashFolder } from './files.js';

/** The files of every profile, also of one that has been deleted since. */
function allFiles(folder: string): (TrashFile & { profile: string })[] {
  return readdirSync(folder, { withFileTypes: true })
    .filter((entry) => entry.isDirectory())
    .flatMap(({ name }) => filesIn(join(folder, name)).map((file) => ({ ...file, profile: name })));
}

const UNFINISHED = 'its job has not finished';

/** It may hold the other half of a conversation that is in the store. */
function mustStay(file: TrashFile & { profile: string }, { root }: RootSettings): boolean {
  return isUnfinished(file) && (file.profile === 'default' || existsSync(join(root, 'profiles', file.profile)));
}

function realFolder(settings: RootSettings): string | undefined {
  return unlessMissing(() => realpathSync(trashFolder(settings)));
}

export const trashCleaner: Cleaner = {
  async plan({ settings, now }, { olderThanMs = Number.NEGATIVE_INFINITY, ...limits }): Promise<Plan> {
    const folder = realFolder(settings);
    const candidates = (folder ? allFiles(folder) : []).flatMap((file): Candidate[] => {
      const stat = lstatSync(file.path, { throwIfNoEntry: false });
      if (!stat || !covers(limits, file.profile)) return [];
      const item = { name: file.path, bytes: stat.blocks * 512 };
      if (mustStay(file, settings)) {
        return [{ ...item, verdict: 'keep', reason: UNFINISHED }];
      }
      const ageMs = now() - Math.max(file.trashedAt, stat.mtimeMs);
      if (!(ageMs >= olderThanMs)) return [{ ...item, verdict: 'keep', reason: 'it is too recent' }];
      return [{ ...item, verdict: 'remove', reason: `in the trash for ${formatDuration(Math.max(0, ageMs))}` }];
    });
    return { candidates, estimatedBytes: totalBytes(candidates.filter(({ verdict }) => verdict === 'remove')) };
  },

  async apply(plan: Plan, { settings, signal }: Work): Promise<Receipt> {
    const folder = realFolder(settings);
    const freed = measureRelease(settings.root);
    const files = new Map((folder ? allFiles(folder) : []).map((file) => [file.path, file]));
    const receipt: Pick<Receipt, 'done' | 'skipped' | 'failed'> = { done: [], skipped: [], failed: [] };
    for (const { name, bytes, reason } of removals(plan)) {
      const file = files.get(name);
      if (file && mustStay(file, settings)) {
        receipt.skipped.push({ name, bytes, reason: UNFINISHED });
        continue;
      }
      if (!folder || !file || signal.aborted) {
        receipt.skipped.push({ name, bytes, reason: file ? 'cancelled' : 'it is gone' });
        continue;
      }
      try {
        await fenceAround(folder).remove(file.path, marksPath(file), restoringPath(file));
        receipt.done.push({ name, bytes, reason });
      } catch (error) {
        receipt.failed.push({ name, bytes, reason: messageOf(error) });
      }
    }
    return { ...receipt, ...(await freed(totalBytes(receipt.done))) };
  },
};
