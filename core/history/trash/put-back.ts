/** Reads conversations out of one file and puts them back: first the rows, then the transcript files. */
import { existsSync, rmSync } from 'node:fs';
import { basename } from 'node:path';
import { codeOf, messageOf, Refusal } from '../../errors.js';
import { LEAST_ROOM_BYTES } from '../../sqlite/refusals.js';
import { sizeOf, slackBytes } from '../../sqlite/size.js';
import { readDisk } from '../../system/disk.js';
import { formatBytes, MiB } from '../../units.js';
import { type LargeMessage, mustWait } from '../space/large-messages.js';
import { type Maintenance, mergeIndexes } from '../space/maintenance.js';
import { hasLegacyIndex } from '../store/schema.js';
import type { Store } from '../store/store.js';
import { syncStore } from './copy.js';
import { addToNote, restoringPath, type TrashFile } from './files.js';
import { damagedFile, eachLine, lineReader, type Piece } from './format.js';
import { type Arrival, Inserter } from './insert.js';
import type { TrashEntry } from './list.js';
import { Placer } from './place.js';
import { largeLine, largeMessage } from './rows.js';
import { writeTranscripts } from './saved-files.js';

export interface PutBack {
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

export async function putBack(
  maintenance: Maintenance,
  file: TrashFile,
  entries: TrashEntry[],
  { restoring, onlyBegun, next = () => true }: Manner,
): Promise<PutBack> {
  const read = lineReader(file.path);
  const [inserter, placer] = [new Inserter(maintenance, restoring), new Placer(maintenance)];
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

  // While this note is there the file stays, and `recover` finishes what a kill leaves half done.
  const note = restoringPath(maintenance.profile, file);
  const isNewNote = restoring && entries.length > 0 && !existsSync(note);
  if (restoring && !onlyBegun && entries.length > 0)
    addToNote(
      note,
      entries.map(({ key }) => key),
    );

  const problems = new Set<string>();
  await placer.skipPast(entries);
  for (const entry of entries) {
    if (!next()) break;
    // All of a conversation is read before any of it is written.
    const flaw =
      flawOf(entry, restoring) ??
      (entry.pieces.every(({ place }) => read(place)) ? undefined : damagedFile(file.path).message);
    if (flaw) {
      damaged.push(entry);
      problems.add(flaw);
      continue;
    }
    const found = placer.examine(entry, linesOf(entry, false));
    if (onlyBegun && !found.begun) continue;
    // Half a conversation is worse than a wait for Hermes, so one that has begun is always finished.
    if (
      restoring &&
      (!found.begun || file.kind === 'slim') &&
      found.hasLarge &&
      mustWait(maintenance, largeIn(entry))
    ) {
      waiting.push(entry);
      continue;
    }
    const { places, moves, unmatched } = await placer.place(entry, found);
    await inserter.move(moves);
    // The counts were zeroed only in the transaction that took the last messages.
    const uncounted =
      !found.begun && entry.pieces.some(({ last, newestMessage }) => last && newestMessage !== undefined);
    const arrival = { entry, uncounted, begun: found.begun, changed: false, unmatched };
    arrivals.push(arrival);
    await inserter.add(arrival, places, linesOf(entry, false));
  }
  await inserter.flush();

  const tally = { files: 0, renamed: 0 };
  for (const arrival of arrivals) {
    try {
      const before = tally.files;
      const onlyMissing = !restoring || (arrival.begun && !arrival.changed && !onlyBegun);
      writeTranscripts(maintenance, file, linesOf(arrival.entry, true), tally, onlyMissing);
      arrival.changed ||= tally.files > before;
    } catch (error) {
      problems.add(`Some transcript files stay in the trash: ${codeOf(error) ?? messageOf(error)}.`);
    }
  }
  // An index may still hold a message's first entries and their delete markers, apart from its new entries. That is the
  // danger which `keepingIndex` describes. An interrupted restore may have stopped just short of this.
  if (arrivals.length > 0 || onlyBegun) await mergeIndexes(maintenance, { cancellable: false });
  syncStore(maintenance);
  if (isNewNote) rmSync(note, { force: true });
  const entriesOf = (wanted: 'changed' | 'unmatched'): TrashEntry[] =>
    arrivals.filter((each) => each[wanted]).map(({ entry }) => entry);
  const [changed, unmatched] = [entriesOf('changed'), entriesOf('unmatched')];
  return { changed, damaged, unmatched, waiting, ...tally, retitled: inserter.retitled, problems: [...problems] };
}

/** Why an entry's list of pieces shows that it cannot be put back, if it does. */
export function flawOf({ file, pieces }: TrashEntry, toItsEnd = true): string | undefined {
  if (file.kind === 'slim') return undefined;
  if (!pieces.every(({ number }, index) => number === index)) return damagedFile(file.path).message;
  if (!toItsEnd || pieces.at(-1)?.last) return undefined;
  return `The trash file ${basename(file.path)} has only the beginning of a conversation. "sessions show" reads that.`;
}
