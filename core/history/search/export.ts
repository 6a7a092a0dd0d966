import { closeSync, createWriteStream, fsyncSync, lstatSync, openSync, renameSync, rmSync, statSync } from 'node:fs';
import { dirname } from 'node:path';
import type { Writable } from 'node:stream';
import { pipeline } from 'node:stream/promises';
import { codeOf, isDiskFull, isMissing, Refusal } from '../../errors.js';
import { readDisk } from '../../system/disk.js';
import { KiB, MiB } from '../../units.js';
import type { Work } from '../../work.js';
import { decodeContent } from '../store/content.js';
import type { Message, Row, Rows } from '../trash/messages.js';
import type { Found, History } from './history.js';
import { eachConversation, type Query } from './list.js';
import { rowReader } from './rows.js';

/**
 * Hermes's export format: a JSON object on each line, with a session's columns and its `messages`. Hermes's importer
 * makes every message active, so those that were compacted or rewound go under another key, which it ignores.
 */

export interface ExportRequest extends Query {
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

const IMPORT_LIMIT = { bytes: 5 * MiB, messages: 10_000 };
const PIECE_CHARACTERS = 64 * KiB;
/** An export to Hermes's own disk stops before it takes the last of it. */
const LEFT_FOR_HERMES_BYTES = 16 * MiB;

/** It reads one row at a time. No file is made if nothing matches. */
export async function exportSessions(history: History, work: Work, request: ExportRequest): Promise<Exported> {
  const conversations: Found[] = [];
  await eachConversation(history, work, request, (conversation) => conversations.push(conversation));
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

  const reader = rowReader(history);
  function* pieces(): Generator<string> {
    let piece = '';
    for (const [done, conversation] of conversations.entries()) {
      work.progress({ step: 'Exporting conversations', done, total: conversations.length });
      for (const text of linesOf(reader, conversation, request.includeCompacted, tally)) {
        piece += text;
        if (piece.length < PIECE_CHARACTERS) continue;
        yield piece;
        piece = '';
      }
    }
    yield piece;
  }
  if (typeof request.to === 'string')
    await writeFile(request.to, pieces(), history.store?.path ?? work.settings.root, work);
  else await pipeline(pieces(), request.to, { end: false, signal: work.signal });
  return tally;
}

/** A line for each session, in pieces. The oldest is first, so that a parent is imported before what continues it. */
function* linesOf(reader: Rows<Found>, found: Found, includeCompacted: boolean, tally: Exported): Generator<string> {
  const [sessions, messages] = [reader.sessions(found), reader.messages(found)];
  tally.changed.push(...found.ids.filter((id) => !sessions.some((session) => session.id === id)));
  for (const session of sessions) {
    const own = messages.filter((message) => message.session === session.id);
    const [active, compacted] = [own.filter(({ active }) => active), own.filter(({ active }) => !active)];
    let [bytes, changed] = [0, false];
    const counted = (text: string): string => {
      bytes += Buffer.byteLength(text);
      return text;
    };
    function* list(key: string, listed: Message[]): Generator<string> {
      let separator = '';
      yield counted(`,"${key}":[`);
      for (const message of listed) {
        const row = message.read();
        changed ||= !row;
        if (!row) continue;
        yield counted(separator + JSON.stringify(asExported(row)));
        separator = ',';
        tally.messages++;
      }
      yield counted(']');
    }

    const lastActive = session.last_active ?? own.at(-1)?.timestamp ?? session.started_at;
    yield counted(JSON.stringify(withoutBlobs({ ...session, last_active: lastActive })).slice(0, -1));
    yield* list('messages', active);
    if (includeCompacted) yield* list('compacted_messages', compacted);
    else tally.compactedLeftOut += compacted.length;
    yield counted('}\n');
    tally.sessions++;
    tally.bytes += bytes;
    if (changed) tally.changed.push(String(session.id));
    if (bytes > IMPORT_LIMIT.bytes || active.length > IMPORT_LIMIT.messages) tally.tooLargeToImport++;
  }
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
async function writeFile(path: string, pieces: Iterable<string>, onHermesDisk: string, work: Work): Promise<void> {
  const assertUnused = (): void => {
    if (lstatSync(path, { throwIfNoEntry: false })) throw new Refusal(`${path} exists already. Choose another name.`);
  };
  const noRoom = new Refusal(`There is too little room for ${path}. Choose another disk, or pipe the export to gzip.`);
  const partial = `${path}.${process.pid}.partial`;
  let fd: number | undefined;
  try {
    assertUnused();
    fd = openSync(partial, 'wx', 0o600);
    const sharesDisk = statSync(dirname(path)).dev === statSync(onHermesDisk).dev;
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
