import type { BotCommand } from 'grammy/types';
import type { Declaration } from '../../commands/command.js';
import { LEADING } from '../../commands/help.js';
import { clip } from '../chat/fit.js';
import { splitCommand } from '../chat/platform.js';

const MAX_DESCRIPTION_CHARS = 256;

/** Telegram's names allow no space or dash. */
const menuName = (name: string): string => name.replace(/[ -]/g, '_');

/** The few that matter. Every other command can be typed, and tapped in a reply. */
export function menu(commands: Declaration[]): BotCommand[] {
  return [...LEADING.keys(), 'autoprune', 'help']
    .flatMap((wanted) => commands.filter(({ name }) => name === wanted))
    .map(({ name, summary }) => ({ command: menuName(name), description: clip(summary, MAX_DESCRIPTION_CHARS) }));
}

/** In a group, privacy mode gives a command with no `@bot` only to the bot that spoke last, which may be Hermes's. */
export function spell(text: string, commands: Declaration[], bot?: string): string {
  const { command, rest } = splitCommand(text, commands);
  const spelled = command ? `/${menuName(command.name)} ${rest}`.trim() : `/${text}`;
  return bot ? spelled.replace(/^\S+/, `$&@${bot}`) : spelled;
}

export interface BotIdentity {
  username: string;
  commands: Declaration[];
}

/** What a message asks of this bot, or undefined if it was meant for someone else. */
export function commandText(
  message: string,
  isPrivate: boolean,
  { username, commands }: BotIdentity,
): string | undefined {
  const match = /^\s*\/([\w-]+)(?:@(\w+))?(?:\s+(.*))?$/s.exec(message);
  if (!match) return isPrivate ? message : undefined;
  const [, typed = '', addressee, rest = ''] = match;
  if (addressee && addressee.toLowerCase() !== username.toLowerCase()) return undefined;

  const word = typed.toLowerCase();
  const name = commands.find((command) => menuName(command.name) === menuName(word))?.name ?? word.replace('_', ' ');
  const ours = commands.some((command) => command.name.split(' ')[0] === name.split(' ')[0]);
  if (!ours && !isPrivate && !addressee) return undefined;
  return word === 'start' ? 'help' : `${name} ${rest}`.trim();
}
