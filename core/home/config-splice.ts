import { isDeepStrictEqual } from 'node:util';
import { isAlias, isMap as isMapNode, isScalar, type Pair, type ParsedNode, stringify, type YAMLMap } from 'yaml';
import { attempt, Refusal } from '../errors.js';
import { isMap, parseYaml, withLineFeeds } from './yaml.js';

type Entry = Pair<ParsedNode, ParsedNode | null>;

/**
 * The config's text with one key of a section set or, with no value, removed. Printing a parsed document would move comments
 * and quotes, so this splices the text, and accepts a splice only if parsing it again shows that change and no other.
 */
export function withKey(original: string, [section, key]: [string, string], value: unknown, path: string): string {
  const bom = original.startsWith('\uFEFF') ? '\uFEFF' : '';
  const text = original.slice(bom.length);
  const { document, values } = parseYaml(text, path);
  const { [section]: before, ...others } = values;
  const { [key]: old, ...siblings } = isMap(before) ? before : {};
  if (isDeepStrictEqual(old, value)) return original;
  const inSection = value === undefined ? siblings : { ...siblings, [key]: value };
  const wanted = Object.keys(inSection).length > 0 ? { ...others, [section]: inSection } : others;
  const candidates =
    value === undefined
      ? cuts(text, document.contents, section, key)
      : splices(text, document.contents, section, key, inline(value));
  const edited = candidates.find((each) =>
    isDeepStrictEqual(
      attempt(() => parseYaml(each, path).values),
      wanted,
    ),
  );
  if (edited !== undefined) return bom + edited;
  throw new Refusal(
    `Setting ${section}.${key} in ${path} would change other settings too, as it would through a shared YAML anchor. ` +
      `Nothing was changed. ${value === undefined ? 'Remove it' : `Set it to ${inline(value)}`} by hand.`,
  );
}

/** Ways to take a key out, and its section with it if that has no other. */
function cuts(text: string, root: ParsedNode | null, section: string, name: string): string[] {
  const outer = isMapNode(root) ? entry(root, section) : undefined;
  const inner = outer && isMapNode(outer.value) ? entry(outer.value, name) : undefined;
  return [inner, outer].flatMap((pair) => {
    if (!pair?.value) return [];
    const [before, end] = [text.slice(0, pair.key.range[0]), text.slice(0, pair.value.range[1]).trimEnd().length];
    const after = text.slice(end);
    return [
      before.replace(/ *$/, '') + after.replace(/^ *(\r\n?|\n)/, ''),
      before + after.replace(/^\s*, */, ''),
      before.replace(/,\s*$/, '') + after,
    ];
  });
}

/** Ways to make the edit, neatest first. `value` is YAML on one line. */
function splices(text: string, root: ParsedNode | null, heading: string, name: string, value: string): string[] {
  const eol = /\r\n?|\n/.exec(text)?.[0] ?? '\n';
  const lined = withLineFeeds(text);
  const setting = `${name}: ${value}`;
  const put = (from: number, to: number, piece: string): string => text.slice(0, from) + piece + text.slice(to);
  const lineStart = (offset: number): number => (offset === 0 ? 0 : lined.lastIndexOf('\n', offset - 1) + 1);
  const indentAt = (offset: number): string => /^ */.exec(text.slice(lineStart(offset)))?.[0] ?? '';
  const linesAt = (offset: number, lines: string): string =>
    offset === lineStart(offset) ? put(offset, offset, lines + eol) : put(offset, offset, eol + lines);

  /** Adds an entry at the end of a map or, where the last value would swallow it, at the start. */
  const add = (map: YAMLMap.Parsed, flow: string, block: (indent: string) => string): string[] => {
    const [start, end] = map.range;
    if (map.flow) return [put(start + 1, start + 1, map.items.length > 0 ? `${flow}, ` : flow)];
    const lines = block(indentAt(start));
    const places = map === root ? [text.length, end, lineStart(start)] : [lineStart(start)];
    return places.map((offset) => linesAt(offset, lines));
  };

  /** Replaces a value: just its text, so that an anchor stays, or else all that follows the key's colon. */
  const replace = ({ key, value: node }: Entry, piece: string): string[] => {
    if (!node) return [put(key.range[1], key.range[1], `: ${piece}`)];
    const start = node.range[0];
    const end = start + text.slice(start, node.range[1]).trimEnd().length;
    const afterColon = text.indexOf(':', key.range[1]) + 1;
    if (start === end) return [put(afterColon, afterColon, ` ${piece}`), put(afterColon, end, ` ${piece} `)];
    return [put(start, end, piece), put(afterColon, end, ` ${piece}`)];
  };

  const section = (indent: string): string => `${indent}${heading}:${eol}${indent}  ${setting}`;
  if (!isMapNode(root)) {
    const [start, end] = root?.range ?? [0, 0];
    return [linesAt(text.length, section('')), put(start, end, section('') + eol)];
  }
  const found = entry(root, heading);
  if (!found) return add(root, `${heading}: {${setting}}`, section);

  const node = found.value;
  if (isMapNode(node)) {
    const current = entry(node, name);
    return current ? replace(current, value) : add(node, setting, (indent) => indent + setting);
  }
  const asFlow = replace(found, `{${setting}}`);
  if (isAlias(node)) return [...replace(found, `{<<: *${node.source} , ${setting}}`), ...asFlow];
  const nextLine = lined.indexOf('\n', found.key.range[1]) + 1 || text.length;
  return [linesAt(nextLine, `${indentAt(found.key.range[0])}  ${setting}`), ...asFlow];
}

function entry(map: YAMLMap.Parsed, name: string): Entry | undefined {
  return map.items.find(({ key }) => isScalar(key) && key.value === name);
}

function inline(value: unknown): string {
  return stringify(value, {
    version: '1.1',
    collectionStyle: 'flow',
    flowCollectionPadding: false,
    lineWidth: 0,
    directives: false,
  }).trim();
}
