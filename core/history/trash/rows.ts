/**
 * Rows as lines of JSON, and back. SQLite does both, so that nothing passes through a JavaScript value: a NUL, text
 * that is not UTF-8 and a 64-bit integer all come back as they were. A blob is written as `{"hex": "…"}`.
 */
import { brotliCompressSync, constants } from 'node:zlib';
import { LISTED, quote } from '../../sqlite/open.js';
import { stoppedAtNul } from '../space/index-writes.js';
import { LARGE_MESSAGE_BYTES, type LargeMessage } from '../space/large-messages.js';
import { type Conversation, idsOf, summarize } from '../store/conversations.js';
import { policyFinder } from '../store/policies.js';
import { DEPENDENTS, hasColumn, hasLegacyIndex, type Schema } from '../store/schema.js';
import type { Store } from '../store/store.js';
import { messageCost } from '../store/weights.js';
import type { Piece, Range } from './format.js';

/** The rows of one conversation that one transaction is about to change. */
export interface Share {
  conversation: Conversation;
  messageIds: number[];
  /** The results in the ledger that are to be trimmed. */
  resultKeys?: string[];
  /** About what these rows store. */
  bytes?: number;
  /** Its sessions too, and the rows that go with them. */
  withSessions?: boolean;
  /** Deleting it takes several transactions. */
  split?: boolean;
  /** More of it follows in a later transaction. */
  more?: boolean;
}

export interface Part {
  pieces: Piece[];
  lines: Buffer;
}

/** The columns of `messages` that can be long. */
export const TEXT_COLUMNS = [
  'content',
  'tool_calls',
  'api_content',
  'reasoning',
  'reasoning_content',
  'reasoning_details',
  'codex_reasoning_items',
  'codex_message_items',
];

const literal = (text: string): string => `'${text.replaceAll("'", "''")}'`;

/** SQL: the bytes that the message `m` stores. */
export function storedBytes(schema: Schema): string {
  const columns = TEXT_COLUMNS.filter((column) => hasColumn(schema, 'messages', column));
  return `(${columns.map((column) => `ifnull(octet_length(m.${column}), 0)`).join(' + ')})`;
}

/** The columns of `sessions` that name a row of `system_prompts`. */
export function promptColumns(schema: Schema): string[] {
  return ['system_prompt_hash', 'tool_names'].filter(
    (column) => schema.tables.has('system_prompts') && hasColumn(schema, 'sessions', column),
  );
}

/** SQL: the row `m` of a table, as JSON in a blob. */
function asJson(schema: Schema, table: string): string {
  const fields = (schema.tables.get(table) ?? []).map((name) => {
    const value = `m.${quote(name)}`;
    return `${literal(name)}, iif(typeof(${value}) = 'blob', json_object('hex', hex(${value})), ${value})`;
  });
  return `CAST(json_object(${fields}) AS BLOB)`;
}

const LINE_END = Buffer.from('}\n');

/** Joined in SQL, a huge row would be copied several times. */
function asLines(table: string, rows: Buffer[]): Buffer[] {
  const start = Buffer.from(`{"table":"${table}","row":`);
  return rows.flatMap((row) => [start, row, LINE_END]);
}

const lengthOf = (chunks: Buffer[]): number => chunks.reduce((sum, { length }) => sum + length, 0);

/** SQL: a column's value in the line `saved`, which is a row of `jsonb_each`. */
export function savedValue(column: string): string {
  const path = `$.row.${JSON.stringify(column)}`;
  return `iif(json_type(saved.value, ${literal(path)}) = 'object',
    unhex(saved.value ->> ${literal(`${path}.hex`)}), saved.value ->> ${literal(path)})`;
}

/** SQL: the lines that `asArray` has joined, as the parameter `:lines`. */
export const SAVED_LINES = 'jsonb_each(CAST(:lines AS TEXT)) AS saved';

export function asArray(lines: Buffer[]): Buffer {
  const [open, comma] = [Buffer.from('['), Buffer.from(',')];
  return Buffer.concat([open, ...lines.flatMap((line, index) => (index ? [comma, line] : line)), Buffer.from(']')]);
}

export function tableOf(line: Buffer): string {
  const start = '{"table":"'.length;
  return line.toString('latin1', start, line.indexOf('"', start));
}

/** A message's line, taken apart so that its content is never copied more than it must be. */
export interface LargeLine {
  /** The line with an empty content. */
  rest: Buffer;
  row: Record<string, unknown>;
  content(): Buffer;
}

const [QUOTE, BACKSLASH] = [0x22, 0x5c];

/** Undefined for any line but that of a large message. */
export function largeLine(line: Buffer): LargeLine | undefined {
  if (line.length <= LARGE_MESSAGE_BYTES || tableOf(line) !== 'messages') return undefined;
  // Inside a string, each of these quotes would have a backslash before it.
  const key = ',"content":"';
  const found = line.indexOf(key);
  const start = found < 0 ? 0 : found + key.length;
  let end = start;
  if (found >= 0) while (end < line.length && line[end] !== QUOTE) end += line[end] === BACKSLASH ? 2 : 1;
  const rest = Buffer.concat([line.subarray(0, start), line.subarray(end)]);
  return { rest, row: JSON.parse(rest.toString()).row, content: () => unescaped(line.subarray(start, end)) };
}

/** The bytes that the inside of a JSON string stands for. SQLite escapes only characters of one byte. */
function unescaped(text: Buffer): Buffer {
  const bytes = Buffer.allocUnsafe(text.length);
  for (let [from, length] = [0, 0]; ; ) {
    const found = text.indexOf(BACKSLASH, from);
    length += text.copy(bytes, length, from, found < 0 ? text.length : found);
    if (found < 0) return bytes.subarray(0, length);
    from = found + (text.toString('latin1', found + 1, found + 2) === 'u' ? 6 : 2);
    length += bytes.write(JSON.parse(`"${text.toString('latin1', found, from)}"`), length);
  }
}

/** What an index would read of it. */
export function largeMessage({ row, content }: LargeLine, pieces: Piece[]): LargeMessage {
  const bytes = (value: unknown): Buffer => Buffer.from(typeof value === 'string' ? value : '');
  return {
    role: row.role,
    source: pieces.at(-1)?.local ? 'local' : (pieces.at(-1)?.source ?? ''),
    content: content(),
    toolName: bytes(row.tool_name),
    toolCalls: bytes(row.tool_calls),
    stopsAtNul: pieces.some(({ indexStopsAtNul }) => indexStopsAtNul),
  };
}

/** A piece with nothing in it yet. */
export function emptyPiece(conversation: Conversation): Piece {
  return { ...summarize(conversation), ids: idsOf(conversation), bytes: 0, number: 0, lines: [0, 0] };
}

/** Gives a function that reads the rows of a table whose `column` is in a JSON list, as lines. */
function rowReader({ db, schema }: Store, table: string, column: string): (keys: string) => Buffer[] {
  if (!schema.tables.has(table)) return () => [];
  const sql = `SELECT ${asJson(schema, table)} FROM ${table} AS m WHERE ${column} ${LISTED}`;
  const query = db.prepare<[string], Buffer>(sql).pluck();
  return (keys) => asLines(table, query.all(keys));
}

/** Some of the store's messages, each as a line without its end. */
export function messageLines({ db, schema }: Store, ids: number[]): Buffer[] {
  const sql = `SELECT ${asJson(schema, 'messages')} FROM messages AS m WHERE id ${LISTED}`;
  const rows = db.prepare<[string], Buffer>(sql).pluck().all(JSON.stringify(ids));
  return rows.map((row) => Buffer.concat(asLines('messages', [row])).subarray(0, -1));
}

/** Quick, and it finds what repeats within 4 MiB. Gzip looks back only 32 KiB, which is less than one policy. */
const BROTLI = { params: { [constants.BROTLI_PARAM_QUALITY]: 2, [constants.BROTLI_PARAM_LGWIN]: 22 } };

/**
 * Gives a function that adds their policies to a part's last pieces. Hermes drops a policy when it deletes the emptied
 * session. Until then it stays in the store, so its copy must be small, and each holds nearly the same config.
 */
export function policyAdder(store: Store): (part: Part) => Part {
  const [policiesOf, rowsOf] = [policyFinder(store), rowReader(store, 'state_meta', 'key')];
  return ({ pieces, lines }) => {
    const keys = pieces.flatMap((piece) => {
      const own = piece.last ? policiesOf(piece.ids).map(({ key }) => key) : [];
      if (own.length > 0) piece.policies = own;
      return own;
    });
    if (keys.length === 0) return { pieces, lines };
    const rows = Buffer.concat(rowsOf(JSON.stringify(keys)));
    const line = `${JSON.stringify({ brotli: brotliCompressSync(rows, BROTLI).toString('base64') })}\n`;
    return { pieces, lines: Buffer.concat([lines, Buffer.from(line)]) };
  };
}

/** Gives a function that reads shares into a part. The same rows always give the same bytes. */
export function partReader(store: Store): (shares: Share[]) => Part {
  const { db, schema } = store;
  const sessionRows = [['sessions', 'id'] as const, ...DEPENDENTS].map(([table, key]) => rowReader(store, table, key));
  const hashQueries = promptColumns(schema).map((column) =>
    db.prepare<[string], string>(`SELECT ${column} FROM sessions WHERE id ${LISTED} AND ${column} NOT NULL`).pluck(),
  );
  const promptRow = rowReader(store, 'system_prompts', 'hash');
  const resultRows = rowReader(store, 'state_meta', 'key');
  const linksOf = db
    .prepare<[string, string], [string, string]>(
      `SELECT id, parent_session_id FROM sessions WHERE parent_session_id ${LISTED}
       UNION SELECT id, parent_session_id FROM sessions WHERE id ${LISTED} AND parent_session_id NOT NULL`,
    )
    .raw();
  const copies = hasLegacyIndex(schema) ? 1 + schema.indexes.length : 1;
  const messageRows = db
    .prepare<[string], [Buffer, number, number]>(
      `SELECT ${asJson(schema, 'messages')}, ${messageCost(schema)} + ${copies} * ${storedBytes(schema)}, m.id
       FROM messages AS m CROSS JOIN sessions AS s ON s.id = m.session_id WHERE m.id ${LISTED}`,
    )
    .raw();

  return (shares) => {
    const chunks: Buffer[] = [];
    let length = 0;
    const add = (rows: Buffer[]): Range => {
      const start = length;
      for (const chunk of rows) {
        chunks.push(chunk);
        length += chunk.length;
      }
      return [start, length];
    };
    const prompts = new Map<string, Range>();
    const promptOf = (hash: string): Range => {
      if (!prompts.has(hash)) prompts.set(hash, add(promptRow(JSON.stringify([hash]))));
      return prompts.get(hash) as Range;
    };
    const stopsAtNul =
      stoppedAtNul(
        store,
        shares.flatMap(({ messageIds }) => messageIds),
      ).length > 0;

    const pieces = shares.map(({ conversation, messageIds, resultKeys = [], withSessions, split, more }): Piece => {
      const piece = emptyPiece(conversation);
      const ids = JSON.stringify(piece.ids);
      const own = withSessions ? sessionRows.map((rows) => rows(ids)) : [];
      if (withSessions) {
        const hashes = new Set(hashQueries.flatMap((query) => query.all(ids)));
        if (hashes.size > 0) piece.prompts = [...hashes].map(promptOf);
        const links = linksOf.all(ids, ids).filter((pair) => pair.some((id) => !piece.ids.includes(id)));
        if (links.length > 0) piece.links = links;
      }
      const messages = messageRows.all(JSON.stringify(messageIds));
      const bytes = messages.reduce((sum, [, weight]) => sum + weight, 0);
      const results = resultKeys.length > 0 ? resultRows(JSON.stringify(resultKeys)) : [];
      piece.lines = add([
        ...own.flat(),
        ...results,
        ...asLines(
          'messages',
          messages.map(([json]) => json),
        ),
      ]);
      piece.bytes = Math.round(bytes + lengthOf(own[0] ?? []) + lengthOf(results));
      if (results.length > 0) piece.results = true;
      for (const [, , id] of messages) piece.newestMessage = Math.max(id, piece.newestMessage ?? id);
      if (split) piece.split = true;
      if (!more) piece.last = true;
      if (stopsAtNul) piece.indexStopsAtNul = true;
      return piece;
    });
    return { pieces, lines: Buffer.concat(chunks, length) };
  };
}
