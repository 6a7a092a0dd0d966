import type { Declaration } from '../../commands/command.js';

/** Splits `disk mute 3d` into the command with the longest matching name, and the words after it. */
export function splitCommand<C extends Declaration>(text: string, commands: C[]): { command?: C; rest: string } {
  const [command] = commands
    .filter(({ name }) => `${text} `.startsWith(`${name} `))
    .sort((a, b) => b.name.length - a.name.length);
  return { command, rest: text.slice(command?.name.length).trim() };
}
