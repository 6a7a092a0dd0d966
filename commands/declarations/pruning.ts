/** The commands that make the store smaller. */
import type { JobCommand } from '../command.js';
import { COPY_OPTIONS } from '../input/options.js';
import { FILTER_OPTIONS } from '../sessions/filters.js';
import { ID_ARGUMENT } from '../sessions/names.js';

export const sessionsPrune: JobCommand = {
  name: 'sessions prune',
  summary: 'Move old conversations to the trash, and give the space back',
  deletes: true,
  tool: 'Find out how much disk space pruning old conversations would free, and which would go.',
  argument: { ...ID_ARGUMENT, summary: 'only these conversations, whatever their age: an id, or the start of it' },
  options: [
    ...COPY_OPTIONS,
    { name: 'include-open', summary: 'Take idle conversations that never ended too' },
    { name: 'include-archived', summary: 'Take archived conversations too' },
    { name: 'archived', summary: 'Only archived conversations', filter: true },
    { name: 'orphans', summary: 'Only messages that belong to no conversation' },
    ...FILTER_OPTIONS,
  ],
  scope: 'profile',
  role: 'admin',
  kind: 'job',
  confirms: () => true,
  load: async () => (await import('../sessions/prune.js')).sessionsPrune,
};

export const sessionsSlim: JobCommand = {
  name: 'sessions slim',
  summary: 'Replace old pictures and long tool output with a short note, and keep the rest',
  deletes: true,
  argument: ID_ARGUMENT,
  options: [
    { name: 'older-than', value: 'AGE', summary: 'Messages from before this age or date, such as 30d', filter: true },
    ...COPY_OPTIONS,
    // The age is a message's here, so a filter on a conversation's last activity would only confuse.
    ...FILTER_OPTIONS.filter(({ name }) => name !== 'older-than' && name !== 'newer-than'),
  ],
  scope: 'profile',
  role: 'admin',
  kind: 'job',
  confirms: () => true,
  load: async () => (await import('../sessions/slim.js')).sessionsSlim,
};

export const sessionsOptimize: JobCommand = {
  name: 'sessions optimize',
  summary: "Give the database's unused space back to the disk; no history changes",
  options: [{ name: 'vacuum', summary: 'I have stopped Hermes: rewrite the file, which also shortens it' }],
  scope: 'profile',
  role: 'admin',
  kind: 'job',
  confirms: () => false,
  load: async () => (await import('../sessions/optimize.js')).sessionsOptimize,
};

export const sessionsOptimizeStorage: JobCommand = {
  name: 'sessions optimize-storage',
  summary: 'Have Hermes move its search index to the compact layout; no history changes',
  scope: 'profile',
  role: 'admin',
  kind: 'job',
  confirms: () => true,
  load: async () => (await import('../sessions/optimize-storage.js')).sessionsOptimizeStorage,
};
