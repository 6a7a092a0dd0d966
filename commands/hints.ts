/**
 * The one place where a suggested command or button is fitted to the request before it. A handler suggests a bare
 * command; this adds the request's host, profile, data root and filters, so that advice never widens a deletion.
 */
import type { Declaration, Input } from './command.js';
import { TERMINAL_OPTIONS } from './input/options.js';
import type { Invocation } from './input/parse.js';
import { joinWords, splitWords } from './input/words.js';
import { COMMANDS } from './registry.js';
import { type Block, command, line, type Reply, type Span } from './reply.js';

const MAX_OFFERS = 10;

/** What a reply is about. Leave out a host or profile that is the only one. */
export interface Scope {
  host?: string;
  profile?: string;
  /** The command that the reply answers. */
  asked?: Invocation<Declaration>;
}

export function withScope<R extends Reply>(reply: R, scope: Scope): R {
  const bind = (span: Span): Span => {
    try {
      if (typeof span === 'string' || !('command' in span)) return span;
      return command(joinWords(scoped(splitWords(span.command), scope)));
    } catch {
      // Too long to be typed. Without its scope it would be another command, so it is left out.
      return '…';
    }
  };
  const inBlocks = <B extends Block>(blocks: B[]): B[] =>
    blocks.map((block) => (Array.isArray(block) ? (block.map(bind) as B) : block));
  return {
    ...reply,
    blocks: inBlocks(reply.blocks),
    footer: reply.footer && inBlocks(reply.footer),
    offers: reply.offers?.map((offer) => ({ ...offer, argv: scoped(offer.argv, scope) })),
  };
}

function scoped(argv: string[], { host, profile, asked }: Scope): string[] {
  const named = (words: number): Declaration | undefined =>
    COMMANDS.find(({ name }) => name === argv.slice(0, words).join(' '));
  const suggested = named(2) ?? named(1);
  if (!suggested) return argv;
  const { home, settings } = asked?.input.values ?? {};
  const kept = {
    ...(asked && familyOf(asked.command) === familyOf(suggested) && filtersOf(asked)),
    profile: profile ?? (asked?.command.scope === 'root' ? asked.input.values.profile : undefined),
    host,
    home,
    settings,
  };
  return [...(suggested.options ?? []), ...TERMINAL_OPTIONS].reduce(
    (words, { name }) => withOption(words, name, (kept as Given)[name]),
    argv,
  );
}

/** By option: its value or values, or true for a flag. */
type Given = Record<string, string | string[] | boolean | undefined>;

function familyOf({ name }: Declaration): string | undefined {
  return name.split(' ')[0];
}

function filtersOf({ command: { options = [] }, input }: Invocation<Declaration>): Given {
  const given = ({ values, lists, flags }: Input, name: string): Given[string] =>
    values[name] ?? lists[name] ?? flags.includes(name);
  return Object.fromEntries(options.filter(({ filter }) => filter).map(({ name }) => [name, given(input, name)]));
}

/** Adds an option before any `--`, unless the words set it themselves. */
export function withOption(argv: string[], name: string, given: Given[string]): string[] {
  const end = argv.includes('--') ? argv.indexOf('--') : argv.length;
  if (!given || argv.slice(0, end).some((word) => word.split('=')[0] === `--${name}`)) return argv;
  const spell = (value: string): string[] => (/^\p{Pd}/u.test(value) ? [`--${name}=${value}`] : [`--${name}`, value]);
  return argv.toSpliced(end, 0, ...(given === true ? [`--${name}`] : [given].flat().flatMap(spell)));
}

/** A change that could mean several profiles or hosts asks, and never guesses. */
export function which(kind: 'profile' | 'host', names: string[], argv: string[]): Reply {
  const withName = (name: string): string[] => withOption(argv, kind, name);
  return {
    blocks: [`Which ${kind}? There are: ${names.join(', ')}.`],
    footer: [line`Add --${kind} with a name, or all: ${command(joinWords(withName(names[0] ?? 'all')))}`],
    outcome: 'usage',
    offers: names.length < MAX_OFFERS ? [...names, 'all'].map((name) => ({ label: name, argv: withName(name) })) : [],
    data: { error: `Which ${kind}?`, [`${kind}s`]: names },
  };
}
