/** A conversation's rows: those in the store, with what the trash has of it laid over them. */
import { lastActivity } from '../store/filters.js';
import { hasColumn } from '../store/schema.js';
import type { Store } from '../store/store.js';
import { damagedFile, eachLine, type Range, readLines } from '../trash/format.js';
import type { TrashEntry } from '../trash/list.js';
import { tableOf } from '../trash/rows.js';
import type { Found, History } from './history.js';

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

export interface RowReader {
  /** Oldest first, each with its system prompt. One that is read from the store has its `last_active` too. */
  sessions(conversation: Found): Row[];
  /** Those of one session are together, in their order. */
  messages(conversation: Found): Message[];
}

/** No read of the store stays open between calls. */
export function rowReader(history: History): RowReader {
  const [store, fromCopy] = [history.store && storeReader(history.store), copyReader(history)];
  /** Oldest first, so that a later copy has the last word. */
  const copiesOf = ({ copies }: Found, slim: boolean): TrashEntry[] =>
    copies.filter(({ file }) => (file.kind === 'slim') === slim).reverse();

  const sessions = (found: Found): Row[] => {
    const rows = [...(store?.sessions(found) ?? []), ...copiesOf(found, false).flatMap(fromCopy.sessions)];
    const distinct = new Map(rows.map((row) => [row.id, row]));
    return [...distinct.values()].sort((a, b) => Number(a.started_at) - Number(b.started_at));
  };
  const messages = (found: Found): Message[] => {
    const layers = [store?.messages(found) ?? [], ...copiesOf(found, false).map(fromCopy.messages)];
    const order = found.ids.length > 1 ? sessions(found).map(({ id }) => id) : [];
    return merged(layers, copiesOf(found, true).flatMap(fromCopy.messages)).sort(
      (a, b) => order.indexOf(a.session) - order.indexOf(b.session) || a.id - b.id,
    );
  };
  return { sessions, messages };
}

/**
 * Each message once, with the original in place of each note that slimming left. A message may have another id in
 * another copy, so it is known by its session, role and time, and by its place among those that share all three.
 */
function merged(layers: Message[][], originals: Message[]): Message[] {
  const keyOf = ({ session, role, timestamp }: Message): string => `${session} ${role} ${timestamp}`;
  const alike = new Map<string, Message[]>();
  for (const layer of layers) {
    const counts = new Map<string, number>();
    for (const message of layer.sort((a, b) => a.id - b.id)) {
      const key = keyOf(message);
      const [group, place] = [alike.get(key) ?? [], counts.get(key) ?? 0];
      group[place] = message;
      alike.set(key, group);
      counts.set(key, place + 1);
    }
  }
  for (const original of originals) {
    const group = alike.get(keyOf(original)) ?? [];
    const note = group.length === 1 ? group[0] : group.find(({ id }) => id === original.id);
    if (note) note.read = original.read;
    else alike.set(keyOf(original), [...group, original]);
  }
  return [...alike.values()].flat();
}

function storeReader(store: Store): RowReader {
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
    sessions: ({ ids }) => ids.flatMap((id) => readSession.all(id)),
    messages: ({ ids }) =>
      ids.flatMap((session) =>
        listMessages
          .all(session)
          .map((row) => ({ ...row, session, active: row.active > 0, read: () => readMessage.get(row.id) })),
      ),
  };
}

type PlacedPiece = TrashEntry['pieces'][number];

function copyReader({ problems }: History): {
  sessions(copy: TrashEntry): Row[];
  messages(copy: TrashEntry): Message[];
} {
  // The conversations in a part are read one after another, so the last part is remembered.
  let last: { path: string; offset: number; lines?: Buffer } | undefined;
  const linesOf = (path: string, { place }: PlacedPiece): Buffer | undefined => {
    if (last?.path !== path || last.offset !== place.offset) {
      last = { path, offset: place.offset, lines: readLines(path, place) };
    }
    if (!last.lines) problems.add(damagedFile(path).message);
    return last.lines;
  };

  /** Gives a function for each row of a table, which reads it. */
  function* rowsOf({ file, pieces }: TrashEntry, table: string): Generator<() => Row> {
    for (const piece of pieces.filter(({ files }) => !files)) {
      const lines = linesOf(file.path, piece);
      if (!lines) continue;
      for (const line of [...(piece.prompts ?? []), piece.lines].flatMap((range) => [...eachLine(lines, range)])) {
        const start = line.byteOffset - lines.byteOffset;
        if (tableOf(line) === table) yield rowAt(file.path, piece, [start, start + line.length]);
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
      const rows = (table: string): Row[] => Array.from(rowsOf(copy, table), (read) => read());
      const prompts = new Map(rows('system_prompts').map(({ hash, prompt }) => [hash, prompt]));
      return rows('sessions').map((row) => ({
        ...row,
        system_prompt: prompts.get(row.system_prompt_hash) ?? row.system_prompt,
      }));
    },
    messages: (copy) =>
      Array.from(rowsOf(copy, 'messages'), (read) => {
        const { id, session_id: session, role, timestamp, active } = read();
        return { id: Number(id), session: String(session), role, timestamp, active: active !== 0, read };
      }),
  };
}

/** The trash writes a blob as `{"hex": "…"}`. No other value is an object. */
function withBlobs(row: Row): Row {
  for (const [column, value] of Object.entries(row)) {
    if (typeof value === 'object' && value !== null) row[column] = Buffer.from((value as { hex: string }).hex, 'hex');
  }
  return row;
}
