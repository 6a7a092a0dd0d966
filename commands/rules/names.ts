/** The rules that the words of a command name. */
import { UsageError } from '../../core/errors.js';
import { splitRule } from '../../core/home/rules-file.js';
import { RULE_NAMES, readRules } from '../../core/rules/rules.js';
import type { Input } from '../command.js';
import { didYouMean } from '../input/words.js';

export const EXAMPLES =
  'logs 100MB, dumps 3d, media on, sessions cron=7d, slim 30d, trash 30d, free 15% or summary weekly';

export function checkName(name: string): void {
  if (RULE_NAMES.includes(name.split(' ')[0] ?? '')) return;
  throw new UsageError(`There is no rule "${name}".${didYouMean(name, RULE_NAMES) || ` Try ${EXAMPLES}.`}`);
}

/** The names and values in the words after `rules set`. */
export function rulesTyped(args: string[]): [name: string, value: string][] {
  const [first = '', ...rest] = args.flatMap((word, index) => (index === 0 ? word.split(/[\s:=]+(.*)/s, 2) : word));
  return splitRule(first, rest.join(' ').trim());
}

/** `sessions` by itself stands for the rule of every source. */
export function namesUnder(name: string, root: string): string[] {
  const sources = readRules(root).rules.filter(({ type }) => name === 'sessions' && type === 'sessions');
  return [name, ...sources.map((rule) => rule.name)];
}

export function nameIn({ args }: Input): string {
  const [[name = ''] = []] = splitRule(args[0] ?? '', args[1] ? `${args[1]}${args[1].includes('=') ? '' : '='}` : '');
  checkName(name);
  return name;
}
