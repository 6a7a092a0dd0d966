/** Hermes moves a long tool result to a file. The message keeps only its opening and the file's path. */
import { inChunks } from '../../sqlite/chunks.js';
import type { Store } from './store.js';

/** The folder of those files, in a profile's home. */
export const SPILLOVER = 'cache/spillover';

/** A path may be the host's or a container's. On Windows it has backslashes, which JSON doubles. */
const POINTER = /spillover(?:\\*\/|\\+)([\w.-]+)/g;

/** The files that a message's text names. Each is a plain name, never a path. Hermes ends no name with a dot. */
export function spillNamesIn(text: unknown): string[] {
  const whole = Buffer.isBuffer(text) ? text.toString('latin1') : text;
  if (typeof whole !== 'string') return [];
  return Array.from(whole.matchAll(POINTER), ([, name = '']) => name.replace(/\.+$/, '')).filter(Boolean);
}

/** The columns of `messages` that can name a file. */
export function spillColumns({ schema }: Pick<Store, 'schema'>): string[] {
  return ['content', 'api_content'].filter((column) => schema.tables.get('messages')?.includes(column));
}

/** Reads every message, in short transactions, and reports each file that one names. */
export async function findSpillNames(
  store: Pick<Store, 'db' | 'schema'>,
  signal: AbortSignal,
  found: (name: string, sessionId: string) => void,
): Promise<void> {
  // Content may begin with a NUL, where LIKE would stop.
  const queries = spillColumns(store).map((column) =>
    store.db.prepare<object, { id: string; text: unknown }>(
      `SELECT CAST(session_id AS TEXT) AS id, ${column} AS text FROM messages
       WHERE rowid BETWEEN :first AND :last AND instr(${column}, 'spillover')`,
    ),
  );
  await inChunks(store.db, 'messages', signal, (range) => {
    for (const query of queries) {
      for (const { id, text } of query.iterate(range)) for (const name of spillNamesIn(text)) found(name, id);
    }
  });
}
