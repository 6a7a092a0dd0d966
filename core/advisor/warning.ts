import type { Disk } from '../system/disk.js';
import { DAY, GiB, HOUR, MiB } from '../units.js';
import type { Sample } from '../work.js';
import { forecast } from './forecast.js';
import { lowZoneBytes } from './low-disk.js';

type Level = 'ok' | 'warning' | 'critical';
export type Resource = 'bytes' | 'inodes';

/** What the user was last told about one resource. */
interface Told {
  level: Level;
  /** How long the disk must stay clear before this counts as over. */
  settleMs?: number;
  /** Since when it has been clearly better than `level`. */
  betterSince?: number;
  recoveredAt?: number;
}

export type WarningState = Record<Resource, Told>;

export const QUIET: WarningState = { bytes: { level: 'ok' }, inodes: { level: 'ok' } };

export interface Notice {
  level: 'warning' | 'critical' | 'recovered';
  resource: Resource;
  fullInMs?: number;
}

export interface Situation {
  disk: Disk;
  /** With the present reading last. */
  samples: Sample[];
  now: number;
  mutedUntil?: number;
  /** What the `free` rule asks for. Under it the disk is low, however large it is. */
  floorBytes?: number;
}

/** One resource now, and the amounts of it under which it is low, or almost gone. */
interface Supply {
  free: number;
  low: number;
  critical: number;
  fullInMs?: number;
}

const RESOURCES = ['bytes', 'inodes'] as const;
const RANK = { ok: 0, warning: 1, critical: 2 };
/** Longer than a day, so that a disk which dips every night is not announced every night. */
const RELAPSE_MS = DAY + 2 * HOUR;

/** Decides what to say. If there is a notice, the new state holds only once that has been delivered. */
export function assess(state: WarningState, situation: Situation): { state: WarningState; notice?: Notice } {
  const { now, mutedUntil = 0 } = situation;
  const muted = now < mutedUntil;
  const supplies = suppliesOf(situation);
  const next = { bytes: ease(state.bytes, supplies.bytes, now), inodes: ease(state.inodes, supplies.inodes, now) };

  let notice: Notice | undefined;
  for (const resource of RESOURCES) {
    const supply = supplies[resource];
    const level = levelOf(supply);
    // A muted warning is not recorded, so it is still given if it holds when the mute ends.
    if (level === 'ok' || RANK[level] <= RANK[next[resource].level] || (muted && level === 'warning')) continue;
    // XFS and ZFS make inodes out of free space, so the last bytes take the last inodes with them.
    if (resource === 'inodes' && levelOf(supplies.bytes) === 'critical') continue;
    next[resource] = raise(next[resource], level, supply, now);
    if (!notice || level !== notice.level) notice = { level, resource, fullInMs: supply.fullInMs };
  }
  if (notice) return { state: next, notice };

  const resource = RESOURCES.find((each) => state[each].level !== 'ok');
  const recovered = resource && RESOURCES.every((each) => next[each].level === 'ok');
  return recovered && !muted ? { state: next, notice: { level: 'recovered', resource } } : { state: next };
}

/** The one meaning of "low": the disk is worth a warning, by its space, its inodes, its floor or its forecast. */
export function isLow(situation: Situation): boolean {
  return Object.values(suppliesOf(situation)).some((supply) => levelOf(supply) !== 'ok');
}

/** Whether there are few enough bytes free for a warning, whatever the forecast says. */
export function isShort(disk: Disk): boolean {
  return disk.freeBytes < warningBytes(disk.totalBytes);
}

/** Hermes's own rule calls every volume under 2 GiB low, even an empty one, so a small one warns at 80% full. */
export function warningBytes(totalBytes: number): number {
  return Math.min(lowZoneBytes(totalBytes), totalBytes / 5);
}

/** 2% of a small volume is gone in one write, so there it is 5%. */
function criticalBytes(totalBytes: number): number {
  return Math.max(Math.min(totalBytes / 50, GiB), Math.min(totalBytes / 20, 200 * MiB));
}

export function isLowOnInodes({ freeInodes, totalInodes }: Disk): boolean {
  return freeInodes < lowZoneInodes(totalInodes);
}

/** What to free first. */
export function scarcest(disk: Disk): Resource {
  return isLowOnInodes(disk) && !isShort(disk) ? 'inodes' : 'bytes';
}

/** 0 where the filesystem has no fixed number of inodes, which therefore are never low. */
function lowZoneInodes(totalInodes: number): number {
  return Math.min(totalInodes / 10, 200_000);
}

function suppliesOf({ disk, samples, now, floorBytes = 0 }: Situation): Record<Resource, Supply> {
  const { bytesFullInMs, inodesFullInMs } = forecast(samples, now);
  return {
    bytes: {
      free: disk.freeBytes,
      low: Math.max(floorBytes, warningBytes(disk.totalBytes)),
      critical: criticalBytes(disk.totalBytes),
      fullInMs: bytesFullInMs,
    },
    inodes: {
      free: disk.freeInodes,
      low: lowZoneInodes(disk.totalInodes),
      critical: Math.min(disk.totalInodes / 50, 10_000),
      fullInMs: inodesFullInMs,
    },
  };
}

function levelOf({ free, low, critical, fullInMs = Infinity }: Supply): Level {
  if (free < critical || fullInMs <= 4 * HOUR) return 'critical';
  return free < low || fullInMs <= DAY ? 'warning' : 'ok';
}

function raise(told: Told, level: Level, supply: Supply, now: number): Told {
  const relapsed = told.recoveredAt !== undefined && now - told.recoveredAt < RELAPSE_MS;
  // Space that is back is back at once, but a runaway may only have paused.
  const settleMs = relapsed ? RELAPSE_MS : supply.free < supply.low ? 0 : HOUR;
  return { level, settleMs: Math.max(settleMs, told.settleMs ?? 0) };
}

/** A level is left only by a margin, so that hovering at its threshold repeats nothing. */
function ease(told: Told, supply: Supply, now: number): Told {
  const { free, low, critical, fullInMs = Infinity } = supply;
  const lingering = levelOf({ free, low: 1.25 * low, critical: 2 * critical, fullInMs: fullInMs / 2 });
  const { betterSince = now, ...rest } = told;
  if (RANK[lingering] >= RANK[told.level]) return rest;
  if (lingering === 'ok' && now - betterSince >= (told.settleMs ?? 0)) return { level: 'ok', recoveredAt: now };
  // Nothing is said, but turning critical again will be.
  if (told.level === 'critical' && now - betterSince >= HOUR) return { ...rest, level: 'warning' };
  return { ...rest, betterSince };
}
