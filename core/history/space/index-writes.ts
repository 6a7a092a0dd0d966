/**
 * Changes messages in such a way that the owner's SQLite, which may be older than ours, finds its search indexes sound.
 *
 * Hermes begins a message that holds a picture with a NUL. Older releases of the trigram tokenizer stop at a NUL, and
 * ours reads on, for seconds with each megabyte. So where the index stopped, ours is shown only what is before the NUL.
 */
import { Refusal } from '../../errors.js';
import { decodeVarints, editInternals, withSetting } from '../../sqlite/fts.js';
import { LISTED } from '../../sqlite/open.js';
import { withTriggers } from '../../sqlite/triggers.js';
import { GiB } from '../../units.js';
import type { Store } from '../store/store.js';

export const TRIGRAMS = 'messages_fts_trigram';

/** SQL. It reads the text as bytes, which SQLite can do without copying it. */
function beforeNul(text: string): string {
  const nul = `instr(CAST(${text} AS BLOB), x'00')`;
  return `iif(${nul}, CAST(substr(CAST(${text} AS BLOB), 1, ${nul} - 1) AS TEXT), ${text})`;
}

/** Those of some messages that hold a NUL, and that the trigram index holds only as far as that. */
export function stoppedAtNul({ db, schema }: Store, ids: number[]): number[] {
  if (ids.length === 0 || !schema.indexes.some(({ name }) => name === TRIGRAMS)) return [];
  // length() counts up to the first NUL.
  const indexed = schema.tables.has(`${TRIGRAMS}_content`)
    ? `(SELECT length(c0) FROM ${TRIGRAMS}_content WHERE id = m.id)`
    : 'length(content)';
  return db
    .prepare<[string], { id: number; sz: Buffer; characters: number }>(
      `SELECT m.id, sz, ${indexed} AS characters FROM messages AS m JOIN ${TRIGRAMS}_docsize USING (id)
       WHERE m.id ${LISTED} AND instr(CAST(content AS BLOB), x'00')`,
    )
    .all(JSON.stringify(ids))
    .filter(({ sz, characters }) => (decodeVarints(sz)[0] ?? 0) <= Math.max(0, characters - 2))
    .map(({ id }) => id);
}

/** SQL for what an index is given as the content of a trigger's row. */
type Shown = (row: 'old' | 'new') => string;

/** Runs `write` while the triggers of one index give it something else in place of a message's content. */
export function showingIndex({ db }: Store, index: string, shown: Shown, write: () => void): void {
  const replace = (body: string): string => body.replace(/\b(old|new)\.content\b/g, (_, row) => shown(row));
  withTriggers(
    db,
    'messages',
    ({ name, sql }) => {
      if (name === `${index}_insert` && !sql.includes('new.content')) {
        throw new Refusal(`The trigger ${name} is not as expected. Update hermes-keeper.`);
      }
      const isOwn = ['insert', 'update', 'delete'].some((event) => name === `${index}_${event}`);
      return isOwn ? sql.replace(/\bBEGIN\b.*/is, replace) : sql;
    },
    write,
  );
}

/**
 * Runs `write`, which deletes or updates the messages `ids`, or adds others. With `stopAtNul`, all that it writes is
 * indexed only as far as a NUL. Call it under the write lock.
 *
 * An update must reach an index in one segment. If the delete markers for a message's entries lie apart from its new
 * entries, and our SQLite merges the two, an older one such as 3.40 takes the new entries for the first. When it next
 * deletes the message, the first entries come back to life. So FTS5 is kept from writing a segment in mid-statement.
 * Words that a message had once, lost and now gets back still need a whole merge.
 */
export function keepingIndex(store: Store, ids: number[], write: () => void, stopAtNul = false): void {
  const { db, schema } = store;
  const stopped = stoppedAtNul(store, ids);
  const inOneSegment = (): void => withSetting(db, schema.indexes, ['hashsize', GiB], write);
  if (stopped.length === 0 && !stopAtNul) {
    inOneSegment();
    return;
  }
  // The old layout takes a message out by reading its own copy of the text.
  if (schema.tables.has(`${TRIGRAMS}_content`)) {
    editInternals(
      db,
      `UPDATE ${TRIGRAMS}_content SET c0 = ${beforeNul('c0')} WHERE id ${LISTED}`,
      JSON.stringify(stopped),
    );
  }
  const shown: Shown = (row) => {
    const stops = row === 'new' && stopAtNul ? 'TRUE' : `${row}.id IN (${stopped})`;
    return `iif(${stops}, ${beforeNul(`${row}.content`)}, ${row}.content)`;
  };
  showingIndex(store, TRIGRAMS, shown, inOneSegment);
}
