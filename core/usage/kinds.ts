/** The names under which `disk` shows what it finds in a profile's home. Snapshots are keyed by them. */

export const HISTORY = 'chat history';
export const WAL = 'database WAL';
export const DAMAGED_COPIES = 'damaged copies';
export const OUTSIDE = 'outside Hermes';
export const SMALL_FILES = 'small files';
const WORKTREES = 'worktrees';

/** By path within a home. The first match wins, and holds for everything under that path. */
const KINDS: [RegExp, string][] = [
  [/(^|\/)\.worktrees(\/|$)/, WORKTREES],
  [/^state\.db(-shm|-journal)?$/, HISTORY],
  [/^state\.db-wal$/, WAL],
  [/^state\.db\.malformed-backup-/, DAMAGED_COPIES],
  [/^sessions\/request_dump_[^/]*\.json$/, 'request dumps'],
  [/^sessions(\/|$)/, 'transcripts'],
  [/^logs(\/|$)/, 'logs'],
  [/^installs(\/|$)/, 'installs'],
  [/^cache\/(uv|partials)(\/|$)/, 'package cache'],
  [/^cache\/scratch(\/|$)/, 'agent scratch'],
  [/^(cache|(image|audio|video|document)_cache)(\/|$)/, 'media cache'],
  [/^checkpoints(\/|$)/, 'checkpoints'],
  [/^backups(\/|$)/, 'backups'],
  [/^state-snapshots(\/|$)/, 'snapshots'],
  [/^keeper(\/|$)/, 'hermes-keeper'],
];

/** Folders in a home whose entries are not all of one kind. */
export const MIXED_FOLDERS = ['sessions', 'cache'];

/** What Hermes does not name is the user's, and goes by the name of its top folder or file. */
export function kindOf(pathInHome: string): string {
  return KINDS.find(([pattern]) => pattern.test(pathInHome))?.[1] ?? pathInHome.replace(/\/.*/s, '/');
}
