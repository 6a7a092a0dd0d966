import { isDeepStrictEqual } from 'node:util';
import { type Db, pragmaNumber } from '../../sqlite/open.js';

/** Hermes adds tables and columns without changing its version number, so a store is judged by what it has. */
export interface Schema {
  version: number;
  /** The columns of each ordinary table. */
  tables: Map<string, string[]>;
  /** The search indexes that triggers keep current, with the SQL of the table and of its delete trigger. */
  indexes: { name: string; sql: string; trigger: string }[];
  foreignKeys: ForeignKey[];
  /** What makes it impossible to tell which sessions may go. */
  blockers: string[];
  /** What makes deleting a step into the unknown, which a person may still confirm. */
  concerns: string[];
}

export interface ForeignKey {
  table: string;
  column: string;
  parent: string;
  parentColumn: string | null;
}

export const NEWEST_KNOWN_VERSION = 33;

/** Rows that go with their session. */
export const DEPENDENTS = [
  ['session_model_usage', 'session_id'],
  ['telegram_dm_topic_bindings', 'session_id'],
  ['compression_locks', 'session_id'],
  ['session_turn_leases', 'conversation_id'],
] as const;

/** In a table that exists, these must too. */
const ESSENTIAL_COLUMNS: Record<string, string[]> = {
  sessions: ['id', 'source', 'parent_session_id', 'started_at', 'ended_at', 'end_reason'],
  messages: ['id', 'session_id', 'role', 'content', 'timestamp'],
  compression_locks: ['session_id', 'expires_at'],
  session_turn_leases: ['conversation_id', 'expires_at'],
  session_admissions: ['target_session_id', 'status'],
  worker_executions: ['session_id', 'status'],
  gateway_routing: ['session_key', 'entry_json'],
  state_meta: ['key', 'value'],
  session_model_usage: ['session_id'],
  telegram_dm_topic_bindings: ['session_id'],
  system_prompts: ['hash'],
};

/** Columns of `sessions`, and the first version that is sure to have each. */
const EXPECTED_SINCE = { model_config: 0, message_count: 0, archived: 17, pinned: 27, last_activity_at: 27 };

const INDEXES = ['messages_fts', 'messages_fts_trigram', 'messages_fts_cjk'];
const DELETED_FROM = ['sessions', 'messages', 'system_prompts', ...DEPENDENTS.map(([table]) => table)];
const KNOWN_DELETE_TRIGGERS = [
  ...INDEXES.map((index) => `${index}_delete`),
  'messages_display_identity_delete',
  'sessions_runtime_ledger_delete_guard',
];

interface Entry {
  type: string;
  name: string;
  owner: string;
  sql: string;
}

export function readSchema(db: Db): Schema {
  const entries = db
    .prepare<[], Entry>('SELECT type, name, lower(tbl_name) AS owner, sql FROM sqlite_schema WHERE sql IS NOT NULL')
    .all();
  const sqlOf = (name: string): string | undefined => entries.find((entry) => entry.name === name)?.sql;
  // Asking about a virtual table would load it, and its tokenizer may not be here.
  const names = entries.filter(({ type, sql }) => type === 'table' && !/^CREATE VIRTUAL/i.test(sql)).map((t) => t.name);
  const columnsOf = db.prepare<[string], string>('SELECT name FROM pragma_table_info(?)').pluck();
  const keysOf = db.prepare<{ name: string }, ForeignKey>(
    `SELECT :name AS "table", "from" AS "column", lower("table") AS parent, "to" AS parentColumn
     FROM pragma_foreign_key_list(:name)`,
  );
  const tables = new Map(names.map((name) => [name, columnsOf.all(name)]));
  const foreignKeys = names.flatMap((name) => keysOf.all({ name }));
  const version = tables.get('schema_version')?.includes('version')
    ? Number(db.prepare('SELECT max(version) FROM schema_version').pluck().get())
    : 0;
  const indexes = INDEXES.flatMap((name) => {
    const [sql, trigger] = [sqlOf(name), sqlOf(`${name}_delete`)];
    return sql && trigger ? [{ name, sql, trigger }] : [];
  });

  const blockers = Object.entries(ESSENTIAL_COLUMNS).flatMap(([table, columns]) => {
    const present = tables.get(table);
    if (!present) return table === 'sessions' || table === 'messages' ? [`it has no ${table} table`] : [];
    return columns.filter((column) => !present.includes(column)).map((column) => `${table}.${column} is missing`);
  });
  const concerns = [
    ...Object.entries(EXPECTED_SINCE)
      .filter(([column, since]) => version >= since && !tables.get('sessions')?.includes(column))
      .map(([column]) => `sessions.${column} is missing`),
    ...foreignKeys
      .filter(({ parent }) => parent === 'messages')
      .map(({ table }) => `the unknown table ${table} refers to messages`),
    ...entries
      .filter(
        ({ type, owner, sql }) => type === 'trigger' && DELETED_FROM.includes(owner) && /\bDELETE\s+ON\b/i.test(sql),
      )
      .filter(({ name }) => !KNOWN_DELETE_TRIGGERS.includes(name))
      .map(({ name }) => `the unknown trigger ${name} runs on delete`),
  ];
  return { version, tables, indexes, foreignKeys, blockers, concerns };
}

/** Gives a check that the layout is still as it was read. Hermes dropping and remaking a trigger is no change. */
export function schemaWatcher(db: Db, schema: Schema): () => boolean {
  let checked: number | undefined;
  return () => {
    const cookie = pragmaNumber(db, 'schema_version');
    if (cookie !== checked && isDeepStrictEqual(readSchema(db), schema)) checked = cookie;
    return cookie === checked;
  };
}

export function hasColumn(schema: Schema, table: string, column: string): boolean {
  return schema.tables.get(table)?.includes(column) ?? false;
}

/** A column of the session `s` as SQL, or NULL in a store too old to have it. */
export function sessionColumn(schema: Schema, column: string): string {
  return hasColumn(schema, 'sessions', column) ? `s.${column}` : 'NULL';
}

/** SQL: a marker in the JSON settings of the session `s`. JSON that is not valid has none. */
export function marker(schema: Schema, name: string): string {
  const config = sessionColumn(schema, 'model_config');
  return `iif(json_valid(${config}), ${config} ->> '$.${name}', NULL)`;
}

/** The old layout keeps a second and a third copy of every message inside its indexes. */
export function hasLegacyIndex(schema: Schema): boolean {
  return schema.tables.has('messages_fts_content');
}

/** Whether the search indexes have all that they should. Hermes notes a backfill, or a stale index, under these keys. */
export function hasSettledIndexes({ db, schema }: { db: Db; schema: Schema }): boolean {
  const sql = `SELECT 1 FROM state_meta WHERE key GLOB 'fts*' AND key NOT IN ('fts_storage_version', 'fts_optimize_available')`;
  return !schema.tables.has('state_meta') || db.prepare(sql).get() === undefined;
}
