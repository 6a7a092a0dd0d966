/** The commands that show conversations, mark them and bring them back. */
import type { Mark } from '../../core/history/marks.js';
import type { JobCommand, Option, ReadCommand } from '../command.js';
import { FILTER_OPTIONS } from '../sessions/filters.js';
import { ID_ARGUMENT, SHOWN } from '../sessions/names.js';

export const sessionsStats: ReadCommand = {
  name: 'sessions stats',
  summary: 'Show what fills the chat database, and the one command that would help',
  tool: 'Answer "why is state.db so large?": shows what fills the chat history database, and what would shrink it.',
  options: [{ name: 'all', summary: 'Add the sizes by source, and what auto-prune would take and keep' }],
  scope: 'profile',
  role: 'viewer',
  kind: 'read',
  load: async () => (await import('../sessions/stats.js')).sessionsStats,
};

const FROM: Option = {
  name: 'from',
  value: 'PATH',
  summary: 'In a backup: a state.db, a snapshot, a zip or a trash folder',
};

export const sessionsSearch: ReadCommand = {
  name: 'sessions search',
  summary: 'Find conversations by words that were said in them, in the store and the trash',
  tool: 'Find the conversation where something was said, such as "find the conversation where we fixed nginx". It searches all past chat history, also old conversations that were pruned or deleted to the trash, which session_search cannot see. Use it when session_search finds nothing. Read a hit with sessions_show.',
  argument: {
    name: 'WORDS',
    summary: 'words that must all be there, or a phrase in quotes',
    required: true,
    repeats: true,
    text: true,
  },
  options: [
    FROM,
    { name: 'page', value: 'N', summary: 'Show this page of the hits' },
    { name: 'limit', value: 'N', summary: 'Show this many on a page' },
    ...FILTER_OPTIONS,
  ],
  scope: 'profile',
  role: 'admin',
  kind: 'read',
  secret: true,
  load: async () => (await import('../sessions/search.js')).sessionsSearch,
};

export const sessionsShow: ReadCommand = {
  name: 'sessions show',
  summary: 'Read a conversation a page at a time, in the store or the trash',
  tool: 'Read a past conversation by its id, a page at a time, also one that was pruned and is only in the trash.',
  argument: { ...ID_ARGUMENT, required: true, repeats: false },
  options: [
    { name: 'at', value: 'PLACE', summary: 'Begin at this message, such as 12' },
    { name: 'all', summary: 'Show long tool output whole' },
    FROM,
  ],
  scope: 'profile',
  role: 'admin',
  kind: 'read',
  secret: true,
  load: async () => (await import('../sessions/search.js')).sessionsShow,
};

export const sessionsBackups: ReadCommand = {
  name: 'sessions backups',
  summary: "List Hermes's backups that conversations can be brought back from",
  options: [{ name: 'all', summary: 'Show every one' }],
  scope: 'profile',
  role: 'admin',
  kind: 'read',
  load: async () => (await import('../sessions/backups.js')).sessionsBackups,
};

export const sessionsList: ReadCommand = {
  name: 'sessions list',
  summary: 'List conversations by size or age, and say why a prune keeps each',
  tool: 'List past conversations by size or age, or those in the trash.',
  argument: ID_ARGUMENT,
  options: [
    { name: 'sort', value: 'ORDER', summary: 'size (the default), newest or oldest' },
    { name: 'limit', value: 'N', summary: `Show this many, in place of ${SHOWN}` },
    { name: 'all', summary: 'Show every one' },
    { name: 'trash', summary: 'List what is in the trash instead' },
    FROM,
    { name: 'pinned', summary: 'Only pinned conversations' },
    { name: 'archived', summary: 'Only archived conversations' },
    ...FILTER_OPTIONS,
  ],
  scope: 'profile',
  // Its filters would let anybody else find out what the titles say.
  role: 'admin',
  kind: 'read',
  load: async () => (await import('../sessions/list.js')).sessionsList,
};

export const sessionsExport: ReadCommand = {
  name: 'sessions export',
  summary: "Write conversations in Hermes's export format, to a file or standard output",
  argument: ID_ARGUMENT,
  options: [
    { name: 'output', value: 'FILE', summary: 'Write to this new file, in place of standard output' },
    { name: 'include-compacted', summary: 'Also the messages that Hermes has compacted or rewound' },
    { name: 'trash', summary: 'Export what is in the trash instead' },
    { name: 'archived', summary: 'Only archived conversations' },
    ...FILTER_OPTIONS,
  ],
  scope: 'profile',
  role: 'admin',
  kind: 'read',
  terminalOnly: true,
  load: async () => (await import('../sessions/list.js')).sessionsExport,
};

export const sessionsArchive: JobCommand = {
  name: 'sessions archive',
  summary: "Hide conversations from Hermes's lists; deletes nothing and frees no space",
  options: [...FILTER_OPTIONS, { name: 'include-open', summary: 'Hide conversations that never ended too' }],
  scope: 'profile',
  role: 'admin',
  kind: 'job',
  confirms: () => true,
  load: async () => (await import('../sessions/archive.js')).sessionsArchive,
};

export const sessionsRestore: JobCommand = {
  name: 'sessions restore',
  summary: 'Bring conversations back from the trash, or from a backup',
  tool: 'Bring a pruned conversation back from the trash, so that it can be resumed. Use it only when the user asks for that: sessions_show reads one without it.',
  argument: { name: 'ID', summary: "A conversation's id, or the start of it", repeats: true },
  options: [{ name: 'job', value: 'ID', summary: 'Bring back all that this job took' }, FROM],
  scope: 'profile',
  role: 'admin',
  kind: 'job',
  // All that a backup has more may include what was deleted on purpose.
  confirms: ({ args, values }) => values.from !== undefined && args.length === 0,
  load: async () => (await import('../sessions/restore.js')).sessionsRestore,
};

/** Each is undone by one command and loses nothing, so none asks first. */
function markCommand(mark: Mark, summary: string): JobCommand {
  return {
    name: `sessions ${mark}`,
    summary,
    argument: { ...ID_ARGUMENT, required: true },
    scope: 'profile',
    role: 'admin',
    kind: 'job',
    confirms: () => false,
    load: async () => (await import('../sessions/archive.js')).marking(mark),
  };
}

export const sessionsPin = markCommand('pin', 'Keep a conversation from being pruned, slimmed or archived');
export const sessionsUnpin = markCommand('unpin', 'Let a pinned conversation be pruned again');
export const sessionsUnarchive = markCommand('unarchive', "Show an archived conversation in Hermes's lists again");
