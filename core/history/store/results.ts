/**
 * Hermes's ledger stores the result of every turn, with a second copy of its tool calls and their output. When Hermes
 * deletes a session, it trims that copy and keeps the reply and the usage. We make the same trim when we empty one.
 * A result is never deleted: Hermes takes a finished turn without one for a damaged store.
 */
import { LISTED } from '../../sqlite/open.js';
import { hasColumn, type Schema } from './schema.js';
import type { Store } from './store.js';

const RESULT_PREFIX = 'gateway.admission.result.v1.';

/** What goes beside the list of messages. With `_compressed`, Hermes would take the empty list for the chat's history. */
const DROPPED = ['last_reasoning', 'tools', '_turn_user_row', '_compressed'].map((name) => `'$.result.${name}'`);

/** SQL: whether `_stored` says that the reply was left out of one message, because `final_response` has it too. */
function pointsAtReply(value: string): string {
  const message = `'$.result.messages[' || (${value} ->> '$._stored.reply_ref') || ']'`;
  return `CASE WHEN json_type(${value}, '$._stored.reply_ref') = 'integer' AND ${value} ->> '$._stored.reply_ref' >= 0
    THEN json_remove(${value} -> '$._stored', '$.reply_ref') = '{"v":1}'
      AND json_type(${value}, '$.result.final_response') = 'text'
      AND ${value} ->> (${message} || '.role') = 'assistant'
      AND json_type(${value}, ${message} || '.content') = 'null' END`;
}

/** SQL: whether a result has a shape that is known here, and something to trim. */
function isTrimmable(value: string): string {
  const type = (path: string): string => `json_type(${value}, ${path})`;
  return `CASE WHEN typeof(${value}) = 'text' AND json_valid(${value}) THEN
    ifnull(${type("'$.result.messages'")}, 'array') = 'array'
    AND coalesce(${["'$.result.messages[0]'", ...DROPPED].map(type)}) NOT NULL
    AND (${type("'$._stored'")} IS NULL
      OR ${pointsAtReply(value)}
      -- Hermes's wrapping for a key of that name which is not its own.
      OR (${type("'$._stored.raw'")} NOT NULL AND json_remove(${value} -> '$._stored', '$.raw') = '{"v":1}')) END`;
}

/** SQL: a trimmable result after its trim. SQLite copies what stays as it was written, large numbers included. */
function trimmed(value: string): string {
  // Only a pointer goes. Otherwise this repeats a path, which changes nothing.
  const pointer = `iif(json_type(${value}, '$._stored.raw') IS NULL, '$._stored', ${DROPPED[0]})`;
  return `json_set(json_remove(${value}, ${DROPPED}, ${pointer}), '$.result.messages', json('[]'))`;
}

function hasResults(schema: Schema): boolean {
  return schema.tables.has('state_meta') && hasColumn(schema, 'session_admissions', 'admission_id');
}

/** SQL: the results `r` of one session's finished turns that can be trimmed. */
function trimmableOf(sessionId: string): string {
  return `session_admissions AS a CROSS JOIN state_meta AS r ON r.key = '${RESULT_PREFIX}' || a.admission_id
    WHERE a.target_session_id = ${sessionId} AND a.status = 'terminal' AND ${isTrimmable('r.value')}`;
}

/** SQL: whether the session `s` has a result to trim. */
export function hasTrimmable(schema: Schema): string {
  return hasResults(schema) ? `EXISTS (SELECT 1 FROM ${trimmableOf('s.id')})` : 'FALSE';
}

/** SQL: the bytes that trimming the results of the session `s` would free. It is 0 only if there is none to trim. */
export function trimmableBytes(schema: Schema): string {
  const freed = `max(1, octet_length(r.value) - octet_length(${trimmed('r.value')}))`;
  return hasResults(schema) ? `(SELECT total(${freed}) FROM ${trimmableOf('s.id')})` : '0';
}

/** Gives a function that lists the key and the size of each result to trim in some sessions. It reads them as it goes. */
export function resultFinder({ db, schema }: Store): (ids: string[]) => Iterable<[key: string, bytes: number]> {
  if (!hasResults(schema)) return () => [];
  const results = db
    .prepare<[string], [string, number]>(`SELECT r.key, octet_length(r.value) FROM ${trimmableOf('?')}`)
    .raw();
  return function* (ids) {
    for (const id of ids) yield* results.iterate(id);
  };
}

/** Call it under the write lock. */
export function trimResults({ db }: Store, keys: string[]): void {
  if (keys.length === 0) return;
  const sql = `UPDATE state_meta SET value = ${trimmed('value')} WHERE key ${LISTED} AND ${isTrimmable('value')}`;
  db.prepare(sql).run(JSON.stringify(keys));
}

/**
 * Undoes a trim, and gives whether it did. A result stays as it is if Hermes has since changed it, or retired its turn.
 * Call it under the write lock.
 */
export function untrimResult({ db, schema }: Store, { key, value }: { key: string; value: string }): boolean {
  if (!hasResults(schema) || !key.startsWith(RESULT_PREFIX)) return false;
  const sql = `UPDATE state_meta SET value = :saved
    WHERE key = :key AND iif(${isTrimmable(':saved')}, value = ${trimmed(':saved')}, FALSE)
      AND EXISTS (SELECT 1 FROM session_admissions WHERE admission_id = :admission)`;
  return db.prepare(sql).run({ key, saved: value, admission: key.slice(RESULT_PREFIX.length) }).changes > 0;
}
