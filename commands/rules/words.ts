/** How a rule reads, and which rule would repeat what a person has just done. */

import { covers } from '../../core/cleaner.js';
import { LEFTOVERS } from '../../core/cleaners/leftovers.js';
import { attempt } from '../../core/errors.js';
import { listProfiles } from '../../core/home/profiles.js';
import { readTrashRule } from '../../core/home/rules-file.js';
import { parseRule, type Rule, readRules } from '../../core/rules/rules.js';
import { BUILT_IN_NAMES } from '../../core/rules/standing.js';
import { count, DAY, formatBytes, formatDuration, HOUR } from '../../core/units.js';
import type { RootSettings } from '../../core/work.js';
import type { Context, Habit, Input } from '../command.js';
import { joinWords } from '../input/words.js';
import { command, line, type Reply } from '../reply.js';

/** As it is typed after `rules set`. */
export function spelled({ name, value }: Pick<Rule, 'name' | 'value'>): string {
  if (BUILT_IN_NAMES.includes(name)) return name;
  return `${name}${name.includes(' ') ? '=' : ' '}${value}`;
}

/** Such as ` in profile work`, for a rule that is not a general one. */
export function inProfile({ profile }: Pick<Rule, 'profile'>, { root }: RootSettings): string {
  return profile && listProfiles(root).length > 1 ? ` in profile ${profile}` : '';
}

/** The command whose plan shows what a rule on history would take, with its warnings and its choices. */
export function byHand(rule: Rule, profile?: string): string[] | undefined {
  const where = profile ? ['--profile', profile] : [];
  if (rule.type === 'auto-prune' || rule.type === 'copy-ahead')
    return ['sessions', 'prune', '--include-archived', ...where];
  const age = ['--older-than', rule.value.replace(/\s/g, '')];
  if (rule.type === 'slim') return ['sessions', 'slim', ...age, ...where];
  if (rule.type !== 'sessions') return undefined;
  return ['sessions', 'prune', '--source', rule.source, ...age, '--include-open', '--include-archived', ...where];
}

/** A rule deletes at its very age, so that is never rounded. */
function ageInWords(ms: number, asTyped: string): string {
  if (ms % DAY === 0) return formatDuration(ms);
  return ms % HOUR === 0 ? count(ms / HOUR, 'hour') : asTyped;
}

export function ruleInWords(rule: Rule): string {
  const age = 'ageMs' in rule && rule.ageMs ? ageInWords(rule.ageMs, rule.value) : undefined;
  switch (rule.type) {
    case 'logs':
      return `cut any log that passes ${rule.bytes ? formatBytes(rule.bytes) : 'the usual size'}`;
    case 'files': {
      const kind = LEFTOVERS.find(({ name }) => name === rule.name);
      const least = kind?.leastAgeMs ?? 0;
      const after = rule.ageMs && rule.ageMs < least ? `${formatDuration(least)}, the least that is safe` : age;
      return `clear ${kind?.summary} ${after ? `after ${after}` : `(${kind?.rule})`}`;
    }
    case 'sessions':
      return `prune ${rule.source} conversations idle for ${age}, open and archived ones too`;
    case 'slim':
      return `replace pictures and long tool output with a note after ${age}`;
    case 'trash':
      return age
        ? `keep a copy of removed conversations for ${age}`
        : 'keep no copy, so what is pruned or slimmed goes for good';
    case 'free':
      return `under ${rule.share ? rule.value : formatBytes(rule.bytes)} free, clear what loses nothing and run the rules at once`;
    case 'summary':
      return `post a ${rule.value} summary`;
    case 'auto-prune':
      return `prune ended conversations idle for ${age ?? 'any time'}`;
    case 'trash forever':
      return 'keep a copy of removed conversations for ever';
    default:
      return rule.name;
  }
}

/** Such as ` for 30 days`. */
export function forHowLong({ root }: RootSettings, profile?: string): string {
  const { keptForMs, forever } = readTrashRule(root, profile);
  if (forever) return ' for ever';
  return Number.isFinite(keptForMs) ? ` for ${formatDuration(keptForMs)}` : '';
}

/** What becomes of whatever the rules and auto-prune remove. */
export function standingCopyLine(settings: RootSettings, profile?: string): string {
  return readTrashRule(settings.root, profile).copies
    ? `Removed conversations stay in the trash${forHowLong(settings, profile) || ' until its rule can be read'}.`
    : 'The trash is off: removed conversations go for good.';
}

/** The age that was typed, as a rule would have it. */
export const typedAge = ({ values }: Input): string | undefined =>
  values['older-than']?.replace(/\s/g, '').toLowerCase();

/** Whether a command was narrowed by nothing but these options. A rule takes no other filter. */
export function hasOnly({ args, values, lists }: Input, ...options: string[]): boolean {
  const allowed = [...options, 'host', 'home', 'settings', 'profile'];
  return args.length === 0 && Object.keys({ ...values, ...lists }).every((option) => allowed.includes(option));
}

/** The receipt, with a button that proposes the rules of a habit. The button shows its own plan first. */
export function withAlways(receipt: Reply, habit: () => Habit, { settings, profile, unattended }: Context): Reply {
  if (unattended || receipt.outcome === 'failed' || !receipt.totals?.releasedBytes) return receipt;
  const standing = readRules(settings.root).rules.filter((rule) => covers(rule, profile.name));
  // An age that was given as a date makes no rule, and neither does a source with an odd name.
  const wanted = (attempt(habit) ?? []).filter(
    (each) => attempt(() => parseRule(each)) && !standing.some(({ name }) => name === each.name),
  );
  if (wanted.length === 0) return receipt;
  const argv = [
    'rules',
    'set',
    ...wanted.flatMap((each, index) =>
      spelled(each)
        .split(' ')
        .slice(index > 0 ? 1 : 0),
    ),
  ];
  const offers = receipt.offers ?? [];
  return {
    ...receipt,
    blocks: [...receipt.blocks, line`To do this always: ${command(joinWords(argv))}`],
    offers: offers.toSpliced(offers[0]?.label === 'Undo' ? 1 : 0, 0, { label: 'Always do this', argv }),
  };
}
