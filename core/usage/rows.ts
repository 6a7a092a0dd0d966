/** The names under which `disk` shows what it finds in a profile's home. Stored snapshots are keyed by them. */
import { LEFTOVERS } from '../cleaners/leftovers.js';
import { choicesOf, matcher } from '../cleaners/places.js';

export const HISTORY = 'chat history';
export const WAL = 'database WAL';
export const DAMAGED_COPIES = 'damaged copies';
export const WORKTREES = 'worktrees';
export const TRASH = 'trash';
export const KEEPER = 'hermes-keeper';
export const OUTSIDE = 'outside Hermes';
export const SMALL_FILES = 'small files';

/** The row of each kind of leftover that does not go by its own name. */
const KIND_ROWS = new Map([
  ['packs', 'git packs'],
  ['venvs', 'old venvs'],
  ['dumps', 'request dumps'],
  ['media', 'media cache'],
  ['spill', 'tool output'],
  ['scratch', 'agent scratch'],
  ['caches', 'package cache'],
  ['partials', 'killed backups'],
  ['damaged', DAMAGED_COPIES],
  ['optimize', HISTORY],
]);

export function rowOfKind(name: string): string {
  return KIND_ROWS.get(name) ?? name.replaceAll('-', ' ');
}

/** Gives a row to what lies at a path in a home, and to all under it that no longer rule claims. */
export interface RowPattern {
  /** One for each name in the path. */
  names: RegExp[];
  row: string;
}

function rulesFor(pattern: string, row: string): RowPattern[] {
  return choicesOf(pattern).map((path) => ({ names: path.split('/').map((name) => matcher(name)), row }));
}

function longestMatch(rules: RowPattern[], path: string): RowPattern | undefined {
  const names = path.split('/');
  return rules
    .filter((rule) => rule.names.length <= names.length && rule.names.every((name, at) => name.test(names[at] ?? '')))
    .sort((a, b) => b.names.length - a.names.length)[0];
}

/** Whole areas of a home, of which `reclaim` may clear only a part. */
const AREAS = Object.entries({
  'state.db{,-shm,-journal}': HISTORY,
  'state.db-wal': WAL,
  'state.db.{malformed-backup,zeroed,notadb}-*': DAMAGED_COPIES,
  'sessions/request_dump_*.json': 'request dumps',
  sessions: 'transcripts',
  logs: 'logs',
  installs: 'installs',
  'cache/partials': 'package cache',
  'cache/scratch': 'agent scratch',
  checkpoints: 'checkpoints',
  backups: 'backups',
  'state-snapshots': 'snapshots',
  keeper: KEEPER,
}).flatMap(([pattern, row]) => rulesFor(pattern, row));

/** Wherever else the table has a kind. A folder that holds nothing else is that kind's as a whole. */
const KINDS = LEFTOVERS.flatMap(({ name, paths }) =>
  paths
    .flatMap(choicesOf)
    .filter((path) => !path.includes('**') && !path.includes('.worktrees') && !longestMatch(AREAS, path))
    .flatMap((path) => rulesFor(path.replace(/(\/(\*[^/]*|<stamp>))+$/, ''), rowOfKind(name))),
);

export const ROW_PATTERNS: RowPattern[] = [...AREAS, ...KINDS, ...rulesFor('cache', 'media cache')];

/** The row of a path in a home. Undefined for one that goes by its own name. */
export function rowAt(pathInHome: string): string | undefined {
  return pathInHome.split('/').includes('.worktrees') ? WORKTREES : longestMatch(ROW_PATTERNS, pathInHome)?.row;
}
