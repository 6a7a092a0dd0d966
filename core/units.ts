import prettyBytes from 'pretty-bytes';
import { UsageError } from './errors.js';

export const KiB = 1024;
export const MiB = 1024 * KiB;
export const GiB = 1024 * MiB;

// Times and durations are milliseconds everywhere. Hermes's files hold seconds: convert where they are read.
export const SECOND = 1000;
export const MINUTE = 60 * SECOND;
export const HOUR = 60 * MINUTE;
export const DAY = 24 * HOUR;

const DURATION_UNITS: [RegExp, number][] = [
  [/^(s|secs?|seconds?)$/, SECOND],
  [/^(m|mins?|minutes?)$/, MINUTE],
  [/^(h|hrs?|hours?)$/, HOUR],
  [/^(|d|days?)$/, DAY],
  [/^(w|wks?|weeks?)$/, 7 * DAY],
  [/^(mos?|mons?|mths?|months?)$/, 30 * DAY],
  [/^(y|yrs?|years?)$/, 365 * DAY],
];

export function isDurationUnit(word: string): boolean {
  return word !== '' && DURATION_UNITS.some(([spelling]) => spelling.test(word.toLowerCase()));
}

function quantity(text: string): { amount: number; unit: string } | undefined {
  const match = /^(\d{1,15}(?:\.\d+)?|\.\d+)\s*([a-z]*)$/.exec(text.trim().toLowerCase());
  return match ? { amount: Number(match[1]), unit: match[2] ?? '' } : undefined;
}

function duration(text: string): number | undefined {
  const parsed = quantity(text);
  const unit = parsed && DURATION_UNITS.find(([spelling]) => spelling.test(parsed.unit));
  return unit && parsed.amount * unit[1];
}

/** `90`, `36h`, `6 months`. As in Hermes, a bare number means days. `name` is the option or setting to blame. */
export function parseDuration(text: string, name: string): number {
  const ms = /^\s*20\d{6}\s*$/.test(text) ? undefined : duration(text);
  if (ms === undefined) throw new UsageError(`${name} takes an age such as 12h, 30d or 6mo, not "${text}".`);
  return ms;
}

/** For an age at which something is deleted. `6m` may be meant as months, and as minutes it takes nearly everything. */
export function assertClearAge(text: string, name: string): void {
  const parsed = quantity(text);
  if (parsed?.unit !== 'm') return;
  const { amount } = parsed;
  throw new UsageError(`${name} "${text.trim()}" could be months or minutes. Write ${amount}mo or ${amount}min.`);
}

/** `parseDuration`, for an age at which something is deleted. */
export function parseAge(text: string, name: string): number {
  assertClearAge(text, name);
  return parseDuration(text, name);
}

/** An age before `now`, or an ISO date or time (local, if it has no zone). */
export function parseMoment(text: string, name: string, now: number): number {
  // A year, a date with no dashes or a timestamp would pass for a number of days.
  const age = /^\s*(20\d\d|\d{6,})\s*$/.test(text) ? undefined : duration(text);
  if (age !== undefined) return now - age;
  const iso = /^(\d{4}-\d\d-\d\d)(?:[T ](\d\d:\d\d(?::\d\d(?:\.\d+)?)?(?:Z|[+-]\d\d:?\d\d)?))?$/.exec(
    text.trim().toUpperCase(),
  );
  const moment = iso ? Date.parse(`${iso[1]}T${iso[2] ?? '00:00'}`) : Number.NaN;
  // Date.parse rolls 30 February over into March.
  if (!iso || Number.isNaN(moment) || new Date(`${iso[1]}T00:00Z`).toISOString().slice(0, 10) !== iso[1]) {
    throw new UsageError(`${name} takes an age such as 30d or a date such as 2026-03-31, not "${text}".`);
  }
  return moment;
}

/** `500M`, `2GB`, `1.5 GiB`. Every unit is a power of 1024, as in `df -h`. Only zero may go without one. */
export function parseSize(text: string, name: string): number {
  const parsed = quantity(text);
  if (parsed?.amount === 0) return 0;
  if (!parsed || !/^(b|[kmgt](i?b)?)$/.test(parsed.unit)) {
    throw new UsageError(`${name} takes a size with a unit, such as 500MB or 2GB, not "${text}".`);
  }
  return Math.round(parsed.amount * KiB ** 'bkmgt'.indexOf(parsed.unit.charAt(0)));
}

export function formatBytes(bytes: number): string {
  return prettyBytes(Math.round(bytes), { binary: true });
}

/** One unit, rounded: `45 seconds`, `3 hours`, `90 days`. */
export function formatDuration(ms: number): string {
  if (ms >= 2 * DAY) return count(Math.round(ms / DAY), 'day');
  if (ms >= 2 * HOUR) return count(Math.round(ms / HOUR), 'hour');
  if (ms >= 2 * MINUTE) return count(Math.round(ms / MINUTE), 'minute');
  return count(Math.round(ms / SECOND), 'second');
}

/** Local time, as `2026-03-31 14:05`. */
export function formatTime(moment: number): string {
  return new Date(moment).toLocaleString('sv-SE').replace(/:\d\d$/, '');
}

export function formatDate(moment: number): string {
  return new Date(moment).toLocaleDateString('sv-SE');
}

export function count(n: number, singular: string, plural = `${singular}s`): string {
  return `${n.toLocaleString('en-US')} ${n === 1 ? singular : plural}`;
}
