/** Every rule that is on: the user's, and the built-in ones, whose consent is a setting or that lose nothing. */
import { existsSync } from 'node:fs';
import { LEFTOVERS } from '../cleaners/leftovers.js';
import { attempt } from '../errors.js';
import { hasUnfinished } from '../history/trash/files.js';
import { readPolicy } from '../home/policy.js';
import { listProfiles, type Profile, storePath } from '../home/profiles.js';
import { isUnder, readTrashRule, USUAL_TRASH_MS } from '../home/rules-file.js';
import { DAY } from '../units.js';
import type { RootSettings } from '../work.js';
import { type Rule, readRules } from './rules.js';

/**
 * `mend` finishes what a killed job left. `copy-ahead` copies to the trash what Hermes's own pruner is about to delete.
 * The trash's expiry is built in too, under the name of the user's rule that can replace it.
 */
export const BUILT_IN_NAMES = ['auto-prune', 'pm-gc', 'copy-ahead', 'mend'];

/** Least loss first. The floor stands for what loses nothing. Copying ahead is last, when least is left to copy. */
const ORDER: Rule['type'][] = [
  'mend',
  'free',
  'pm-gc',
  'logs',
  'files',
  'trash',
  'slim',
  'sessions',
  'auto-prune',
  'copy-ahead',
];

/** The rules that run a cleaner, in the order in which they run. */
export function standingRules(settings: RootSettings): Rule[] {
  const { root } = settings;
  const hasOwn = readRules(root).rules.some(({ name, profile }) => name === 'trash' && !profile);
  const usualTrash = hasOwn ? [] : [{ name: 'trash', value: `${USUAL_TRASH_MS / DAY}d` }];
  const rules = readRules(root, usualTrash).rules.map(
    (rule): Rule => (!hasOwn && rule.type === 'trash' && !rule.profile ? { ...rule, builtIn: true } : rule),
  );
  if (settings.autoGc) rules.push({ type: 'pm-gc', name: 'pm-gc', value: 'on', builtIn: true });
  rules.push(...listProfiles(root).flatMap((profile) => builtInFor(settings, profile)));
  // No copy expires while it is unclear for how long it should stay.
  return inOrder(
    rules.filter(({ type, profile }) => type !== 'trash' || Number.isFinite(readTrashRule(root, profile).keptForMs)),
  );
}

/** It leaves out the rules that run no cleaner. */
export function inOrder(rules: Rule[]): Rule[] {
  const rank = ({ type, name }: Rule): number =>
    ORDER.indexOf(type) * 100 + LEFTOVERS.findIndex((kind) => kind.name === name);
  return rules.filter(({ type }) => ORDER.includes(type)).sort((a, b) => rank(a) - rank(b));
}

function builtInFor(settings: RootSettings, profile: Profile): Rule[] {
  if (!existsSync(storePath(profile))) return [];
  const own = { value: 'on', profile: profile.name, builtIn: true } as const;
  const rules: Rule[] = hasUnfinished(settings, profile) ? [{ ...own, type: 'mend', name: 'mend' }] : [];
  const { autoPrune, retentionDays: days, hermesPrunes, origin } = attempt(() => readPolicy(settings, profile)) ?? {};
  if (autoPrune === 'on' && days !== undefined)
    rules.push({ ...own, type: 'auto-prune', name: 'auto-prune', value: `${days}d`, ageMs: days * DAY });
  // Some releases prune with no key set. Only the store shows that, so the schedule and the rule's plan look.
  if ((hermesPrunes || origin === 'default') && readTrashRule(settings.root, profile.name).copies)
    rules.push({ ...own, type: 'copy-ahead', name: 'copy-ahead', value: `${days}d` });
  return rules;
}

/** The rules that a job acts on. Plain JSON. */
export interface RuleScope {
  /** With none, all rules. */
  names: string[];
  /** With none, all profiles. */
  profiles: string[];
}

/** Whether some rule, in some profile, is in both. `sessions` has every source's rule in it. */
export function overlap(a: RuleScope, b: RuleScope): boolean {
  const meet = (ours: string[], theirs: string[]): boolean =>
    ours.length === 0 ||
    theirs.length === 0 ||
    ours.some((one) => theirs.some((other) => isUnder(one, other) || isUnder(other, one)));
  return meet(a.names, b.names) && meet(a.profiles, b.profiles);
}
