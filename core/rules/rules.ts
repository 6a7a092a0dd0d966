/** What each rule means. A rule is the user's standing consent, so a line that is in any doubt holds none. */

import { parseFloor, reachesFloor } from '../advisor/floor.js';
import { LEFTOVERS } from '../cleaners/leftovers.js';
import { messageOf, Refusal, UsageError } from '../errors.js';
import { OFF, readEntries } from '../home/rules-file.js';
import type { Disk } from '../system/disk.js';
import { DAY, parseAge, parseSize } from '../units.js';
import type { Sample } from '../work.js';

/** A `sessions` rule is one for each source, named `sessions cron`. `value` is as the file has it. */
export type Rule = { name: string; value: string } & (
  | { type: 'logs'; bytes?: number }
  | { type: 'files'; ageMs?: number }
  | { type: 'sessions'; source: string; ageMs: number }
  | { type: 'slim' | 'trash'; ageMs: number }
  | { type: 'free'; bytes: number; share: number }
  | { type: 'summary'; everyMs: number }
);

export interface Rules {
  rules: Rule[];
  /** Each names a line that is not acted on. */
  problems: string[];
}

export const RULE_NAMES = [
  ...new Set([...LEFTOVERS.map(({ name }) => name), 'sessions', 'slim', 'trash', 'free', 'summary']),
];
const SUMMARY_EVERY = new Map([
  ['daily', DAY],
  ['weekly', 7 * DAY],
]);

const RECOMMENDED_RULES: { name: string; value: string; summary: string }[] = [
  { name: 'logs', value: '100MB', summary: 'cut any log that passes 100 MB' },
  { name: 'dumps', value: '3d', summary: 'clear request dumps after 3 days' },
  { name: 'media', value: 'on', summary: 'clear cached media after a day, as Hermes does' },
  { name: 'free', value: '15%', summary: 'under 15% free, clear what loses nothing' },
  { name: 'summary', value: 'weekly', summary: 'post a summary once a week' },
];

/** Checks one rule. Undefined for one that is `off`. Throws a UsageError that says what it takes. */
export function parseRule(name: string, value: string): Rule | undefined {
  const rule = { name, value };
  const refuse = (takes: string): never => {
    throw new UsageError(`${name} takes ${takes}, not "${value}".`);
  };
  const age = (): number => parseAge(value, name) || refuse('an age above zero');
  const [first, source] = name.split(' ');
  if (!RULE_NAMES.includes(first ?? '') || (source && first !== 'sessions'))
    throw new UsageError(`There is no rule "${name}".`);
  const off = OFF.test(value);
  if (name === 'trash') return { ...rule, type: name, ageMs: off ? 0 : age() };
  if (off) return undefined;
  if (first === 'sessions') {
    if (source && RULE_NAMES.includes(source)) throw new UsageError(`${source} is a rule of its own, not a source.`);
    if (!source || !/^[\w.-]+$/.test(source) || source === 'all')
      return refuse('one source and its age, such as cron=7d');
    return { ...rule, type: first, source, ageMs: age() };
  }
  if (name === 'slim') return { ...rule, type: name, ageMs: age() };
  if (name === 'summary')
    return { ...rule, type: name, everyMs: SUMMARY_EVERY.get(value) ?? refuse('daily, weekly or off') };
  if (name === 'free') {
    return { ...rule, type: name, ...(parseFloor(value) ?? refuse('a share such as 15%, or a size such as 5GB')) };
  }
  const on = /^(on|true|yes)$/.test(value);
  if (name === 'logs')
    return { ...rule, type: name, bytes: on ? undefined : parseSize(value, name) || refuse('a size above zero') };
  if (!on && !LEFTOVERS.find((kind) => kind.name === name)?.takesAge) refuse('on or off');
  return { ...rule, type: 'files', ageMs: on ? undefined : age() };
}

export function readRules(root: string): Rules {
  const found: Rules = { rules: [], problems: [] };
  try {
    const entries = readEntries(root);
    for (const { name, value, line } of entries) {
      try {
        if (entries.filter((other) => other.name === name).length > 1)
          throw new UsageError(`${name} is set more than once.`);
        const rule = parseRule(name, value);
        if (rule) found.rules.push(rule);
      } catch (error) {
        found.problems.push(`Line ${line} of rules.yaml is ignored: ${messageOf(error)}`);
      }
    }
  } catch (error) {
    found.problems.push(`${messageOf(error)} No rule runs until that is fixed.`);
  }
  return found;
}

/** The recommended rules that the user has no line for. A rule that they set to `off` is their choice too. */
export function missingRecommended(root: string): typeof RECOMMENDED_RULES {
  // A line that cannot be read may be meant as one of them.
  const [problem] = readRules(root).problems;
  if (problem) throw new Refusal(`${problem} Correct that before you add the recommended rules.`);
  const chosen = readEntries(root).map(({ name }) => name);
  return RECOMMENDED_RULES.filter(({ name }) => !chosen.includes(name));
}

export function ruleOf<T extends Rule['type']>({ rules }: Rules, type: T): (Rule & { type: T }) | undefined {
  return rules.find((rule): rule is Rule & { type: T } => rule.type === type);
}

/** By source: the age at which a `sessions` rule prunes it. */
export function sessionAges(root: string): Record<string, number> {
  return Object.fromEntries(
    readRules(root).rules.flatMap((rule) => (rule.type === 'sessions' ? [[rule.source, rule.ageMs]] : [])),
  );
}

/** The free space that the `free` rule asks for, or 0. */
export function floorBytes(rules: Rules, { totalBytes }: Disk): number {
  const floor = ruleOf(rules, 'free');
  return floor ? floor.bytes + floor.share * totalBytes : 0;
}

/** Whether the disk is under its floor, or will be within the hour. */
export function isNearFloor(rules: Rules, disk: Disk, samples: Sample[], now: number): boolean {
  return reachesFloor(floorBytes(rules, disk), disk, samples, now);
}
