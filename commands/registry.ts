import type { Command } from './command.js';
import { disk } from './disk/disk.js';
import { pmGc } from './pm-gc.js';
import { reclaim } from './reclaim.js';
import { worktreeList } from './worktree/list.js';
import { worktreePrune } from './worktree/prune.js';

/** Every command, in the order that help shows them. */
export const COMMANDS: Command[] = [disk, reclaim, pmGc, worktreeList, worktreePrune];
