import { closest, distance } from 'fastest-levenshtein';
import { UsageError } from '../../core/errors.js';
import { shellWord } from '../../core/system/paths.js';

const MAX_COMMAND_CHARS = 2000;

/** Phones turn `--` into an em dash, and `-` into an en dash. */
export const DASH = /[\u2010-\u2015\u2212]/g;

const DOUBLE = '"“”„«»';
const SINGLE = "'‘’‚";
const QUOTED = `[${DOUBLE}]([^${DOUBLE}]*)[${DOUBLE}]|[${SINGLE}](.*?)[${SINGLE}]`;
/** A quote opens only at the start of a word or of an option's value, so that `bob's` is just a word. */
const WORD = new RegExp(`([^\\s=]+=)?(?:${QUOTED})(?=\\s|$)|\\S+`, 'gs');

export function checkLength(chars: number): void {
  if (chars > MAX_COMMAND_CHARS) throw new UsageError(`A command may be at most ${MAX_COMMAND_CHARS} characters long.`);
}

/** Splits a typed line into words. Straight and curly quotes group; nothing else is special. */
export function splitWords(text: string): string[] {
  checkLength(text.length);
  const visible = text.replace(/[\u200b\u200e\u200f\ufeff]/g, '');
  return [...visible.matchAll(WORD)].map(([word, option = '', double, single]) => {
    if (double !== undefined || single !== undefined) return option + (double ?? single);
    if (new RegExp(`^([^=]+=)?[${DOUBLE}${SINGLE}]`).test(word))
      throw new UsageError(`The quote in ${word} is never closed.`);
    return word;
  });
}

/** The reverse, for showing a command that can be pasted into a shell or a chat. */
export function joinWords(words: string[]): string {
  const inDoubleQuotes = (word: string): boolean =>
    new RegExp(`[${SINGLE}]`).test(word) && !new RegExp(`[${DOUBLE}$\`\\\\!]`).test(word);
  return words.map((word) => (inDoubleQuotes(word) ? `"${word}"` : shellWord(word))).join(' ');
}

/** ` Did you mean "x"?` for a near miss or a word cut short, and otherwise nothing. A typo is never acted on. */
export function didYouMean(typed: string, known: string[], prefix = ''): string {
  const nearest = known.length > 0 ? closest(typed, known) : undefined;
  const isNear = nearest && distance(typed, nearest) <= Math.max(2, nearest.length / 4);
  const [longer, another] = known.filter((name) => name.startsWith(typed));
  const meant = isNear ? nearest : !another && longer;
  return meant ? ` Did you mean "${prefix}${meant}"?` : '';
}
