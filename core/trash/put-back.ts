/** Reads conversations out of one trash file and puts them back: first the rows, then the transcript files. */
import {
  closeSync,
  existsSync,
  fsyncSync,
  futimesSync,
  mkdirSync,
  openSync,
  renameSync,
  rmSync,
  writeFileSync,
} from 'node:fs';
import { join } from 'node:path';
import { codeOf, messageOf, Refusal } from '../errors.js';
import type { Maintenance } from '../sessions/maintenance.js';
import type { Store } from '../sessions/store.js';
import { isTranscriptName, transcriptFolder } from '../sessions/transcripts.js';
import { LEAST_ROOM_BYTES } from '../sqlite/refusals.js';
import { sizeOf, slackBytes } from '../sqlite/size.js';
import { readDisk } from '../system/disk.js';
import { formatBytes, MiB, SECOND } from '../units.js';
import { syncStore } from './copy.js';
import { addMarks, syncPath, type TrashFile } from './files.js';
import { damagedFile, eachLine, type Place, readLines } from './format.js';
import { type Arrival, HAS_SAME_MESSAGE, Inserter } from './insert.js';
import type { Entry } from './list.js';
import { asArray, LISTED, SAVED_LINES, savedValue, tableOf } from './rows.js';

export interface PutBack {
  /** Those that something was missing of. */
  changed: Entry[];
  /** Those that could not be read. Nothing of them was written. */
  damaged: Entry[];
  files: number;
  retitled: number;
  problems: string[];
}

export interface Manner {
  /** A restore pins what it brings back, and needs all of it. Without this, it takes the rows that there are. */
  restoring: boolean;
  /** Called before each conversation. False stops the work there. */
  next?(): boolean;
}

interface FileChunk {
  file: string;
  modifiedAt: number;
  size: number;
  offset: number;
  text?: string;
  base64?: string;
}

/** A row takes more than its weight: pages are part empty, and a new index segment repeats its words. */
const GROWTH = 1.5;

/** Refuses unless about `bytes` more would fit in the store, and leave room to work. */
export function assertRoom({ db, path }: Store, bytes: number): void {
  const size = sizeOf(db);
  const neededBytes = Math.max(0, GROWTH * bytes - Math.max(0, slackBytes(size) - size.logBytes)) + LEAST_ROOM_BYTES;
  const shortBytes = neededBytes - readDisk(path).freeBytes;
  if (shortBytes <= 0) return;
  throw new Refusal(
    `There is no room to bring back about ${formatBytes(bytes)}. Free ${formatBytes(Math.max(shortBytes, MiB))} more, then try again.`,
  );
}

export function hasMessages({ db }: Store, ids: string[], upTo = Number.MAX_SAFE_INTEGER): boolean {
  const sql = `SELECT 1 FROM messages WHERE session_id ${LISTED} AND +id <= ? LIMIT 1`;
  return db.prepare(sql).get(JSON.stringify(ids), upTo) !== undefined;
}

/** Remembers the last part, because the conversations in it are read one after another. */
function lineReader(file: TrashFile): (place: Place) => Buffer | undefined {
  let last: { offset: number; lines: Buffer | undefined } | undefined;
  return (place) => {
    if (last?.offset !== place.offset) last = { offset: place.offset, lines: readLines(file.path, place) };
    return last.lines;
  };
}

export async function putBack(
  maintenance: Maintenance,
  file: TrashFile,
  entries: Entry[],
  { restoring, next = () => true }: Manner,
): Promise<PutBack> {
  const read = lineReader(file);
  const examine = examiner(maintenance, read);
  const inserter = new Inserter(maintenance, restoring);
  const [arrivals, damaged]: [Arrival[], Entry[]] = [[], []];
  function* linesOf({ pieces }: Entry, files: boolean): Generator<Buffer> {
    for (const piece of pieces.filter((each) => Boolean(each.files) === files)) {
      const lines = read(piece.place);
      if (!lines) throw damagedFile(file.path);
      for (const range of [...(piece.prompts ?? []), piece.lines]) yield* eachLine(lines, range);
    }
  }

  for (const entry of entries) {
    if (!next()) break;
    const arrival = isComplete(entry, restoring) ? examine(entry) : undefined;
    if (!arrival) {
      damaged.push(entry);
      continue;
    }
    arrivals.push(arrival);
    await inserter.add(arrival, linesOf(entry, false));
  }
  await inserter.flush();

  const problems = new Set(damaged.length > 0 ? [damagedFile(file.path).message] : []);
  const done: string[] = [];
  let files = 0;
  for (const arrival of arrivals) {
    try {
      const written = restoring ? writeTranscripts(maintenance, linesOf(arrival.entry, true)) : 0;
      files += written;
      arrival.changed ||= written > 0;
      done.push(arrival.entry.key);
    } catch (error) {
      problems.add(`Some transcript files stay in the trash: ${codeOf(error) ?? messageOf(error)}.`);
    }
  }
  syncStore(maintenance);
  try {
    if (file.kind !== 'undo') addMarks(file, done);
  } catch {
    // Without its mark a conversation is still listed in the trash, and restoring it again adds nothing.
  }
  const changed = arrivals.filter((each) => each.changed).map(({ entry }) => entry);
  return { changed, damaged, files, retitled: inserter.retitled, problems: [...problems] };
}

function isComplete({ file, pieces }: Entry, toItsEnd: boolean): boolean {
  if (file.kind === 'slim') return true;
  return pieces.every(({ number }, index) => number === index) && (!toItsEnd || pieces.at(-1)?.last === true);
}

/** Gives a function that reads all of a conversation before any of it is written. That gives undefined for damage. */
function examiner({ db }: Store, read: (place: Place) => Buffer | undefined): (entry: Entry) => Arrival | undefined {
  const compare = db.prepare<{ lines: Buffer }, { present: number | null; taken: number | null }>(
    `SELECT max(${HAS_SAME_MESSAGE}) AS present,
       max(EXISTS (SELECT 1 FROM messages WHERE id = ${savedValue('id')}
         AND (session_id <> ${savedValue('session_id')} OR timestamp <> ${savedValue('timestamp')}))) AS taken
     FROM ${SAVED_LINES}`,
  );
  return (entry) => {
    // The counts were zeroed only in the transaction that took the last messages.
    const uncounted = entry.pieces.some(({ last, newestMessage }) => last && newestMessage !== undefined);
    const arrival = { entry, newIds: false, uncounted, changed: false };
    for (const piece of entry.pieces) {
      const lines = read(piece.place);
      if (!lines) return undefined;
      if (piece.files || entry.file.kind === 'slim') continue;
      const messages = [...eachLine(lines, piece.lines)].filter((line) => tableOf(line) === 'messages');
      const { present, taken } = compare.get({ lines: asArray(messages) }) ?? {};
      if (present) arrival.uncounted = false;
      if (taken) arrival.newIds = true;
    }
    return arrival;
  };
}

/** Gives how many it wrote. A file that is there already is newer, and stays. */
function writeTranscripts({ work, profile }: Maintenance, lines: Generator<Buffer>): number {
  let folder: string | undefined;
  let fd: number | undefined;
  let written = 0;
  const temporary = (): string => join(folder as string, '.keeper-restore.tmp');
  const close = (): void => {
    if (fd !== undefined) closeSync(fd);
    fd = undefined;
    if (folder) rmSync(temporary(), { force: true });
  };
  try {
    for (const line of lines) {
      const { file, modifiedAt, size, offset, text, base64 = '' } = JSON.parse(line.toString()) as FileChunk;
      if (!folder) {
        const found = transcriptFolder(work.settings, profile);
        const obstacle = found.obstacle();
        if (obstacle) throw new Refusal(`their folder was left alone, because ${obstacle}`);
        mkdirSync(found.path, { recursive: true, mode: 0o700 });
        folder = found.path;
      }
      if (offset === 0) {
        close();
        if (isTranscriptName(file) && !existsSync(join(folder, file))) fd = openSync(temporary(), 'wx', 0o600);
      }
      if (fd === undefined) continue;
      const bytes = text === undefined ? Buffer.from(base64, 'base64') : Buffer.from(text);
      writeFileSync(fd, bytes);
      if (offset + bytes.length < size) continue;
      futimesSync(fd, modifiedAt / SECOND, modifiedAt / SECOND);
      fsyncSync(fd);
      if (!existsSync(join(folder, file))) renameSync(temporary(), join(folder, file));
      written++;
    }
    if (folder) syncPath(folder);
    return written;
  } finally {
    close();
  }
}
