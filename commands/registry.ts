import type { Command } from './command.js';
import { disk } from './disk/disk.js';
import { pmGc } from './pm-gc.js';
import { reclaim } from './reclaim.js';
import { sessionsArchive } from './sessions/archive.js';
import { sessionsOptimize } from './sessions/optimize.js';
import { sessionsOptimizeStorage } from './sessions/optimize-storage.js';
import { sessionsPrune } from './sessions/prune.js';
import { sessionsStats } from './sessions/stats.js';
import { worktreeList } from './worktree/list.js';
import { worktreePrune } from './worktree/prune.js';

/** Every command, in the order that help shows them. */
export const COMMANDS: Command[] = [
  disk,
  reclaim,
  sessionsStats,
  sessionsOptimize,
  sessionsOptimizeStorage,
  sessionsArchive,
  sessionsPrune,
  pmGc,
  worktreeList,
  worktreePrune,
];
