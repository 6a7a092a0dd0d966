/** Empties the trash, or removes the files in it that are past an age. */
import { lstatSync, realpathSync } from 'node:fs';
import { basename, dirname } from 'node:path';
import { type Candidate, type Cleaner, covers, type Plan, type Receipt, removals, totalBytes } from '../../cleaner.js';
import { messageOf } from '../../errors.js';
import { listProfiles, unreadableProfiles } from '../../home/profiles.js';
import { measureRelease } from '../../system/freed.js';
import { fenceAround } from '../../system/remove.js';
import { formatDuration } from '../../units.js';
import type { RootSettings, Work } from '../../work.js';
import { prepareExpiry } from './expired.js';
import { filesIn, isUnfinished, keptSince, type TrashFile, undoFolder } from './files.js';
import { ownFolders, rootFolders } from './folders.js';

interface OwnedFile extends TrashFile {
  /** For one that has been deleted since, the name of its folder. */
  profile: string;
  /** It may hold the other half of a conversation that is in the store. */
  mustStay: boolean;
}

function allFiles(settings: RootSettings): OwnedFile[] {
  const real = (folders: string[]): string[] => folders.map((folder) => realpathSync(folder));
  const orphans = new Set(real(rootFolders(settings)));
  const owned = listProfiles(settings.root).flatMap((profile) => {
    const folders = real(ownFolders(settings, profile));
    for (const folder of folders) orphans.delete(folder);
    return filesIn(folders, undoFolder(profile)).map((file) => ({
      ...file,
      profile: profile.name,
      mustStay: isUnfinished(file),
    }));
  });
  // A profile that cannot be read may be the owner, and may keep its copies for longer.
  if (unreadableProfiles(settings.root).length > 0) return owned;
  const others = filesIn([...orphans]).map((file) => ({
    ...file,
    profile: basename(dirname(file.path)).split('.')[0] as string,
    mustStay: false,
  }));
  return [...owned, ...others];
}

const UNFINISHED = 'its job has not finished';

export const trashCleaner: Cleaner = {
  async plan({ settings, now }, { olderThanMs = Number.NEGATIVE_INFINITY, ...limits }): Promise<Plan> {
    const candidates = allFiles(settings).flatMap((file): Candidate[] => {
      const stat = lstatSync(file.path, { throwIfNoEntry: false });
      if (!stat || !covers(limits, file.profile)) return [];
      const item = { name: file.path, bytes: stat.blocks * 512 };
      if (file.mustStay) return [{ ...item, verdict: 'keep', reason: UNFINISHED }];
      const ageMs = now() - keptSince(file);
      if (!(ageMs >= olderThanMs)) return [{ ...item, verdict: 'keep', reason: 'it is too recent' }];
      return [{ ...item, verdict: 'remove', reason: `in the trash for ${formatDuration(Math.max(0, ageMs))}` }];
    });
    return { candidates, estimatedBytes: totalBytes(candidates.filter(({ verdict }) => verdict === 'remove')) };
  },

  async apply(plan: Plan, { settings, signal, now, progress }: Work): Promise<Receipt> {
    const freed = measureRelease(settings.root);
    const files = new Map(allFiles(settings).map((file) => [file.path, file]));
    const receipt: Pick<Receipt, 'done' | 'skipped' | 'failed'> = { done: [], skipped: [], failed: [] };
    for (const { name, bytes, reason } of removals(plan)) {
      progress({ step: 'Clearing the trash' });
      const file = files.get(name);
      if (!file || file.mustStay || signal.aborted) {
        receipt.skipped.push({ name, bytes, reason: !file ? 'it is gone' : file.mustStay ? UNFINISHED : 'cancelled' });
        continue;
      }
      try {
        const noteExpiry = prepareExpiry(file, now());
        // Release 0.1 kept a list of what was restored beside each file.
        await fenceAround(dirname(file.path)).remove(file.path, `${file.base}.restored`);
        noteExpiry();
        receipt.done.push({ name, bytes, reason });
      } catch (error) {
        receipt.failed.push({ name, bytes, reason: messageOf(error) });
      }
    }
    return { ...receipt, ...(await freed(totalBytes(receipt.done))) };
  },
};
