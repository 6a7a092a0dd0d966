/**
 * One message cannot be split over transactions, and none may hold the lock for long. So the work that a large message
 * makes for the word index is done before the lock is taken. One that would still take too long waits until Hermes stops.
 */
import { isAscii } from 'node:buffer';
import { createHash } from 'node:crypto';
import { deflateRawSync } from 'node:zlib';
import { hermesGateway } from '../../home/hermes-gateway.js';
import { editInternals, keepingTotals } from '../../sqlite/fts.js';
import { LISTED } from '../../sqlite/open.js';
import { Draft, takesDrafts } from '../../sqlite/segments.js';
import { freeCopiesOf } from '../../system/garbage.js';
import { KiB, MiB } from '../../units.js';
import type { Work } from '../../work.js';
import { hasColumn, hasLegacyIndex, type Schema } from '../store/schema.js';
import type { Store } from '../store/store.js';
import { showingIndex, stoppedAtNul, TRIGRAMS } from './index-writes.js';
import type { Maintenance } from './maintenance.js';
import { hermesPresence } from './outlook.js';

const WORDS = 'messages_fts';
/** No smaller message takes long, whatever it holds. */
export const LARGE_MESSAGE_BYTES = 256 * KiB;
/** From this size, a draft for the word index is worth its trouble. */
const DRAFTED_BYTES = MiB;
/** Measured on a small server. Text such as base64, which hardly compresses, has far more different trigrams. */
const SECONDS_PER_MIB = { stored: 0.025, words: 0.12, trigrams: 0.3, denseTrigrams: 3 };
/** That leaves a slower disk some of the 2 seconds that Hermes may be kept waiting. */
const MOST_SECONDS = 1.2;
const NOTHING = Buffer.of();

export interface LargeMessage {
  role: unknown;
  /** Its session's. */
  source: string;
  content: Buffer;
  toolName: Buffer;
  toolCalls: Buffer;
  stopsAtNul: boolean;
}

/** The SQL of an index's triggers, which says what it leaves out. Empty if the store has no such index. */
function rulesOf({ db, schema }: Store, index: string): string {
  if (!schema.indexes.some(({ name }) => name === index)) return '';
  const sql = db.prepare<[string], string>('SELECT sql FROM sqlite_schema WHERE name = ?').pluck();
  return sql.get(`${index}_insert`) ?? '';
}

/** The values of a message that an index reads in full. */
function indexedBy(store: Store, index: string, { role, source, content, toolCalls }: LargeMessage): Buffer[] {
  const rules = rulesOf(store, index);
  if (!rules || (rules.includes("'cron'") && ['cron', 'subagent'].includes(source))) return [];
  // Tool output is either left out or cut short.
  if (role === 'tool' && rules.includes("'tool'")) return [];
  return rules.includes('tool_calls') ? [content, toolCalls] : [content];
}

function wordsTakeDrafts({ indexes }: Schema): boolean {
  return indexes.some(({ name, sql }) => name === WORDS && takesDrafts(sql));
}

/** How the word index gets a large message: from a draft, from a shorter text, or else in the usual way. */
function wayIn(store: Store, message: LargeMessage): { drafted?: true; shown?: Buffer } {
  const { content, toolName, toolCalls } = message;
  if (content.length < DRAFTED_BYTES || !wordsTakeDrafts(store.schema)) return {};
  if (indexedBy(store, WORDS, message).length === 0) return {};
  // The old layout has its own copy of the text, and is sound whatever that says. It has no use for a picture.
  if (hasLegacyIndex(store.schema)) return content[0] === 0 ? { shown: withoutPictures(content) } : {};
  return [content, toolName, toolCalls].every(isAscii) ? { drafted: true, shown: NOTHING } : {};
}

function withoutPictures(content: Buffer): Buffer {
  const [mark, kept] = [';base64,', [] as Buffer[]];
  for (let from = 0; ; ) {
    const found = content.indexOf(mark, from);
    const end = found < 0 ? -1 : content.indexOf('"', found);
    if (end < 0) return Buffer.concat([...kept, content.subarray(from)]);
    const isLong = end - found > 4 * KiB && !content.subarray(found, end).includes(' ');
    kept.push(content.subarray(from, isLong ? found + mark.length : end));
    from = end;
  }
}

function isDense(text: Buffer): boolean {
  const sample = text.subarray(text.length / 2).subarray(0, 64 * KiB);
  return deflateRawSync(sample).length > sample.length / 2;
}

/** About how long putting a message in holds the lock. Taking it out never takes longer, so what goes can come back. */
function secondsFor(store: Store, message: LargeMessage): number {
  const { content, toolCalls, stopsAtNul } = message;
  const { shown = content } = wayIn(store, message);
  const nul = stopsAtNul ? content.indexOf(0) : -1;
  const trigrams = indexedBy(store, TRIGRAMS, { ...message, content: nul < 0 ? content : content.subarray(0, nul) });
  const words = [
    ...indexedBy(store, WORDS, { ...message, content: shown }),
    ...indexedBy(store, 'messages_fts_cjk', message),
  ];
  const costs = [
    ...[content, toolCalls].map(({ length }) => length * SECONDS_PER_MIB.stored),
    ...words.map(({ length }) => length * SECONDS_PER_MIB.words),
    ...trigrams.map((text) => text.length * SECONDS_PER_MIB[isDense(text) ? 'denseTrigrams' : 'trigrams']),
  ];
  return costs.reduce((sum, cost) => sum + cost) / MiB;
}

/** From a container no process can be seen, and then the kernel and the gateway's own files must both say that it is stopped. */
function mayBeRunning({ profile, path, alone }: Store, work: Work): boolean {
  const presence = hermesPresence(work, profile, path)?.kind;
  if (presence !== 'unseen') return presence === 'running';
  return alone === false || hermesGateway(work.settings.root, profile, work.now()) !== 'stopped';
}

function takesTooLong(store: Store, messages: Iterable<LargeMessage>, copies = 1): boolean {
  for (const message of messages) {
    freeCopiesOf(message.content.length);
    if (copies * secondsFor(store, message) > MOST_SECONDS) return true;
  }
  return false;
}

/** Whether one of some messages would hold the lock too long while Hermes may be running. `copies` of each go at once. */
export function mustWait(maintenance: Maintenance, messages: Iterable<LargeMessage>, copies = 1): boolean {
  const { writer, work } = maintenance;
  return takesTooLong(maintenance, messages, copies) && (writer.ownerIsActive || mayBeRunning(maintenance, work));
}

export type WaitTest = (messages: Iterable<LargeMessage>, copies?: number) => boolean;

/** The same for a plan. It looks for Hermes once, and reads no message if that is stopped. */
export function waitForecast(store: Store, work: Work): WaitTest {
  let running: boolean | undefined;
  return (messages, copies) => {
    running ??= mayBeRunning(store, work);
    return running && takesTooLong(store, messages, copies);
  };
}

const columnOf = (schema: Schema, name: string): string => (hasColumn(schema, 'messages', name) ? name : 'NULL');

/** Gives a function that finds the large messages of some sessions, with the size of each. It reads none of their text. */
export function largeFinder({ db, schema }: Store): (sessionIds: string[]) => Map<number, number> {
  const bytes = ['content', 'tool_calls'].map((name) => `ifnull(octet_length(${columnOf(schema, name)}), 0)`);
  const large = db
    .prepare<[string], [number, number]>(
      `SELECT id, ${bytes.join(' + ')} AS size FROM messages WHERE session_id = ? AND size > ${LARGE_MESSAGE_BYTES}`,
    )
    .raw();
  return (sessionIds) => new Map(sessionIds.flatMap((id) => large.all(id)));
}

export function* readLarge(store: Store, ids: number[]): Generator<LargeMessage> {
  const bytes = (name: string): string => `ifnull(CAST(${columnOf(store.schema, name)} AS BLOB), x'')`;
  for (const id of ids) {
    const stopsAtNul = stoppedAtNul(store, [id]).length > 0;
    const message = store.db
      .prepare<[number], Omit<LargeMessage, 'stopsAtNul'>>(
        `SELECT role, (SELECT source FROM sessions WHERE id = session_id) AS source, ${bytes('content')} AS content,
           ${bytes('tool_name')} AS toolName, ${bytes('tool_calls')} AS toolCalls
         FROM messages WHERE id = ?`,
      )
      .get(id);
    if (message) yield { ...message, stopsAtNul };
  }
}

/** Work that was done ahead of the lock. Call `around` under the lock with the messages that change and the write itself, and `close` afterwards. */
export interface Prepared {
  around(ids: number[], write: () => void): void;
  /** Whether it changes the word index by a draft. */
  drafted: boolean;
  close(): void;
}

const UNPREPARED: Prepared = { around: (_, write) => write(), drafted: false, close() {} };

/** Prepares for a change that deletes some messages, or replaces their content. */
export function prepareRemoval(store: Store, planned: number[]): Prepared {
  const { db, schema } = store;
  if (!wordsTakeDrafts(schema) || !schema.tables.has(`${WORDS}_docsize`)) return UNPREPARED;
  const large = db
    .prepare<[string], number>(
      `SELECT id FROM messages WHERE id ${LISTED} AND octet_length(content) >= ${DRAFTED_BYTES}`,
    )
    .pluck()
    .all(JSON.stringify(planned));
  if (large.length === 0) return UNPREPARED;
  // What a trigger puts in the index, it reads from here, unless it is the content itself.
  const [table, text] = hasLegacyIndex(schema) ? [`${WORDS}_content`, 'c0'] : ['messages', 'content'];
  const clipped = !hasLegacyIndex(schema) && rulesOf(store, WORDS).includes("'tool'") ? "role = 'tool'" : 'FALSE';
  const indexed = db
    .prepare<[number], Buffer>(
      `SELECT CAST(${text} AS BLOB) FROM ${table} JOIN ${WORDS}_docsize USING (id)
       WHERE id = ? AND NOT ${clipped} AND octet_length(${text}) >= ${DRAFTED_BYTES}`,
    )
    .pluck();
  const digestOf = (bytes: Buffer = NOTHING): string => createHash('sha256').update(bytes).digest('hex');
  const drafts = large.flatMap((id) => {
    const text = indexed.get(id);
    return text ? [{ id, bytes: text.length, digest: digestOf(text), draft: Draft.removal(id, text) }] : [];
  });
  const freeCopies = (): void => freeCopiesOf(drafts.reduce((sum, { bytes }) => sum + bytes, 0));
  freeCopies();
  if (drafts.length === 0) return UNPREPARED;

  const around = (ids: number[], write: () => void): void => {
    // One that Hermes has changed since goes the usual way.
    const current = drafts.filter(({ id, digest }) => ids.includes(id) && digestOf(indexed.get(id)) === digest);
    freeCopies();
    const taken = current.map(({ id }) => id);
    const shown = (row: string): string =>
      row === 'old' ? `iif(old.id IN (${taken}), '', old.content)` : 'new.content';
    keepingTotals(db, WORDS, ids, () => {
      for (const { draft } of current) draft.addTo(db, WORDS);
      if (hasLegacyIndex(schema)) editInternals(db, `UPDATE ${table} SET c0 = '' WHERE id IN (${taken})`);
      showingIndex(store, WORDS, shown, write);
    });
  };
  const close = (): void => {
    for (const { draft } of drafts) draft.close();
  };
  return { around, drafted: true, close };
}

/** Prepares for a change that gives the row `id` this message's content. The indexes then need a whole merge. */
export function prepareAddition(store: Store, id: number, message: LargeMessage): Prepared {
  const { db } = store;
  const { drafted, shown } = wayIn(store, message);
  if (!shown) return UNPREPARED;
  const values: Record<string, Buffer> = {
    content: message.content,
    tool_name: message.toolName,
    tool_calls: message.toolCalls,
  };
  const columns = db.prepare<[], string>(`SELECT name FROM pragma_table_info('${WORDS}')`).pluck().all();
  if (!columns.every((name) => name in values)) return UNPREPARED;
  const draft =
    drafted &&
    Draft.addition(
      id,
      columns.map((name) => values[name] as Buffer),
    );
  freeCopiesOf(message.content.length);
  const isIndexed = db.prepare(`SELECT 1 FROM ${WORDS}_docsize WHERE id = ${id}`);
  const text = `iif(new.id = ${id}, CAST(x'${shown.toString('hex')}' AS TEXT), new.content)`;
  const others = columns.filter((name) => name !== 'content');
  const isAsDrafted = db.prepare(
    `SELECT 1 FROM messages WHERE id = ${id} AND role IS ?
     ${others.map((name) => `AND ifnull(CAST(${name} AS BLOB), x'') = ?`).join(' ')}`,
  );
  const around = (ids: number[], write: () => void): void => {
    // A row that differs from the saved one in more than its content goes the usual way.
    if (!isAsDrafted.get(message.role, ...others.map((name) => values[name]))) {
      write();
      return;
    }
    keepingTotals(db, WORDS, ids, () => {
      showingIndex(store, WORDS, (row) => (row === 'new' ? text : 'old.content'), write);
      // While Hermes is filling the index, its triggers skip the rows that it has yet to reach.
      if (draft && isIndexed.get()) draft.addTo(db, WORDS);
    });
  };
  return { around, drafted: Boolean(draft), close: () => draft?.close() };
}
