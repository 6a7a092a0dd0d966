import type { BotCommand } from 'grammy/types';
import type { Declaration } from '../../commands/command.js';
import { splitCommand } from '../chat/names.js';

/** Telegram's names allow no space or dash. */
const menuName = (name: string): string => name.replace(/[ -]/g, '_');

export function menu(commands: Declaration[]): BotCommand[] {
  return commands.map(({ name, summary }) => ({ command: menuName(name), description: summary }));
}

export function spell(text: string, commands: Declaration[]): string {
  const { command, rest } = splitCommand(text, commands);
  return command ? `/${menuName(command.name)} ${rest}`.trim() : `/${text}`;
}

export interface Listener {
  username: string;
  commands: Declaration[];
}

/** What a message asks of this bot, or undefined if it was meant for someone else. */
export function commandText(message: string, isPrivate: boolean, { username, commands }: Listener): string | undefined {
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
