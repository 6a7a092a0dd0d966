/** The commands that look at files, and remove them. */

import type { Declaration, JobCommand, ReadCommand } from '../command.js';
import { RECLAIM_OPTIONS } from '../input/options.js';

export const disk: ReadCommand = {
  name: 'disk',
  summary: 'Show what fills the disk, and how long until it is full',
  tool: 'Answer "why is my disk full?" or "what is using the space?": lists the largest things on the disk, what grew, and the command that frees each.',
  options: [
    { name: 'all', summary: 'Show every row with its path, and look outside Hermes in any case' },
    { name: 'path', value: 'PATH', summary: 'Look inside this folder of the data root' },
  ],
  kind: 'read',
  scope: 'root',
  role: 'viewer',
  usesHistory: true,
  load: async () => (await import('../disk/disk.js')).disk,
};

export const reclaim: JobCommand = {
  name: 'reclaim',
  summary: 'Free what is safe to free, and offer the rest',
  deletes: true,
  tool: 'Find out how much disk space can be freed from caches, logs and leftovers.',
  options: RECLAIM_OPTIONS,
  scope: 'root',
  role: 'admin',
  kind: 'job',
  confirms: () => true,
  load: async () => (await import('../reclaim.js')).reclaim,
};

export const pmGc: JobCommand = {
  name: 'pm gc',
  summary: 'Remove the dependency state of deleted checkouts',
  deletes: true,
  options: [
    {
      name: 'unused-for',
      value: 'AGE',
      summary: 'Also remove state unused this long whose checkout cannot be seen',
      terminalOnly: true,
    },
    { name: 'all', summary: 'Also list what is kept, and why' },
  ],
  scope: 'root',
  role: 'admin',
  kind: 'job',
  needsNoRoom: () => true,
  confirms: (input) => input.values['unused-for'] !== undefined,
  load: async () => (await import('../pm-gc.js')).pmGc,
};

/** `list` takes what `prune` takes, so that it can show the very plan. */
const SELECTION: Pick<Declaration, 'argument' | 'options'> = {
  argument: { name: 'NAME', summary: 'Only these trees', repeats: true },
  options: [
    { name: 'keep', value: 'NAME', summary: 'Keep this tree', repeats: true, filter: true },
    { name: 'older-than', value: 'AGE', summary: 'Keep trees active within this time (default 24h)', filter: true },
    {
      name: 'repo',
      value: 'REPO',
      summary: 'Only this repository: a known one, or any path in a terminal',
      filter: true,
    },
    { name: 'assume-idle', summary: 'Go ahead although a process that cannot be seen may be in a tree' },
    { name: 'all', summary: 'Show every tree and every detail' },
  ],
};

export const worktreeList: ReadCommand = {
  name: 'worktree list',
  summary: 'Show each git worktree, and whether it can go',
  ...SELECTION,
  scope: 'root',
  role: 'viewer',
  kind: 'read',
  load: async () => (await import('../worktree/list.js')).worktreeList,
};

export const worktreePrune: JobCommand = {
  name: 'worktree prune',
  summary: 'Remove finished git worktrees, saving anything that only they hold',
  deletes: true,
  ...SELECTION,
  scope: 'root',
  role: 'admin',
  kind: 'job',
  confirms: () => true,
  load: async () => (await import('../worktree/prune.js')).worktreePrune,
};
