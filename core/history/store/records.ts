import { readFileSync, statSync } from 'node:fs';
import { join } from 'node:path';
import { unlessMissing } from '../../errors.js';
import { pragmaNumber, quote } from '../../sqlite/open.js';
import type { RootSettings } from '../../work.js';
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

/** Every local chat and cron run has a route with this in its key. It moves only together with the chat's policy. */
const LOCAL_ROUTE = ':local:';

function routesInStore({ db, schema }: Store, local: boolean): Set<unknown> {
  // The inner query reads only the index of keys.
  const sql = `SELECT entry_json ->> '$.session_id' FROM gateway_routing
    WHERE rowid IN (SELECT rowid FROM gateway_routing WHERE instr(session_key, '${LOCAL_ROUTE}') IS ${local ? '' : 'NOT'} TRUE)
      AND json_valid(entry_json)`;
  return new Set(schema.tables.has('gateway_routing') ? db.prepare(sql).pluck().all() : []);
}

function routesInFile(path: string): Set<unknown> {
  const text = (unlessMissing(() => readFileSync(path, 'utf8')) ?? '').replace(/^\uFEFF/, '');
  const entries: ({ session_id?: unknown } | null)[] = Object.values(JSON.parse(text.trim() || '{}'));
  return new Set(entries.map((entry) => entry?.session_id));
}

type Named = Pick<Set<unknown>, 'has'>;

/**
 * Gives a function that gives a test of whether a route names a session, as of about that moment. No index finds a
 * session's route, so they are all read when the test is first used. The local ones, which may be very many, are
 * read only then, and the others whenever they may have changed.
 */
export function routeFinder(store: Store, settings: RootSettings): () => Records['isRouted'] {
  const hasLedger = LEDGER.some(([table]) => store.schema.tables.has(table));
  let path: string | undefined;
  let inStore = { version: -1, ids: new Set<unknown>() };
  let local: Set<unknown> | undefined;
  let inFile = { stamp: '', ids: new Set<unknown>() };
  const fromStore = (): Named => {
    const version = pragmaNumber(store.db, 'data_version');
    if (version !== inStore.version) inStore = { version, ids: routesInStore(store, false) };
    local ??= routesInStore(store, true);
    return { has: (id) => inStore.ids.has(id) || Boolean(local?.has(id)) };
  };
  const fromFile = (): Named => {
    try {
      path ??= join(transcriptFolder(settings, store.profile).path, 'sessions.json');
      const stat = unlessMissing(() => statSync(path as string, { throwIfNoEntry: false }));
      const stamp = `${stat?.ino} ${stat?.size} ${stat?.ctimeMs}`;
      if (stamp !== inFile.stamp) inFile = { stamp, ids: routesInFile(path) };
      return inFile.ids;
    } catch {
      // Routes that cannot be read may name any session.
      return { has: () => true };
    }
  };
  return () => {
    let [stored, filed]: Named[] = [];
    return ({ id, open }) => {
      // Before the ledger, Hermes's own prune left the route of an ended session behind too.
      if (!open && !hasLedger) return false;
      stored ??= fromStore();
      if (stored.has(id) || !open) return stored.has(id);
      // On any schema, Hermes may still send messages to an open session that `sessions.json` names.
      filed ??= fromFile();
      return filed.has(id);
    };
  };
}
