/** Names the spots that a look has found, and chooses the one to blame for a disk that is full or filling. */
import { relative } from 'node:path';
import type { Snapshot } from '../advisor/history.js';
import type { Resource } from '../advisor/warning.js';
import { totalBytes } from '../cleaner.js';
import type { Disk } from '../system/disk.js';
import { MiB, SECOND } from '../units.js';
import { type Advice, adviceInside, adviceOutside, SANDBOX } from './advice.js';
import { type Fall, watchGrowth } from './growth.js';
import { type Homes, homeOf, pathFromRoot } from './homes.js';
import type { DeletedFile, OutsideScan } from './outside.js';
import { HISTORY, KEEPER, OUTSIDE, TRASH } from './rows.js';
import type { Scan } from './scan.js';
import { type Measure, pinpoint, type SizedPart, type Spot } from './sizes.js';

/** A spot is watched for growth if it was written this shortly before the look began. */
const BUSY_MS = 30 * SECOND;

/** A file, a folder or a set of look-alikes, as a reply may show it. Plain JSON. */
export interface Named {
  /** The row that it is counted in. */
  row: string;
  /** From the root inside Hermes. Outside it is absolute, or absent if the reader may not see it. */
  path?: string;
  bytes: number;
  files: number;
  /** How many look-alikes the path stands for. */
  count?: number;
  advice?: Advice;
  /** It is deleted, and this process has it open. */
  heldBy?: { pid: number; name: string };
  grewBytes?: number;
  /** When it had not grown by that yet. */
  grewSince?: number;
  /** `grewBytes` is only the most that it can have grown. */
  grewAtMost?: boolean;
  /** How fast it grew while it was watched. */
  bytesPerSecond?: number;
}

/** A spot, with the way that it is shown. */
export interface Suspect {
  spot: Spot;
  named: Named;
}

export interface Scans {
  homes: Homes;
  inside: Scan;
  beyond?: OutsideScan;
  deleted: DeletedFile[];
  showsOutside: boolean;
}

function suspect(spot: Spot, shown: Omit<Named, 'bytes' | 'files'>): Suspect {
  return { spot, named: { ...shown, bytes: spot.bytes, files: spot.files, count: spot.count } };
}

/** The spots that explain one row. `share` is as for `pinpoint`. */
export function suspectsOf(row: string, trees: SizedPart[], homes: Homes, by: Measure, share: number): Suspect[] {
  const inHome = (path: string): string => relative(homeOf(homes, path) ?? '/', path);
  // The files in the trash are named after conversations.
  const stopAt = (path: string): boolean => row === TRASH || SANDBOX.test(inHome(path));
  return pinpoint(trees, { by, share, stopAt })
    .filter(({ path }) => !homes.here.has(path))
    .map((spot) =>
      suspect(spot, {
        row,
        path: pathFromRoot(homes, spot.path),
        advice: adviceInside(row, inHome(spot.path), spot.path, !homes.here.has(homes.root)),
      }),
    );
}

/** Never our own reserve, which is room held back for this very moment. */
export function suspectsInside({ inside, homes }: Scans, by: Measure, share: number): Suspect[] {
  return [...inside.rows].flatMap(([row, trees]) => (row === KEEPER ? [] : suspectsOf(row, trees, homes, by, share)));
}

export function suspectsOutside({ beyond, showsOutside }: Scans, by: Measure): Suspect[] {
  return (beyond?.find(by) ?? []).map((spot) =>
    suspect(spot, {
      row: OUTSIDE,
      path: showsOutside ? spot.path : undefined,
      advice: adviceOutside(spot.path, showsOutside, spot.bytes),
    }),
  );
}

export function suspectsDeleted({ deleted, homes, showsOutside }: Scans): Suspect[] {
  return deleted.map(({ was, heldBy, ...spot }) =>
    suspect(spot, { row: OUTSIDE, path: pathFromRoot(homes, was) ?? (showsOutside ? was : undefined), heldBy }),
  );
}

function allSuspects(seen: Scans, by: Measure, share: number): Suspect[] {
  const all = [...suspectsInside(seen, by, share), ...suspectsOutside(seen, by), ...suspectsDeleted(seen)];
  return all.sort((a, b) => b.spot[by] - a.spot[by]);
}

/** How much of what lies outside Hermes was found nowhere. */
export function unseen({ beyond, deleted }: Scans, outside: Evidence['outside'], by: 'bytes' | 'files'): number {
  return Math.max(0, outside[by] - (beyond?.[by] ?? 0) - (by === 'bytes' ? totalBytes(deleted) : deleted.length));
}

export interface Evidence {
  disk: Disk;
  /** The forecast says that it is full within a day. */
  filling: boolean;
  fall?: Fall;
  before?: Snapshot;
  /** With their change since `before`. */
  consumers: { name: string; grewBytes?: number }[];
  outside: { bytes: number; files: number; grewBytes?: number };
  startedAt: number;
  signal: AbortSignal;
}

/** What grows, or else what is largest. Undefined if that lies where it could not be seen. */
export async function findCulprit(seen: Scans, resource: Resource, evidence: Evidence): Promise<Suspect | undefined> {
  const growing = resource === 'bytes' && (await fastestGrowing(allSuspects(seen, 'newBytes', 1 / 5), evidence));
  if (growing) return growing;
  const by = resource === 'bytes' ? 'bytes' : 'files';
  const [largest] = allSuspects(seen, by, 1 / 2);
  // Where time ran out, what was missed is likely to be more of the largest thing that was met.
  if (seen.inside.partial || (seen.beyond?.partial && largest?.named.row === OUTSIDE)) return largest;
  const hidden = unseen(seen, evidence.outside, by);
  const explainsFall = by === 'bytes' && evidence.fall && seen.beyond && hidden > evidence.fall.bytes / 2;
  return explainsFall || hidden > (largest?.spot[by] ?? 0) ? undefined : largest;
}

/** Of the spots that were written lately, the one that grew most, if that was enough to matter. */
async function fastestGrowing(written: Suspect[], evidence: Evidence): Promise<Suspect | undefined> {
  const { disk, filling, fall, startedAt, signal } = evidence;
  const rates = await watchGrowth(
    written.map(({ spot }) => spot),
    startedAt - BUSY_MS,
    signal,
  );
  const weight = ({ named }: Suspect): number =>
    (named.grewBytes ?? 0) + Math.min(named.bytes, 60 * (named.bytesPerSecond ?? 0));
  const [fastest] = written
    .map(({ spot, named }) => ({
      spot,
      named: { ...named, ...growthOf(spot, named, evidence), bytesPerSecond: rates.get(spot.path) },
    }))
    // Of two that could each explain a fall, the smaller fits it better.
    .sort((a, b) => weight(b) - weight(a) || a.named.bytes - b.named.bytes);
  if (!fastest) return undefined;
  const enough =
    filling || fall || fastest.named.bytesPerSecond
      ? Math.max(disk.freeBytes / 50, disk.usedBytes / 200, (fall?.bytes ?? 0) / 4)
      : Math.max(disk.freeBytes, disk.usedBytes / 20);
  return weight(fastest) >= Math.max(enough, MiB) ? fastest : undefined;
}

function growthOf(spot: Spot, { row, path = '' }: Named, evidence: Evidence): Partial<Named> {
  const { fall, before, consumers, outside } = evidence;
  const earlier = new Map(Object.entries(before?.spots ?? {})).get(path);
  const change =
    earlier === undefined
      ? (row === OUTSIDE ? outside : consumers.find(({ name }) => name === row))?.grewBytes
      : spot.bytes - earlier;
  if (fall) {
    // What is smaller than in the snapshot was cut in between, and may have grown back since.
    const limit = change !== undefined && change >= 0 ? change : undefined;
    // A store is written to all day, so that alone says nothing against it.
    if (limit === undefined && row === HISTORY) return {};
    const grewBytes = Math.min(spot.newBytes, fall.bytes, limit ?? Infinity);
    return { grewBytes, grewSince: fall.since, grewAtMost: true };
  }
  if (change === undefined || change <= 0) return {};
  const grewBytes = Math.min(spot.newBytes, change);
  return { grewBytes, grewSince: before?.at, grewAtMost: earlier === undefined && grewBytes < spot.newBytes };
}
