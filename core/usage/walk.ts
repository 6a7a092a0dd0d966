import { lstatSync, readdirSync, type Stats } from 'node:fs';
import { setImmediate as nextTurn } from 'node:timers/promises';
import { isMissing } from '../errors.js';

export type Entry = Pick<Stats, 'dev' | 'ino' | 'nlink' | 'blocks' | 'isDirectory'>;

/** Visits `path` and all under it, and gives the number of entries that could not be read. */
export async function walk(
  path: string,
  mounts: Set<string>,
  visit: (entry: Entry) => void,
  signal?: AbortSignal,
): Promise<number> {
  // Latin-1 carries any bytes unchanged, so names need not be UTF-8.
  const pending = [Buffer.from(path).toString('latin1')];
  let [seen, unreadable] = [0, 0];
  for (let next = pending.pop(); next !== undefined; next = pending.pop()) {
    const raw = Buffer.from(next, 'latin1');
    if (seen++ > 0 && mounts.has(raw.toString())) continue;
    try {
      const entry = lstatSync(raw);
      visit(entry);
      if (entry.isDirectory()) for (const name of readdirSync(raw, 'latin1')) pending.push(`${next}/${name}`);
    } catch (error) {
      if (!isMissing(error)) unreadable++;
    }
    if (seen % 4096 === 0) await nextTurn();
    signal?.throwIfAborted();
  }
  return unreadable;
}
