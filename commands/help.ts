import { UsageError } from '../core/errors.js';
import type { Declaration, Option, ServiceCommand, Surface } from './command.js';
import { TERMINAL_OPTIONS } from './input/options.js';
import { didYouMean } from './input/suggest.js';
import { LAYERS } from './layers.js';
import { code, command, type Line, line, strong } from './reply.js';

export const help: ServiceCommand = {
  name: 'help',
  summary: 'List the commands, or explain one',
  argument: { name: 'COMMAND', summary: 'the command to explain', repeats: true },
  kind: 'service',
  scope: 'service',
  role: 'viewer',
  async run({ args, surface, service: { declarations } }) {
    const topic = args.join(' ').toLowerCase().replace(/^\//, '').replaceAll('_', ' ');
    const shown = topic ? about(topic, declarations) : declarations;
    const data = {
      commands: shown.map(({ name, summary, argument, options }) => ({ name, summary, argument, options })),
    };
    if (topic) return { blocks: shown.flatMap((declaration) => details(declaration, surface)).slice(1), data };
    return {
      blocks: [
        line`Disk full? ${command('disk')} shows why, and ${command('reclaim')} frees what is safe to.`,
        '',
        ...shown.map(({ name, summary }) => line`${command(name)}: ${summary}`),
        '',
        [strong('Chat history, from least to most destructive')],
        ...LAYERS,
      ],
      footer: [line`${command('help sessions prune')} shows a command's options.`],
      data,
    };
  },
};

function about(topic: string, declarations: Declaration[]): Declaration[] {
  const shown = declarations.filter(({ name }) => `${name} `.startsWith(`${topic} `));
  if (shown.length > 0) return shown;
  const withArgument = declarations.filter(({ name, argument }) => argument && topic.startsWith(`${name} `));
  if (withArgument.length > 0) return withArgument;
  const names = declarations.map(({ name }) => name);
  throw new UsageError(`There is no command "${topic}".${didYouMean(topic, names)}`);
}

export function optionUsage({ name, value }: Option): string {
  return value ? `--${name} ${value}` : `--${name}`;
}

function details({ name, summary, argument, options = [] }: Declaration, surface: Surface): Line[] {
  const usable = [...options, ...TERMINAL_OPTIONS].filter((option) => surface === 'terminal' || !option.terminalOnly);
  return [
    '',
    line`${command(name)}: ${summary}`,
    ...(argument ? [line`  ${code(argument.name)}: ${argument.summary}`] : []),
    ...usable.map((option) => line`  ${code(optionUsage(option))}: ${option.summary}`),
  ];
}
