import { quote } from '../sqlite/open.js';
import type { Records } from './conversations.js';
import { DEPENDENTS, type Schema } from './schema.js';
import type { Store } from './store.js';

const LEDGER = [
  ['session_admissions', 'target_session_id'],
  ['worker_executions', 'session_id'],
] as const;

/** SQL: whether the ledger, or a table that is not known here, refers to the session `s`. */
export function isReferenced(schema: Schema): string {
  const known: string[] = ['sessions', 'messages', ...[...DEPENDENTS, ...LEDGER].map(([table]) => table)];
  const tests = [
    ...LEDGER.filter(([table]) => schema.tables.has(table)).map(([table, column]) => ['id', table, column]),
    ...schema.foreignKeys
      .filter(({ table, parent }) => parent === 'sessions' && !known.includes(table))
      .map(({ table, column, parentColumn }) => [parentColumn ?? 'id', table, column]),
  ]
    .map((names) => names.map(quote))
    .map(([own, table, column]) => `s.${own} IN (SELECT ${column} FROM ${table})`);
  return `(${['FALSE', ...tests].join(' OR ')}) IS TRUE`;
}

/** A value that is not JSON is ignored, as Hermes ignores it. */
export function readRecords({ db, schema }: Store): Records {
  const column = (table: string, sql: string): unknown[] =>
    schema.tables.has(table) ? db.prepare(sql).pluck().all() : [];
  const policies = column(
    'state_meta',
    `SELECT json_extract(value, '$.session_id', '$.lineage', '$.entry.session_id') FROM state_meta
     WHERE key GLOB 'gateway.local_policy.v1:*' AND json_valid(value)`,
  );
  // Before the ledger, Hermes's own prune left routes behind too.
  const routes = LEDGER.some(([table]) => schema.tables.has(table))
    ? column(
        'gateway_routing',
        "SELECT entry_json ->> '$.session_id' FROM gateway_routing WHERE json_valid(entry_json)",
      )
    : [];
  const isId = (value: unknown): value is string => typeof value === 'string' && value !== '';
  return {
    groups: policies.map((fields) => (JSON.parse(String(fields)) as unknown[]).flat().filter(isId)),
    routed: new Set(routes.filter(isId)),
  };
}
