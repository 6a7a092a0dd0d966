/** Tells what is growing: from the watcher's readings, from when files were written, and by looking twice. */
import { existsSync, statSync } from 'node:fs';
import { basename, dirname, join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import type { Snapshot } from '../advisor/history.js';
import type { Disk } from '../system/disk.js';
import { folderReader, fromRaw, isFolder, toRaw } from '../system/folder.js';
import { type Visitor, walker } from '../system/walk.js';
import { HOUR, KiB, MiB, SECOND } from '../units.js';
import type { Sample } from '../work.js';
import type { Spot } from './sizes.js';

const MAX_WATCHED = 5;
const WATCH_MS = 600;
const LOOK_MS = 60;
const RECHECK_MS = 250;
/** A log in ordinary use changes by less than this between two looks. */
const SETTLED_BYTES = 64 * KiB;

/** A loss of free space within the last hour. */
export interface Fall {
  since: number;
  bytes: number;
}

/** The fall that led to the present reading, if it is large enough to need explaining. */
export function recentFall(samples: Sample[], { freeBytes, usedBytes }: Disk, now: number): Fall | undefined {
  const recent = samples.filter(({ at }) => at < now && now - at <= HOUR);
  const bytes = Math.max(...recent.map((sample) => sample.freeBytes)) - freeBytes;
  if (bytes < Math.max(freeBytes / 10, usedBytes / 200, MiB)) return undefined;
  const start = recent.findLast((sample) => sample.freeBytes - freeBytes >= 0.95 * bytes);
  return start && { since: start.at, bytes };
}

/** The snapshot nearest to that age. One under an hour old shows nothing yet. */
export function snapshotFrom(snapshots: Snapshot[], ageMs: number, now: number): Snapshot | undefined {
  const distance = (snapshot: Snapshot): number => Math.abs(now - ageMs - snapshot.at);
  return snapshots.filter((snapshot) => now - snapshot.at >= HOUR).sort((a, b) => distance(a) - distance(b))[0];
}

/** Looks twice at the largest spots that were written after `since`. Gives bytes a second, for those that grew. */
export async function watchGrowth(spots: Spot[], since: number, signal: AbortSignal): Promise<Map<string, number>> {
  const busy = spots.filter((spot) => spot.modifiedAt > since).sort((a, b) => b.newBytes - a.newBytes);
  const firstLooks: { path: string; at: number; bytes: number }[] = [];
  for (const { path } of busy.slice(0, MAX_WATCHED)) {
    const [at, bytes] = [performance.now(), await sizeOf(path, LOOK_MS)];
    if (bytes !== undefined) firstLooks.push({ path, at, bytes });
  }
  if (firstLooks.length > 0) await sleep(WATCH_MS, undefined, { signal });
  const rates = new Map<string, number>();
  for (const { path, at, bytes } of firstLooks) {
    const [seconds, grew] = [(performance.now() - at) / SECOND, ((await sizeOf(path, 2 * LOOK_MS)) ?? 0) - bytes];
    if (grew >= SETTLED_BYTES) rates.set(path, Math.round(grew / seconds));
  }
  return rates;
}

/** What an alert blamed. The path is absolute, and its last name has a `*` if it stands for look-alikes. */
export interface Culprit {
  path: string;
  bytes: number;
}

/**
 * Sizes a culprit again. It has settled once two looks in a row agree, so one that was just cut has not yet.
 * One that is too large for a quick look counts as settled.
 */
export async function recheck({ path, bytes: before }: Culprit): Promise<{ culprit: Culprit; settled: boolean }> {
  const bytes = (await sizeOf(path, RECHECK_MS)) ?? before;
  return { culprit: { path, bytes }, settled: Math.abs(bytes - before) < SETTLED_BYTES };
}

/** Undefined if that takes longer than `ms`, and 0 for what is gone. Only its change matters, so hard links count twice. */
async function sizeOf(path: string, ms: number): Promise<number | undefined> {
  const deadline = performance.now() + ms;
  let bytes = 0;
  const adder: Visitor = {
    visit(entry) {
      bytes += entry.bytes;
      return undefined;
    },
  };
  try {
    if (/^\/proc\/\d+\/fd\//.test(path)) return statSync(path).blocks * 512;
    const [start = '', ending] = toRaw(basename(path)).split('*');
    const starts: [string, Visitor][] = [];
    if (ending === undefined || existsSync(path)) starts.push([path, adder]);
    else {
      for (const entry of folderReader()(toRaw(dirname(path)))) {
        if (performance.now() > deadline) return undefined;
        if (!entry?.name.startsWith(start) || !entry.name.endsWith(ending)) continue;
        if (isFolder(entry)) starts.push([join(dirname(path), fromRaw(entry.name)), adder]);
        else bytes += entry.bytes;
      }
    }
    return (await walker({ deadline })(starts)).partial ? undefined : bytes;
  } catch {
    return 0;
  }
}
