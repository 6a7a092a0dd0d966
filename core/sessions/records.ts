import { readFileSync, statSync } from 'node:fs';
import { join } from 'node:path';
import { isDeepStrictEqual } from 'node:util';
import { unlessMissing } from '../errors.js';
import { pragmaNumber, quote } from '../sqlite/open.js';
import type { RootSettings } from '../work.js';
import type { Records } from './conversations.js';
import { DEPENDENTS, type Schema } from './schema.js';
import type { Store } from './store.js';
import { transcriptFolder } from './transcripts.js';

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
  return routesInStore(store);
}

function routesInStore(store: Store): Set<string> {
  const sql = "SELECT entry_json ->> '$.session_id' FROM gateway_routing WHERE json_valid(entry_json)";
  return new Set(column(store, 'gateway_routing', sql).filter(isId));
}

function routesInFile(path: string): Set<unknown> {
  const text = (unlessMissing(() => readFileSync(path, 'utf8')) ?? '').replace(/^\uFEFF/, '');
  const entries: ({ session_id?: unknown } | null)[] = Object.values(JSON.parse(text.trim() || '{}'));
  return new Set(entries.map((entry) => entry?.session_id));
}

/**
 * On any schema, Hermes may still send messages to an open session that a route names, in the store or in
 * `sessions.json`. This gives a function that reads the routes if they have changed, and gives a test of an id.
 */
export function routeFinder(store: Store, settings: RootSettings): () => (id: string) => boolean {
  let path: string | undefined;
  let inStore = { version: -1, ids: new Set<string>() };
  let inFile = { stamp: '', ids: new Set<unknown>() };
  return () => {
    const version = pragmaNumber(store.db, 'data_version');
    if (version !== inStore.version) inStore = { version, ids: routesInStore(store) };
    try {
      path ??= join(transcriptFolder(settings, store.profile).path, 'sessions.json');
      const stat = unlessMissing(() => statSync(path as string, { throwIfNoEntry: false }));
      const stamp = `${stat?.ino} ${stat?.size} ${stat?.ctimeMs}`;
      if (stamp !== inFile.stamp) inFile = { stamp, ids: routesInFile(path) };
    } catch {
      // Routes that cannot be read may name any session.
      return () => true;
    }
    return (id) => inStore.ids.has(id) || inFile.ids.has(id);
  };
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
