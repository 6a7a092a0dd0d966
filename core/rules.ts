/** `rules.yaml`: the user's standing consent. People edit it by hand, so each line is checked by itself. */
import { existsSync, mkdirSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { type Document, isMap, isScalar, LineCounter, type Pair, parseDocument } from 'yaml';
import { codeOf, isDiskFull, messageOf, Refusal, UsageError } from './errors.js';
import { makeRoom } from './home/reserve.js';
import { readYamlText, withLineFeeds } from './home/yaml.js';
import { saveText } from './system/save.js';
import { DAY, MiB, parseDuration } from './units.js';

export const DEFAULT_TRASH_DAYS = 30;
const FORMAT = '1';
const NEW_FILE = `# What hermes-keeper may do without asking. "hermes-keeper help rules set" lists the rules.
version: ${FORMAT}
`;

export const RECOMMENDED_RULES: { name: string; value: string; summary: string }[] = [
  { name: 'logs', value: '100MB', summary: 'cut any log that passes 100 MB' },
  { name: 'dumps', value: '3d', summary: 'clear request dumps after 3 days' },
  { name: 'media', value: 'on', summary: 'clear cached media after a day, as Hermes does' },
  { name: 'free', value: '15%', summary: 'under 15% free, clear what loses nothing' },
  { name: 'summary', value: 'weekly', summary: 'post a summary once a week' },
];

/** One line of the file. A `sessions` rule has one for each source, named `sessions cron`. */
interface Entry {
  name: string;
  value: string;
  line: number;
}

export function rulesPath(root: string): string {
  return join(root, 'keeper', 'rules.yaml');
}

/** Throws if no line of the file can be trusted. */
function open(root: string): { document: Document; entries: Entry[]; text: string } {
  const text = readYamlText(rulesPath(root));
  const lineCounter = new LineCounter();
  const document: Document = parseDocument(withLineFeeds(text.trim() ? text : NEW_FILE), {
    schema: 'failsafe',
    lineCounter,
  });
  const lineAt = (offset = 0): number => lineCounter.linePos(offset).line;
  const [error] = document.errors;
  const { contents } = document;
  if (error || (contents && !isMap(contents))) {
    const cause = error?.code.toLowerCase().replaceAll('_', ' ') ?? 'it should read "name: value"';
    throw new Refusal(
      `rules.yaml is not valid YAML on line ${lineAt(error?.pos[0] ?? contents?.range?.[0])}: ${cause}.`,
    );
  }
  const read = ({ key, value }: Pair, parent = ''): Entry[] => {
    const name = `${parent}${key}`.toLowerCase();
    if (name === 'sessions' && isMap(value)) return value.items.flatMap((pair) => read(pair, 'sessions '));
    const line = lineAt(isScalar(key) ? key.range?.[0] : 0);
    return [{ name, value: isScalar(value) ? String(value.value).trim().toLowerCase() : '', line }];
  };
  const entries = contents?.items.flatMap((pair) => read(pair)) ?? [];
  const version = entries.find(({ name }) => name === 'version')?.value ?? FORMAT;
  if (version !== FORMAT) throw new Refusal(`rules.yaml has version ${version}, which needs a newer hermes-keeper.`);
  return { document, text, entries: entries.filter(({ name }) => name !== 'version') };
}

/** How long the trash keeps a copy: 0 for `off`, undefined if nobody has chosen, and for ever while that is unclear. */
export function trashDays(root: string): number | undefined {
  try {
    const value = open(root).entries.find(({ name }) => name === 'trash')?.value;
    return value === undefined ? undefined : value === 'off' ? 0 : parseDuration(value, 'trash') / DAY;
  } catch {
    return Number.POSITIVE_INFINITY;
  }
}

/** Sets a rule or, with no value, removes it. Comments stay. */
export function saveRule(root: string, name: string, value: string | undefined): void {
  const { document, text } = open(root);
  if (!/^[\w -]+$/.test(name)) throw new UsageError(`There is no rule "${name}".`);
  if (value === undefined) document.deleteIn(name.split(' '));
  else document.setIn(name.split(' '), value);
  const path = rulesPath(root);
  try {
    makeRoom(root, MiB);
    if (!existsSync(dirname(path))) mkdirSync(dirname(path), { mode: 0o700 });
    saveText(path, String(document).replaceAll('\n', text.includes('\r\n') ? '\r\n' : '\n'));
  } catch (error) {
    const cause = isDiskFull(error) ? 'the disk is full' : (codeOf(error) ?? messageOf(error));
    throw new Refusal(`Could not save ${path} (${cause}).`, { cause: error });
  }
}
