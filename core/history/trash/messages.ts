/** A conversation's rows, as the store or one copy has them. */
import { LISTED } from '../../sqlite/open.js';
import { lastActivity } from '../store/filters.js';
import { hasColumn } from '../store/schema.js';
import type { Store } from '../store/store.js';
import { damagedFile, eachLine, type Range, readLines } from './format.js';
import type { TrashEntry } from './list.js';
import { largeLine, tableOf } from './rows.js';

export type Row = Record<string, unknown>;

/** A message whose text is read only when it is asked for, so that a huge conversation is never in memory at once. */
export interface Message {
  id: number;
  session: string;
  role: unknown;
  /** As Hermes stores it, in seconds. */
  timestamp: unknown;
  /** False if Hermes has compacted or rewound it. */
  active: boolean;
  /** Undefined if it has gone since it was listed. */
  read(): Row | undefined;
}

export interface Rows<Of> {
  /** Each with its system prompt. One that is read from the store has its `last_active` too. */
  sessions(of: Of): Row[];
  /** In the order of their ids. */
  messages(of: Of): Message[];
}

export function hasMessages({ db }: Store, ids: string[]): boolean {
  const sql = `SELECT 1 FROM messages WHERE session_id ${LISTED} LIMIT 1`;
  return db.prepare(sql).get(JSON.stringify(ids)) !== undefined;
}

const byId = (a: Message, b: Message): number => a.id - b.id;

/** It takes session ids. No read of the store stays open between calls. */
export function storeReader(store: Store): Rows<string[]> {
  const { db, schema } = store;
  const sharesPrompts = schema.tables.has('system_prompts') && hasColumn(schema, 'sessions', 'system_prompt_hash');
  const prompt = `, coalesce((SELECT prompt FROM system_prompts WHERE hash = s.system_prompt_hash), s.system_prompt)
    AS system_prompt`;
  const readSession = db.prepare<[string], Row>(
    `SELECT s.*${sharesPrompts ? prompt : ''}, ${lastActivity(store)} AS last_active FROM sessions AS s WHERE id = ?`,
  );
  const active = hasColumn(schema, 'messages', 'active') ? 'active IS NOT 0' : 'TRUE';
  const listMessages = db.prepare<[string], Pick<Message, 'id' | 'role' | 'timestamp'> & { active: number }>(
    `SELECT id, role, timestamp, ${active} AS active FROM messages WHERE session_id = ?`,
  );
  const readMessage = db.prepare<[number], Row>('SELECT * FROM messages WHERE id = ?');
  return {
    sessions: (ids) => ids.flatMap((id) => readSession.all(id)),
    messages: (ids) =>
      ids
        .flatMap((session) =>
          listMessages
            .all(session)
            .map((row) => ({ ...row, session, active: row.active > 0, read: () => readMessage.get(row.id) })),
        )
        .sort(byId),
  };
}

type PlacedPiece = TrashEntry['pieces'][number];

/** A part that is damaged is passed by, and named in `problems`. */
export function copyReader(problems = new Set<string>()): Rows<TrashEntry> {
  // The conversations in a part are read one after another, so the last part is remembered.
  let last: { path: string; offset: number; lines?: Buffer } | undefined;
  const linesOf = (path: string, { place }: PlacedPiece): Buffer | undefined => {
    if (last?.path !== path || last.offset !== place.offset) {
      last = { path, offset: place.offset, lines: readLines(path, place) };
    }
    if (!last.lines) problems.add(damagedFile(path).message);
    return last.lines;
  };

  /** Gives each line of a table, with a function that reads its row at any later time. */
  function* rowsOf({ file, pieces }: TrashEntry, table: string): Generator<[Buffer, () => Row]> {
    for (const piece of pieces.filter(({ files }) => !files)) {
      const lines = linesOf(file.path, piece);
      if (!lines) continue;
      for (const line of [...(piece.prompts ?? []), piece.lines].flatMap((range) => [...eachLine(lines, range)])) {
        const start = line.byteOffset - lines.byteOffset;
        if (tableOf(line) === table) yield [line, rowAt(file.path, piece, [start, start + line.length])];
      }
    }
  }
  // It holds no line, which would keep its whole part in memory.
  const rowAt = (path: string, piece: PlacedPiece, range: Range) => (): Row => {
    const lines = linesOf(path, piece);
    if (!lines) throw damagedFile(path);
    return withBlobs(JSON.parse(lines.toString('utf8', ...range)).row);
  };

  return {
    sessions(copy) {
      const rows = (table: string): Row[] => Array.from(rowsOf(copy, table), ([, read]) => read());
      const prompts = new Map(rows('system_prompts').map(({ hash, prompt }) => [hash, prompt]));
      return rows('sessions').map((row) => ({
        ...row,
        system_prompt: prompts.get(row.system_prompt_hash) ?? row.system_prompt,
      }));
    },
    messages: (copy) =>
      Array.from(rowsOf(copy, 'messages'), ([line, read]) => {
        const { id, session_id: session, role, timestamp, active } = largeLine(line)?.row ?? read();
        return { id: Number(id), session: String(session), role, timestamp, active: active !== 0, read };
      }).sort(byId),
  };
}

/** The trash writes a blob as `{"hex": "…"}`. No other value is an object. */
function withBlobs(row: Row): Row {
  for (const [column, value] of Object.entries(row)) {
    if (typeof value === 'object' && value !== null) row[column] = Buffer.from((value as { hex: string }).hex, 'hex');
  }
  return row;
}
