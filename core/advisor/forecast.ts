import { DAY, HOUR, MINUTE } from '../units.js';
import type { Sample } from '../work.js';

/** A field is absent when that resource is not filling, or the history is too short to tell. */
export interface Forecast {
  bytesFullInMs?: number;
  inodesFullInMs?: number;
}

interface Point {
  at: number;
  free: number;
}

/** The lengths of recent history that are searched for a fall. The soonest forecast among them wins. */
const WINDOWS_MS = [
  ...[6, 10, 15, 20, 30, 45, 60, 90].map((minutes) => minutes * MINUTE),
  ...[2, 3, 4, 6, 8, 12, 18, 24, 36, 48, 72, 144].map((hours) => hours * HOUR),
];
/** No backup runs this long, so a fall that does is never excused as one. */
const LONGEST_DIP_MS = 12 * HOUR;
const STALE_AFTER_MS = HOUR;

export function forecast(samples: Sample[], now: number): Forecast {
  // Logs that a rule cuts cannot fill the disk, so their growth does not count.
  const { logBytes: logsNow } = samples.at(-1) ?? {};
  const steadied = ({ freeBytes, logBytes = logsNow }: Sample): number =>
    logsNow === undefined ? freeBytes : freeBytes + (logBytes ?? 0) - logsNow;
  const past = samples.filter(({ at }) => at <= now).map((sample) => ({ ...sample, freeBytes: steadied(sample) }));
  const [bytesFullInMs, inodesFullInMs] = (['freeBytes', 'freeInodes'] as const).map((key) =>
    fullIn(
      past.map((sample) => ({ at: sample.at, free: sample[key] })),
      now,
    ),
  );
  return {
    ...(bytesFullInMs !== undefined && { bytesFullInMs }),
    ...(inodesFullInMs !== undefined && { inodesFullInMs }),
  };
}

function fullIn(points: Point[], now: number): number | undefined {
  const [first, last] = [points[0], points.at(-1)];
  if (!first || !last || now - last.at > STALE_AFTER_MS) return undefined;
  let familiar: boolean | undefined;

  const estimates = WINDOWS_MS.flatMap((windowMs) => {
    const perMs = steadyFall(points, last.at, windowMs);
    if (!perMs) return [];
    familiar ??= isFamiliarDip(points, last);
    if (familiar && windowMs < LONGEST_DIP_MS) return [];
    // A burst may be a download, or a backup not seen yet: project it only once it has taken a quarter of the room.
    const reach = windowMs >= HOUR && last.at - first.at >= DAY ? 24 : 3;
    const leftMs = last.free / perMs;
    return leftMs <= reach * windowMs ? [leftMs] : [];
  });
  return estimates.length > 0 ? Math.max(0, Math.round(Math.min(...estimates) - (now - last.at))) : undefined;
}

/** The rate of a fall that goes on through each third of the window. One large file is a step, not a trend. */
function steadyFall(points: Point[], end: number, windowMs: number): number | undefined {
  const stepMs = windowMs / 3;
  const levelAt = stepMs >= DAY ? lowOfDay : reading;
  const [a, b, c, d] = [3, 2, 1, 0].map((steps) => levelAt(points, end - steps * stepMs));
  if (!a || !b || !c || !d) return undefined;
  const rate = (from: Point, to: Point): number => (to.at > from.at ? (from.free - to.free) / (to.at - from.at) : 0);
  const mean = rate(a, d);
  if (mean <= 0 || Math.min(rate(a, b), rate(b, c), rate(c, d)) < mean / 3) return undefined;
  return Math.min(mean, rate(c, d));
}

function reading(points: Point[], at: number): Point | undefined {
  return points.findLast((point) => point.at <= at);
}

/** Comparing whole days by their lows takes out whatever comes and goes daily. */
function lowOfDay(points: Point[], at: number): Point | undefined {
  const day = points.filter((point) => point.at <= at && point.at > at - DAY);
  return day.length > 0 ? { at, free: Math.min(...day.map((point) => point.free)) } : undefined;
}

/** The disk has dipped about this far before and stopped, and there is room for it to do so again. */
function isFamiliarDip(points: Point[], last: Point): boolean {
  const recentFrom = last.at - LONGEST_DIP_MS;
  const usual = 1.25 * deepestDip(points.filter((point) => point.at < recentFrom));
  const high = Math.max(...points.filter((point) => point.at >= recentFrom).map((point) => point.free));
  return high - last.free <= usual && usual < high;
}

/** The most that was lost within any one day. */
function deepestDip(points: Point[]): number {
  let deepest = 0;
  points.forEach((high, index) => {
    for (let next = index + 1, low = points[next]; low && low.at - high.at <= DAY; low = points[++next]) {
      if (high.free - low.free > deepest) deepest = high.free - low.free;
    }
  });
  return deepest;
}
