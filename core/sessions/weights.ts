import { sumOver } from '../sqlite/chunks.js';
import { hasColumn, hasLegacyIndex, type Schema, sessionColumn } from './schema.js';
import type { Store } from './store.js';

/**
 * A weight is roughly the bytes that something takes in the store, its index entries included. Only shares of the
 * total weight are reported, so what matters is how text that is indexed compares with text that is not.
 */

const ROW_BYTES = 200;
const WORD_INDEX_PER_BYTE = 0.4;
const TRIGRAM_INDEX_PER_BYTE = 2.2;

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

function trigramTrigger(schema: Schema): string | undefined {
  return schema.indexes.find(({ name }) => name === 'messages_fts_trigram')?.trigger;
}

/** SQL: the weight of the message `m`. `inTrigram` is SQL for whether its session is in the trigram index. */
export function messageWeight(schema: Schema, inTrigram = 'TRUE'): string {
  const bytes = (columns: string[]): string =>
    columns
      .filter((column) => hasColumn(schema, 'messages', column))
      .reduce((sum, column) => `${sum} + ifnull(octet_length(m.${column}), 0)`, '0');
  const copies = hasLegacyIndex(schema) ? 1 + schema.indexes.length : 1;
  const trigger = trigramTrigger(schema);
  const indexed = !trigger ? 'FALSE' : trigger.includes("'tool'") ? `m.role <> 'tool' AND ${inTrigram}` : inTrigram;
  const perByte = copies + WORD_INDEX_PER_BYTE;
  return `${ROW_BYTES} + ${bytes(UNINDEXED_COLUMNS)}
    + (${bytes(['content', 'tool_calls'])}) * iif(${indexed}, ${perByte + TRIGRAM_INDEX_PER_BYTE}, ${perByte})`;
}

/** SQL: the weight of the session `s`, or 0 if it has no messages. `delegateOf` is SQL for the session it works for. */
export function sessionWeight(schema: Schema, delegateOf: string): string {
  const skipsAutomation = trigramTrigger(schema)?.includes("'cron'");
  const inTrigram = skipsAutomation ? `s.source NOT IN ('cron', 'subagent') AND ${delegateOf} IS NULL` : 'TRUE';
  const own = `${2 * ROW_BYTES} + ifnull(octet_length(${sessionColumn(schema, 'system_prompt')}), 0)`;
  return `ifnull((SELECT sum(${messageWeight(schema, inTrigram)}) FROM messages AS m WHERE m.session_id = s.id) + ${own}, 0)`;
}

export async function bystanderWeight({ db, schema }: Store, signal: AbortSignal): Promise<number> {
  let weight = 0;
  for (const [table, column] of BYSTANDERS) {
    if (hasColumn(schema, table, column)) weight += await sumOver(db, table, `octet_length(${column})`, signal);
  }
  return weight;
}
