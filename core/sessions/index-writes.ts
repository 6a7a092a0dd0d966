/**
 * Changes messages in such a way that the owner's SQLite, which may be older than ours, finds its search indexes sound.
 *
 * Hermes begins a message that holds a picture with a NUL. Older releases of the trigram tokenizer stop at a NUL, and
 * ours reads on. So a change to such a message must leave that index as the owner's SQLite would have.
 */
import { decodeVarints, keepingTotals, withSetting } from '../sqlite/fts.js';
import { LISTED, quote } from '../sqlite/open.js';
import { GiB } from '../units.js';
import type { Store } from './store.js';

const INDEX = 'messages_fts_trigram';

/** Those of some messages that hold a NUL and are in the index, and whether the index stopped at it. */
function withNul({ db, schema }: Store, ids: number[]): { id: number; stopped: boolean }[] {
  if (ids.length === 0 || !schema.indexes.some(({ name }) => name === INDEX)) return [];
  return db
    .prepare<[string], { id: number; sz: Buffer; characters: number }>(
      `SELECT m.id, sz, length(content) AS characters FROM messages AS m JOIN ${INDEX}_docsize USING (id)
       WHERE m.id ${LISTED} AND instr(CAST(content AS BLOB), x'00')`,
    )
    .all(JSON.stringify(ids))
    .map(({ id, sz, characters }) => ({ id, stopped: (decodeVarints(sz)[0] ?? 0) <= Math.max(0, characters - 2) }));
}

export function indexStopsAtNul(store: Store, ids: number[]): boolean {
  return withNul(store, ids).some(({ stopped }) => stopped);
}

/**
 * Runs `write`, which deletes or updates some messages. Call it under the write lock.
 *
 * An update must reach an index in one segment. If the delete markers for a message's entries lie apart from its new
 * entries, and our SQLite merges the two, an older one such as 3.40 takes the new entries for the first. When it next
 * deletes the message, the first entries come back to life. So FTS5 is kept from writing a segment in mid-statement.
 * Words that a message had once, lost and now gets back still need a whole merge.
 */
export function keepingIndex(store: Store, ids: number[], write: () => void): void {
  const { db, schema } = store;
  const found = withNul(store, ids);
  withSetting(db, schema.indexes, ['hashsize', GiB], () => {
    if (found.length > 0) keepingTotals(db, INDEX, ids, write);
    else write();
    stopIndexAtNul(
      store,
      found.filter(({ stopped }) => stopped).map(({ id }) => id),
    );
  });
}

/** Indexes some messages again, only as far as their first NUL. */
export function stopIndexAtNul(store: Store, ids: number[]): void {
  const { db, schema } = store;
  const overshot = withNul(store, ids).filter(({ stopped }) => !stopped);
  if (overshot.length === 0) return;
  const list = JSON.stringify(overshot.map(({ id }) => id));
  // length() counts up to the first NUL.
  const beforeNul = 'substr(content, 1, length(content))';
  if (schema.tables.has(`${INDEX}_content`)) {
    db.prepare(`UPDATE ${INDEX} SET content = ${beforeNul} WHERE rowid ${LISTED}`).run(list);
    return;
  }
  const names = db.prepare<[], string>(`SELECT name FROM pragma_table_info('${INDEX}')`).pluck().all();
  const columns = names.map(quote);
  const cut = names.map((name) => (name === 'content' ? beforeNul : quote(name)));
  const rows = `FROM messages WHERE id ${LISTED}`;
  db.prepare(
    `INSERT INTO ${INDEX} (${INDEX}, rowid, ${columns})
     SELECT 'delete', id, ${columns} ${rows} UNION ALL SELECT NULL, id, ${cut} ${rows} ORDER BY 2, 1 DESC`,
  ).run(list, list);
}
