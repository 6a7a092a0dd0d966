/**
 * What a search looks for. A term matches from the start of a word, whatever its letter case and accents. Chinese and
 * Japanese match anywhere. Nothing in a term is syntax.
 */
import { UsageError } from '../../errors.js';

export interface Term {
  /** Finds it in a text. */
  pattern: RegExp;
  /** Finds, in UTF-8 that was read as Latin-1, every place where it may be. It is much quicker, and needs no decoding. */
  sieve: RegExp;
  /** The same for bytes that are `isPlain`, and several times quicker again. */
  plainSieve: RegExp;
  /** Its words for a search index, if an index is sure to find it: plain ASCII letters and digits. */
  indexed?: string[];
}

const MOST_TERMS = 20;
const UNSPACED = '\\p{sc=Han}\\p{sc=Hiragana}\\p{sc=Katakana}\\p{sc=Hangul}\\p{sc=Thai}';
/** What is not part of a word. A tool's output is often JSON, in which a new line is `\n`. */
const GAP = '(?:[^\\p{L}\\p{N}\\\\]|\\\\[nrt]?)';
const WORD_START = `(?:(?<![\\p{L}\\p{N}\\u0300-\\u036f])|(?<=[${UNSPACED}]|\\\\[nrt]))`;
const ACCENTS = /[\u0300-\u036f]/g;
/** A phone types these in place of each other. */
const ALIKE = ["'‘’ʼ", '"“”„', '-‐‑‒–—−', 'σς'];
/** Accented Latin, Greek and Cyrillic, and the full-width letters of Chinese and Japanese keyboards. */
const WITH_VARIANTS = [
  [0x41, 0x7a],
  [0xc0, 0x24f],
  [0x370, 0x52f],
  [0x1e00, 0x1fff],
  [0xff01, 0xff5e],
] as const;

function plain(character: string): string {
  const bare = character.normalize('NFKD').replace(ACCENTS, '').toLowerCase();
  const base = [...bare].length === 1 ? bare : character;
  return ALIKE.find((group) => group.includes(base))?.[0] ?? base;
}

let variants: Map<string, Set<string>> | undefined;

/** Every character that counts as this plain one. */
function variantsOf(base: string): string[] {
  if (!variants) {
    variants = new Map();
    const all = WITH_VARIANTS.flatMap(([from, to]) =>
      Array.from({ length: to - from + 1 }, (_, n) => String.fromCodePoint(from + n)),
    );
    for (const each of [...all, ...ALIKE.join('')])
      variants.set(plain(each), (variants.get(plain(each)) ?? new Set()).add(each));
  }
  const upper = base.toUpperCase();
  return [...new Set([base, ...(upper.length === base.length ? [upper] : []), ...(variants.get(base) ?? [])])];
}

const hex = (code: number, digits: number): string => code.toString(16).padStart(digits, '0');

function patternFor(word: string[]): string {
  const classOf = (base: string): string =>
    variantsOf(base)
      .map((each) => `\\u{${hex(each.codePointAt(0) ?? 0, 1)}}`)
      .join('');
  return word.map((base) => `[${classOf(base)}][\\u0300-\\u036f]*`).join('');
}

/** Each character as its bytes, or as the `\u00e9` of JSON inside a message, which a line of the trash escapes again. */
function sieveFor(word: string[], plainly: boolean): RegExp {
  const bytes = (each: string): string => [...Buffer.from(each)].map((byte) => `\\x${hex(byte, 2)}`).join('');
  const spell = (base: string): string => {
    const all = variantsOf(base);
    const ascii = all.filter((each) => each < '\x80').map(bytes);
    if (plainly) return ascii.length > 0 ? `[${ascii.join('')}]` : `(?:${all.map(bytes).join('|')})`;
    // For an ASCII letter any character of more bytes will do, which keeps the pattern small.
    const others = ascii.length > 0 ? ['[\\xc3-\\xc9\\xe1\\xef][\\x80-\\xbf][\\x80-\\xbf]?'] : all.map(bytes);
    return `(?:${[...ascii, ...others, '\\\\\\\\?u[0-9a-fA-F]{4}'].join('|')})`;
  };
  return new RegExp(word.map(spell).join(plainly ? '' : '(?:[\\xcc\\xcd].)*') || '[^]', 'gs');
}

/** How the UTF-8 of an accented Latin letter, an accent and a full-width letter begins, and JSON's escape. */
const NOT_PLAIN = ['\\u', ...'\xc3\xc4\xc5\xc6\xc7\xc8\xc9\xcc\xcd\xe1', '\xef\xbc', '\xef\xbd'];

export const isPlain = (bytes: string): boolean => !NOT_PLAIN.some((start) => bytes.includes(start));

/** Each of `typed` is one word, or a phrase whose words must follow each other. */
export function termsOf(typed: string[]): Term[] {
  const phrases = [...new Set(typed.map((each) => each.trim()).filter(Boolean))];
  if (phrases.length === 0) throw new UsageError('Give a word or two to look for.');
  if (phrases.length > MOST_TERMS) throw new UsageError(`Give at most ${MOST_TERMS} words, or put a phrase in quotes.`);
  return phrases.map((phrase) => {
    // People do not remember the commas of a sentence.
    const words = phrase.split(/\s+/).map((word) =>
      [
        ...word
          .normalize()
          .replace(ACCENTS, '')
          .replace(/(?<=[\p{L}\p{N}])[,.;:!?]+$/u, ''),
      ].map(plain),
    );
    const text = words.map((word) => word.join('')).join(' ');
    const start = new RegExp(`^(?![${UNSPACED}])[\\p{L}\\p{N}]`, 'u').test(text) ? WORD_START : '';
    const runs = text.match(/[\p{L}\p{N}]+/gu) ?? [];
    const longest = runs.reduce((most, run) => (run.length > most.length ? run : most), '');
    return {
      pattern: new RegExp(start + words.map(patternFor).join(`${GAP}+`), 'u'),
      sieve: sieveFor([...longest], false),
      plainSieve: sieveFor([...longest], true),
      indexed: runs.length > 0 && runs.every((run) => /^[a-z0-9]+$/.test(run)) ? runs : undefined,
    };
  });
}
