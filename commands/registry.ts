import type { Command } from './command.js';
import { pmGc } from './pm-gc.js';

/** Every command, in the order that help shows them. */
export const COMMANDS: Command[] = [pmGc];
