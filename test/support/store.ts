import { execFileSync } from 'node:child_process';
import { createHash } from 'node:crypto';
import { mkdirSync } from 'node:fs';
import { join } from 'node:path';
import { openDatabase } from '../../core/sqlite/driver.js';
import { schemaSql } from './store-schema.js';
import { textSource } from './store-text.js';

/** Seconds, as Hermes stores them. */
export const daysAgo = (days) => Date.now() / 1000 - days * 86_400;

/** Opens a store for the length of one call. */
export function withStore(path, use) {
  const db = openDatabase(path);
  try {
    return use(db);
  } finally {
    db.close();
  }
}

export const query = (path, sql, ...values) => withStore(path, (db) => db.prepare(sql).pluck().all(values));
export const execute = (path, sql) => withStore(path, (db) => void db.exec(sql));
export const sessionIds = (path) => query(path, 'SELECT id FROM sessions ORDER BY id');

/**
 * Writes `<home>/state.db`, and returns its path.
 *
 * A session is `{ id, age, messages, open }` and any columns of its row. `age` is in days, 200 by default; `messages`
 * is a count or a list of rows. `version` is 16 (no pins), 26 (no ledger) or 33; `layout` is compact or legacy.
 */
export function buildStore(home, { sessions = [], version = 33, layout = 'compact', sql = '', ...file } = {}) {
  const { journal = 'wal', pageSize = 4096, autoVacuum = 'none' } = file;
  mkdirSync(home, { recursive: true });
  const path = join(home, 'state.db');
  withStore(path, (db) => {
    db.exec(`PRAGMA page_size = ${pageSize}; PRAGMA auto_vacuum = ${autoVacuum}; PRAGMA synchronous = OFF`);
    db.exec(`BEGIN; PRAGMA defer_foreign_keys = ON; ${schemaSql(version, layout)}`);
    addSessions(db, sessions);
    db.exec(`${sql}; COMMIT; PRAGMA journal_mode = ${journal}`);
  });
  return path;
}

const MESSAGE_COLUMNS = ['role', 'content', 'tool_name', 'timestamp'];

function addSessions(db, sessions) {
  const text = textSource();
  const addMessages = db.prepare(
    `INSERT INTO messages (session_id, ${MESSAGE_COLUMNS})
     SELECT value ->> 'id', ${MESSAGE_COLUMNS.map((column) => `value ->> '${column}'`)} FROM json_each(?)`,
  );
  const inserts = new Map();
  let pending = [];
  const flush = () => {
    addMessages.run(JSON.stringify(pending));
    pending = [];
  };
  for (const { age = 200, messages = 3, open = false, ...columns } of sessions) {
    const last = daysAgo(age);
    const rows = Array.isArray(messages) ? messages : Array.from({ length: messages }, (_, n) => text.message(n));
    const ending = open ? {} : { ended_at: last, end_reason: 'cli_close' };
    const row = { source: 'cli', started_at: last - 3600, message_count: rows.length, ...ending, ...columns };
    const names = Object.keys(row);
    const insert = `INSERT INTO sessions (${names}) VALUES (${names.map((name) => `:${name}`)})`;
    if (!inserts.has(insert)) inserts.set(insert, db.prepare(insert));
    inserts.get(insert).run(row);
    for (const [n, message] of rows.entries()) {
      pending.push({ id: row.id, role: 'user', timestamp: last - (rows.length - 1 - n) / 100, ...message });
    }
    if (pending.length >= 500) flush();
  }
  flush();
}

/** `old-0`, `old-1`… past the default retention, then `new-0`… within it. 30 messages make about 120 KB of store. */
export function oldAndNew(old, recent, messages = 30) {
  const some = (count, prefix, age) =>
    Array.from({ length: count }, (_, n) => ({ id: `${prefix}-${n}`, age, messages }));
  return [...some(old, 'old', 200), ...some(recent, 'new', 1)];
}

/** One conversation: each session but the last ended by compression, and the next carries on from it. */
export function chain(...sessions) {
  return sessions.map((session, n) => ({
    ...(n > 0 && { parent_session_id: sessions[n - 1].id }),
    ...(n < sessions.length - 1 && { end_reason: 'compression' }),
    ...session,
  }));
}

const CHECK = `
import json, sqlite3, sys
db = sqlite3.connect(sys.argv[1], timeout=60, isolation_level=None)
try:
    for part in ['messages_fts', 'messages_fts_trigram']:
        db.execute(f"INSERT INTO {part} ({part}, rank) VALUES ('integrity-check', 1)")
    part = 'pages'
    findings = db.execute('PRAGMA integrity_check').fetchall() + db.execute('PRAGMA foreign_key_check').fetchall()
except sqlite3.DatabaseError as error:
    findings = [[f'{part}: {error}']]
print(json.dumps([finding[0] for finding in findings if finding[0] != 'ok']))`;

/** What SQLite's and FTS5's checks find wrong, in the owner's SQLite. FTS5 compares each index with the messages. */
export function integrityProblems(path) {
  return JSON.parse(execFileSync('python3', ['-c', CHECK, path], { encoding: 'utf8' }));
}

/** Plans a job and applies the plan as the program does, through JSON. Gives the last reply. */
export async function runJob(job, context) {
  const { plan, reply, reports } = await job.plan(context);
  return plan === undefined
    ? { ...reply, ...(reports && { reports }) }
    : job.apply(JSON.parse(JSON.stringify(plan)), context);
}

/** Deletes the `old-` sessions as Hermes would, which leaves their pages free inside the file. */
export function deleteOld(path) {
  execute(path, "DELETE FROM messages WHERE session_id GLOB 'old-*'; DELETE FROM sessions WHERE id GLOB 'old-*'");
}

/** Every message outside the `old-` and `live` sessions, and what each index finds among them. */
export function keptHistory(path) {
  const kept = "SELECT id FROM messages WHERE session_id NOT GLOB 'old-*' AND session_id <> 'live'";
  const search = (index, text) =>
    query(path, `SELECT rowid FROM ${index}(?) WHERE +rowid IN (${kept}) ORDER BY rowid`, text);
  const rows = query(path, `SELECT id || session_id || content FROM messages WHERE id IN (${kept}) ORDER BY id`);
  return {
    digest: createHash('sha256').update(rows.join()).digest('hex'),
    words: search('messages_fts', 'ta*'),
    trigrams: search('messages_fts_trigram', 'tea'),
  };
}

/** Every row that a prune could touch, as text that tells types and bytes apart. `without` names columns to leave out. */
export function dump(path, without = []) {
  const tables = ['sessions', 'messages', 'system_prompts', 'session_model_usage', 'telegram_dm_topic_bindings'];
  return withStore(path, (db) => {
    const rowsOf = (table) => {
      const names = db.prepare('SELECT name FROM pragma_table_info(?)').pluck().all(table);
      const values = names
        .filter((name) => !without.includes(name))
        .map((name) => `"${name.replaceAll('"', '""')}"`)
        .map((name) => `'${name}=' || iif(typeof(${name}) = 'text', hex(${name}), quote(${name}))`);
      const sql = `SELECT concat_ws(' ', ${values}) FROM ${table} ORDER BY ${names.includes('id') ? 'id' : '1'}`;
      const rows = names.length > 0 ? db.prepare(sql).pluck().all() : [];
      return rows.map((row) => row.replace(/[0-9A-F]{40,}/g, (long) => createHash('md5').update(long).digest('hex')));
    };
    return Object.fromEntries(tables.map((table) => [table, rowsOf(table)]));
  });
}

/** Makes a store large enough to be worth rebuilding, and takes no time to write. */
export const PADDING = 'CREATE TABLE padding AS SELECT zeroblob(33 << 20) AS bytes';

/** What no job may change. */
export const layoutOf = (path) => ({
  schema: query(path, "SELECT name || ifnull(sql, '') FROM sqlite_schema ORDER BY name"),
  settings: query(
    path,
    'SELECT k || v FROM messages_fts_config UNION ALL SELECT k || v FROM messages_fts_trigram_config',
  ),
});
