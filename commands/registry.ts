import type { Command } from './command.js';

/** Every command, in the order that help shows them. */
export const COMMANDS: Command[] = [];
