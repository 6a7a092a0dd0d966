/**
 * Puts saved rows back in a store, in short transactions. Each step adds only what is missing, so it is harmless to
 * run it twice, or again after a kill.
 */

import { type Db, LISTED, quote } from '../../sqlite/open.js';
import { Pace } from '../../sqlite/pace.js';
import { freeCopiesOf } from '../../system/garbage.js';
import { KiB, MiB } from '../../units.js';
import { keepingIndex, stoppedAtNul } from '../space/index-writes.js';
import { type LargeMessage, prepareAddition } from '../space/large-messages.js';
import { keepRoom, type Maintenance } from '../space/maintenance.js';
import { untrimResult } from '../store/results.js';
import { hasColumn } from '../store/schema.js';
import { idsIn, type TrashEntry } from './list.js';
import {
  asArray,
  type LargeLine,
  largeLine,
  largeMessage,
  messageLines,
  SAVED_LINES,
  savedValue,
  TEXT_COLUMNS,
  tableOf,
} from './rows.js';

/** One conversation on its way back. */
export interface Arrival {
  entry: TrashEntry;
  /** The store has none of its messages, so any session rows that are there were emptied, and count none of them. */
  uncounted: boolean;
  /** The store has some of its messages. */
  begun: boolean;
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
const SAVED_ID = `CAST(placed(${savedValue('id')}) AS INTEGER)`;
/** SQL: the same for its place in the display, which is a message id too. */
const SAVED_PLACE = `CAST(placed(${savedValue('display_order')}) AS INTEGER)`;
/** SQL: whether the message `m` is the saved one. */
const IS_SAVED = `m.id = ${SAVED_ID} AND m.session_id = ${savedValue('session_id')}`;
const MOVES_PER_BATCH = 100;

/** The rows of one trash file, gathered into transactions. */
export class Inserter {
  /** Sessions that came back under another title, because theirs was taken. */
  retitled = 0;
  private readonly db: Db;
  private readonly pace = new Pace(BATCH_BYTES.least, BATCH_BYTES.most);
  private columns = new Map<string, string[]>();
  private readonly statements = new Map<string, ReturnType<Db['prepare']>>();
  private pending = new Map<Arrival, Record<'messages' | 'results' | 'sessions', Buffer[]>>();
  private pendingBytes = 0;
  /** As in `Placement`. */
  private places = new Map<number, number>();

  constructor(
    private readonly maintenance: Maintenance,
    private readonly pin: boolean,
  ) {
    this.db = maintenance.db;
    this.db.function('placed', (id) => this.places.get(id as number) ?? id);
  }

  /**
   * Gives messages of the store higher ids, as Hermes does when it rewrites a conversation: it deletes them and adds them
   * again. The last goes first, so that they are in order whenever this is killed.
   */
  async move(moves: Map<number, number>): Promise<void> {
    const { maintenance, places } = this;
    for (const ids = [...moves.keys()]; ids.length > 0; ) {
      const batch = ids.splice(-MOVES_PER_BATCH);
      await this.flush(() => {
        const [lines, stop] = [messageLines(maintenance, batch), stoppedAtNul(maintenance, batch).length > 0];
        if (lines.length === 0) return [];
        const remove = this.sql(`DELETE FROM messages WHERE id ${LISTED}`);
        keepingIndex(maintenance, batch, () => remove.run(JSON.stringify(batch)));
        // The store may have columns that the copy lacks, so these rows have their own list of them.
        const columns = this.columns;
        [this.places, this.columns] = [moves, new Map()];
        try {
          this.insert(lines, stop);
        } finally {
          [this.places, this.columns] = [places, columns];
        }
        return [];
      });
    }
  }

  /** `lines` has the conversation's sessions before its messages. */
  async add(arrival: Arrival, places: Map<number, number>, lines: Iterable<Buffer>): Promise<void> {
    for (const [saved, id] of places) this.places.set(saved, id);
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
    const { rest } = line;
    const place = { id: this.places.get(Number(line.row.id)) ?? Number(line.row.id) };
    const values = { lines: asArray([rest]) };
    const shorter = this.sql(
      `SELECT 1 FROM ${SAVED_LINES} CROSS JOIN messages AS m
       WHERE ${IS_SAVED} AND octet_length(m.content) < ${message.content.length}`,
    );
    const prepared = prepareAddition(maintenance, place.id, message);
    try {
      await this.flush(() => {
        // It gets its identity only after its content, or else Hermes's trigger would clear that of each twin.
        const slimmed = file.kind === 'slim';
        const rows = slimmed ? this.unslim([rest], false, false) : this.insert([rest], false, true);
        const fills = (slimmed || rows.length > 0) && shorter.get(values) !== undefined;
        if (!fills && rows.length === 0) return [];
        if (fills) prepared.around([place.id], () => this.fill(place.id, message));
        this.setDerived(rest, values, [place], slimmed);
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
      for (const arrival of done)
        if (arrival.begun && arrival.entry.file.kind !== 'slim') this.recount(idsOfArrival(arrival));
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

  /** A store that was rolled back counts only the messages that it had. */
  private recount(ids: string[]): void {
    const { schema } = this.maintenance;
    if (!hasColumn(schema, 'sessions', 'message_count')) return;
    const active = hasColumn(schema, 'messages', 'active') ? 'AND active' : '';
    const counted = `(SELECT count(*) FROM messages WHERE session_id = sessions.id ${active})`;
    this.sql(`UPDATE sessions SET message_count = ${counted} WHERE id ${LISTED} AND message_count < ${counted}`).run(
      JSON.stringify(ids),
    );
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
    const exists = (id: string): boolean => this.sql('SELECT 1 FROM sessions WHERE id = ?').get(id) !== undefined;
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
    // Hermes detaches a part that stays when it deletes the one before it.
    for (const { row } of sessions) if (row.parent_session_id !== null) this.link(row.id, row.parent_session_id);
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
    const lines = groups.flatMap(([, each]) => each);
    if (lines.length === 0) return [];
    const stop = groups.some(([arrival, own]) => stopsAtNul(arrival, own));
    const rows = groups[0]?.[0].entry.file.kind === 'slim' ? this.unslim(lines, true, stop) : this.insert(lines, stop);
    const changed = new Set(rows.map(({ session }) => session));
    return groups.map(([arrival]) => arrival).filter((each) => idsOfArrival(each).some((id) => changed.has(id)));
  }

  private insert(lines: Buffer[], stopAtNul: boolean, withoutIdentity = false): Changed[] {
    const [first, values] = [lines[0] as Buffer, { lines: asArray(lines) }];
    const instead = { id: SAVED_ID, display_order: SAVED_PLACE, ...(withoutIdentity && { display_identity: null }) };
    const insert = this.sql(
      `INSERT ${this.insertion(first, instead)}
       WHERE NOT EXISTS (SELECT 1 FROM messages AS m WHERE ${IS_SAVED})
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
  private unslim(lines: Buffer[], withDerived: boolean, stopAtNul: boolean): Changed[] {
    const [first, values] = [lines[0] as Buffer, { lines: asArray(lines) }];
    const columns = TEXT_COLUMNS.filter((column) => this.columnsOf(first).includes(column));
    const longer = (column: string): string =>
      `octet_length(${savedValue(column)}) > ifnull(octet_length(m.${column}), -1)`;
    const shortened = `${IS_SAVED} AND (${columns.map(longer).join(' OR ')})`;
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
    if (withDerived) this.setDerived(first, values, rows, true);
    return rows;
  }

  /** A slimmed message that Hermes has rewritten under a new id keeps what Hermes derived for it then. */
  private setDerived(line: Buffer, values: { lines: Buffer }, rows: { id: number }[], slimmed = false): void {
    const columns = DERIVED.filter((column) => this.columnsOf(line).includes(column));
    if (columns.length === 0) return;
    const saved = (column: string): string => (column === 'display_order' ? SAVED_PLACE : savedValue(column));
    this.sql(
      `UPDATE messages AS m SET ${columns.map((column) => `${column} = ${saved(column)}`)} FROM ${SAVED_LINES}
       WHERE m.id = ${SAVED_ID} AND +m.id IN (SELECT value FROM json_each(:ids))
         ${slimmed ? `AND +m.id = ${savedValue('id')}` : ''}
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

const idsOfArrival = ({ entry }: Arrival): string[] => idsIn(entry);
