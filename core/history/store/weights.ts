import { sumOver } from '../../sqlite/chunks.js';
import { sizeOf } from '../../sqlite/size.js';
import { hasColumn, hasLegacyIndex, marker, type Schema, sessionColumn } from './schema.js';
import type { Store } from './store.js';

/**
 * A weight is roughly the bytes that something takes in the store, its index entries included. Only shares of the
 * total weight are reported, so what matters is how text that is indexed compares with text that is not.
 */

const ROW_BYTES = 200;
const WORD_INDEX_PER_BYTE = 0.4;
const TRIGRAM_INDEX_PER_BYTE = 2.2;
const COST_PER_STORED_BYTE = 0.03;
/** The newest layout indexes only this many characters of a tool's output. */
const TOOL_TEXT_INDEXED = 8192;

const UNINDEXED_COLUMNS = [
  'reasoning',
  'reasoning_content',
  'reasoning_details',
  'codex_reasoning_items',
  'codex_message_items',
  'api_content',
];

/** Large values that a prune leaves alone. */
const BYSTANDERS = [
  ['state_meta', 'value'],
  ['session_admissions', 'payload_json'],
  ['worker_receipts', 'result_json'],
] as const;

function deleteTrigger(schema: Schema, index: string): string | undefined {
  return schema.indexes.find(({ name }) => name === index)?.trigger;
}

/** SQL: whether the trigram index holds the message `m` of the session `s`. */
function inTrigram(schema: Schema): string {
  const trigger = deleteTrigger(schema, 'messages_fts_trigram');
  if (!trigger) return 'FALSE';
  const tests = ['TRUE'];
  if (trigger.includes("'tool'")) tests.push("m.role <> 'tool'");
  if (trigger.includes("'cron'")) {
    tests.push("s.source NOT IN ('cron', 'subagent')", `${marker(schema, '_delegate_from')} IS NULL`);
  }
  return tests.join(' AND ');
}

/** SQL about the message `m` of the session `s`: its index entries, and `perStoredByte` for each byte that it stores. */
function weigh(schema: Schema, perStoredByte: number): string {
  const bytes = (columns: string[]): string =>
    columns
      .filter((column) => hasColumn(schema, 'messages', column))
      .map((column) => `ifnull(octet_length(m.${column}), 0)`)
      .join(' + ') || '0';
  const text = `(${bytes(['content', 'tool_calls'])})`;
  const copies = hasLegacyIndex(schema) ? 1 + schema.indexes.length : 1;
  const clips = deleteTrigger(schema, 'messages_fts')?.includes(String(TOOL_TEXT_INDEXED));
  const words = clips ? `iif(m.role = 'tool', min(${text}, ${TOOL_TEXT_INDEXED}), ${text})` : text;
  return `${ROW_BYTES} + ${perStoredByte} * (${bytes(UNINDEXED_COLUMNS)}) + ${WORD_INDEX_PER_BYTE} * ${words}
    + ${text} * (${perStoredByte * copies} + iif(${inTrigram(schema)}, ${TRIGRAM_INDEX_PER_BYTE}, 0))`;
}

/** SQL: the work of deleting the message `m` of the session `s`, nearly all of which is tokenizing it again. */
export function messageCost(schema: Schema): string {
  return weigh(schema, COST_PER_STORED_BYTE);
}

/** SQL: the weight of the message `m` of the session `s`. */
export function messageWeight(schema: Schema): string {
  return weigh(schema, 1);
}

/** SQL: the weight of the row of the session `s` by itself. */
export const rowWeight = (schema: Schema): string =>
  `${2 * ROW_BYTES} + ifnull(octet_length(${sessionColumn(schema, 'system_prompt')}), 0)`;

/** Messages whose session has no row. No listing of Hermes's shows them, and its pruner never takes them. */
export interface Orphan {
  id: string;
  messages: number;
  weight: number;
  /** In seconds. */
  firstAt: number;
  lastAt: number;
}

export function findOrphans({ db, schema }: Store): Orphan[] {
  return db
    .prepare<[], Orphan>(
      `SELECT m.session_id AS id, count(*) AS messages, total(${messageWeight(schema)}) AS weight,
         min(m.timestamp) AS firstAt, max(m.timestamp) AS lastAt
       FROM messages AS m, (SELECT 'cli' AS source, NULL AS model_config) AS s
       WHERE m.session_id IN (SELECT session_id FROM (SELECT DISTINCT session_id FROM messages) AS own
                              WHERE typeof(session_id) = 'text' AND NOT EXISTS (SELECT 1 FROM sessions WHERE id = own.session_id))
       GROUP BY 1`,
    )
    .all();
}

/** SQL: the weight of the session `s`, or 0 if it has no messages. */
export function sessionWeight(schema: Schema): string {
  const own = rowWeight(schema);
  return `ifnull((SELECT sum(${messageWeight(schema)}) FROM messages AS m WHERE m.session_id = s.id) + ${own}, 0)`;
}

/** What a weight comes to in bytes, in a store whose sessions together weigh `weight`. */
export async function bytesPerWeight(store: Store, weight: number, signal: AbortSignal): Promise<number> {
  const { db, schema } = store;
  let total = findOrphans(store).reduce((sum, orphan) => sum + orphan.weight, weight);
  for (const [table, column] of BYSTANDERS) {
    if (hasColumn(schema, table, column)) total += await sumOver(db, table, `octet_length(${column})`, signal);
  }
  // Each table and index has one page even when it is empty, which matters in a small store.
  const fixedBytes = db
    .prepare<[], number>('SELECT count(*) * page_size FROM sqlite_schema, pragma_page_size WHERE rootpage > 0')
    .pluck()
    .get();
  return Math.max(0, sizeOf(db).usedBytes - (fixedBytes ?? 0)) / (total || 1);
}

export interface IndexSize {
  /** The search indexes, their copies of the text included. */
  bytes: number;
  /** Copies of the text, which only the old layout has. */
  copyBytes: number;
  trigramBytes: number;
}

/** Adds up the tables behind each index, in short reads. It needs no tokenizer. */
export async function measureIndexes({ db, schema }: Store, signal: AbortSignal): Promise<IndexSize> {
  const size: IndexSize = { bytes: 0, copyBytes: 0, trigramBytes: 0 };
  for (const table of schema.tables.keys()) {
    const column = ['block', 'c0'].find((name) => hasColumn(schema, table, name));
    if (!column || !/^(messages_fts|fts_v22_trash)/.test(table)) continue;
    const bytes = await sumOver(db, table, `octet_length(${column})`, signal);
    size.bytes += bytes;
    if (column === 'c0') size.copyBytes += bytes;
    if (table === 'messages_fts_trigram_data') size.trigramBytes = bytes;
  }
  return size;
}
