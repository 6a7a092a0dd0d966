import { readFileSync, statSync } from 'node:fs';
import { type Document, isScalar, Lexer, LineCounter, parseDocument, visit } from 'yaml';
import { codeOf, Refusal, unlessMissing } from '../errors.js';
import { count, formatBytes, MiB } from '../units.js';

export const MAX_CONFIG_BYTES = MiB;
/** Keys and list items. A config with every setting written out has under a thousand. */
const MAX_ENTRIES = 10_000;
/** Words, marks and comments: about seven to a key. */
const MAX_TOKENS = 100_000;

export type YamlMap = Record<string, unknown>;

export function isMap(value: unknown): value is YamlMap {
  return typeof value === 'object' && value !== null && !Array.isArray(value);
}

/** The value at a path of keys. Anything on the way that is not a map reads as empty, as it does for Hermes. */
export function dig(value: unknown, ...keys: string[]): unknown {
  return keys.reduce((inner, key) => (isMap(inner) && Object.hasOwn(inner, key) ? inner[key] : undefined), value);
}

/** The file's text with any BOM still on it, or '' if it is missing. Strict, so that an edit cannot mangle a byte. */
export function readYamlText(path: string): string {
  const stat = unlessMissing(() => statSync(path));
  if (!stat) return '';
  if (!stat.isFile()) throw new Refusal(`${path} is not a file.`);
  if (stat.size > MAX_CONFIG_BYTES) throw new Refusal(`${path} is over the limit of ${formatBytes(MAX_CONFIG_BYTES)}.`);
  try {
    return new TextDecoder('utf-8', { fatal: true, ignoreBOM: true }).decode(readFileSync(path));
  } catch (error) {
    if (codeOf(error) !== 'ERR_ENCODING_INVALID_ENCODED_DATA') throw error;
    throw new Refusal(`${path} is not UTF-8 text. Save it as UTF-8.`);
  }
}

/** YAML also ends a line at a lone CR, which the parser does not know. Every offset stays as it was. */
export function withLineFeeds(text: string): string {
  return text.replace(/\r(?!\n)/g, '\n');
}

/** What an editor or a paste leaves in a line, where the parser's own name for the fault would mislead. */
const STRAYS: [RegExp, string][] = [
  [/^\s*```/, 'a Markdown code fence'],
  [/^[^#"']*\u00a0/, 'a non-breaking space'],
  [/^ *\t/, 'a tab for an indent'],
];

export function strayIn(line: string): string | undefined {
  return STRAYS.find(([stray]) => stray.test(line))?.[1];
}

/** Parsing blocks the service, so a text that would take seconds is refused first. Splitting it into tokens is quick. */
function refuseIfHuge(text: string, path: string): void {
  let [entries, tokens] = [0, 0];
  for (const token of new Lexer().lex(text)) {
    if (token === ':' || token === '-') entries++;
    if (entries > MAX_ENTRIES || ++tokens > MAX_TOKENS) {
      throw new Refusal(
        `${path} is too long to read: the limit is about ${count(MAX_ENTRIES, 'key')}. Shorten it by hand.`,
      );
    }
  }
}

/** Parses as Hermes does: YAML 1.1, one document, no duplicate keys. Integers are bigints, so chat ids stay whole. */
export function parseYaml(text: string, path: string): { document: Document.Parsed; values: YamlMap } {
  refuseIfHuge(withLineFeeds(text), path);
  const lineCounter = new LineCounter();
  const document = parseDocument(withLineFeeds(text), {
    version: '1.1',
    intAsBigInt: true,
    lineCounter,
    logLevel: 'error',
    prettyErrors: false,
    // Checked below. The parser compares each key with every other.
    uniqueKeys: false,
  });
  // The parser's own message can quote the line, and a line can hold a token.
  const broken = (problem: string, offset: number): Refusal => {
    const { line } = lineCounter.linePos(offset);
    const written = text.slice(lineCounter.lineStarts[line - 1], lineCounter.lineStarts[line]);
    const cause = strayIn(written) ?? problem;
    return new Refusal(`${path} is not valid YAML: ${cause} on line ${line}. Fix it by hand.`);
  };
  const [error] = document.errors;
  if (error) throw broken(error.code.toLowerCase().replaceAll('_', ' '), error.pos[0]);
  const anchors = new Set<string | undefined>();
  visit(document, {
    Value(_, node) {
      anchors.add(node.anchor);
    },
    Alias(_, alias) {
      if (!anchors.has(alias.source)) throw broken('an alias without its anchor', alias.range?.[0] ?? 0);
    },
    Map(_, map) {
      anchors.add(map.anchor);
      const seen = new Set<unknown>();
      for (const key of map.items.map((pair) => pair.key).filter(isScalar)) {
        if (seen.has(key.value)) throw broken('duplicate key', key.range?.[0] ?? 0);
        seen.add(key.value);
      }
    },
  });
  let values: unknown;
  try {
    values = document.toJS() ?? {};
  } catch {
    throw new Refusal(`${path} has a merge key that is not a map, or too many aliases. Fix it by hand.`);
  }
  if (!isMap(values)) throw broken('keys and values expected', document.contents?.range[0] ?? 0);
  return { document, values };
}

export function readYaml(path: string): YamlMap {
  return parseYaml(readYamlText(path), path).values;
}
