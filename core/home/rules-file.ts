/** `rules.yaml`: reading it line by line, and editing it without losing what people wrote in it. */
import { existsSync, mkdirSync, statSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { distance } from 'fastest-levenshtein';
import { type Document, isMap, isScalar, LineCounter, type Pair, parseDocument } from 'yaml';
import { codeOf, isDiskFull, messageOf, Refusal } from '../errors.js';
import { readDisk } from '../system/disk.js';
import { saveText } from '../system/save.js';
import { DAY, KiB, MiB, parseAge } from '../units.js';
import { reserveBytes, spendReserve } from './reserve.js';
import { readYamlText, strayIn, withLineFeeds } from './yaml.js';

export const USUAL_TRASH_MS = 30 * DAY;
const FORMAT = '1';
const NEW_FILE = `# What hermes-keeper may do without asking. "hermes-keeper help rules set" lists the rules.
version: ${FORMAT}
`;

/** The names and values in what was typed or saved after a rule's name: `sessions cron=7d, subagent=3d` has two. */
export function splitRule(name: string, text: string): [name: string, value: string][] {
  const plain = (words: string): string =>
    words
      .replace(/^[“‘"']|[”’"']$/g, '')
      .trim()
      .toLowerCase();
  const rule = plain(name).replace(/[\p{Pd}_\s]/gu, '-');
  if (rule !== 'sessions' || !text.includes('=')) return [[rule, plain(text)]];
  return plain(text)
    .replace(/\s*=\s*/g, '=')
    .split(/[\s,]+(?=[^\s,=]+=)/)
    .map((pair) => [
      `sessions ${pair.slice(0, Math.max(0, pair.indexOf('=')))}`.trim(),
      pair.slice(pair.indexOf('=') + 1),
    ]);
}

export function rulesPath(root: string): string {
  return join(root, 'keeper', 'rules.yaml');
}

/** Gives a quick test of whether the file has changed since it was last asked. The first answer is yes. */
export function rulesWatcher(root: string): () => boolean {
  const path = rulesPath(root);
  let last: string | undefined;
  return () => {
    const [stat, before] = [statSync(path, { throwIfNoEntry: false }), last];
    last = `${stat?.ino} ${stat?.size} ${stat?.ctimeMs}`;
    return last !== before;
  };
}

/** One rule as the file has it, unchecked. `keys` lead to it. */
interface Entry {
  name: string;
  value: string;
  line: number;
  keys: string[];
}

/** Throws if no line of the file can be trusted. */
function open(root: string): { document: Document; entries: Entry[]; text: string } {
  const text = readYamlText(rulesPath(root));
  const lineCounter = new LineCounter();
  const options = { schema: 'failsafe', uniqueKeys: false, lineCounter };
  const document: Document = parseDocument(withLineFeeds(text.trim() ? text : NEW_FILE), options);
  const lineAt = (offset = 0): number => lineCounter.linePos(offset).line;
  const [error] = document.errors;
  const { contents } = document;
  if (error || (contents && !isMap(contents))) {
    const line = lineAt(error?.pos[0] ?? contents?.range?.[0]);
    const cause = strayIn(text.split(/\r\n?|\n/)[line - 1] ?? '') ?? 'it should read "name: value"';
    throw new Refusal(`rules.yaml is not valid YAML on line ${line}: ${cause}.`);
  }
  if ((contents?.items.filter(({ key }) => /^sessions$/i.test(`${key}`)).length ?? 0) > 1)
    throw new Refusal('rules.yaml has "sessions" twice. Put every source under one.');
  const read = ({ key, value }: Pair, parent?: string): Entry[] => {
    const keys = parent ? [parent, `${key}`] : [`${key}`];
    const text = isScalar(value) ? String(value.value) : '';
    if (!parent && /^sessions$/i.test(`${key}`)) {
      if (isMap(value)) return value.items.flatMap((pair) => read(pair, `${key}`));
      if (isScalar(value) && !text) return [];
    }
    const line = lineAt(isScalar(key) ? key.range?.[0] : 0);
    const found = parent ? splitRule(parent, `${key}=${text}`) : splitRule(`${key}`, text);
    return found.map(([name, value]) => ({ name, value, line, keys }));
  };
  const entries = contents?.items.flatMap((pair) => read(pair)) ?? [];
  const version = entries.find(({ name }) => name === 'version')?.value ?? FORMAT;
  if (version !== FORMAT) throw new Refusal(`rules.yaml has version ${version}, which needs a newer hermes-keeper.`);
  return { document, text, entries: entries.filter(({ name }) => name !== 'version') };
}

export function readEntries(root: string): Entry[] {
  return open(root).entries;
}

export const OFF = /^(off|false|no)$/;

/** What the `trash` rule says. */
export interface TrashRule {
  /** History is copied before it is removed. Only a clear `trash: off` ends that. */
  copies: boolean;
  /** How long a copy stays. It is infinite while the rule, or a line that may be meant as it, cannot be read. */
  keptForMs: number;
}

export function readTrashRule(root: string): TrashRule {
  const unclear = { copies: true, keptForMs: Number.POSITIVE_INFINITY };
  try {
    const [entry, another] = readEntries(root).filter(
      ({ name }) => name.includes('trash') || distance(name, 'trash') <= 2,
    );
    if (another || (entry && entry.name !== 'trash')) return unclear;
    if (!entry || OFF.test(entry.value)) return { copies: !entry, keptForMs: USUAL_TRASH_MS };
    return { copies: true, keptForMs: parseAge(entry.value, 'trash') || unclear.keptForMs };
  } catch {
    return unclear;
  }
}

/** Sets a rule or, with no value, removes it. Comments stay. Says whether the file had a line for it. */
export function saveRule(root: string, name: string, value: string | undefined): boolean {
  const { document, text, entries } = open(root);
  const own = entries.filter((entry) => entry.name === name);
  if (value === undefined && own.length === 0) return false;
  // `sessions: cron=7d` becomes a map, so that each source has a line of its own.
  const inline = entries.filter((entry) => entry.name.startsWith('sessions ') && entry.keys.length === 1);
  const sessions = isMap(document.contents) && document.contents.items.find(({ key }) => /^sessions$/i.test(`${key}`));
  if (name.startsWith('sessions ') && sessions && !isMap(sessions.value)) {
    const { comment } = isScalar(sessions.value) ? sessions.value : { comment: undefined };
    const sources = Object.fromEntries(inline.map((entry) => [entry.name.split(' ')[1], entry.value]));
    sessions.value = Object.assign(document.createNode(sources), { comment });
  }
  const [first = '', source] = name.split(' ');
  const usual = source ? [sessions ? `${sessions.key}` : first, source] : [first];
  const paths = own.map(({ keys }) => (keys.length === usual.length ? keys : usual));
  for (const path of paths.slice(value === undefined ? 0 : 1)) removeKeeping(document, path);
  if (value !== undefined) document.setIn(paths[0] ?? usual, value);
  write(root, document.toString({ lineWidth: 0 }).replaceAll('\n', text.includes('\r\n') ? '\r\n' : '\n'));
  return own.length > 0;
}

/** The comments on a line that is removed move to the end of the file. */
function removeKeeping(document: Document, path: string[]): void {
  const parent = path.length > 1 ? document.getIn(path.slice(0, -1)) : document.contents;
  const pair = isMap(parent) ? parent.items.find(({ key }) => `${key}` === path.at(-1)) : undefined;
  const comments = [pair?.key, pair?.value].flatMap((node) =>
    isScalar(node) ? [node.commentBefore, node.comment] : [],
  );
  document.comment = [document.comment, ...comments].filter(Boolean).join('\n') || null;
  document.deleteIn(path);
}

/** An empty file keeps a block on the disk, so that a rule can be saved in it when no byte is free. */
export function keepRoomForRules(root: string): void {
  if (!existsSync(rulesPath(root)) && hasRoomForRules(root)) saveText(rulesPath(root), NEW_FILE);
}

function hasRoomForRules(root: string): boolean {
  return (
    (statSync(rulesPath(root), { throwIfNoEntry: false })?.size ?? 0) > 0 ||
    readDisk(root).freeBytes + reserveBytes(root) >= 64 * KiB
  );
}

function write(root: string, text: string): void {
  const path = rulesPath(root);
  try {
    spendReserve(root, MiB);
    if (!existsSync(dirname(path))) mkdirSync(dirname(path), { mode: 0o700 });
    saveText(path, text);
  } catch (error) {
    const cause = isDiskFull(error) ? 'the disk is full; "reclaim" can make room' : (codeOf(error) ?? messageOf(error));
    throw new Refusal(`Could not save ${path} (${cause}).`, { cause: error });
  }
}
