import { isDeepStrictEqual } from 'node:util';
import { isAlias, isMap as isMapNode, isScalar, type Pair, type ParsedNode, type YAMLMap } from 'yaml';
import { Refusal } from '../errors.js';
import { isMap, parseYaml, withLineFeeds } from './yaml.js';

type Entry = Pair<ParsedNode, ParsedNode | null>;

/**
 * The config's text with one key under `sessions` set. Printing a parsed document would move comments and quotes, so this
 * splices the text, and accepts a splice only if parsing it again shows that one value changed and nothing else.
 */
export function withSessionsKey(original: string, key: string, value: boolean, path: string): string {
  const bom = original.startsWith('\uFEFF') ? '\uFEFF' : '';
  const text = original.slice(bom.length);
  const { document, values } = parseYaml(text, path);
  const wanted = { ...values, sessions: { ...(isMap(values.sessions) ? values.sessions : {}), [key]: value } };
  const edited = splices(text, document.contents, key, value).find((candidate) => {
    try {
      return isDeepStrictEqual(parseYaml(candidate, path).values, wanted);
    } catch {
      return false;
    }
  });
  if (edited !== undefined) return bom + edited;
  throw new Refusal(
    `Setting sessions.${key} in ${path} would change other settings too, as it would through a shared YAML anchor. ` +
      `Nothing was changed. Set it to ${value} by hand.`,
  );
}

/** Ways to make the edit, neatest first. */
function splices(text: string, root: ParsedNode | null, name: string, value: boolean): string[] {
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

  const section = (indent: string): string => `${indent}sessions:${eol}${indent}  ${setting}`;
  if (!isMapNode(root)) {
    const [start, end] = root?.range ?? [0, 0];
    return [linesAt(text.length, section('')), put(start, end, section('') + eol)];
  }
  const sessions = entry(root, 'sessions');
  if (!sessions) return add(root, `sessions: {${setting}}`, section);

  const node = sessions.value;
  if (isMapNode(node)) {
    const current = entry(node, name);
    return current ? replace(current, String(value)) : add(node, setting, (indent) => indent + setting);
  }
  const inline = replace(sessions, `{${setting}}`);
  if (isAlias(node)) return [...replace(sessions, `{<<: *${node.source} , ${setting}}`), ...inline];
  const nextLine = lined.indexOf('\n', sessions.key.range[1]) + 1 || text.length;
  return [linesAt(nextLine, `${indentAt(sessions.key.range[0])}  ${setting}`), ...inline];
}

function entry(map: YAMLMap.Parsed, name: string): Entry | undefined {
  return map.items.find(({ key }) => isScalar(key) && key.value === name);
}
