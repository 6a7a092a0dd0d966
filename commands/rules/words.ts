/** How a rule reads, and which rule would repeat what a person has just done. */
import { LEFTOVERS } from '../../core/cleaners/leftovers.js';
import { logLimit } from '../../core/cleaners/logs.js';
import { hasWork } from '../../core/cleaners/reclaim.js';
import { readPolicy } from '../../core/home/policy.js';
import { listProfiles } from '../../core/home/profiles.js';
import { readTrashRule } from '../../core/home/rules-file.js';
import { parseRule, type Rule, readRules } from '../../core/rules/rules.js';
import { count, DAY, formatBytes, formatDuration, HOUR, MiB } from '../../core/units.js';
import type { RootSettings } from '../../core/work.js';
import type { Context } from '../command.js';
import { joinWords } from '../input/words.js';
import type { Review } from '../reclaim-reply.js';
import { command, line, type Offer, type Reply } from '../reply.js';

/** As it is typed after `rules set`. */
export function spelled({ name, value }: Pick<Rule, 'name' | 'value'>): string {
  return `${name}${name.includes(' ') ? '=' : ' '}${value}`;
}

export const isUndo = ({ argv }: Offer): boolean => argv.slice(0, 2).join(' ') === 'sessions restore';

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
      return `prune ${rule.source} chats idle for ${age}, open and archived ones too`;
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
    default:
      return 'keep a copy of removed conversations for ever';
  }
}

/** Such as ` for 30 days`. */
export function forHowLong({ root }: RootSettings, profile?: string): string {
  const { keptForMs, forever } = readTrashRule(root, profile);
  if (forever) return ' for ever';
  return Number.isFinite(keptForMs) ? ` for ${formatDuration(keptForMs)}` : '';
}

/** What becomes of whatever the rules and auto-prune remove. */
export function standingCopyLine(settings: RootSettings): string {
  return readTrashRule(settings.root).copies
    ? `Removed conversations stay in the trash${forHowLong(settings) || ' until its rule can be read'}.`
    : 'The trash is off: removed conversations go for good.';
}

/** The receipt, with a button that makes a habit of what it cleared. The button shows its own plan first. */
export function withAlways(receipt: Reply, name: string, plan: unknown, context: Context): Reply {
  let argv: string[] | undefined;
  try {
    argv =
      context.unattended || receipt.outcome === 'failed' || !receipt.totals?.releasedBytes
        ? undefined
        : habitOf(name, plan, context);
  } catch {
    // An age that was given as a date makes no rule, and a config that cannot be read no advice.
  }
  if (!argv) return receipt;
  // Typed, `autoprune on` shows no plan.
  const typed = argv[0] === 'autoprune' ? [...argv, '--dry-run'] : argv;
  const offers = receipt.offers ?? [];
  return {
    ...receipt,
    blocks: [...receipt.blocks, line`To do this always: ${command(joinWords(typed))}`],
    offers: offers.toSpliced(offers[0] && isUndo(offers[0]) ? 1 : 0, 0, { label: 'Always do this', argv }),
  };
}

/** A rule covers every profile and takes no other filter, so a narrower command has none. */
function habitOf(
  name: string,
  plan: unknown,
  { settings, profile, args, flags, values, lists }: Context,
): string[] | undefined {
  const { root } = settings;
  const given = [...Object.keys({ ...values, ...lists }), ...args].filter(
    (option) => !['host', 'home', 'settings', 'profile'].includes(option),
  );
  const within = (...options: string[]): boolean => given.every((option) => options.includes(option));
  const everyProfile = listProfiles(root).length === 1 || values.profile === 'all';
  const age = values['older-than']?.replace(/\s/g, '').toLowerCase();
  const rule = (ruleName: string, value: string): string[] | undefined => {
    const isNew = parseRule({ name: ruleName, value }) && !readRules(root).rules.some((each) => each.name === ruleName);
    return isNew ? ['rules', 'set', ...spelled({ name: ruleName, value }).split(' ')] : undefined;
  };

  if (name === 'reclaim' && !values.path) {
    const cleared = (plan as Review).steps.filter((step) => hasWork(step) && step.name !== 'trash');
    const [most] = cleared.sort((a, b) => b.estimatedBytes - a.estimatedBytes);
    if (most?.name === 'logs')
      return rule('logs', values['log-size']?.replace(/\s/g, '') ?? `${Math.floor(logLimit(root) / MiB)}MB`);
    return most && (most.tier === 1 ? rule('free', '15%') : rule(most.name, age ?? 'on'));
  }
  if (name === 'worktree prune' && within('older-than')) return rule('worktrees', age ?? 'on');
  if (name === 'sessions slim' && age && everyProfile && within('older-than')) return rule('slim', age);
  if (name !== 'sessions prune') return undefined;
  const { autoPrune, retentionDays } = readPolicy(settings, profile);
  if (given.length === 0)
    return autoPrune === 'unset' && !flags.includes('include-open') ? ['autoprune', 'on'] : undefined;
  const source = values.source?.toLowerCase();
  return source && everyProfile && within('source', 'older-than')
    ? rule(`sessions ${source}`, age ?? `${retentionDays}d`)
    : undefined;
}
