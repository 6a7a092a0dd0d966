import { type Forecast, forecast } from '../advisor/forecast.js';
import { type History, remember, type Sample, type Snapshot } from '../advisor/history.js';
import type { Cleaner } from '../cleaner.js';
import { totalBytes } from '../cleaner.js';
import { type Disk, readDisk } from '../system/disk.js';
import { DAY, HOUR } from '../units.js';
import type { Work } from '../work.js';
import { giveback, type Share } from './giveback.js';
import { type Detour, mountPointOf } from './homes.js';
import { OUTSIDE } from './kinds.js';
import { type Consumer, scan } from './scan.js';

/** How many consumers are named, by bytes and again by files. It bounds a snapshot. */
const MAX_NAMED = 40;

export interface Row extends Consumer {
  /** At most what `reclaim` could free of it. Absent if no cleaner was asked. */
  freeableBytes?: number;
  /** The change since `Usage.comparedWith`. */
  grewBytes?: number;
}

/** All that is known of the root's filesystem. Plain JSON. */
export interface Usage extends Forecast {
  at: number;
  disk: Disk;
  mountPoint: string;
  /** How far back the readings of free space go. */
  watchedMs: number;
  hermesBytes: number;
  /** Largest first. A long tail of small ones is in `hermesBytes` only. */
  consumers: Row[];
  /** What is in use and was not found under Hermes, the filesystem's own records included. */
  outside: Row;
  /** What the cleaners' plans would free: by default, and on request. Absent if none was asked. */
  reclaim?: { safeBytes: number; optionalBytes: number; unknown: string[] };
  /** When the snapshot that growth is measured from was taken. */
  comparedWith?: number;
  unreadable: number;
  detours: Detour[];
  snapshot: Snapshot;
}

/** Scans the root. With `cleaners`, it also asks each for its plan. */
export async function survey(work: Work, history: History, cleaners?: Cleaner[]): Promise<Usage> {
  const { root } = work.settings;
  const found = await scan(root, work.signal, (done) => work.progress({ step: 'Counting files', done }));
  const [disk, at] = [readDisk(root), work.now()];
  const plans = cleaners && (await giveback(cleaners, work));
  const samples = samplesUpTo(history, disk, at);
  const before = yesterday(history.snapshots, at);
  const sizesBefore = new Map(Object.entries(before?.bytes ?? {}));

  const planned = (wanted: (share: Share) => boolean): number => totalBytes(plans?.shares.filter(wanted) ?? []);
  const rowOf = (consumer: Consumer): Row => ({
    ...consumer,
    ...(plans && {
      freeableBytes: Math.min(
        consumer.bytes,
        planned((share) => share.consumer === consumer.name),
      ),
    }),
    ...(before && { grewBytes: consumer.bytes - (sizesBefore.get(consumer.name) ?? 0) }),
  });

  const hermesBytes = totalBytes(found.consumers);
  const hermesFiles = found.consumers.reduce((sum, consumer) => sum + consumer.files, 0);
  const consumers = leading(found.consumers).map(rowOf);
  // Clones and snapshots share blocks, so Hermes's files can add up to more than the disk has in use.
  const outside = rowOf({
    name: OUTSIDE,
    bytes: Math.max(0, disk.usedBytes - hermesBytes),
    files: Math.max(0, disk.totalInodes - disk.freeInodes - hermesFiles),
  });
  return {
    at,
    disk,
    mountPoint: mountPointOf(root),
    watchedMs: at - (samples[0]?.at ?? at),
    ...forecast(samples, at),
    hermesBytes,
    consumers,
    outside,
    reclaim: plans && {
      safeBytes: planned((share) => share.tier === 1),
      optionalBytes: planned((share) => share.tier === 2),
      unknown: plans.unknown,
    },
    comparedWith: before?.at,
    unreadable: found.unreadable,
    detours: found.detours,
    snapshot: { at, bytes: Object.fromEntries([...consumers, outside].map((row) => [row.name, row.bytes])) },
  };
}

/** The watcher's readings, and this one. */
export function samplesUpTo(history: History, { freeBytes, freeInodes }: Disk, at: number): Sample[] {
  return remember(history.samples, { at, freeBytes, freeInodes });
}

function leading(largestFirst: Consumer[]): Consumer[] {
  const numerous = new Set(largestFirst.toSorted((a, b) => b.files - a.files).slice(0, MAX_NAMED));
  return largestFirst.filter((consumer, index) => index < MAX_NAMED || numerous.has(consumer));
}

/** The snapshot nearest to a day old. One under an hour old shows nothing yet. */
function yesterday(snapshots: Snapshot[], now: number): Snapshot | undefined {
  const distance = (snapshot: Snapshot): number => Math.abs(now - DAY - snapshot.at);
  return snapshots.filter((snapshot) => now - snapshot.at >= HOUR).sort((a, b) => distance(a) - distance(b))[0];
}
