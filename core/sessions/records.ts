import { isDeepStrictEqual } from 'node:util';
import { pragmaNumber, quote } from '../sqlite/open.js';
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

const POLICIES = "state_meta WHERE key GLOB 'gateway.local_policy.v1:*'";

function column({ db, schema }: Store, table: string, sql: string): unknown[] {
  return schema.tables.has(table) ? db.prepare(sql).pluck().all() : [];
}

function isId(value: unknown): value is string {
  return typeof value === 'string' && value !== '';
}

/** A value that is not JSON is ignored, as Hermes ignores it. */
function readGroups(store: Store): string[][] {
  const sql = `SELECT json_extract(value, '$.session_id', '$.lineage', '$.entry.session_id')
    FROM ${POLICIES} AND json_valid(value)`;
  return column(store, 'state_meta', sql).map((ids) => (JSON.parse(String(ids)) as unknown[]).flat().filter(isId));
}

function readRouted(store: Store): Set<string> {
  // Before the ledger, Hermes's own prune left routes behind too.
  if (!LEDGER.some(([table]) => store.schema.tables.has(table))) return new Set();
  const sql = "SELECT entry_json ->> '$.session_id' FROM gateway_routing WHERE json_valid(entry_json)";
  return new Set(column(store, 'gateway_routing', sql).filter(isId));
}

export function readRecords(store: Store): Records {
  return { groups: readGroups(store), routed: readRouted(store) };
}

/**
 * Finds the records that name some sessions. It runs under the write lock, so it looks again only after another
 * connection has committed, and parses the policies, one for every local chat, only if their bytes have changed.
 */
export function recordFinder(store: Store): (ids: string[]) => Records {
  let version: number | undefined;
  let policies: unknown[] | undefined;
  let routed = new Set<string>();
  const groupsOf = new Map<string, string[][]>();
  const refresh = (): void => {
    routed = readRouted(store);
    const current = column(store, 'state_meta', `SELECT CAST(group_concat(value, x'00') AS BLOB) FROM ${POLICIES}`);
    if (isDeepStrictEqual(current, policies)) return;
    groupsOf.clear();
    for (const group of readGroups(store)) {
      for (const id of new Set(group)) if (!groupsOf.get(id)?.push(group)) groupsOf.set(id, [group]);
    }
    policies = current;
  };
  return (ids) => {
    const current = pragmaNumber(store.db, 'data_version');
    if (current !== version) refresh();
    version = current;
    return { routed, groups: [...new Set(ids.flatMap((id) => groupsOf.get(id) ?? []))] };
  };
}
