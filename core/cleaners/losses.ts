/** Signs that a store lost conversations. What was written before such a sign may be all that is left of them. */
import { lstatSync } from 'node:fs';
import { onDisk } from '../system/tree.js';
import { DAY } from '../units.js';
import { usualAge } from './ages.js';
import { listIn, type PlaceRule } from './places.js';
import { keep } from './sweep.js';

/** Hermes sets a store aside as `zeroed`, `notadb`, `malformed-backup` or `retired-wal`. People choose their own names. */
const SET_ASIDE = /^state(\.db.|.+\.db$)/;
const ROUTINE = /(-wal|-shm|-journal|\.lock|\.json)$|\.pre-update-emergency-/;
const STAMP = /(\d{4})-?(\d\d)-?(\d\d)[-_T](\d\d)-?(\d\d)-?(\d\d)/;
const DUMP = /^request_dump_(.+)_(\d{8}_\d{6})_\d+\.json$/s;

export interface Loss {
  /** The file that was set aside. */
  name: string;
  /** When it was last written. The loss was no earlier. */
  writtenAt: number;
  setAsideAt: number;
}

/** Oldest first. */
export function lossesIn(home: string): Loss[] {
  return [...listIn(home, { name: 'state*', type: 'any' })]
    .filter(({ name }) => SET_ASIDE.test(name) && !ROUTINE.test(name))
    .map(({ name, path, entry: { modifiedAt } }) => ({
      name,
      writtenAt: modifiedAt,
      // Renaming a file changes only its ctime.
      setAsideAt: Math.max(modifiedAt, timeIn(name) || lstatSync(onDisk(path)).ctimeMs),
    }))
    .sort((a, b) => a.setAsideAt - b.setAsideAt);
}

/** NaN if the name has none. */
function timeIn(name: string): number {
  const [, year, month, day, ...time] = STAMP.exec(name) ?? [];
  return Date.parse(`${year}-${month}-${day}T${time.join(':')}`);
}

/** A dump holds its conversation up to the failed request. So each session's last one before a loss stays. */
export const oldDumps: PlaceRule = async (folder) => {
  const byItsAge = await usualAge(DAY)(folder);
  const losses = lossesIn(folder.profile.home);
  if (losses.length === 0) return byItsAge;
  const last = new Map<string, { name: string; loss: Loss }>();
  for (const { name } of folder.list()) {
    const [, session, stamp = ''] = DUMP.exec(name) ?? [];
    const dumpedAt = timeIn(stamp);
    const loss = losses.find(({ setAsideAt }) => dumpedAt <= setAsideAt);
    const key = `${session}/${loss?.name}`;
    if (loss && name > (last.get(key)?.name ?? '')) last.set(key, { name, loss });
  }
  const staying = new Map([...last.values()].map(({ name, loss }) => [name, keep(mayBeOnlyCopy(loss))]));
  return (found) => staying.get(found.name) ?? byItsAge(found);
};

export function mayBeOnlyCopy({ name }: Loss): string {
  return `it may be the only copy, since the database was set aside as ${name}`;
}
