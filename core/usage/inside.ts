/** A closer look at one place in the data root: what a folder holds, and what a log keeps saying. */
import { lstatSync, realpathSync } from 'node:fs';
import { relative, resolve } from 'node:path';
import { peek } from '../cleaners/listing.js';
import { attempt, UsageError, unlessMissing } from '../errors.js';
import { isFolder } from '../system/folder.js';
import { isWithin } from '../system/paths.js';
import { entriesIn, onDisk, yieldIfDue } from '../system/tree.js';
import { visitTree } from '../system/walk.js';
import { KiB } from '../units.js';
import type { Work } from '../work.js';
import { locateHomes, pathFromRoot } from './homes.js';

export interface Held {
  /** From the root. */
  path: string;
  bytes: number;
  files: number;
  isFolder: boolean;
}

const LOG_END_BYTES = 256 * KiB;

/** The real path of a place that was typed. A link may lead to a profile's home, and nowhere else outside the root. */
function placeAt(root: string, typed: string): string {
  const given = resolve(root, typed);
  const real = isWithin(root, given) ? unlessMissing(() => realpathSync(given)) : undefined;
  if (real && (isWithin(root, real) || pathFromRoot(locateHomes(root, real), real) !== undefined)) return real;
  throw new UsageError('--path takes a folder or a file that is inside the data root, such as workspace.');
}

/** A place, and the `most` largest things directly in it. */
export async function lookInside(work: Work, typed: string, most: number): Promise<Held & { largest: Held[] }> {
  const { root } = work.settings;
  const [real, path] = [placeAt(root, typed), relative(root, resolve(root, typed))];
  const stat = lstatSync(real);
  if (!stat.isDirectory()) return { path, bytes: stat.blocks * 512, files: 1, isFolder: false, largest: [] };
  const all = { path, bytes: 0, files: 0, isFolder: true };
  let largest: Held[] = [];
  const cut = (): Held[] => largest.sort((a, b) => b.bytes - a.bytes).slice(0, most);
  for (const found of entriesIn(real)) {
    await yieldIfDue(work.signal);
    if (!found) continue;
    const own = {
      path: `${path && `${path}/`}${onDisk(found.name)}`,
      bytes: 0,
      files: 0,
      isFolder: isFolder(found.entry),
    };
    const add = ({ entry }: typeof found): void => {
      for (const sum of [own, all])
        [sum.bytes, sum.files] = [sum.bytes + entry.bytes, sum.files + Number(!isFolder(entry))];
    };
    if (own.isFolder) await visitTree(found.path, add, { signal: work.signal });
    else add(found);
    if (largest.push(own) > 100 * most) largest = cut();
  }
  return { ...all, largest: cut() };
}

/** Among a log's last lines, those that differ only in their numbers count as one. Undefined if none repeats. */
export function mostRepeatedLine(root: string, path: string): { line: string; times: number; of: number } | undefined {
  const real = /(^|\/)logs\/.*\.log(\.\d+)?$/.test(path) ? attempt(() => placeAt(root, path)) : undefined;
  const stat = real ? lstatSync(real) : undefined;
  if (!real || !stat?.isFile()) return undefined;
  const text = attempt(() => peek(real, Math.max(0, stat.size - LOG_END_BYTES), stat.size).toString()) ?? '';
  const lines = text.split(/[\r\n]+/).filter((line) => /\p{L}/u.test(line));
  const alike = new Map<string, { line: string; times: number }>();
  for (const line of lines) {
    const key = line.replace(/[\da-f]*\d[\da-f]*/gi, '');
    alike.set(key, { line, times: 1 + (alike.get(key)?.times ?? 0) });
  }
  // Of a traceback's lines, which repeat together, the last names the error.
  const [top] = [...alike.values()].reverse().sort((a, b) => Math.round((b.times - a.times) / 3));
  return top && top.times > 1 ? { ...top, of: lines.length } : undefined;
}
