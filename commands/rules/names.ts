/** The rules and the profiles that the words of a command name. */
import { UsageError } from '../../core/errors.js';
import { listProfiles, type Profile } from '../../core/home/profiles.js';
import { isUnder, splitRule } from '../../core/home/rules-file.js';
import { RULE_NAMES, readRules } from '../../core/rules/rules.js';
import { BUILT_IN_NAMES } from '../../core/rules/standing.js';
import type { Input } from '../command.js';
import { didYouMean } from '../input/words.js';

export const EXAMPLES =
  'logs 100MB, dumps 3d, media on, sessions cron=7d, slim 30d, trash forever, free 15% or summary weekly';

export function checkName(name: string, known = RULE_NAMES): void {
  if (known.includes(name.split(' ')[0] ?? '')) return;
  throw new UsageError(`There is no rule "${name}".${didYouMean(name, known) || ` Try ${EXAMPLES}.`}`);
}

/** The names and values in the words after `rules set`. */
export function rulesTyped(args: string[]): [name: string, value: string][] {
  const [first = '', ...rest] = args.flatMap((word, index) => (index === 0 ? word.split(/[\s:=]+(.*)/s, 2) : word));
  return splitRule(first, rest.join(' ').trim());
}

/** `sessions` by itself stands for the rule of every source. */
export function namesUnder(name: string, root: string): string[] {
  return [...new Set([name, ...readRules(root).rules.flatMap((rule) => (isUnder(rule.name, name) ? rule.name : []))])];
}

/** The one rule that the arguments name. `known` are the names that it may have. */
export function nameIn({ args }: Input, known = RULE_NAMES): string {
  const [[name = ''] = []] = splitRule(args[0] ?? '', args[1] ? `${args[1]}${args[1].includes('=') ? '' : '='}` : '');
  checkName(name, known);
  if (args.length > (name.startsWith('sessions') ? 2 : 1)) throw new UsageError('Name one rule at a time.');
  return name;
}

/** The rule that `rules run` is kept to, if any. */
export function namesToRun(input: Input): string[] {
  return input.args.length > 0 ? [nameIn(input, [...RULE_NAMES, ...BUILT_IN_NAMES])] : [];
}

/** Those that `--profile` names. None stands for all, which is what a general rule covers. */
export function profilesTyped({ values }: Input): string[] {
  const names = values.profile?.split(',').map((name) => name.trim().toLowerCase()) ?? [];
  return names.join() === 'all' ? [] : [...new Set(names)];
}

/** The same as profiles. It refuses a name that is not one. */
export function profilesIn(input: Input, root: string): Profile[] {
  const all = listProfiles(root);
  const names = all.map(({ name }) => name);
  return profilesTyped(input).map((typed) => {
    const profile = all.find(({ name }) => name === typed);
    if (profile) return profile;
    throw new UsageError(
      `There is no profile "${typed}".${didYouMean(typed, names) || ` There are: ${names.join(', ')}.`}`,
    );
  });
}
