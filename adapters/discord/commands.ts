import {
  type APIApplicationCommandBasicOption,
  type APIApplicationCommandInteractionDataOption,
  type APIChatInputApplicationCommandInteractionData,
  ApplicationCommandOptionType as OptionType,
  type RESTPostAPIChatInputApplicationCommandsJSONBody,
} from 'discord.js';
import type { Argument, Declaration, Option } from '../../commands/command.js';
import { splitWords } from '../../commands/input/words.js';
import type { Incoming } from '../adapter.js';
import { clip } from '../chat/fit.js';
import { chatCommands, splitCommand } from '../chat/platform.js';

/** For the fields of a command, and for its subcommands. */
const MAX_OPTIONS = 25;
const MAX_NAME_CHARS = 32;
/** For all the names and descriptions of a command and its subcommands. */
const MAX_COMMAND_CHARS = 8000;

/** The field that takes every option for which there is no room, as it would be typed. */
const MORE: Option = { name: 'more', value: 'OPTIONS', summary: 'Other options, as --name value' };
/** The last options to lose a field of their own. */
const COMMON = ['dry-run', 'profile', 'host'];

export type Definition = RESTPostAPIChatInputApplicationCommandsJSONBody;

interface Room {
  descriptionChars: number;
  maxFields: number;
}

/** Tried in order until a command fits: first shorter descriptions, and only then fewer fields. */
const ROOMS: Room[] = [
  ...[100, 80, 60, 50].map((descriptionChars) => ({ descriptionChars, maxFields: MAX_OPTIONS })),
  ...Array.from({ length: MAX_OPTIONS - 1 }, (_, fewer) => ({ descriptionChars: 40, maxFields: MAX_OPTIONS - fewer })),
];

interface Placed extends Declaration {
  /** Its name in Discord's menu: a command, and perhaps a subcommand. */
  path: [string, string?];
}

/** One thing that can be picked from Discord's menu. */
export interface MenuItem extends Placed, Room {
  /** The options that have a field, and `MORE` if some have none. */
  fields: Option[];
}

/**
 * Discord cannot run a command that has subcommands, so beside `/disk` there is `/disk-mute`, not `/disk mute`.
 * It takes no bare words either, so an argument's choices become subcommands: `/autoprune on`.
 */
function place(command: Declaration, commands: Declaration[]): Placed[] {
  const [first = '', second] = command.name.split(' ');
  if (second) {
    const family = commands.filter(({ name }) => name.startsWith(`${first} `));
    const apart = commands.some(({ name }) => name === first) || family.indexOf(command) >= MAX_OPTIONS;
    return [{ ...command, path: apart ? [`${first}-${second}`] : [first, second] }];
  }
  const choices = command.argument?.choices;
  if (!choices || choices.length > MAX_OPTIONS) return [{ ...command, path: [first] }];
  return choices.map((word) => ({ ...command, name: `${first} ${word}`, argument: undefined, path: [first, word] }));
}

function fieldName({ name }: Argument): string {
  return name
    .toLowerCase()
    .replace(/[^a-z0-9]+/g, '-')
    .slice(0, MAX_NAME_CHARS);
}

function chooseFields({ argument, options = [] }: Placed, { maxFields }: Room): Option[] {
  const wanted = options.filter(({ terminalOnly }) => !terminalOnly);
  const taken = [MORE.name, argument && fieldName(argument)];
  const possible = wanted.filter(({ name }) => name.length <= MAX_NAME_CHARS && !taken.includes(name));
  const room = maxFields - (argument ? 1 : 0);
  if (possible.length === wanted.length && wanted.length <= room) return wanted;
  const rank = ({ name, filter }: Option): number => (COMMON.includes(name) ? 0 : filter ? 2 : 1);
  const chosen = possible.toSorted((a, b) => rank(a) - rank(b)).slice(0, room - 1);
  return [...possible.filter((option) => chosen.includes(option)), MORE];
}

function byCommand<P extends Placed>(entries: P[]): P[][] {
  const names = new Set(entries.map(({ path }) => path[0]));
  return [...names].map((name) => entries.filter(({ path }) => path[0] === name));
}

interface Described {
  name: string;
  description: string;
  options?: Described[];
}

function charsIn({ name, description, options = [] }: Described): number {
  return options.reduce((sum, option) => sum + charsIn(option), name.length + description.length);
}

export function entriesOf(declarations: Declaration[]): MenuItem[] {
  const commands = chatCommands(declarations);
  return byCommand(commands.flatMap((command) => place(command, commands))).flatMap((group) => {
    let entries: MenuItem[] = [];
    for (const room of ROOMS) {
      entries = group.map((placed) => ({ ...placed, ...room, fields: chooseFields(placed, room) }));
      if (charsIn(define(entries)) <= MAX_COMMAND_CHARS) break;
    }
    return entries;
  });
}

/** The argument comes first, because Discord wants required fields before optional ones. */
function defineFields({ argument, fields, descriptionChars }: MenuItem): APIApplicationCommandBasicOption[] {
  const options = fields.map(({ name, summary, value }): APIApplicationCommandBasicOption => {
    const field = { name, description: clip(summary, descriptionChars) };
    return value ? { ...field, type: OptionType.String } : { ...field, type: OptionType.Boolean };
  });
  if (!argument) return options;
  const description = clip(argument.summary, descriptionChars);
  return [{ type: OptionType.String, name: fieldName(argument), description, required: argument.required }, ...options];
}

function define(group: MenuItem[]): Definition {
  const first = group[0] as MenuItem;
  const [name, subcommand] = first.path;
  const describe = (text: string): string => clip(text, first.descriptionChars);
  if (!subcommand) return { name, description: describe(first.summary), options: defineFields(first) };
  const options = group.map((entry) => ({
    type: OptionType.Subcommand as const,
    name: entry.path[1] ?? '',
    description: describe(entry.summary),
    options: defineFields(entry),
  }));
  return { name, description: describe(options.map((option) => option.name).join(', ')), options };
}

export function definitions(entries: MenuItem[]): Definition[] {
  return byCommand(entries).map(define);
}

/** Several values share one field, apart by spaces or commas. Quotes keep one together. */
function valuesIn(field: string, repeats = false): string[] {
  if (!repeats) return [field.trim()];
  return [...field.matchAll(/["“]([^"”]*)["”]|[^\s,]+/g)].map(([word, quoted]) => quoted ?? word);
}

/** Undefined for a command that another program registered on the same application. */
export function typedInput(
  data: APIChatInputApplicationCommandInteractionData,
  entries: MenuItem[],
): Incoming['input'] | undefined {
  const [first] = data.options ?? [];
  const subcommand = first?.type === OptionType.Subcommand ? first : undefined;
  const entry = entries.find(({ path }) => path[0] === data.name && path[1] === subcommand?.name);
  if (!entry) return undefined;
  const fields: APIApplicationCommandInteractionDataOption[] = (subcommand ?? data).options ?? [];
  const { argument, options = [] } = entry;
  const argv = entry.name.split(' ');
  let more = '';
  for (const field of fields) {
    if (!('value' in field) || field.value === false) continue;
    const { name, value } = field;
    // A field left from an older version is passed on to be refused: dropping it could widen a prune.
    const repeats = options.find((option) => option.name === name)?.repeats;
    if (value === true) argv.push(`--${name}`);
    else if (name === MORE.name) more = String(value);
    else if (argument && name === fieldName(argument)) argv.push(...valuesIn(String(value), argument.repeats));
    else argv.push(...valuesIn(String(value), repeats).map((each) => `--${name}=${each}`));
  }
  try {
    return { argv: [...argv, ...splitWords(more)] };
  } catch {
    // The gateway splits it again, fails in the same way, and tells the sender why.
    return { text: `${entry.name} ${more}` };
  }
}

/** A word of a suggested command, which is quoted as for a shell. */
const WORD = /(?:"[^"]*"|'[^']*'|\\.|\S)+/g;
const unquoted = (word: string): string =>
  word.replace(/"([^"]*)"|'([^']*)'|\\(.)/g, (_, double, single, escaped) => double ?? single ?? escaped);

/** `sessions prune --older-than 30d` becomes `/sessions prune older-than:30d`, which can be pasted. */
export function spell(text: string, entries: MenuItem[]): string {
  const { command: entry, rest } = splitCommand(text, entries);
  if (!entry) return `/${text}`;
  const { argument, options = [], fields } = entry;
  const filled = new Map<string, string[]>();
  const fill = (field: string, value: string, shared = false): void => {
    filled.set(field, [...(filled.get(field) ?? []), shared && /[\s,]/.test(value) ? `"${value}"` : value]);
  };
  const words = (rest.match(WORD) ?? []).map(unquoted);
  for (let word = words.shift(); word !== undefined; word = words.shift()) {
    const [, name, inline] = /^--([^=]+)(?:=(.*))?$/.exec(word) ?? [];
    const option = options.find((candidate) => candidate.name === name);
    const value = inline ?? (option?.value ? words.shift() : undefined);
    if (!name) fill(argument ? fieldName(argument) : '', word, argument?.repeats);
    else if (!option || fields.includes(option) || !fields.includes(MORE)) fill(name, value ?? 'True', option?.repeats);
    else for (const typed of value === undefined ? [`--${name}`] : [`--${name}`, value]) fill(MORE.name, typed, true);
  }
  const parts = [...filled].map(([field, values]) => `${field && `${field}:`}${values.join(' ')}`);
  return [`/${entry.path.join(' ')}`, ...parts].join(' ');
}
