/** One look at a filesystem: what fills it, what grows, and what could be freed. */
import { basename } from 'node:path';
import { type Forecast, forecast } from '../advisor/forecast.js';
import { type History, remember, type Snapshot } from '../advisor/history.js';
import { isShort, type Resource, scarcest } from '../advisor/warning.js';
import { totalBytes } from '../cleaner.js';
import { LEFTOVERS } from '../cleaners/leftovers.js';
import { trashFolder } from '../history/trash/folders.js';
import { type Disk, readDisk } from '../system/disk.js';
import { DAY, HOUR, SECOND } from '../units.js';
import type { Sample, Work } from '../work.js';
import type { Advice } from './advice.js';
import {
  findCulprit,
  type Named,
  type Scans,
  type Suspect,
  suspectsDeleted,
  suspectsInside,
  suspectsOf,
  suspectsOutside,
  unseen,
} from './culprit.js';
import { type BestFix, bestFix, type Fix, type Freeable, findFreeable, findLowerFixes } from './freeable.js';
import { type Culprit, recentFall, snapshotFrom } from './growth.js';
import { type Detour, type Homes, locateHomes, mountPointOf, pathFromRoot } from './homes.js';
import { deletedButOpen, scanOutside } from './outside.js';
import { OUTSIDE } from './rows.js';
import { type Scan, scan } from './scan.js';
import { largestFile, type Measure, type SizedPart } from './sizes.js';

/** How many rows are listed, by bytes and again by files, and how many spots a snapshot holds. */
const MAX_LISTED = 40;
const MAX_OUTSIDE_SPOTS = 8;
/** How long each step may take. Those of an alert are counted from its start, and leave time to look twice. */
const PATIENCE = { plansMs: 20 * SECOND, outsideMs: 5 * SECOND, glanceMs: SECOND };
const ALERT = { scanUntilMs: 2500, plansUntilMs: 4200, outsideUntilMs: 5600 };
/** A glance outside would not get through more files than this. */
const GLANCE_FILES = 50_000;

/** One kind of thing, summed over all profiles. */
export interface Consumer {
  name: string;
  bytes: number;
  files: number;
  /** Its largest file, by its path from the root. */
  largest?: { path: string; bytes: number };
  /** The spot that explains most of it. */
  main?: Named;
  /** At most what `reclaim` could free of it. Absent if no plan was asked for. */
  freeableBytes?: number;
  /** The change since `Usage.comparedWith`. */
  grewBytes?: number;
}

/** What the look outside Hermes found. */
export interface Beyond {
  /** Largest first. */
  spots: Named[];
  /** Time ran out. */
  partial: boolean;
  /** Paths that this user may not read. */
  unreadable: number;
  /** The programs that some of those belong to. */
  closed: Advice[];
  /** What is in use, and was found nowhere. */
  unseenBytes: number;
}

/** All that is known of one filesystem. Plain JSON. */
export interface Usage extends Forecast {
  at: number;
  disk: Disk;
  mountPoint: string;
  /** How far back the readings of free space go. */
  watchedMs: number;
  hermesBytes: number;
  /** Largest first. A long tail of small ones is in `hermesBytes` only. */
  consumers: Consumer[];
  /** What is in use and was not found under Hermes, the filesystem's own records included. */
  outside: Consumer;
  /** Absent if there was no look outside. */
  beyond?: Beyond;
  /** Whether paths outside Hermes are given. */
  showsOutside: boolean;
  /** Files that are deleted but still open. They count as outside Hermes, wherever they were. */
  deleted: Named[];
  /** What is short, or would be first. */
  resource: Resource;
  /** What grows, or else what is largest. Absent if that lies where it could not be seen. */
  culprit?: Named;
  /** What `reclaim` would free: by default, and on request. Absent if no plan was asked for. */
  reclaim?: Freeable & { safeBytes: number; optionalBytes: number; best?: BestFix };
  /** When the snapshot that growth is measured from was taken. */
  comparedWith?: number;
  /** Time ran out inside Hermes, so some of it counts as outside. */
  partial: boolean;
  unreadable: number;
  detours: Detour[];
  snapshot: Snapshot;
}

export interface SurveyOptions {
  /**
   * `sizes` only adds up what Hermes keeps. `usual` looks outside where that matters to the answer, and `all` always.
   * `alert` does all it can in under 7 seconds.
   */
  effort: 'sizes' | 'usual' | 'all' | 'alert';
  /** Whether paths outside Hermes may be shown. */
  private: boolean;
  /** A real path on the filesystem to look at, if that may not be the root's. */
  base?: string;
  resource?: Resource;
  /** How far back to compare sizes. A day if absent. */
  overMs?: number;
}

export interface DiskSurvey {
  usage: Usage;
  /** The watcher's readings, and this one. */
  samples: Sample[];
  /** The culprit by its real path, which is not for every reader. */
  culprit?: Culprit;
}

export async function surveyDisk(work: Work, history: History, options: SurveyOptions): Promise<DiskSurvey> {
  const { effort, base = work.settings.root } = options;
  const { signal } = work;
  const [started, startedAt] = [performance.now(), work.now()];
  const homes = locateHomes(work.settings.root, base);
  // Snapshots are of the root's filesystem.
  const before = snapshotFrom(homes.here.has(homes.root) ? history.snapshots : [], options.overMs ?? DAY, startedAt);
  const fall = recentFall(history.samples, readDisk(base), startedAt);
  const since = fall?.since ?? before?.at ?? startedAt - HOUR;

  const inside = await scan(homes, {
    since,
    signal,
    trashDir: trashFolder(work.settings),
    deadline: effort === 'alert' ? started + ALERT.scanUntilMs : undefined,
    onProgress: (done) => work.progress({ step: 'Counting files', done }),
  });
  const [disk, at, mountPoint] = [readDisk(base), work.now(), mountPointOf(base)];
  const samples = remember(history.samples, { at, freeBytes: disk.freeBytes, freeInodes: disk.freeInodes });
  const outlook = forecast(samples, at);
  const filling = (outlook.bytesFullInMs ?? Infinity) <= DAY;
  const resource = options.resource ?? scarcest(disk);

  const plansUntil = effort === 'alert' ? started + ALERT.plansUntilMs : performance.now() + PATIENCE.plansMs;
  const plansMs = (): number => Math.max(0, plansUntil - performance.now());
  const freeable = effort === 'sizes' ? undefined : await findFreeable(LEFTOVERS, work, homes, plansMs());
  // As `reclaim` does, which clears only the root's filesystem.
  const triesLower = freeable && (isShort(disk) || scarcest(disk) === 'inodes') && homes.here.has(homes.root);
  const lower = triesLower ? await findLowerFixes(LEFTOVERS, freeable, disk, work, plansMs()) : [];
  const most = freeable?.fixes.filter((fix) => !lower.some(({ name }) => name === fix.name)).concat(lower);
  const rows = rowsOf(inside, homes, disk, before, most);
  const { consumers, outside } = rows;

  const pressing = filling || fall !== undefined || isShort(disk) || resource === 'inodes';
  const matters =
    resource === 'inodes' || outside.bytes >= Math.min(disk.usedBytes / 20, (fall?.bytes ?? Infinity) / 2);
  const outsideMs = {
    sizes: 0,
    usual: !matters ? 0 : pressing ? PATIENCE.outsideMs : outside.files <= GLANCE_FILES ? PATIENCE.glanceMs : 0,
    all: PATIENCE.outsideMs,
    alert: matters ? started + ALERT.outsideUntilMs - performance.now() : 0,
  }[effort];
  if (outsideMs > 0) work.progress({ step: 'Looking outside Hermes' });
  const limits = { signal, deadline: performance.now() + outsideMs, leaveOut: inside.covered };
  const seen: Scans = {
    homes,
    inside,
    showsOutside: options.private,
    deleted: effort === 'sizes' ? [] : deletedButOpen(base, since),
    beyond: outsideMs > 0 ? await scanOutside(mountPoint, since, limits) : undefined,
  };

  const evidence = { disk, filling, fall, before, startedAt, consumers, outside, signal };
  const culprit = effort === 'sizes' ? undefined : await findCulprit(seen, resource, evidence);
  const usage: Usage = {
    at,
    disk,
    mountPoint,
    watchedMs: at - (samples[0]?.at ?? at),
    ...outlook,
    ...rows,
    ...outsideOf(seen, outside, resource),
    resource,
    culprit: culprit?.named,
    reclaim: freeable && {
      safeBytes: totalBytes(freeable.fixes.filter((fix) => fix.tier === 1)),
      optionalBytes: totalBytes(freeable.fixes.filter((fix) => fix.tier === 2)),
      ...freeable,
      best: bestFix({ ...freeable, fixes: [...freeable.fixes, ...lower] }, { disk, resource, culprit: culprit?.named }),
    },
    comparedWith: before?.at,
    partial: inside.partial,
    unreadable: inside.unreadable,
    detours: inside.detours,
    snapshot: snapshotOf(at, [...consumers, outside], suspectsInside(seen, 'bytes', 1 / 20)),
  };
  return { usage, samples, culprit: culprit && { path: culprit.spot.path, bytes: culprit.spot.bytes } };
}

function outsideOf(
  seen: Scans,
  outside: Consumer,
  resource: Resource,
): Pick<Usage, 'beyond' | 'deleted' | 'showsOutside'> {
  const { beyond, showsOutside } = seen;
  const largest = (suspects: Suspect[]): Named[] => suspects.slice(0, MAX_OUTSIDE_SPOTS).map(({ named }) => named);
  return {
    showsOutside,
    deleted: largest(suspectsDeleted(seen)),
    beyond: beyond && {
      spots: largest(suspectsOutside(seen, resource === 'bytes' ? 'bytes' : 'files')),
      partial: beyond.partial,
      unreadable: beyond.unreadable,
      closed: beyond.closed,
      unseenBytes: unseen(seen, outside, 'bytes'),
    },
  };
}

function rowsOf(
  inside: Scan,
  homes: Homes,
  disk: Disk,
  before: Snapshot | undefined,
  fixes: Fix[] | undefined,
): Pick<Usage, 'hermesBytes' | 'consumers' | 'outside'> {
  const sizesBefore = new Map(Object.entries(before?.bytes ?? {}));
  const planned = (fixes ?? []).flatMap((fix) => Object.entries(fix.rows).map(([row, bytes]) => ({ row, bytes })));
  const rowOf = (name: string, bytes: number, files: number, newBytes = bytes): Consumer => {
    // An older snapshot may have counted this under another name.
    const earlier = sizesBefore.get(name) ?? (before?.version ? 0 : bytes - newBytes);
    const freeableBytes = Math.min(bytes, totalBytes(planned.filter(({ row }) => row === name)));
    return { name, bytes, files, ...(fixes && { freeableBytes }), ...(before && { grewBytes: bytes - earlier }) };
  };
  const sum = (amounts: Pick<SizedPart, Measure>[], by: Measure): number =>
    amounts.reduce((all, one) => all + one[by], 0);

  const rows = [...inside.rows]
    .map(([name, trees]): Consumer => {
      const [largest, [main]] = [largestFile(trees), suspectsOf(name, trees, homes, 'bytes', 1 / 2)];
      return {
        ...rowOf(name, sum(trees, 'bytes'), sum(trees, 'files'), sum(trees, 'newBytes')),
        largest: largest && { ...largest, path: pathFromRoot(homes, largest.path) ?? basename(largest.path) },
        main: main?.named,
      };
    })
    .sort((a, b) => b.bytes - a.bytes);
  const numerous = new Set(rows.toSorted((a, b) => b.files - a.files).slice(0, MAX_LISTED));
  const trees = [...inside.rows.values()].flat();
  // Clones and snapshots share blocks, so Hermes's files can add up to more than the disk has in use.
  const outside = rowOf(
    OUTSIDE,
    Math.max(0, disk.usedBytes - sum(trees, 'bytes')),
    Math.max(0, disk.totalInodes - disk.freeInodes - sum(trees, 'files')),
  );
  return {
    hermesBytes: sum(trees, 'bytes'),
    consumers: rows.filter((row, index) => index < MAX_LISTED || numerous.has(row)),
    outside: inside.partial ? { ...outside, grewBytes: undefined } : outside,
  };
}

function snapshotOf(at: number, rows: Consumer[], suspects: Suspect[]): Snapshot {
  const largest = suspects.map(({ named }) => named).sort((a, b) => b.bytes - a.bytes);
  return {
    version: 2,
    at,
    bytes: Object.fromEntries(rows.map(({ name, bytes }) => [name, bytes])),
    spots: Object.fromEntries(largest.slice(0, MAX_LISTED).flatMap(({ path, bytes }) => (path ? [[path, bytes]] : []))),
  };
}
