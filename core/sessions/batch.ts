import { quote } from '../sqlite/open.js';
import { keepingTotals } from '../sqlite/totals.js';
import { type Conversation, idsOf, pruneHold } from './conversations.js';
import { PLAUSIBLE } from './filters.js';
import { DEPENDENTS, hasColumn } from './schema.js';
import type { Store } from './store.js';
import { messageCost } from './weights.js';

/** One transaction's worth of a prune. */
export interface Batch {
  /** The conversations that it finishes. */
  whole: Conversation[];
  /** Planned conversations that may no longer go. */
  skipped: string[][];
  messageIds: number[];
  cost: number;
  /** It takes only the older messages of the next conversation, which is too big for one batch. */
  partial: boolean;
}

/** What checking and deleting a session costs beside its messages. */
const SESSION_COST = 4000;
const LISTED = 'IN (SELECT value FROM json_each(?))';

/** Gives a function that fills a batch from planned conversations, judging each again. Call it under the write lock. */
export function batchPicker(
  { db, schema }: Store,
  recheck: (ids: string[]) => Conversation | undefined,
): (planned: Iterable<string[]>, budget: number) => Batch {
  const oldestFirst = db
    .prepare<[string], [number, number]>(
      `SELECT m.id, ${messageCost(schema)} FROM sessions AS s JOIN messages AS m ON m.session_id = s.id
       WHERE s.id = ? ORDER BY m.timestamp`,
    )
    .raw();
  const newest = db
    .prepare<[string], number>(
      `SELECT id FROM messages WHERE session_id = ? AND timestamp ${PLAUSIBLE} ORDER BY timestamp DESC LIMIT 1`,
    )
    .pluck();

  /** Each session's newest message dates it, so those go last: cut short by a kill, it still matches the same rule. */
  const take = (ids: string[], budget: number): { messageIds: number[]; cost: number; partial: boolean } => {
    const [older, last]: [number[], number[]] = [[], []];
    let cost = 0;
    for (const id of ids) {
      const newestId = newest.get(id);
      for (const [messageId, itsCost] of oldestFirst.iterate(id)) {
        if (messageId !== newestId && cost > budget && older.length > 0)
          return { messageIds: older, cost, partial: true };
        (messageId === newestId ? last : older).push(messageId);
        cost += itsCost;
      }
    }
    return { messageIds: older.concat(last), cost: cost + ids.length * SESSION_COST, partial: false };
  };

  return (planned, budget) => {
    const batch: Batch = { whole: [], skipped: [], messageIds: [], cost: 0, partial: false };
    for (const ids of planned) {
      const conversation = recheck(ids);
      if (!conversation || pruneHold(conversation)) {
        batch.skipped.push(ids);
        batch.cost += ids.length * SESSION_COST;
      } else {
        const taken = take(ids, budget - batch.cost);
        // A conversation is split only if it does not fit in a batch of its own.
        if (taken.partial) return batch.cost === 0 ? { ...batch, ...taken } : batch;
        batch.whole.push(conversation);
        for (const id of taken.messageIds) batch.messageIds.push(id);
        batch.cost += taken.cost;
      }
      if (batch.cost >= budget) break;
    }
    return batch;
  };
}

export function deleteBatch(store: Store, batch: Batch): void {
  const { db, schema } = store;
  // Messages go before their session, which the trigram index's trigger looks up.
  deleteMessages(store, batch.messageIds);

  const emptied = batch.whole.filter(({ anchored }) => anchored).flatMap(idsOf);
  for (const counter of ['message_count', 'tool_call_count']) {
    if (emptied.length === 0 || !hasColumn(schema, 'sessions', counter)) continue;
    db.prepare(`UPDATE sessions SET ${counter} = 0 WHERE id ${LISTED}`).run(JSON.stringify(emptied));
  }
  const deleted = batch.whole.filter(({ anchored }) => !anchored).flatMap(idsOf);
  if (deleted.length > 0) deleteSessions(store, JSON.stringify(deleted));
}

function deleteMessages({ db, schema }: Store, ids: number[]): void {
  const list = JSON.stringify(ids);
  // One statement, which SQLite runs in rowid order: FTS5 writes a new segment at each statement and each step back.
  const remove = (): unknown => db.prepare(`DELETE FROM messages WHERE id ${LISTED}`).run(list);
  // Hermes begins a message that holds an image with a NUL.
  const hasNul = db.prepare(`SELECT 1 FROM messages WHERE id ${LISTED} AND instr(CAST(content AS BLOB), x'00')`);
  const trigram = schema.indexes.find(({ name }) => name === 'messages_fts_trigram');
  if (trigram && hasNul.get(list)) keepingTotals(db, trigram.name, ids, remove);
  else remove();
}

function deleteSessions({ db, schema }: Store, ids: string): void {
  const promptColumns = ['system_prompt_hash', 'tool_names'].filter(
    (column) => schema.tables.has('system_prompts') && hasColumn(schema, 'sessions', column),
  );
  const hashes = promptColumns.flatMap((column) =>
    db.prepare(`SELECT DISTINCT ${column} FROM sessions WHERE id ${LISTED}`).pluck().all(ids),
  );

  db.prepare(`UPDATE sessions SET parent_session_id = NULL WHERE parent_session_id ${LISTED}`).run(ids);
  for (const [table, column] of DEPENDENTS) {
    if (schema.tables.has(table)) db.prepare(`DELETE FROM ${table} WHERE ${column} ${LISTED}`).run(ids);
  }
  db.prepare(`DELETE FROM sessions WHERE id ${LISTED}`).run(ids);

  if (hashes.length === 0) return;
  const unused = [
    ...promptColumns.map((column) => ({ table: 'sessions', column })),
    ...schema.foreignKeys.filter(({ parent }) => parent === 'system_prompts'),
  ].map(
    ({ table, column }) => `NOT EXISTS (SELECT 1 FROM ${quote(table)} WHERE ${quote(column)} = system_prompts.hash)`,
  );
  db.prepare(`DELETE FROM system_prompts WHERE hash ${LISTED} AND ${unused.join(' AND ')}`).run(JSON.stringify(hashes));
}
