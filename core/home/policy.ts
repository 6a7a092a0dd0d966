import type { RootSettings } from '../work.js';
import { readConfig, type Setting, setting } from './config.js';
import type { Profile } from './profiles.js';

/** What a profile's config says about pruning its history. */
export interface Policy {
  /** `unclear` is a value that is not a real boolean, such as a quoted "false". It deletes nothing here. */
  autoPrune: 'unset' | 'on' | 'off' | 'unclear';
  origin: Setting['origin'];
  /** For `unclear`: the value, how Hermes will read it, and the fix. */
  autoPruneProblem?: string;
  /** Undefined if the value is unusable; nothing is then pruned by default age, and `retentionProblem` says why. */
  retentionDays?: number;
  retentionProblem?: string;
  vacuumAfterPrune: boolean;
}

export function readPolicy(settings: RootSettings, profile: Profile): Policy {
  const config = readConfig(settings, profile);
  const vacuum = setting(config, 'sessions.vacuum_after_prune').value;
  return {
    ...autoPruneOf(setting(config, 'sessions.auto_prune')),
    ...retentionOf(setting(config, 'sessions.retention_days').value),
    vacuumAfterPrune: isTrueInPython(vacuum),
  };
}

function autoPruneOf({ value, origin }: Setting): Pick<Policy, 'autoPrune' | 'origin' | 'autoPruneProblem'> {
  if (origin === 'default') return { autoPrune: 'unset', origin };
  if (value === true) return { autoPrune: 'on', origin };
  if (value === false || value === null) return { autoPrune: 'off', origin };
  const reading = isTrueInPython(value) ? 'ON' : 'off';
  const caveat = typeof value === 'string' && value.includes('${') ? ' unless it expands to nothing' : '';
  const autoPruneProblem =
    `sessions.auto_prune is ${describe(value)}, not a bare true or false. ` +
    `Hermes reads that as ${reading}${caveat}; hermes-keeper deletes nothing on it.`;
  return { autoPrune: 'unclear', origin, autoPruneProblem };
}

function retentionOf(value: unknown): Pick<Policy, 'retentionDays' | 'retentionProblem'> {
  if (typeof value === 'number' && Number.isFinite(value) && value >= 0) return { retentionDays: value };
  return {
    retentionProblem: `sessions.retention_days is ${describe(value)}, so nothing is pruned. Set it to a bare number of days, such as 90.`,
  };
}

function isTrueInPython(value: unknown): boolean {
  return typeof value === 'object' && value !== null ? Object.keys(value).length > 0 : Boolean(value);
}

function describe(value: unknown): string {
  if (typeof value === 'string') return `the text "${value.slice(0, 40)}"`;
  if (value === null) return 'empty';
  return typeof value === 'object' ? 'not a single value' : String(value);
}
