import type { BotCommand } from 'grammy/types';
import type { Declaration } from '../../commands/command.js';
import { leadingFirst } from '../../commands/help.js';
import { clip } from '../chat/fit.js';
import { chatCommands, splitCommand } from '../chat/platform.js';

const MAX_MENU_COMMANDS = 100;
const MAX_NAME_CHARS = 32;
const MAX_DESCRIPTION_CHARS = 256;

/** Telegram's names allow no space or dash. */
const menuName = (name: string): string => name.replace(/[ -]/g, '_');

/** One entry past a limit would cost the whole menu. A command that is left out can still be typed. */
export function menu(commands: Declaration[]): BotCommand[] {
  return leadingFirst(chatCommands(commands))
    .filter(({ name }) => name.length <= MAX_NAME_CHARS)
    .slice(0, MAX_MENU_COMMANDS)
    .map(({ name, summary }) => ({ command: menuName(name), description: clip(summary, MAX_DESCRIPTION_CHARS) }));
}

export function spell(text: string, commands: Declaration[]): string {
  const { command, rest } = splitCommand(text, commands);
  return command ? `/${menuName(command.name)} ${rest}`.trim() : `/${text}`;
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
