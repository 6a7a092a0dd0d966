import { LISTED, quote } from '../../sqlite/open.js';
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
interface Rows {
  messageIds: number[];
  /** The results in the ledger that it trims, by their keys in `state_meta`. */
  resultKeys: string[];
}

/** One transaction's worth of a prune. */
export interface Batch {
  taken: (Rows & { conversation: Conversation })[];
  /** Planned conversations that may no longer go. */
  skipped: string[][];
  cost: number;
  /** It takes only some results and older messages of one conversation, which is too big for one batch. */
  partial: boolean;
}

/** `cost` bounds the time under the lock, and `bytes` the size of a copy. */
export interface Budget {
  cost: number;
  bytes: number;
}

/** What checking and deleting a session costs beside its messages. */
const SESSION_COST = 4000;
/** About what the names and short values of a message take in a copy, before it is zipped. */
const ROW_BYTES = 600;
/** A policy or a result is in no index, but it is parsed again under the lock. */
const COST_PER_RECORD_BYTE = 0.1;

/** Gives a function that fills a batch from planned conversations, judging each again. Call it in a transaction. */
export function batchPicker(
  store: Store,
  recheck: (ids: string[]) => Conversation | undefined,
): (planned: Iterable<string[]>, budget: Budget) => Batch {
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
  const take = (ids: string[], policyBytes: number, budget: Budget): Budget & Rows & { partial: boolean } => {
    const rows: Rows = { messageIds: [], resultKeys: [] };
    const last: number[] = [];
    let [cost, bytes] = [0, 0];
    const largeLast = { cost: 0, bytes: 0 };
    const isFull = (): boolean =>
      (cost > budget.cost || bytes > budget.bytes) && rows.messageIds.length + rows.resultKeys.length > 0;
    for (const [key, itsBytes] of resultsOf(ids)) {
      if (isFull()) return { ...rows, cost, bytes, partial: true };
      rows.resultKeys.push(key);
      cost += ROW_BYTES + itsBytes * COST_PER_RECORD_BYTE;
      bytes += ROW_BYTES + itsBytes;
    }
    for (const id of ids) {
      const newestId = newest.get(id);
      for (const [messageId, itsCost, itsBytes] of oldestFirst.iterate(id)) {
        if (messageId !== newestId && isFull()) return { ...rows, cost, bytes, partial: true };
        (messageId === newestId ? last : rows.messageIds).push(messageId);
        if (messageId === newestId && itsBytes > LARGE_MESSAGE_BYTES) {
          largeLast.cost += itsCost;
          largeLast.bytes += itsBytes + ROW_BYTES;
        } else {
          cost += itsCost;
          bytes += itsBytes + ROW_BYTES;
        }
      }
    }
    if (largeLast.bytes > 0 && isFull()) return { ...rows, cost, bytes, partial: true };
    const own = ids.length * SESSION_COST;
    return {
      messageIds: rows.messageIds.concat(last),
      resultKeys: rows.resultKeys,
      cost: cost + largeLast.cost + own + policyBytes * COST_PER_RECORD_BYTE,
      bytes: bytes + largeLast.bytes + own + policyBytes,
      partial: false,
    };
  };

  return (planned, budget) => {
    const batch: Batch = { taken: [], skipped: [], cost: 0, partial: false };
    let batchBytes = 0;
    for (const ids of planned) {
      const conversation = recheck(ids);
      if (!conversation || conversation.hold) {
        batch.skipped.push(ids);
        batch.cost += ids.length * SESSION_COST;
      } else {
        const left = { cost: budget.cost - batch.cost, bytes: budget.bytes - batchBytes };
        const { cost, bytes, partial, ...rows } = take(ids, conversation.policyBytes ?? 0, left);
        // A conversation is split only if it does not fit in a batch of its own.
        if (partial) return batch.cost === 0 ? { ...batch, taken: [{ conversation, ...rows }], cost, partial } : batch;
        batch.taken.push({ conversation, ...rows });
        batch.cost += cost;
        batchBytes += bytes;
      }
      if (batch.cost >= budget.cost || batchBytes >= budget.bytes) break;
    }
    return batch;
  };
}

/** The conversations that a batch finishes. */
export function finishedBy({ taken, partial }: Batch): Conversation[] {
  return partial ? [] : taken.map(({ conversation }) => conversation);
}

export function deleteBatch(store: Store, batch: Batch): void {
  const { db, schema } = store;
  // Messages go before their session, which the trigram index's trigger looks up.
  const ids = batch.taken.flatMap(({ messageIds }) => messageIds);
  // One statement, which SQLite runs in rowid order: FTS5 writes a new segment at each statement and each step back.
  keepingIndex(store, ids, () => db.prepare(`DELETE FROM messages WHERE id ${LISTED}`).run(JSON.stringify(ids)));
  trimResults(
    store,
    batch.taken.flatMap(({ resultKeys }) => resultKeys),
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
