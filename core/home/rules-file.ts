/** `rules.yaml`: reading it line by line, and editing it without losing what people wrote in it. */
import { existsSync, mkdirSync, statSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { distance } from 'fastest-levenshtein';
import { type Document, isMap, isNode, isScalar, LineCounter, type Pair, parseDocument, type YAMLMap } from 'yaml';
import { codeOf, isDiskFull, messageOf, Refusal } from '../errors.js';
import { readDisk } from '../system/disk.js';
import { saveText } from '../system/save.js';
import { DAY, KiB, MiB, parseAge } from '../units.js';
import { listProfiles, unreadableProfiles } from './profiles.js';
import { reserveBytes, spendReserve } from './reserve.js';
import { readYamlText, strayIn, withLineFeeds } from './yaml.js';

export const USUAL_TRASH_MS = 30 * DAY;
/** A release that knows only version 1 would run a general rule where a profile has its own. So `profiles` takes 2. */
const VERSIONS = { general: '1', withProfiles: '2' };
const NEW_FILE = `# What hermes-keeper may do without asking. "hermes-keeper help rules set" lists the rules.
version: ${VERSIONS.general}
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

/** One rule, unchecked. */
export interface RuleLine {
  name: string;
  value: string;
  /** Absent for a general rule. */
  profile?: string;
}

/** A line of the file. `keys` lead to it. */
interface Entry extends RuleLine {
  line: number;
  keys: string[];
}

export const isSameRule = (a: Omit<RuleLine, 'value'>, b: Omit<RuleLine, 'value'>): boolean =>
  a.name === b.name && a.profile === b.profile;

/** `sessions` by itself stands for the rule of every source. */
export const isUnder = (name: string, heading: string): boolean => name === heading || name.startsWith(`${heading} `);

const isKey = ({ key }: Pair, name: string): boolean => `${key}`.trim().toLowerCase() === name;
const isBlank = (value: unknown): boolean => value === null || (isScalar(value) && !value.value);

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

  /** The pairs under a heading. Under two of one name, an edit could not tell which is meant. */
  const under = (heading: Pair, siblings: Pair[]): Pair[] => {
    if (siblings.filter((pair) => isKey(pair, `${heading.key}`.trim().toLowerCase())).length > 1)
      throw new Refusal(`rules.yaml has "${heading.key}" twice. Put all its lines under one.`);
    return isMap(heading.value) ? heading.value.items : [];
  };
  const entriesOf = ({ key, value }: Pair, path: string[], profile?: string, isSource = false): Entry[] => {
    const text = isScalar(value) ? String(value.value) : '';
    const found = isSource ? splitRule('sessions', `${key}=${text}`) : splitRule(`${key}`, text);
    const line = lineAt(isScalar(key) ? key.range?.[0] : 0);
    return found.map(([name, value]) => ({ name, value, profile, line, keys: [...path, `${key}`] }));
  };
  const rulesIn = (pairs: Pair[], path: string[], profile?: string): Entry[] =>
    pairs.flatMap((pair) => {
      if (!isKey(pair, 'sessions')) return entriesOf(pair, path, profile);
      const sources = under(pair, pairs).flatMap((each) => entriesOf(each, [...path, `${pair.key}`], profile, true));
      return isMap(pair.value) || isBlank(pair.value) ? sources : entriesOf(pair, path, profile);
    });
  const sectionsIn = (heading: Pair, siblings: Pair[]): Pair[] => {
    if (isMap(heading.value) || isBlank(heading.value)) return under(heading, siblings);
    throw new Refusal(`rules.yaml should have more lines under "${heading.key}", and no value after it.`);
  };

  const top: Pair[] = contents?.items ?? [];
  const heading = top.find((pair) => isKey(pair, 'profiles'));
  const general = rulesIn(
    top.filter((pair) => pair !== heading),
    [],
  );
  const version = general.find(({ name }) => name === 'version')?.value ?? VERSIONS.general;
  if (!Object.values(VERSIONS).includes(version))
    throw new Refusal(`rules.yaml has version ${version}, which needs a newer hermes-keeper.`);
  const own = (heading ? sectionsIn(heading, top) : []).flatMap((section, _, all) =>
    rulesIn(sectionsIn(section, all), [`${heading?.key}`, `${section.key}`], `${section.key}`.trim().toLowerCase()),
  );
  return { document, text, entries: [...general.filter(({ name }) => name !== 'version'), ...own] };
}

export function readEntries(root: string): Entry[] {
  return open(root).entries;
}

export function isProfile(root: string, name: string): boolean {
  return [...listProfiles(root), ...unreadableProfiles(root)].some((profile) => profile.name === name);
}

/**
 * The profiles in which a profile's own line takes the place of the general rule. If there is no profile of that name,
 * it may have been renamed, and then any but `default` could be the one.
 */
export function reachOf(root: string, { profile }: RuleLine): string[] {
  if (profile === undefined) return [];
  if (isProfile(root, profile)) return [profile];
  return [profile, ...listProfiles(root).flatMap(({ name }) => (name === 'default' ? [] : name))];
}

export const OFF = /^(off|false|no)$/;
export const FOREVER = /^for[\s\p{Pd}]?ever\.?$/u;

/** What the `trash` rule says. */
export interface TrashRule {
  /** History is copied before it is removed. Only a clear `trash: off` ends that. */
  copies: boolean;
  /** How long a copy stays. It is also infinite while the rule, or a line that may be meant as it, cannot be read. */
  keptForMs: number;
  /** The user has said that copies never expire. */
  forever?: true;
}

/** The rule that holds in a profile or, with none named, the general one. */
export function readTrashRule(root: string, profile?: string): TrashRule {
  const unclear = { copies: true, keptForMs: Number.POSITIVE_INFINITY };
  try {
    const all = readEntries(root).filter(({ name }) => name.includes('trash') || distance(name, 'trash') <= 2);
    const own = all.filter((entry) => entry.profile === profile);
    if (own.length === 0 && all.some((entry) => profile && reachOf(root, entry).includes(profile))) return unclear;
    const [entry, another] = own.length > 0 ? own : all.filter((each) => !each.profile);
    if (another || (entry && entry.name !== 'trash')) return unclear;
    if (!entry || OFF.test(entry.value)) return { copies: !entry, keptForMs: USUAL_TRASH_MS };
    if (FOREVER.test(entry.value)) return { ...unclear, forever: true };
    return { copies: true, keptForMs: parseAge(entry.value, 'trash') || unclear.keptForMs };
  } catch {
    return unclear;
  }
}

/** Sets a rule or, with no value, removes it. Comments stay. Says whether the file had a line for it. */
export function saveRule(root: string, name: string, value: string | undefined, profile?: string): boolean {
  const { document, text, entries } = open(root);
  const own = entries.filter((entry) => isSameRule(entry, { name, profile }));
  if (value === undefined && own.length === 0) return false;
  const [first = '', source] = name.split(' ');
  const headings = [...(profile ? ['profiles', profile] : []), ...(source ? [first] : [])];
  const section = openSection(document, headings);
  const usual = [...section, source ?? first];
  const paths = own.map(({ keys }) => (keys.length === usual.length ? keys : usual));
  for (const path of paths.slice(value === undefined ? 0 : 1)) removeKeeping(document, path);
  if (value !== undefined) document.setIn(paths[0] ?? usual, value);
  // A heading goes with its last line.
  for (const path = [...section]; path.length > 0 && (document.getIn(path) as YAMLMap).items.length === 0; path.pop())
    removeKeeping(document, path);

  const top = (document.contents as YAMLMap).items;
  const version = top.find((pair) => isKey(pair, 'version'));
  const hasProfiles = top.some((pair) => isKey(pair, 'profiles'));
  if (version) document.set(version.key, hasProfiles ? VERSIONS.withProfiles : VERSIONS.general);
  else if (hasProfiles) document.set('version', VERSIONS.withProfiles);
  write(root, document.toString({ lineWidth: 0 }).replaceAll('\n', text.includes('\r\n') ? '\r\n' : '\n'));
  return own.length > 0;
}

/** Makes a map of each heading on the way, and gives their keys as the file spells them. */
function openSection(document: Document, headings: string[]): string[] {
  document.contents ??= document.createNode({});
  let map = document.contents as YAMLMap;
  return headings.map((heading) => {
    const pair: Pair = map.items.find((each) => isKey(each, heading)) ?? document.createPair(heading, '');
    if (!map.items.includes(pair)) map.items.push(pair);
    if (!isMap(pair.value)) {
      // `sessions: cron=7d` becomes a map, so that each source has a line of its own.
      const { value = '', comment, commentBefore } = isScalar(pair.value) ? pair.value : {};
      const sources = splitRule(heading, `${value}`).map(([name, age]) => [name.split(' ')[1], age]);
      const lines = Object.fromEntries(sources.filter(([source]) => source));
      pair.value = Object.assign(document.createNode(lines), { comment, commentBefore });
    }
    map = pair.value as YAMLMap;
    return `${pair.key}`;
  });
}

/** The comments on a line that is removed move to the end of the file. */
function removeKeeping(document: Document, path: string[]): void {
  const parent = path.length > 1 ? document.getIn(path.slice(0, -1)) : document.contents;
  const pair = isMap(parent) ? parent.items.find(({ key }) => `${key}` === path.at(-1)) : undefined;
  const comments = [pair?.key, pair?.value].flatMap((node) => (isNode(node) ? [node.commentBefore, node.comment] : []));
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
