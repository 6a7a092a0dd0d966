import { LEFTOVERS } from '../core/cleaners/leftovers.js';
import { UsageError } from '../core/errors.js';
import { type Declaration, type Option, type ServiceCommand, SURFACES, type Surface } from './command.js';
import { TERMINAL_OPTIONS } from './input/options.js';
import { didYouMean } from './input/words.js';
import { code, command, type Line, line, type Reply, strong } from './reply.js';

/** The commands that matter most, each with what it is for. */
export const LEADING = new Map([
  ['status', 'how things stand'],
  ['disk', 'what fills the disk'],
  ['reclaim', 'free space now'],
  ['rules', 'keep it free by itself'],
  ['sessions search', 'find an old conversation'],
]);

/** The leading commands in their own order, and then the others in theirs. */
export function leadingFirst(declarations: Declaration[]): Declaration[] {
  const leading = [...LEADING.keys()].flatMap((wanted) => declarations.filter(({ name }) => name === wanted));
  return [...new Set([...leading, ...declarations])];
}

export const help: ServiceCommand = {
  name: 'help',
  summary: 'List the commands, or explain one',
  argument: { name: 'COMMAND', summary: 'the command to explain, or all', repeats: true },
  kind: 'service',
  scope: 'service',
  role: 'viewer',
  async run({ args, surface, service }) {
    const declarations = service.declarations.filter(({ terminalOnly }) => SURFACES[surface].shell || !terminalOnly);
    const topic = args.join(' ').toLowerCase().replace(/^\//, '').replaceAll('_', ' ');
    const isOverview = topic === '' || topic === 'all';
    const shown = isOverview ? declarations : about(topic, service.declarations, surface);
    // A terminal has room for the whole list, and `--help` is expected to give it.
    const page = isOverview
      ? overview(shown, surface, topic === 'all' || SURFACES[surface].shell)
      : explain(shown, surface);
    const commands = shown.map(({ name, summary, argument, options = [] }) => ({
      name,
      summary,
      argument: argument && { name: argument.name, summary: argument.summary, required: argument.required ?? false },
      options: options.map((option) => ({ name: option.name, summary: option.summary, value: option.value })),
    }));
    return { ...page, wrap: true, data: { commands } };
  },
};

function about(topic: string, declarations: Declaration[], surface: Surface): Declaration[] {
  // Telegram's menu has `_` for both a space and a dash.
  const words = (name: string): string => `${name.replaceAll('-', ' ')} `;
  const exact = declarations.filter(({ name }) => name.includes(' ') && words(name) === words(topic));
  const family = declarations.filter(({ name }) => `${name} `.startsWith(`${topic} `));
  const withArgument = declarations.filter(({ name, argument }) => argument && topic.startsWith(`${name} `));
  const longest = withArgument.sort((a, b) => b.name.length - a.name.length).slice(0, 1);
  const found = [exact, family, longest].find((some) => some.length > 0) ?? [];
  const shown = found.filter(({ terminalOnly }) => SURFACES[surface].shell || !terminalOnly);
  if (shown.length > 0) return shown;
  if (found.length > 0) throw new UsageError(`"${topic}" works only in a terminal.`);
  const names = declarations.map(({ name }) => name);
  throw new UsageError(`There is no command "${topic}".${didYouMean(topic, names)}`);
}

/** Names and their meanings: two columns in a terminal, and in chat a line each, where a command can be tapped. */
function listing(rows: [string, string][], surface: Surface, inChat = command): Line[] {
  if (SURFACES[surface].chat) return rows.map(([name, meaning]) => line`${inChat(name)}: ${meaning}`);
  const width = Math.max(...rows.map(([name]) => name.length));
  return rows.map(([name, meaning]) => line`  ${code(name)}${' '.repeat(width - name.length)}  ${meaning}`);
}

const summaries = (named: { name: string; summary: string }[]): [string, string][] =>
  named.map(({ name, summary }) => [name, summary]);

function overview(declarations: Declaration[], surface: Surface, whole: boolean): Reply {
  const leading = [...LEADING].filter(([wanted]) => declarations.some(({ name }) => name === wanted));
  const start = [line`${strong('Disk full?')} Start here:`, ...listing(leading, surface)];
  if (!whole) {
    const offers = [{ label: 'All commands', argv: ['help', 'all'] }];
    return { blocks: start, footer: ['', line`${command('help all')} lists every command.`], offers };
  }
  const others = summaries(declarations.filter(({ name }) => !LEADING.has(name)));
  const layers = ['', [strong('Chat history, from least to most destructive')], ...LAYERS];
  return {
    blocks: [
      ...start,
      '',
      [strong('Other commands')],
      // With their summaries they would not fit one message.
      ...(SURFACES[surface].shell ? listing(others, surface) : families(others.map(([name]) => name))),
      ...layers,
    ],
    footer: ['', line`${command('help sessions prune')} explains one command.`],
  };
}

/** A line for each first word. */
function families(names: string[]): Line[] {
  const firstWord = (name: string): string | undefined => name.split(' ')[0];
  return [...new Set(names.map(firstWord))].map((word) =>
    names
      .filter((name) => firstWord(name) === word)
      .flatMap((name) => [', ', command(name)])
      .slice(1),
  );
}

export function optionUsage({ name, value }: Option): string {
  return value ? `--${name} ${value}` : `--${name}`;
}

/** What `reclaim` can clear, from least to most loss. */
function kinds(surface: Surface): Line[][] {
  const groups = {
    'Always cleared': LEFTOVERS.filter(({ tier }) => tier === 1),
    'With --include all, or by name': LEFTOVERS.filter(({ tier, onlyByName }) => tier === 2 && !onlyByName),
    'Only by name': LEFTOVERS.filter(({ tier, onlyByName }) => tier === 2 && onlyByName),
  };
  return Object.entries(groups).map(([heading, group]) => [
    [strong(heading)],
    ...listing(summaries(group), surface, code),
  ]);
}

/** One command with its options, and its subcommands if it has any. A family such as `sessions` is only listed. */
function explain(shown: Declaration[], surface: Surface): Reply {
  const main = shown.length === 1 ? shown[0] : shown.find(({ name }) => !name.includes(' '));
  const related = shown.filter((declaration) => declaration !== main);
  const footer = related[0] && ['', line`${command(`help ${related[0].name}`)} explains one command.`];
  if (!main) return { blocks: listing(summaries(related), surface), footer };

  const { name, summary, argument, options = [] } = main;
  const usable = [...options, ...TERMINAL_OPTIONS].filter((option) => SURFACES[surface].shell || !option.terminalOnly);
  const rows = usable.map((option): [string, string] => [optionUsage(option), option.summary]);
  if (argument) rows.unshift([argument.name, argument.summary]);
  const parts = [
    listing(rows, surface, code),
    ...(name === 'reclaim' ? kinds(surface) : []),
    listing(summaries(related), surface),
  ];
  return {
    blocks: [line`${command(name)}: ${summary}`, ...parts.flatMap((part) => (part.length > 0 ? ['', ...part] : []))],
    footer,
  };
}

/** The ways to shrink a session store, from least to most destructive. */
const LAYERS: Line[] = [
  line`1. ${command('sessions optimize')} returns unused space, and loses nothing`,
  line`2. ${command('sessions optimize-storage')} shrinks an old search index`,
  line`3. ${command('sessions archive')} hides conversations, but frees nothing`,
  line`4. ${command('sessions slim')} drops old pictures and tool output, and keeps the conversations`,
  line`5. ${command('sessions prune')} moves old conversations to the trash`,
];
