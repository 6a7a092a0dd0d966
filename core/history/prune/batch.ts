/** Picks the rows of whole conversations for a batch, and deletes them. */
import { LISTED, quote } from '../../sqlite/open.js';
import { KiB, MiB } from '../../units.js';
import { type Batch, type Budget, type Change, NO_LIMIT } from '../change.js';
import { keepingIndex } from '../space/index-writes.js';
import { LARGE_MESSAGE_BYTES } from '../space/large-messages.js';
import { type Conversation, idsOf } from '../store/conversations.js';
import { PLAUSIBLE } from '../store/filters.js';
import { resultFinder, trimResults } from '../store/results.js';
import { DEPENDENTS, hasColumn } from '../store/schema.js';
import type { Store } from '../store/store.js';
import { messageCost } from '../store/weights.js';
import { promptColumns, storedBytes } from '../trash/rows.js';

/** What one transaction takes from one conversation. */
interface Rows extends Budget {
  messageIds: number[];
  /** The results in the ledger that it trims, by their keys in `state_meta`. */
  resultKeys: string[];
  /** They are only its results and older messages, because it is too big for the budget. */
  partial: boolean;
  hasLarge: boolean;
}

export const BATCH_COST = { least: 64 * KiB, most: 32 * MiB };
/** What checking and deleting a session costs beside its messages. */
const SESSION_COST = 4000;
/** About what the names and short values of a message take in a copy, before it is zipped. */
const ROW_BYTES = 600;
/** A policy or a result is in no index, but it is parsed again under the lock. */
const COST_PER_RECORD_BYTE = 0.1;

/** A conversation is skipped if `recheck` does not give it, or gives it with a hold. */
export function batchPicker(store: Store, recheck: (ids: string[]) => Conversation | undefined): Change['pick'] {
  const { db, schema } = store;
  const oldestFirst = db
    .prepare<[string], [number, number, number]>(
      `SELECT m.id, ${messageCost(schema)}, ${storedBytes(schema)}
       FROM sessions AS s JOIN messages AS m ON m.session_id = s.id WHERE s.id = ? ORDER BY m.timestamp`,
    )
    .raw();
  const newest = db
    .prepare<[string], number>(
      `SELECT id FROM messages WHERE session_id = ? AND timestamp ${PLAUSIBLE} ORDER BY timestamp DESC LIMIT 1`,
    )
    .pluck();

  const resultsOf = resultFinder(store);

  /** Each session's newest message dates it, so those go last: cut short by a kill, it still matches the same rule. */
  const take = (ids: string[], policyBytes: number, budget: Budget, taken: ReadonlySet<number | string>): Rows => {
    const rows: Rows = { messageIds: [], resultKeys: [], cost: 0, bytes: 0, partial: true, hasLarge: false };
    const last: number[] = [];
    const largeLast = { cost: 0, bytes: 0 };
    const isFull = (): boolean =>
      (rows.cost > budget.cost || rows.bytes > budget.bytes) && rows.messageIds.length + rows.resultKeys.length > 0;
    for (const [key, bytes] of resultsOf(ids)) {
      if (taken.has(key)) continue;
      if (isFull()) return rows;
      rows.resultKeys.push(key);
      rows.cost += ROW_BYTES + bytes * COST_PER_RECORD_BYTE;
      rows.bytes += ROW_BYTES + bytes;
    }
    for (const id of ids) {
      const newestId = newest.get(id);
      for (const [messageId, cost, bytes] of oldestFirst.iterate(id)) {
        if (taken.has(messageId)) continue;
        const [isNewest, isLarge] = [messageId === newestId, bytes > LARGE_MESSAGE_BYTES];
        if (!isNewest && isFull()) return rows;
        (isNewest ? last : rows.messageIds).push(messageId);
        const sum = isNewest && isLarge ? largeLast : rows;
        sum.cost += cost;
        sum.bytes += bytes + ROW_BYTES;
        rows.hasLarge ||= isLarge;
      }
    }
    if (largeLast.bytes > 0 && isFull()) return rows;
    const own = ids.length * SESSION_COST;
    return {
      ...rows,
      messageIds: rows.messageIds.concat(last),
      cost: rows.cost + largeLast.cost + own + policyBytes * COST_PER_RECORD_BYTE,
      bytes: rows.bytes + largeLast.bytes + own + policyBytes,
      partial: false,
    };
  };

  return (upcoming, budget, taken) => {
    const batch: Batch = { shares: [], passed: 0, skipped: 0, partial: false, cost: 0 };
    let batchBytes = 0;
    for (const ids of upcoming) {
      const conversation = recheck(ids);
      if (!conversation || conversation.hold) {
        batch.skipped++;
        batch.cost += ids.length * SESSION_COST;
      } else {
        const left = { cost: budget.cost - batch.cost, bytes: budget.bytes - batchBytes };
        const { cost, bytes, partial, hasLarge, ...rows } = take(ids, conversation.policyBytes ?? 0, left, taken);
        // One that must be split, or whose large message may take long, starts a batch of its own.
        if (batch.passed > 0 && (partial || (hasLarge && budget !== NO_LIMIT))) break;
        const isBegun = taken.size > 0;
        const place = { split: isBegun || partial, more: partial, withSessions: !isBegun || !partial };
        batch.shares.push({ conversation, bytes, ...rows, ...place });
        batch.cost += cost;
        batchBytes += bytes;
        if (partial) return { ...batch, partial };
      }
      batch.passed++;
      if (batch.cost >= budget.cost || batchBytes >= budget.bytes) break;
    }
    return batch;
  };
}

/** The conversations that a batch finishes. */
export function finishedBy({ shares, partial }: Batch): Conversation[] {
  return partial ? [] : shares.map(({ conversation }) => conversation);
}

export function deleteBatch(store: Store, batch: Batch): void {
  const { db, schema } = store;
  // Messages go before their session, which the trigram index's trigger looks up.
  const ids = batch.shares.flatMap(({ messageIds }) => messageIds);
  // One statement, which SQLite runs in rowid order: FTS5 writes a new segment at each statement and each step back.
  keepingIndex(store, ids, () => db.prepare(`DELETE FROM messages WHERE id ${LISTED}`).run(JSON.stringify(ids)));
  trimResults(
    store,
    batch.shares.flatMap(({ resultKeys = [] }) => resultKeys),
  );

  const emptied = finishedBy(batch)
    .filter(({ anchored }) => anchored)
    .flatMap(idsOf);
  for (const counter of ['message_count', 'tool_call_count']) {
    if (emptied.length === 0 || !hasColumn(schema, 'sessions', counter)) continue;
    db.prepare(`UPDATE sessions SET ${counter} = 0 WHERE id ${LISTED}`).run(JSON.stringify(emptied));
  }
  const deleted = finishedBy(batch)
    .filter(({ anchored }) => !anchored)
    .flatMap(idsOf);
  if (deleted.length > 0) deleteSessions(store, JSON.stringify(deleted));
}

function deleteSessions({ db, schema }: Store, ids: string): void {
  const hashes = promptColumns(schema).flatMap((column) =>
    db.prepare(`SELECT DISTINCT ${column} FROM sessions WHERE id ${LISTED}`).pluck().all(ids),
  );

  db.prepare(`UPDATE sessions SET parent_session_id = NULL WHERE parent_session_id ${LISTED}`).run(ids);
  for (const [table, column] of DEPENDENTS) {
    if (schema.tables.has(table)) db.prepare(`DELETE FROM ${table} WHERE ${column} ${LISTED}`).run(ids);
  }
  db.prepare(`DELETE FROM sessions WHERE id ${LISTED}`).run(ids);

  if (hashes.length === 0) return;
  const unused = [
    ...promptColumns(schema).map((column) => ({ table: 'sessions', column })),
    ...schema.foreignKeys.filter(({ parent }) => parent === 'system_prompts'),
  ].map(
    ({ table, column }) => `NOT EXISTS (SELECT 1 FROM ${quote(table)} WHERE ${quote(column)} = system_prompts.hash)`,
  );
  db.prepare(`DELETE FROM system_prompts WHERE hash ${LISTED} AND ${unused.join(' AND ')}`).run(JSON.stringify(hashes));
}
