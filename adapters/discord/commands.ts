import {
  type APIApplicationCommandBasicOption,
  type APIApplicationCommandInteractionDataOption,
  type APIChatInputApplicationCommandInteractionData,
  ApplicationCommandOptionType as OptionType,
  type RESTPostAPIChatInputApplicationCommandsJSONBody,
} from 'discord.js';
import type { Argument, Declaration, Option } from '../../commands/command.js';
import { clip } from '../chat/fit.js';
import { splitCommand } from '../chat/names.js';

const MAX_DESCRIPTION_CHARS = 100;

export type Definition = RESTPostAPIChatInputApplicationCommandsJSONBody;

/** One thing that can be picked from Discord's menu. */
export interface Entry extends Declaration {
  /** Its name there: a command, and perhaps a subcommand. */
  path: [string, string?];
}

/**
 * Discord cannot run a command that has subcommands, so beside `/disk` there is `/disk-mute`, not `/disk mute`.
 * It takes no bare words either, so an argument's choices become subcommands: `/autoprune on`.
 */
export function entriesOf(commands: Declaration[]): Entry[] {
  return commands.flatMap((command): Entry[] => {
    const [first = '', second] = command.name.split(' ');
    const options = command.options?.filter((option) => !option.terminalOnly);
    if (second) {
      const taken = commands.some(({ name }) => name === first);
      return [{ ...command, options, path: taken ? [`${first}-${second}`] : [first, second] }];
    }
    const choices = command.argument?.choices;
    if (!choices) return [{ ...command, options, path: [first] }];
    return choices.map((word) => ({
      ...command,
      name: `${first} ${word}`,
      argument: undefined,
      options,
      path: [first, word],
    }));
  });
}

const describe = (summary: string): string => clip(summary, MAX_DESCRIPTION_CHARS);

function fieldName({ name }: Argument): string {
  return name
    .toLowerCase()
    .replace(/[^a-z0-9]+/g, '-')
    .slice(0, 32);
}

/** The argument comes first, because Discord wants required fields before optional ones. */
function fieldsOf({ argument, options = [] }: Entry): APIApplicationCommandBasicOption[] {
  const fields = options.map(({ name, summary, value }): APIApplicationCommandBasicOption => {
    const field = { name, description: describe(summary) };
    return value ? { ...field, type: OptionType.String } : { ...field, type: OptionType.Boolean };
  });
  if (!argument) return fields;
  const { summary, required } = argument;
  return [{ type: OptionType.String, name: fieldName(argument), description: describe(summary), required }, ...fields];
}

export function definitions(entries: Entry[]): Definition[] {
  return [...new Set(entries.map(({ path }) => path[0]))].map((name) => {
    const group = entries.filter(({ path }) => path[0] === name);
    const bare = group.find(({ path }) => !path[1]);
    if (bare) return { name, description: describe(bare.summary), options: fieldsOf(bare) };
    const options = group.map((entry) => ({
      type: OptionType.Subcommand as const,
      name: entry.path[1] ?? '',
      description: describe(entry.summary),
      options: fieldsOf(entry),
    }));
    return { name, description: describe(options.map((option) => option.name).join(', ')), options };
  });
}

/** Several values share one field, apart by spaces or commas. Quotes keep one together. */
function valuesIn(field: string, { repeats }: Argument | Option): string[] {
  if (!repeats) return [field.trim()];
  return [...field.matchAll(/["“]([^"”]*)["”]|[^\s,]+/g)].map(([word, quoted]) => quoted ?? word);
}

/** Undefined for a command that another program registered on the same application. */
export function argvOf(data: APIChatInputApplicationCommandInteractionData, entries: Entry[]): string[] | undefined {
  const [first] = data.options ?? [];
  const subcommand = first?.type === OptionType.Subcommand ? first : undefined;
  const entry = entries.find(({ path }) => path[0] === data.name && path[1] === subcommand?.name);
  if (!entry) return undefined;
  const fields: APIApplicationCommandInteractionDataOption[] = (subcommand ?? data).options ?? [];
  const { argument, options = [] } = entry;
  const words = fields.flatMap((field) => {
    if (!('value' in field) || field.value === false) return [];
    if (field.value === true) return [`--${field.name}`];
    if (argument && field.name === fieldName(argument)) return valuesIn(String(field.value), argument);
    // A field left from an older version is passed on to be refused: dropping it could widen a prune.
    const option = options.find(({ name }) => name === field.name) ?? { name: field.name, summary: '' };
    return valuesIn(String(field.value), option).map((value) => `--${field.name}=${value}`);
  });
  return [...entry.name.split(' '), ...words];
}

/** `sessions prune --older-than 30d` becomes `/sessions prune older-than:30d`, which can be pasted. */
export function spell(text: string, entries: Entry[]): string {
  const { command: entry, rest } = splitCommand(text, entries);
  if (!entry) return `/${text}`;
  const fields = new Map<string, string[]>();
  const words = rest.match(/(?:"[^"]*"|\S)+/g) ?? [];
  for (let word = words.shift(); word !== undefined; word = words.shift()) {
    const [, name, inline] = /^--([^=]+)(?:=(.*))?$/.exec(word) ?? [];
    const takesValue = entry.options?.find((option) => option.name === name)?.value;
    const field = name ?? (entry.argument ? fieldName(entry.argument) : '');
    const value = name ? (inline ?? (takesValue ? (words.shift() ?? '') : 'True')) : word;
    fields.set(field, [...(fields.get(field) ?? []), value]);
  }
  const filled = [...fields].map(([field, values]) => `${field && `${field}:`}${values.join(' ')}`);
  return [`/${entry.path.join(' ')}`, ...filled].join(' ');
}
