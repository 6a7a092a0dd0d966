/** The names under which `disk` shows what it finds in a profile's home. Stored snapshots are keyed by them. */
export const HISTORY = 'chat history';
export const WAL = 'database WAL';
export const DAMAGED_COPIES = 'damaged copies';
export const WORKTREES = 'worktrees';
export const TRASH = 'trash';
export const KEEPER = 'hermes-keeper';
export const OUTSIDE = 'outside Hermes';
export const SMALL_FILES = 'small files';

/** Whole areas of a home, of which a cleaner may clear only a part. */
const AREAS: [glob: string, row: string][] = [
  ['state.db{,-shm,-journal}', HISTORY],
  ['state.db-wal', WAL],
  ['state.db.malformed-backup-*', DAMAGED_COPIES],
  ['sessions/request_dump_*.json', 'request dumps'],
  ['sessions', 'transcripts'],
  ['logs', 'logs'],
  ['installs', 'installs'],
  ['cache/{uv,partials}', 'package cache'],
  ['cache/scratch', 'agent scratch'],
  ['{cache,image_cache,audio_cache,video_cache,document_cache}', 'media cache'],
  ['checkpoints', 'checkpoints'],
  ['backups', 'backups'],
  ['state-snapshots', 'snapshots'],
  ['keeper', KEEPER],
];

/** Gives a row to what lies at a path in a home, and to all under it that no longer rule claims. */
export interface RowRule {
  /** One for each name in the path. */
  names: RegExp[];
  row: string;
}

export const ROW_RULES: RowRule[] = AREAS.map(([glob, row]) => ({ names: glob.split('/').map(namePattern), row }));

function namePattern(glob: string): RegExp {
  const source = glob
    .replace(/[.+?^$()|[\]\\]/g, '\\$&')
    .replace(/\{(.*?)\}/g, (_, choices: string) => `(?:${choices.replaceAll(',', '|')})`)
    .replaceAll('*', '.*');
  return new RegExp(`^${source}$`, 's');
}

/** The row of a path in a home. What has no rule goes by the name of its top folder. */
export function rowAt(pathInHome: string): string {
  const names = pathInHome.split('/');
  if (names.includes('.worktrees')) return WORKTREES;
  const [longest] = ROW_RULES.filter(
    (rule) => rule.names.length <= names.length && rule.names.every((pattern, at) => pattern.test(names[at] ?? '')),
  ).sort((a, b) => b.names.length - a.names.length);
  return longest?.row ?? pathInHome.replace(/\/.*/s, '/');
}
