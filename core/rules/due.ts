/** When each rule is due, and the one back-off for a rule that fails or does not help. */
import { reachesFloor, sizeOn } from '../advisor/floor.js';
import { logsOver } from '../cleaners/logs.js';
import { hasTrash } from '../history/trash/folders.js';
import { readDisk } from '../system/disk.js';
import { DAY, HOUR } from '../units.js';
import type { RootSettings, Sample } from '../work.js';
import type { Rule } from './rules.js';

/** What is remembered of a rule's runs. It is in users' journals. */
export interface RuleRun {
  /** When it last ran, and with which value. */
  at: number;
  value?: string;
  /** `done` if absent. A rule is `paused` by something that a person has to look at. */
  outcome?: 'done' | 'failed' | 'paused' | 'cancelled';
  /** What it did, or why it could not. */
  summary?: string;
  /** How many runs in a row have not settled the matter. */
  tries?: number;
  lastFreed?: { at: number; bytes: number };
  /** What it has freed since the last summary. */
  unreportedBytes?: number;
}

/** How one run of a rule went. Plain JSON. */
export interface RuleReport extends Required<Pick<RuleRun, 'outcome' | 'summary'>> {
  rule: Rule;
  releasedBytes: number;
  /** It ran in only some of its profiles, so it is as due as it was before. */
  inPart?: boolean;
}

interface Timing {
  /** Without it, the rule is due whenever its cause holds. */
  everyMs?: number;
  /** It is also due when the service starts. */
  atStart?: true;
  /** It deletes nothing by its age, so it also runs while the clock is in doubt. */
  timeless?: true;
}

const TIMINGS: Partial<Record<Rule['type'], Timing>> = {
  mend: { timeless: true },
  free: {},
  'pm-gc': { everyMs: 6 * HOUR, atStart: true, timeless: true },
  logs: {},
  trash: { everyMs: DAY, atStart: true },
  'copy-ahead': { everyMs: 6 * HOUR, atStart: true, timeless: true },
};
const timingOf = ({ type }: Rule): Timing => TIMINGS[type] ?? { everyMs: DAY };

const MOST_CHECKS_BETWEEN_TRIES = 60;
/** Whoever cancels a long job does not want it back a minute later. */
const AFTER_CANCELLING_MS = HOUR;

export const goesByClock = (rule: Rule): boolean => !timingOf(rule).timeless;

/** Whether there can be anything for the rule to do. It is cheap enough for every check. */
export function hasCause(rule: Rule, settings: RootSettings, samples: Sample[], now: number): boolean {
  if (rule.type === 'logs') return logsOver(settings.root, rule.bytes, rule).length > 0;
  if (rule.type === 'trash') return hasTrash(settings);
  if (rule.type !== 'free') return true;
  const disk = readDisk(settings.root);
  return reachesFloor(sizeOn(disk, rule), disk, samples, now);
}

export interface Times {
  now: number;
  /** When the service started. */
  startedAt: number;
  checkIntervalMs: number;
}

/** Whether the time has come for a rule that has cause to run. */
export function isDue(rule: Rule, last: RuleRun | undefined, { now, startedAt, checkIntervalMs }: Times): boolean {
  if (!last || (last.value ?? rule.value) !== rule.value) return true;
  const { everyMs, atStart } = timingOf(rule);
  if (atStart && last.at < startedAt) return true;
  const { outcome = 'done', tries = 0 } = last;
  // A time in the future means that the clock was wrong then.
  const sinceMs = Math.abs(now - last.at);
  if (everyMs && outcome === 'done') return sinceMs >= everyMs;
  if (everyMs && outcome === 'cancelled') return sinceMs >= AFTER_CANCELLING_MS;
  return tries === 0 || sinceMs >= checkIntervalMs * Math.min(2 ** (tries - 1), MOST_CHECKS_BETWEEN_TRIES);
}

export function afterRun(last: RuleRun | undefined, report: RuleReport, at: number): RuleRun {
  const { rule, outcome, summary, releasedBytes: bytes } = report;
  const freed = {
    lastFreed: bytes > 0 ? { at, bytes } : last?.lastFreed,
    unreportedBytes: (last?.unreportedBytes ?? 0) + bytes,
  };
  if (report.inPart) return { at: 0, ...last, ...freed };
  // A log may be over its size again already. Any other cause counts as settled only once a check finds it gone.
  const helped = rule.type === 'logs' ? bytes > 0 : outcome === 'done' && timingOf(rule).everyMs !== undefined;
  const tries = helped ? 0 : 1 + ((last?.value === rule.value && last.tries) || 0);
  return { at, value: rule.value, outcome, summary, tries, ...freed };
}

/** Once a rule's cause is gone, its failures are over, and the next cause need not wait. */
export function settled({ outcome, summary, tries, ...last }: RuleRun): RuleRun {
  return last;
}
