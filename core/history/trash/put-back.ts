/** Reads conversations out of one trash file and puts them back: first the rows, then the transcript files. */

import {
  closeSync,
  constants,
  existsSync,
  fsyncSync,
  futimesSync,
  mkdirSync,
  openSync,
  readSync,
  renameSync,
  rmSync,
  writeFileSync,
} from 'node:fs';
import { join } from 'node:path';
import { codeOf, isDiskFull, messageOf, Refusal } from '../../errors.js';
import { LISTED } from '../../sqlite/open.js';
import { LEAST_ROOM_BYTES } from '../../sqlite/refusals.js';
import { sizeOf, slackBytes } from '../../sqlite/size.js';
import { readDisk } from '../../system/disk.js';
import { syncPath } from '../../system/save.js';
import { formatBytes, MiB, SECOND } from '../../units.js';
import { type LargeMessage, mustWait } from '../space/large-messages.js';
import { type Maintenance, mergeIndexes } from '../space/maintenance.js';
import { hasLegacyIndex } from '../store/schema.js';
import type { Store } from '../store/store.js';
import { placeFor, type TranscriptFolder } from '../store/transcripts.js';
import { syncStore } from './copy.js';
import { addMarks, marksPath, restoringPath, type TrashFile } from './files.js';
import { damagedFile, type Extent, eachLine, lineReader, type Piece } from './format.js';
import { type Arrival, Inserter, IS_SAVED, SAVED_ID } from './insert.js';
import type { TrashEntry } from './list.js';
import { asArray, largeLine, largeMessage, SAVED_LINES, savedValue, tableOf } from './rows.js';

export interface PutBack {
  /** False if the trash had no room to note what is back. */
  marked: boolean;
  /** Those that something was missing of. */
  changed: TrashEntry[];
  /** Those that could not be read. Nothing of them was written. */
  damaged: TrashEntry[];
  /** Slimmed ones of which some messages are not in the store. Their originals stay in the trash. */
  unmatched: TrashEntry[];
  /** Those with a message that is too large to put back while Hermes may be running. Nothing of them was written. */
  waiting: TrashEntry[];
  files: number;
  /** Those of the files that came back under another name, because theirs was taken. */
  renamed: number;
  retitled: number;
  problems: string[];
}

export interface Manner {
  /** A restore pins what it brings back, and needs all of it. Without this, it takes the rows that there are, and any file that has gone. */
  restoring: boolean;
  /** Takes only the conversations of which the store has a part. */
  onlyBegun?: boolean;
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

/** Refuses unless some pieces would fit in the store, and leave room to work. */
export function assertRoom({ db, path, schema }: Store, pieces: Piece[]): void {
  const bytes = pieces.reduce((sum, piece) => sum + piece.bytes, 0);
  // A huge message comes back in one transaction, so for a moment it is in the log too. In the old layout, its weight
  // allows for that already.
  const rows = hasLegacyIndex(schema) ? [] : pieces.filter(({ files }) => !files);
  const logBytes = rows.reduce((most, piece) => Math.max(most, piece.bytes), 0);
  const size = sizeOf(db);
  const neededBytes =
    Math.max(0, Math.max(GROWTH * bytes, bytes + logBytes) - Math.max(0, slackBytes(size) - size.logBytes)) +
    LEAST_ROOM_BYTES;
  const shortBytes = neededBytes - readDisk(path).freeBytes;
  if (shortBytes <= 0) return;
  throw new Refusal(
    `There is no room to bring back about ${formatBytes(bytes)}. Free ${formatBytes(Math.max(shortBytes, MiB))} more, then try again.`,
  );
}

export function hasMessages({ db }: Store, ids: string[]): boolean {
  const sql = `SELECT 1 FROM messages WHERE session_id ${LISTED} LIMIT 1`;
  return db.prepare(sql).get(JSON.stringify(ids)) !== undefined;
}

export async function putBack(
  maintenance: Maintenance,
  file: TrashFile,
  entries: TrashEntry[],
  { restoring, onlyBegun, next = () => true }: Manner,
): Promise<PutBack> {
  const read = lineReader(file.path);
  const examine = examiner(maintenance, read);
  const inserter = new Inserter(maintenance, restoring);
  const [arrivals, damaged, waiting]: [Arrival[], TrashEntry[], TrashEntry[]] = [[], [], []];
  function* linesOf({ pieces }: TrashEntry, files: boolean): Generator<Buffer> {
    for (const piece of pieces.filter((each) => Boolean(each.files) === files)) {
      const lines = read(piece.place);
      if (!lines) throw damagedFile(file.path);
      for (const range of [...(piece.prompts ?? []), piece.lines]) yield* eachLine(lines, range);
    }
  }
  function* largeIn(entry: TrashEntry): Generator<LargeMessage> {
    for (const line of linesOf(entry, false)) {
      const large = largeLine(line);
      if (large) yield largeMessage(large, entry.pieces);
    }
  }

  // From here until the marks are written, the file must stay, and `recover` finishes what a kill leaves half done.
  const announces = restoring && !onlyBegun && file.kind !== 'undo' && entries.length > 0;
  const announcedBefore = existsSync(restoringPath(file));
  if (
    announces &&
    !tryMarking(
      restoringPath(file),
      entries.map(({ key }) => key),
    )
  ) {
    throw new Refusal("The trash's disk is full, and a restore has to keep a small note there.");
  }

  await skipPastIds(maintenance, entries);
  for (const entry of entries) {
    if (!next()) break;
    const found = isComplete(entry, restoring) ? examine(entry) : undefined;
    if (!found) damaged.push(entry);
    if (!found || (onlyBegun && !found.begun)) continue;
    // Half a conversation is worse than a wait for Hermes, so one that has begun is always finished.
    if (restoring && !found.begun && found.hasLarge && mustWait(maintenance, largeIn(entry))) {
      waiting.push(entry);
      continue;
    }
    // The counts were zeroed only in the transaction that took the last messages.
    const uncounted =
      !found.begun && entry.pieces.some(({ last, newestMessage }) => last && newestMessage !== undefined);
    const idOffset = found.taken ? await reserveIds(maintenance, entry, found.lowestId) : entry.idOffset;
    const arrival = { entry, idOffset, uncounted, changed: false };
    arrivals.push(arrival);
    await inserter.add(arrival, linesOf(entry, false));
  }
  await inserter.flush();

  const problems = new Set(damaged.length > 0 ? [damagedFile(file.path).message] : []);
  const done: string[] = [];
  const tally = { files: 0, renamed: 0 };
  for (const arrival of arrivals) {
    try {
      const before = tally.files;
      writeTranscripts(maintenance, file, linesOf(arrival.entry, true), tally, !restoring);
      arrival.changed ||= tally.files > before;
      if (!arrival.unmatched) done.push(arrival.entry.key);
    } catch (error) {
      problems.add(`Some transcript files stay in the trash: ${codeOf(error) ?? messageOf(error)}.`);
    }
  }
  // An index may still hold a message's first entries and their delete markers, apart from its new entries. That is the
  // danger which `keepingIndex` describes. An interrupted restore may have stopped just short of this.
  if (arrivals.length > 0 || onlyBegun) await mergeIndexes(maintenance, { cancellable: false });
  syncStore(maintenance);
  const marked = file.kind === 'undo' || tryMarking(marksPath(file), done);
  if (announces && !announcedBefore) rmSync(restoringPath(file));
  const entriesOf = (wanted: 'changed' | 'unmatched'): TrashEntry[] =>
    arrivals.filter((each) => each[wanted]).map(({ entry }) => entry);
  const [changed, unmatched] = [entriesOf('changed'), entriesOf('unmatched')];
  return {
    marked,
    changed,
    damaged,
    unmatched,
    waiting,
    ...tally,
    retitled: inserter.retitled,
    problems: [...problems],
  };
}

function tryMarking(path: string, keys: string[]): boolean {
  try {
    addMarks(path, keys);
    return true;
  } catch (error) {
    if (isDiskFull(error)) return false;
    throw error;
  }
}

/** A store that was made anew has not reached these ids yet, and Hermes could take one while they are coming back. */
async function skipPastIds({ db, writer, schema }: Maintenance, entries: TrashEntry[]): Promise<void> {
  if (!schema.tables.has('sqlite_sequence')) return;
  const highest = entries.reduce((most, entry) => Math.max(most, highestIdOf(entry) + entry.idOffset), 0);
  const reached = db.prepare<[], number>("SELECT seq FROM sqlite_sequence WHERE name = 'messages'").pluck();
  if (highest <= (reached.get() ?? 0)) return;
  await writer.transaction(() => {
    if (reached.get() === undefined) db.exec("INSERT INTO sqlite_sequence VALUES ('messages', 0)");
    db.prepare("UPDATE sqlite_sequence SET seq = max(seq, ?) WHERE name = 'messages'").run(BigInt(highest));
  });
}

function highestIdOf({ pieces }: TrashEntry): number {
  return pieces.reduce((most, { newestMessage = 0 }) => Math.max(most, newestMessage), 0);
}

/**
 * Where other messages have taken a conversation's ids, as in a store that was rebuilt, this sets aside a range that
 * Hermes will not use. It gives the distance to that range, which is noted so that a second run finds the same rows.
 */
async function reserveIds(maintenance: Maintenance, entry: TrashEntry, lowestId: number): Promise<number> {
  const { db, writer } = maintenance;
  const highestId = highestIdOf(entry);
  const end = await writer.transaction(() =>
    db
      .prepare<[bigint], number>("UPDATE sqlite_sequence SET seq = seq + ? WHERE name = 'messages' RETURNING seq")
      .pluck()
      .get(BigInt(highestId - lowestId + 1)),
  );
  if (end === undefined)
    throw new Refusal('Other messages have taken its ids, and this store cannot set new ones aside.');
  syncStore(maintenance);
  addMarks(marksPath(entry.file), [[entry.key, end - highestId]]);
  return end - highestId;
}

function isComplete({ file, pieces }: TrashEntry, toItsEnd: boolean): boolean {
  if (file.kind === 'slim') return true;
  return pieces.every(({ number }, index) => number === index) && (!toItsEnd || pieces.at(-1)?.last === true);
}

/** How a conversation's saved messages compare with the store's. */
interface Examination {
  /** Some are there. */
  begun: boolean;
  /** Other messages have some of their ids. */
  taken: boolean;
  hasLarge: boolean;
  lowestId: number;
}

/** Gives a function that reads all of a conversation before any of it is written. That gives undefined for damage. */
function examiner(
  { db }: Store,
  read: (place: Extent) => Buffer | undefined,
): (entry: TrashEntry) => Examination | undefined {
  const compare = db
    .prepare<{ lines: Buffer; offset: number }, (number | null)[]>(
      `SELECT max(${IS_SAVED}), min(${IS_SAVED}), min(${savedValue('id')})
       FROM ${SAVED_LINES} LEFT JOIN messages AS m ON m.id = ${SAVED_ID}`,
    )
    .raw();
  return ({ file, pieces, idOffset }) => {
    const found = { begun: false, taken: false, hasLarge: false, lowestId: Number.MAX_SAFE_INTEGER };
    for (const piece of pieces) {
      const lines = read(piece.place);
      if (!lines) return undefined;
      if (piece.files) continue;
      const whole = [...eachLine(lines, piece.lines)].filter((line) => tableOf(line) === 'messages');
      const messages = whole.map((line) => largeLine(line)?.rest ?? line);
      found.hasLarge ||= messages.some((line, index) => line !== whole[index]);
      if (file.kind === 'slim') continue;
      const [some, all, lowestId] = compare.get({ lines: asArray(messages), offset: idOffset }) ?? [];
      found.begun ||= some === 1;
      found.taken ||= all === 0;
      found.lowestId = Math.min(found.lowestId, lowestId ?? found.lowestId);
    }
    return found;
  };
}

/** The size of each transcript file that an entry has all of, by its name. */
export function savedFiles({ file, pieces }: TrashEntry): Map<string, number> {
  const [read, sizes] = [lineReader(file.path), new Map<string, number>()];
  for (const piece of pieces.filter(({ files }) => files)) {
    const lines = read(piece.place);
    if (!lines) return new Map();
    for (const line of eachLine(lines, piece.lines)) {
      const chunk = JSON.parse(line.toString()) as FileChunk;
      if (chunk.offset + bytesIn(chunk).length >= chunk.size) sizes.set(chunk.file, chunk.size);
    }
  }
  return sizes;
}

const bytesIn = ({ text, base64 = '' }: FileChunk): Buffer =>
  text === undefined ? Buffer.from(base64, 'base64') : Buffer.from(text);

/** Whether a file has these bytes at this offset. */
function hasBytes(path: string, offset: number, bytes: Buffer): boolean {
  const fd = openSync(path, constants.O_RDONLY | constants.O_NONBLOCK);
  try {
    const found = Buffer.alloc(bytes.length);
    return readSync(fd, found, 0, found.length, offset) === found.length && found.equals(bytes);
  } finally {
    closeSync(fd);
  }
}

/** A file that is there already stays. Unless that begins with all of the saved one, the saved one gets another name. */
function writeTranscripts(
  { work, profile }: Maintenance,
  { job }: TrashFile,
  lines: Generator<Buffer>,
  tally: Pick<PutBack, 'files' | 'renamed'>,
  onlyMissing: boolean,
): void {
  const folders = new Set<string>();
  /** The file that is being written, and the names that it may take. */
  let open: { fd: number; temporary: string; paths: string[] } | undefined;
  /** The names that are taken by a file which has matched so far. */
  let alike: string[] = [];
  const close = (): void => {
    if (!open) return;
    closeSync(open.fd);
    rmSync(open.temporary, { force: true });
    open = undefined;
  };
  const begin = (name: string): typeof open => {
    const place = placeFor(work.settings, profile, name);
    if (!place) return undefined;
    const { folder, leaf } = place;
    if (onlyMissing && existsSync(join(folder.path, leaf))) return undefined;
    if (!folders.has(folder.path)) makeFolder(folder);
    folders.add(folder.path);
    const temporary = join(folder.path, '.keeper-restore.tmp');
    rmSync(temporary, { force: true });
    const paths = [leaf, `${leaf}.restored-${job}`].map((each) => join(folder.path, each));
    alike = paths.filter((path) => existsSync(path));
    return { fd: openSync(temporary, 'wx', 0o600), temporary, paths };
  };
  try {
    for (const line of lines) {
      const chunk = JSON.parse(line.toString()) as FileChunk;
      const { file, modifiedAt, size, offset } = chunk;
      if (offset === 0) {
        close();
        open = begin(file);
      }
      if (!open) continue;
      const { fd, temporary, paths } = open;
      const bytes = bytesIn(chunk);
      writeFileSync(fd, bytes);
      alike = alike.filter((path) => hasBytes(path, offset, bytes));
      if (offset + bytes.length < size || alike.length > 0) continue;
      futimesSync(fd, modifiedAt / SECOND, modifiedAt / SECOND);
      fsyncSync(fd);
      const free = paths.find((path) => !existsSync(path));
      if (!free) throw new Refusal('other files have their names');
      renameSync(temporary, free);
      tally.files++;
      if (free !== paths[0]) tally.renamed++;
    }
    for (const folder of folders) syncPath(folder);
  } finally {
    close();
  }
}

function makeFolder({ path, obstacle }: TranscriptFolder): void {
  let reason = obstacle();
  // A symlink on the way to it shows only once the folder is there.
  if (!reason && mkdirSync(path, { recursive: true, mode: 0o700 })) reason = obstacle();
  if (reason) throw new Refusal(`their folder was left alone, because ${reason}`);
}
