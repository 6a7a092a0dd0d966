import type { RootSettings } from '../work.js';
import { readConfig, type Setting, setting } from './config.js';
import type { Profile } from './profiles.js';

/** Under `sessions`: it turns on our daily prune alone. Hermes does not know it. */
export const OWN_KEY = 'keeper_prune';

/** What a profile's config says about pruning its history. */
export interface Policy {
  /** Whether we prune daily. `unclear` is a value that is not a real boolean, such as a quoted "false". It deletes nothing here. */
  autoPrune: 'unset' | 'on' | 'off' | 'unclear';
  /** Whether the config tells Hermes to prune too, by its own rule. */
  hermesPrunes: boolean;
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
  const autoPrune = setting(config, 'sessions.auto_prune');
  return {
    ...autoPruneOf(autoPrune, setting(config, `sessions.${OWN_KEY}`).value === true),
    hermesPrunes: isTrueInPython(autoPrune.value),
    ...retentionOf(setting(config, 'sessions.retention_days').value),
    vacuumAfterPrune: isTrueInPython(vacuum),
  };
}

function autoPruneOf(
  { value, origin }: Setting,
  own: boolean,
): Pick<Policy, 'autoPrune' | 'origin' | 'autoPruneProblem'> {
  const isOff = value === false || value === null;
  // A managed `false` is not the user's to overrule.
  if (value === true || (own && isOff && origin !== 'managed')) return { autoPrune: 'on', origin };
  if (isOff) return { autoPrune: origin === 'default' ? 'unset' : 'off', origin };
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
