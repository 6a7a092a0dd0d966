import { closeSync, createWriteStream, fsyncSync, lstatSync, openSync, renameSync, rmSync, statSync } from 'node:fs';
import { dirname } from 'node:path';
import type { Writable } from 'node:stream';
import { pipeline } from 'node:stream/promises';
import { codeOf, isDiskFull, isMissing, Refusal } from '../../errors.js';
import type { Profile } from '../../home/profiles.js';
import { readDisk } from '../../system/disk.js';
import { KiB, MiB } from '../../units.js';
import type { Work } from '../../work.js';
import { readConversations, UNWEIGHED } from '../store/chains.js';
import { decodeContent } from '../store/content.js';
import { lastActivity, matching } from '../store/filters.js';
import { hasColumn } from '../store/schema.js';
import { assertUnderstood, readStore, type Store } from '../store/store.js';
import { type Search, searchTest, withoutActivity } from './list.js';

/**
 * Hermes's export format: a JSON object on each line, with a session's columns and its `messages`. Hermes's importer
 * makes every message active, so those that were compacted or rewound go under another key, which it ignores.
 */

export interface ExportRequest extends Search {
  includeCompacted: boolean;
  /** An absolute path at which there is nothing yet, or a stream, which is left open. */
  to: string | Writable;
}

export interface Exported {
  conversations: number;
  sessions: number;
  messages: number;
  bytes: number;
  /** Inactive messages that were not asked for. */
  compactedLeftOut: number;
  /** Sessions that are larger than Hermes's importer allows. */
  tooLargeToImport: number;
  /** Sessions that Hermes rewrote or deleted while they were being read, and that may lack messages. */
  changed: string[];
}

type Row = Record<string, unknown>;

const IMPORT_LIMIT = { bytes: 5 * MiB, messages: 10_000 };
const PIECE_CHARACTERS = 64 * KiB;
/** An export to Hermes's own disk stops before it takes the last of it. */
const LEFT_FOR_HERMES_BYTES = 16 * MiB;

/** It only reads the store, one row at a time. Undefined if there is none. No file is made if nothing matches. */
export function exportSessions(work: Work, profile: Profile, request: ExportRequest): Promise<Exported | undefined> {
  return readStore(profile, async (store) => {
    assertUnderstood(store);
    const conversations = await select(store, work, request);
    const tally: Exported = {
      conversations: conversations.length,
      sessions: 0,
      messages: 0,
      bytes: 0,
      compactedLeftOut: 0,
      tooLargeToImport: 0,
      changed: [],
    };
    if (conversations.length === 0) return tally;

    const lineOf = lineWriter(store, request.includeCompacted, tally);
    function* pieces(): Generator<string> {
      let piece = '';
      for (const [done, ids] of conversations.entries()) {
        work.progress({ step: 'Exporting conversations', done, total: conversations.length });
        for (const id of ids) {
          for (const text of lineOf(id)) {
            piece += text;
            if (piece.length < PIECE_CHARACTERS) continue;
            yield piece;
            piece = '';
          }
        }
      }
      yield piece;
    }
    if (typeof request.to === 'string') await writeFile(request.to, pieces(), store, work);
    else await pipeline(pieces(), request.to, { end: false, signal: work.signal });
    return tally;
  });
}

/** The session ids of each conversation, oldest first, so that a parent is imported before what continues it. */
async function select(store: Store, work: Work, search: Search): Promise<string[][]> {
  const { sql, values } = matching(store, withoutActivity(search.filters));
  const matches = searchTest(store, search);
  const conversations: string[][] = [];
  await readConversations(
    store,
    { sql: `iif(${sql}, NULL, 'filtered')`, values },
    work,
    (conversation) => {
      if (!matches(conversation)) return;
      const oldestFirst = conversation.sessions.toSorted((a, b) => (a.lastActiveAt ?? 0) - (b.lastActiveAt ?? 0));
      conversations.push(oldestFirst.map(({ id }) => id));
    },
    UNWEIGHED,
  );
  return conversations;
}

/** Gives a function that yields one session's line in pieces. No read stays open while a slow reader takes a piece. */
function lineWriter(store: Store, includeCompacted: boolean, tally: Exported): (id: string) => Generator<string> {
  const { db, schema } = store;
  const sharesPrompts = schema.tables.has('system_prompts') && hasColumn(schema, 'sessions', 'system_prompt_hash');
  const prompt = `, coalesce((SELECT prompt FROM system_prompts WHERE hash = s.system_prompt_hash), s.system_prompt)
    AS system_prompt`;
  const readSession = db.prepare<[string], Row>(
    `SELECT s.*${sharesPrompts ? prompt : ''}, ${lastActivity(store)} AS last_active FROM sessions AS s WHERE id = ?`,
  );
  const inactive = hasColumn(schema, 'messages', 'active') ? 'active IS 0' : 'FALSE';
  const readIds = db
    .prepare<[string], [number, number]>(`SELECT id, ${inactive} FROM messages WHERE session_id = ? ORDER BY id`)
    .raw();
  const readMessage = db.prepare<[number], Row>('SELECT * FROM messages WHERE id = ?');

  return function* (id) {
    const session = readSession.get(id);
    if (!session) return void tally.changed.push(id);
    const rows = readIds.all(id);
    const [active, compacted] = [rows.filter(([, off]) => !off), rows.filter(([, off]) => off)];
    let [bytes, changed] = [0, false];
    const counted = (text: string): string => {
      bytes += Buffer.byteLength(text);
      return text;
    };
    function* list(key: string, ids: [number, number][]): Generator<string> {
      let separator = '';
      yield counted(`,"${key}":[`);
      for (const [messageId] of ids) {
        const row = readMessage.get(messageId);
        changed ||= !row;
        if (!row) continue;
        yield counted(separator + JSON.stringify(asExported(row)));
        separator = ',';
        tally.messages++;
      }
      yield counted(']');
    }

    yield counted(JSON.stringify(withoutBlobs(session)).slice(0, -1));
    yield* list('messages', active);
    if (includeCompacted) yield* list('compacted_messages', compacted);
    else tally.compactedLeftOut += compacted.length;
    yield counted('}\n');
    tally.sessions++;
    tally.bytes += bytes;
    if (changed) tally.changed.push(id);
    if (bytes > IMPORT_LIMIT.bytes || active.length > IMPORT_LIMIT.messages) tally.tooLargeToImport++;
  };
}

function asExported(row: Row): Row {
  const content = Buffer.isBuffer(row.content) ? row.content.toString() : decodeContent(row.content);
  if (typeof row.tool_calls !== 'string') return withoutBlobs({ ...row, content });
  try {
    return withoutBlobs({ ...row, content, tool_calls: JSON.parse(row.tool_calls) });
  } catch {
    return withoutBlobs({ ...row, content, tool_calls: [] });
  }
}

/** JSON has no bytes. The blobs that Hermes stores are digests, which it works out again. */
function withoutBlobs(row: Row): Row {
  return Object.fromEntries(Object.entries(row).filter(([, value]) => !Buffer.isBuffer(value)));
}

/** The file gets its name only once it is whole and synced, so nobody deletes history on the word of half a copy. */
async function writeFile(path: string, pieces: Iterable<string>, store: Store, work: Work): Promise<void> {
  const assertUnused = (): void => {
    if (lstatSync(path, { throwIfNoEntry: false })) throw new Refusal(`${path} exists already. Choose another name.`);
  };
  const noRoom = new Refusal(`There is too little room for ${path}. Choose another disk, or pipe the export to gzip.`);
  const partial = `${path}.${process.pid}.partial`;
  let fd: number | undefined;
  try {
    assertUnused();
    fd = openSync(partial, 'wx', 0o600);
    const sharesDisk = statSync(dirname(path)).dev === statSync(store.path).dev;
    function* sparingHermes(): Generator<string> {
      for (const piece of pieces) {
        if (sharesDisk && readDisk(partial).freeBytes - Buffer.byteLength(piece) < LEFT_FOR_HERMES_BYTES) throw noRoom;
        yield piece;
      }
    }
    await pipeline(sparingHermes(), createWriteStream(partial, { flags: 'r+' }), { signal: work.signal });
    fsyncSync(fd);
    assertUnused();
    renameSync(partial, path);
  } catch (error) {
    if (fd !== undefined) rmSync(partial, { force: true });
    if (isDiskFull(error)) throw noRoom;
    if (isMissing(error)) throw new Refusal(`There is no folder ${dirname(path)}.`);
    if (!['EACCES', 'EPERM', 'EROFS'].includes(codeOf(error) ?? '')) throw error;
    throw new Refusal(`Hermes's user may not write in ${dirname(path)}. Leave out --output, and redirect with >.`);
  } finally {
    if (fd !== undefined) closeSync(fd);
  }
}
