import { editingInternals } from './fts.js';
import { type Db, pragmaNumber, quote } from './open.js';

export interface Trigger {
  name: string;
  sql: string;
}

/**
 * Runs `write` while a table's triggers have other SQL. Call it in a transaction, and roll that back if this throws.
 * The stored schema ends as it began, in the same order and with the same version, so no other process sees a change.
 */
export function withTriggers(db: Db, table: string, edit: (trigger: Trigger) => string, write: () => void): void {
  const rows = "sqlite_schema WHERE type = 'trigger' AND lower(tbl_name) = ?";
  const triggers = db
    .prepare<[string], Trigger>(`SELECT rowid, name, tbl_name, sql FROM ${rows} ORDER BY rowid`)
    .all(table);
  const version = pragmaNumber(db, 'schema_version');
  // All of them, because the order in which they are made is the order in which they run.
  const define = (sqlOf: (trigger: Trigger) => string): void => {
    for (const trigger of triggers) db.exec(`DROP TRIGGER ${quote(trigger.name)}; ${sqlOf(trigger)}`);
  };
  define(edit);
  write();
  define(({ sql }) => sql);
  editingInternals(db, () => {
    db.pragma('writable_schema = ON');
    try {
      db.prepare(`DELETE FROM ${rows}`).run(table);
      const insert = db.prepare(
        `INSERT INTO sqlite_schema (rowid, type, name, tbl_name, rootpage, sql)
         VALUES (:rowid, 'trigger', :name, :tbl_name, 0, :sql)`,
      );
      for (const trigger of triggers) insert.run(trigger);
    } finally {
      db.pragma('writable_schema = OFF');
    }
    db.pragma(`schema_version = ${version}`);
  });
}
