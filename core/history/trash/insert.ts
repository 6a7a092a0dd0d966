/**
 * Puts saved rows back in a store, in short transactions. Each step adds only what is missing, so it is harmless to
 * run it twice, or again after a kill.
 */

import { type Db, LISTED, quote } from '../../sqlite/open.js';
import { Pace } from '../../sqlite/pace.js';
import { freeCopiesOf } from '../../system/garbage.js';
import { KiB, MiB } from '../../units.js';
import { keepingIndex } from '../space/index-writes.js';
import { type LargeMessage, prepareAddition } from '../space/large-messages.js';
import { keepRoom, type Maintenance } from '../space/maintenance.js';
import { slimContent } from '../store/content.js';
import { untrimResult } from '../store/results.js';
import { hasColumn } from '../store/schema.js';
import { sessionFinder } from '../store/store.js';
import type { TrashEntry } from './list.js';
import {
  asArray,
  type LargeLine,
  largeLine,
  largeMessage,
  SAVED_LINES,
  savedValue,
  TEXT_COLUMNS,
  tableOf,
} from './rows.js';

/** One conversation on its way back. */
export interface Arrival {
  entry: TrashEntry;
  /** Added to each message's id, which keeps their order. It is 0 unless other messages have taken the ids. */
  idOffset: number;
  /** The store has none of its messages, so any session rows that are there were emptied, and count none of them. */
  uncounted: boolean;
  /** Whether anything of it was missing. */
  changed: boolean;
  /** Some originals of slimmed messages found no message to go back into. */
  unmatched?: boolean;
}

interface SavedSession {
  id: string;
  title?: unknown;
  parent_session_id: string | null;
  message_count?: number;
  tool_call_count?: number;
}

const BATCH_BYTES = { least: 32 * KiB, most: 2 * MiB };
/** Hermes's triggers fill these in where a new message has none, and reset the last two when its text changes. */
const DERIVED = ['message_uid', 'display_identity', 'display_order'];
const TITLE_CHARACTERS = 100;
/** What a table's rows are. Those of any other table go in together with their sessions. */
const KINDS: Record<string, 'messages' | 'results'> = { messages: 'messages', state_meta: 'results' };

/** SQL: the id that the saved message comes back with. */
export const SAVED_ID = `(${savedValue('id')} + CAST(:offset AS INTEGER))`;
/** SQL: the same for its place in the display, which is a message id too. */
const SAVED_PLACE = `(${savedValue('display_order')} + CAST(:offset AS INTEGER))`;
/** SQL: whether the message `m` is the saved one. */
export const IS_SAVED = `m.session_id = ${savedValue('session_id')} AND m.timestamp = ${savedValue('timestamp')}`;

/** The rows of one trash file, gathered into transactions. */
export class Inserter {
  /** Sessions that came back under another title, because theirs was taken. */
  retitled = 0;
  private readonly db: Db;
  private readonly pace = new Pace(BATCH_BYTES.least, BATCH_BYTES.most);
  private readonly columns = new Map<string, string[]>();
  private readonly statements = new Map<string, ReturnType<Db['prepare']>>();
  private pending = new Map<Arrival, Record<'messages' | 'results' | 'sessions', Buffer[]>>();
  private pendingBytes = 0;

  constructor(
    private readonly maintenance: Maintenance,
    private readonly pin: boolean,
  ) {
    this.db = maintenance.db;
  }

  /** `lines` has the conversation's sessions before its messages. */
  async add(arrival: Arrival, lines: Iterable<Buffer>): Promise<void> {
    // A conversation that fits in one transaction is not spread over two.
    const bytes = arrival.entry.pieces.reduce((sum, { files, lines: [from, to] }) => sum + (files ? 0 : to - from), 0);
    if (this.pendingBytes + bytes > this.pace.size) await this.flush();
    for (const line of lines) {
      const rows = this.pending.get(arrival) ?? { messages: [], results: [], sessions: [] };
      this.pending.set(arrival, rows);
      const large = largeLine(line);
      if (large) {
        await this.addLarge(arrival, large);
        continue;
      }
      const kind = KINDS[tableOf(line)] ?? 'sessions';
      // A copy of the line, so that it does not keep its whole part in memory.
      rows[kind].push(Buffer.from(line));
      this.pendingBytes += line.length;
      if (kind !== 'sessions' && this.pendingBytes > this.pace.size && bytes > this.pace.size) {
        await this.flush();
      }
    }
  }

  /** Its content comes last, by a statement of its own: inside a line, SQLite would make a dozen copies of it. */
  private async addLarge(arrival: Arrival, line: LargeLine): Promise<void> {
    const { maintenance } = this;
    const { file, pieces } = arrival.entry;
    const message = largeMessage(line, pieces);
    freeCopiesOf(message.content.length);
    const saved = { id: Number(line.row.id) + arrival.idOffset, timestamp: line.row.timestamp };
    const moved = file.kind === 'slim' && this.movedAmong([line.rest]).length > 0;
    const place = moved ? this.placeOf(arrival, { ...line.row, content: message.content.toString() }) : saved;
    if (!place) return;
    const rest = moved ? Buffer.from(JSON.stringify({ table: 'messages', row: { ...line.row, ...place } })) : line.rest;
    const values = { lines: asArray([rest]), offset: arrival.idOffset };
    const shorter = this.sql(
      `SELECT 1 FROM ${SAVED_LINES} CROSS JOIN messages AS m
       WHERE m.id = ${SAVED_ID} AND ${IS_SAVED} AND octet_length(m.content) < ${message.content.length}`,
    );
    const prepared = prepareAddition(maintenance, place.id, message);
    try {
      await this.flush(() => {
        // It gets its identity only after its content, or else Hermes's trigger would clear that of each twin.
        const slimmed = file.kind === 'slim';
        const rows = slimmed ? this.unslim([rest], false, false) : this.insert([rest], values.offset, false, true);
        const fills = (slimmed || rows.length > 0) && shorter.get(values) !== undefined;
        if (!fills && rows.length === 0) return [];
        if (fills) prepared.around([place.id], () => this.fill(place.id, message));
        if (!moved) this.setDerived(rest, values, [place]);
        if (!slimmed) this.joinTwins(rest, rows);
        return [arrival];
      });
    } finally {
      prepared.close();
    }
  }

  private fill(id: number, { content, stopsAtNul }: LargeMessage): void {
    // As a parameter, it would be copied once more for the cast.
    this.db.function('large_content', () => content);
    const update = this.db.prepare('UPDATE messages SET content = CAST(large_content() AS TEXT) WHERE id = ?');
    keepingIndex(this.maintenance, [id], () => update.run(id), stopsAtNul);
  }

  /** `more` runs last in the same transaction, and gives the conversations that it changed. */
  async flush(more?: () => Arrival[]): Promise<void> {
    const { pending, pendingBytes, maintenance } = this;
    if (pending.size === 0 && !more) return;
    [this.pending, this.pendingBytes] = [new Map(), 0];
    await keepRoom(maintenance, true);
    const changed = await maintenance.writer.transaction(() => {
      const done = new Set<Arrival>();
      for (const [arrival, { sessions, results }] of pending) {
        if (this.addSessions(arrival, sessions)) done.add(arrival);
        for (const line of results) if (untrimResult(maintenance, JSON.parse(line.toString()).row)) done.add(arrival);
      }
      for (const arrival of this.addMessages([...pending].map(([each, { messages }]) => [each, messages]))) {
        done.add(arrival);
      }
      for (const arrival of more?.() ?? []) done.add(arrival);
      if (this.pin && hasColumn(maintenance.schema, 'sessions', 'pinned')) {
        const ids = [...done].flatMap(idsOfArrival);
        this.sql(`UPDATE sessions SET pinned = 1 WHERE id ${LISTED}`).run(JSON.stringify(ids));
      }
      return done;
    });
    for (const arrival of changed) arrival.changed = true;
    for (const arrival of pending.keys()) arrival.uncounted = false;
    const { load } = maintenance.writer;
    if (!more && (pendingBytes > this.pace.size / 2 || load > 1)) this.pace.learn(pendingBytes, load);
  }

  private sql(text: string): ReturnType<Db['prepare']> {
    const statement = this.statements.get(text) ?? this.db.prepare(text);
    this.statements.set(text, statement);
    return statement;
  }

  /** The columns that both the copy and the store have. Those that the store has gained since get their defaults. */
  private columnsOf(line: Buffer): string[] {
    const table = tableOf(line);
    if (!this.columns.has(table)) {
      const saved = Object.keys(JSON.parse(line.toString()).row);
      this.columns.set(
        table,
        saved.filter((column) => hasColumn(this.maintenance.schema, table, column)),
      );
    }
    return this.columns.get(table) as string[];
  }

  /** SQL that inserts `:lines`, which are like `line`. `instead` has SQL for some columns, or null to leave one out. */
  private insertion(line: Buffer, instead: Record<string, string | null> = {}): string {
    const columns = this.columnsOf(line).filter((column) => instead[column] !== null);
    return `INTO ${quote(tableOf(line))} (${columns.map(quote)})
      SELECT ${columns.map((column) => instead[column] ?? savedValue(column))} FROM ${SAVED_LINES}`;
  }

  /** Gives whether any session was missing. */
  private addSessions({ uncounted }: Arrival, lines: Buffer[]): boolean {
    const { schema } = this.maintenance;
    const exists = sessionFinder(this.maintenance);
    const parsed = lines
      .filter((line) => tableOf(line) === 'sessions')
      .map((line) => ({ line, row: JSON.parse(line.toString()).row as SavedSession }));
    // A split conversation has its sessions in its first piece and in its last.
    const sessions = [...new Map(parsed.map((each) => [each.row.id, each])).values()];
    const missing = sessions.filter(({ row }) => !exists(row.id));
    for (const { row } of sessions.filter((each) => uncounted && !missing.includes(each))) {
      for (const counter of ['message_count', 'tool_call_count'] as const) {
        if (typeof row[counter] !== 'number' || !hasColumn(schema, 'sessions', counter)) continue;
        this.sql(`UPDATE sessions SET ${counter} = ifnull(${counter}, 0) + ? WHERE id = ?`).run([row[counter], row.id]);
      }
    }
    if (missing.length === 0) return false;

    // What is there already is newer: the same prompt, or a topic that has since been bound to another session.
    const addUnlessTaken = (wanted: (table: string) => boolean): void => {
      for (const line of lines.filter((each) => wanted(tableOf(each)) && schema.tables.has(tableOf(each)))) {
        this.sql(`INSERT OR IGNORE ${this.insertion(line)}`).run({ lines: asArray([line]) });
      }
    };
    addUnlessTaken((table) => table === 'system_prompts');
    for (const { line, row } of missing) {
      const instead = { parent_session_id: null, title: `ifnull(:title, ${savedValue('title')})` };
      this.sql(`INSERT ${this.insertion(line, instead)}`).run({ lines: asArray([line]), title: this.freeTitle(row) });
    }
    for (const { row } of missing) if (row.parent_session_id !== null) this.link(row.id, row.parent_session_id);
    addUnlessTaken((table) => table !== 'system_prompts' && table !== 'sessions');
    return true;
  }

  /** Gives a session its parent again, if both are there. Call it under the write lock. */
  link(child: string, parent: string): void {
    this.sql(
      `UPDATE sessions SET parent_session_id = :parent
       WHERE id = :child AND parent_session_id IS NULL AND EXISTS (SELECT 1 FROM sessions WHERE id = :parent)`,
    ).run({ child, parent });
  }

  /** Hermes's titles are unique. Null if the session can keep its own. */
  private freeTitle({ title }: SavedSession): string | null {
    if (typeof title !== 'string' || !hasColumn(this.maintenance.schema, 'sessions', 'title')) return null;
    const taken = (text: string): boolean => this.sql('SELECT 1 FROM sessions WHERE title = ?').get(text) !== undefined;
    if (!taken(title)) return null;
    this.retitled++;
    for (let attempt = 1; ; attempt++) {
      const suffix = attempt === 1 ? ' (restored)' : ` (restored ${attempt})`;
      const other = [...title].slice(0, TITLE_CHARACTERS - suffix.length).join('') + suffix;
      if (!taken(other)) return other;
    }
  }

  /** Gives the conversations that changed. Few statements, because FTS5 writes a new segment for each. */
  private addMessages(groups: [Arrival, Buffer[]][]): Arrival[] {
    const changed = new Set<string>();
    for (const offset of new Set(groups.map(([{ idOffset }]) => idOffset))) {
      const chosen = groups.filter(([{ idOffset }, lines]) => idOffset === offset && lines.length > 0);
      const [first] = chosen[0] ?? [];
      if (!first) continue;
      const lines = chosen.flatMap(([, each]) => each);
      const stop = chosen.some(([arrival, own]) => stopsAtNul(arrival, own));
      const rows =
        first.entry.file.kind === 'slim'
          ? [...this.unslim(lines, true, stop), ...chosen.flatMap(([arrival, own]) => this.unslimMoved(arrival, own))]
          : this.insert(lines, offset, stop);
      for (const { session } of rows) changed.add(session);
    }
    return groups.map(([arrival]) => arrival).filter((each) => idsOfArrival(each).some((id) => changed.has(id)));
  }

  private insert(lines: Buffer[], offset: number, stopAtNul: boolean, withoutIdentity = false): Changed[] {
    const [first, values] = [lines[0] as Buffer, { lines: asArray(lines), offset }];
    const instead = { id: SAVED_ID, display_order: SAVED_PLACE, ...(withoutIdentity && { display_identity: null }) };
    const insert = this.sql(
      `INSERT ${this.insertion(first, instead)}
       WHERE NOT EXISTS (SELECT 1 FROM messages AS m WHERE m.id = ${SAVED_ID} AND ${IS_SAVED})
       ORDER BY ${SAVED_ID} RETURNING id, session_id AS session`,
    );
    let rows: Changed[] = [];
    const write = (): void => {
      rows = insert.all(values) as Changed[];
    };
    if (stopAtNul) keepingIndex(this.maintenance, [], write, true);
    else write();
    if (rows.length === 0) return rows;
    if (withoutIdentity) return rows;
    this.setDerived(first, values, rows);
    this.joinTwins(first, rows);
    return rows;
  }

  /** Hermes shows a message and its compacted twins once, at the oldest one's place. Deleting that one moved the rest. */
  private joinTwins(line: Buffer, rows: Changed[]): void {
    const needed = ['display_order', 'display_identity', 'active', 'compacted'];
    if (!needed.every((column) => this.columnsOf(line).includes(column))) return;
    this.sql(
      `UPDATE messages AS twin SET display_order = place FROM (
         SELECT session_id, display_identity, min(display_order) AS place FROM messages
         WHERE (session_id, display_identity) IN (SELECT session_id, display_identity FROM messages WHERE id ${LISTED})
           AND (active = 1 OR compacted = 1)
         GROUP BY 1, 2 HAVING count(*) > 1
       ) AS twins
       WHERE twin.session_id = twins.session_id AND twin.display_identity = twins.display_identity
         AND (twin.active = 1 OR twin.compacted = 1) AND twin.display_order > place`,
    ).run(idList(rows));
  }

  /** Slimming only ever shortens a value, so a saved one goes back wherever it is the longer. */
  private unslim(lines: Buffer[], sameRows: boolean, stopAtNul: boolean): Changed[] {
    const [first, values] = [lines[0] as Buffer, { lines: asArray(lines), offset: 0 }];
    const columns = TEXT_COLUMNS.filter((column) => this.columnsOf(first).includes(column));
    const longer = (column: string): string =>
      `octet_length(${savedValue(column)}) > ifnull(octet_length(m.${column}), -1)`;
    const shortened = `m.id = ${SAVED_ID} AND ${IS_SAVED} AND (${columns.map(longer).join(' OR ')})`;
    const rows = this.sql(
      `SELECT m.id, m.session_id AS session FROM ${SAVED_LINES} CROSS JOIN messages AS m WHERE ${shortened}`,
    ).all(values) as Changed[];
    if (rows.length === 0) return rows;
    const changes = columns.map((column) => `${column} = iif(${longer(column)}, ${savedValue(column)}, m.${column})`);
    const update = this.sql(`UPDATE messages AS m SET ${changes} FROM ${SAVED_LINES} WHERE ${shortened}`);
    keepingIndex(
      this.maintenance,
      rows.map(({ id }) => id),
      () => update.run(values),
      stopAtNul,
    );
    if (sameRows) this.setDerived(first, values, rows);
    return rows;
  }

  /** Hermes rewrites a chat under new ids, as for /retry. These are the lines whose message has lost its id. */
  private movedAmong(lines: Buffer[]): Buffer[] {
    const moved = this.sql(
      `SELECT saved.key AS at FROM ${SAVED_LINES}
       WHERE NOT EXISTS (SELECT 1 FROM messages AS m WHERE m.id = ${SAVED_ID} AND ${IS_SAVED})`,
    ).all({ lines: asArray(lines), offset: 0 }) as { at: number }[];
    return moved.map(({ at }) => lines[at] as Buffer);
  }

  /** Such an original goes into the message of that session which holds the very note that slimming left for it. */
  private placeOf(arrival: Arrival, row: Record<string, unknown>): { id: number; timestamp: unknown } | undefined {
    const callColumn = hasColumn(this.maintenance.schema, 'messages', 'tool_call_id') ? 'tool_call_id' : ':call';
    const holding = this.sql(
      `SELECT id, timestamp, content = :note AS slimmed FROM messages
       WHERE session_id = :session AND role = :role AND ${callColumn} IS :call AND content IN (:note, :content)
       ORDER BY timestamp = :timestamp DESC, slimmed DESC, id LIMIT 1`,
    );
    const { session_id: session, role, content, timestamp, tool_call_id: call = null } = row;
    const note = slimContent({ role, content, tool: row.tool_name ?? null })?.content;
    const found = (note && holding.get({ session, role, call, note, content, timestamp })) as
      | { id: number; timestamp: unknown; slimmed: number }
      | undefined;
    if (!found) arrival.unmatched = true;
    return found?.slimmed ? { id: found.id, timestamp: found.timestamp } : undefined;
  }

  private unslimMoved(arrival: Arrival, lines: Buffer[]): Changed[] {
    return this.movedAmong(lines).flatMap((line) => {
      const { table, row } = JSON.parse(line.toString());
      const place = this.placeOf(arrival, row);
      if (!place) return [];
      const moved = [Buffer.from(JSON.stringify({ table, row: { ...row, ...place } }))];
      return this.unslim(moved, false, stopsAtNul(arrival, moved));
    });
  }

  private setDerived(line: Buffer, values: { lines: Buffer; offset: number }, rows: { id: number }[]): void {
    const columns = DERIVED.filter((column) => this.columnsOf(line).includes(column));
    if (columns.length === 0) return;
    const saved = (column: string): string => (column === 'display_order' ? SAVED_PLACE : savedValue(column));
    this.sql(
      `UPDATE messages AS m SET ${columns.map((column) => `${column} = ${saved(column)}`)} FROM ${SAVED_LINES}
       WHERE m.id = ${SAVED_ID} AND +m.id IN (SELECT value FROM json_each(:ids))
         AND (${columns.map((column) => `m.${column} IS NOT ${saved(column)}`).join(' OR ')})`,
    ).run({ ...values, ids: idList(rows) });
  }
}

interface Changed {
  id: number;
  session: string;
}

const idList = (rows: { id: number }[]): string => JSON.stringify(rows.map(({ id }) => id));

/** Whether some lines have a NUL at which the trigram index is to stop. */
function stopsAtNul({ entry }: Arrival, lines: Buffer[]): boolean {
  return entry.pieces.some(({ indexStopsAtNul }) => indexStopsAtNul) && lines.some((line) => line.includes('\\u0000'));
}

function idsOfArrival({ entry }: Arrival): string[] {
  return entry.pieces.at(-1)?.ids ?? [];
}
