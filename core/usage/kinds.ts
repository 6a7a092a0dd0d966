/** The names under which `disk` shows what it finds in a profile's home. Snapshots are keyed by them. */
import { MiB } from '../units.js';

export const HISTORY = 'chat history';
export const WAL = 'database WAL';
export const DAMAGED_COPIES = 'damaged copies';
export const OUTSIDE = 'outside Hermes';
export const SMALL_FILES = 'small files';

const NAMED_FROM_BYTES = 10 * MiB;

/** By path within a home. The first match wins, and holds for everything under that path. */
const KINDS: [RegExp, string][] = [
  [/(^|\/)\.worktrees(\/|$)/, 'worktrees'],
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

/** What is not listed here goes by the name of its top folder, or of the file if that is large. */
export function kindOf(pathInHome: string, bytes = Infinity): string {
  const listed = KINDS.find(([pattern]) => pattern.test(pathInHome));
  if (listed) return listed[1];
  if (pathInHome.includes('/')) return pathInHome.replace(/\/.*/s, '/');
  return bytes >= NAMED_FROM_BYTES ? pathInHome : SMALL_FILES;
}

/** Whether a consumer is a folder or file of no known kind, which no cleaner touches. */
export function isUnlisted(name: string): boolean {
  return name !== SMALL_FILES && !KINDS.some(([, kind]) => kind === name);
}
