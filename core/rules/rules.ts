/** What each rule means. A rule is the user's standing consent, so a line that is in any doubt holds none. */

import { type Floor, parseFloor } from '../advisor/floor.js';
import { covers } from '../cleaner.js';
import { LEFTOVERS } from '../cleaners/leftovers.js';
import { messageOf, Refusal, UsageError } from '../errors.js';
import {
  FOREVER,
  isProfile,
  isSameRule,
  isUnder,
  OFF,
  type RuleLine,
  reachOf,
  readEntries,
} from '../home/rules-file.js';
import { DAY, parseAge, parseSize } from '../units.js';

/** Plain JSON. A `sessions` rule is one for each source, named `sessions cron`. `value` is as the file has it. */
export type Rule = RuleLine & {
  /** The profiles in which a general rule gives way to their own. */
  except?: string[];
  /** It has no line in the file. See `standing.ts`. */
  builtIn?: true;
} & (
    | { type: 'logs'; bytes?: number }
    | { type: 'files'; ageMs?: number }
    | { type: 'sessions'; source: string; ageMs: number }
    | { type: 'slim' | 'trash' | 'auto-prune'; ageMs: number }
    | ({ type: 'free' } & Floor)
    | { type: 'summary'; everyMs: number }
    | { type: 'trash forever' | 'pm-gc' | 'mend' | 'copy-ahead' }
  );

export interface Rules {
  rules: Rule[];
  /** Each names a line that is not acted on. */
  problems: string[];
}

export const RULE_NAMES = [
  ...new Set([...LEFTOVERS.map(({ name }) => name), 'sessions', 'slim', 'trash', 'free', 'summary']),
];
/** These are about the whole data root, so no profile has its own. */
const GENERAL_ONLY = ['installs', 'generations', 'downloads', 'worktrees', 'optimize', 'free', 'summary'];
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
export function parseRule({ name, value, profile }: RuleLine): Rule | undefined {
  const rule = { name, value, profile };
  const refuse = (takes: string): never => {
    throw new UsageError(`${name} takes ${takes}, not "${value}".`);
  };
  const age = (): number => parseAge(value, name) || refuse('an age above zero');
  const [first, source] = name.split(' ');
  if (!RULE_NAMES.includes(first ?? '') || (source && first !== 'sessions'))
    throw new UsageError(`There is no rule "${name}".`);
  if (profile && GENERAL_ONLY.includes(name))
    throw new UsageError(`${name} is for all profiles together, not for one.`);
  const off = OFF.test(value);
  if (name === 'trash' && FOREVER.test(value)) return { ...rule, type: 'trash forever' };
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

/** The user's rules. With `edits`, as they would be once those were saved. */
export function readRules(root: string, edits: RuleLine[] = []): Rules {
  let lines: (RuleLine & { line?: number })[];
  try {
    lines = [...readEntries(root).filter((line) => !edits.some((edit) => isSameRule(edit, line))), ...edits];
  } catch (error) {
    return { rules: [], problems: [`${messageOf(error)} No rule runs until that is fixed.`] };
  }
  const found: Rules = { rules: [], problems: [] };
  const unreadable: RuleLine[] = [];
  for (const line of lines) {
    try {
      if (lines.filter((other) => isSameRule(other, line)).length > 1)
        throw new UsageError(`${line.name} is set more than once.`);
      const rule = parseRule(line);
      if (line.profile && !isProfile(root, line.profile)) found.problems.push(strayProblem(line));
      else if (rule) found.rules.push(rule);
    } catch (error) {
      const effect = line.profile ? ` Until that is fixed, no general rule runs in profile ${line.profile}.` : '';
      found.problems.push(`Line ${line.line} of rules.yaml is ignored: ${messageOf(error)}${effect}`);
      unreadable.push(line);
    }
  }
  for (const rule of found.rules.filter(({ profile }) => !profile)) {
    // A profile's line that cannot be read may be meant to take the place of any rule.
    const instead = GENERAL_ONLY.includes(rule.name)
      ? []
      : [...lines.filter(({ name }) => isUnder(rule.name, name)), ...unreadable];
    const except = [...new Set(instead.flatMap((line) => reachOf(root, line)))];
    if (except.length > 0) rule.except = except;
  }
  return found;
}

function strayProblem({ name, profile, line }: RuleLine & { line?: number }): string {
  return (
    `Line ${line} of rules.yaml is for the profile ${profile}, which is gone or was renamed. ` +
    `Until you rename or remove that line, a general "${name}" rule runs only in the default profile.`
  );
}

/** The recommended rules that the user has no line for. A rule that they set to `off` is their choice too. */
export function missingRecommended(root: string): typeof RECOMMENDED_RULES {
  // A line that cannot be read may be meant as one of them.
  const [problem] = readRules(root).problems;
  if (problem) throw new Refusal(`${problem} Correct that before you add the recommended rules.`);
  const chosen = readEntries(root).flatMap(({ name, profile }) => (profile ? [] : name));
  return RECOMMENDED_RULES.filter(({ name }) => !chosen.includes(name));
}

/** The rule of a type that holds in a profile or, with none named, the general one. */
export function ruleOf<T extends Rule['type']>(
  { rules }: Rules,
  type: T,
  profile?: string,
): (Rule & { type: T }) | undefined {
  return rules.find((rule): rule is Rule & { type: T } => rule.type === type && covers(rule, profile));
}

/** By source: the age at which a `sessions` rule prunes it in a profile. */
export function sessionAges(root: string, profile?: string): Record<string, number> {
  const own = readRules(root).rules.filter((rule) => covers(rule, profile));
  return Object.fromEntries(own.flatMap((rule) => (rule.type === 'sessions' ? [[rule.source, rule.ageMs]] : [])));
}
