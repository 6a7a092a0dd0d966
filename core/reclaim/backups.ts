/** Thins the backups and snapshots that Hermes takes before each update. Those that the user made are never listed. */
import { lstatSync } from 'node:fs';
import { join } from 'node:path';
import type { Limits } from '../cleaner.js';
import { unlessMissing } from '../errors.js';
import type { Work } from '../work.js';
import { damagedCopies, isWholeStore } from './damaged.js';
import { leafCleaner } from './leaves.js';
import { filesIn, foldersIn, oldestFirst, peek, STAMP } from './listing.js';
import { type Judged, keep, surplus } from './sweep.js';

const ZIP = new RegExp(String.raw`^pre-update-${STAMP}\.zip$`);
const SNAPSHOT = new RegExp(String.raw`^${STAMP}-pre-update(-\d+)?$`);
const ZIP_END = { mark: 'PK\x05\x06', bytes: 22 };

export const backupsCleaner = leafCleaner({
  name: 'backups',
  summary: 'surplus pre-update backups',
  tier: 2,
  folder: '',
  judge(home, work, limits) {
    const damagedAt = damagedCopies(home).reduce((first, copy) => Math.min(first, lstatSync(copy).mtimeMs), Infinity);
    return [
      ...thin(filesIn(join(home, 'backups'), ZIP), zipBytes, damagedAt, work, limits),
      ...thin(foldersIn(join(home, 'state-snapshots'), SNAPSHOT), storeBytes, damagedAt, work, limits),
    ];
  },
});

/** `restorable` gives the bytes that a backup could bring back: none, if it is incomplete. */
function thin(
  series: string[],
  restorable: (path: string) => number,
  damagedAt: number,
  work: Work,
  limits: Limits,
): Judged[] {
  const all = oldestFirst(series);
  const whole = all.filter((path) => restorable(path) > 0);
  // An interrupted zip is closed properly, and a backup from after a loss is complete. Only their size gives them away.
  const newestBytes = Math.max(0, ...whole.slice(-1).map(restorable));
  const fuller = whole.findLast((path) => restorable(path) > 2 * newestBytes);
  // A later backup may hold only the damaged store.
  const sound = whole.findLast((path) => lstatSync(path).mtimeMs < damagedAt);
  return all.map((name) => {
    if (name === all.at(-1)) return { name, ...keep('the newest') };
    if (name === whole.at(-1)) return { name, ...keep('the newest that is complete') };
    if (name === fuller) return { name, ...keep('it holds over twice as much as the newest') };
    if (name === sound) return { name, ...keep('the last from before the database was damaged') };
    return { name, ...surplus(name, 'a newer one is kept', work, limits) };
  });
}

/** A zip that was written as the disk filled lacks its closing record, and cannot be restored. */
function zipBytes(path: string): number {
  const { size } = lstatSync(path);
  const end = peek(path, Math.max(0, size - ZIP_END.bytes), size).toString('latin1');
  return end.startsWith(ZIP_END.mark) ? size : 0;
}

/** Hermes leaves a large or unreadable store out of a snapshot, so an older one may have the only copy. */
function storeBytes(snapshot: string): number {
  const store = join(snapshot, 'state.db');
  return unlessMissing(() => isWholeStore(store)) ? lstatSync(store).size : 0;
}
