import { joinWords } from './input/words.js';
import { command, line, type Reply } from './reply.js';

const MAX_OFFERS = 10;

/** A change that could mean several profiles or hosts asks, and never guesses. */
export function which(kind: 'profile' | 'host', names: string[], argv: string[]): Reply {
  const withName = (name: string): string[] => withOption(argv, kind, name);
  return {
    blocks: [
      `Which ${kind}? There are: ${names.join(', ')}.`,
      line`Add --${kind} with a name, or all: ${command(joinWords(withName(names[0] ?? 'all')))}`,
    ],
    outcome: 'usage',
    offers: names.length < MAX_OFFERS ? [...names, 'all'].map((name) => ({ label: name, argv: withName(name) })) : [],
    data: { error: `Which ${kind}?`, [`${kind}s`]: names },
  };
}

export function withOption(argv: string[], name: string, value: string): string[] {
  const end = argv.includes('--') ? argv.indexOf('--') : argv.length;
  return argv.toSpliced(end, 0, `--${name}`, value);
}
