/** Makes a store whole again after a prune or a restore that was killed, or that stopped in the middle of a conversation. */

import { renameSync, rmSync, truncateSync } from 'node:fs';
import { dirname } from 'node:path';
import { messageOf } from '../../errors.js';
import type { Profile } from '../../home/profiles.js';
import { LISTED } from '../../sqlite/open.js';
import { syncPath } from '../../system/save.js';
import type { Work } from '../../work.js';
import { type Maintenance, maintain } from '../space/maintenance.js';
import { assertUnderstood, hasStore, loadTokenizer, sessionFinder } from '../store/store.js';
import {
  type FileTally,
  findSpills,
  findTranscripts,
  removeTranscripts,
  type TranscriptFile,
} from '../store/transcripts.js';
import { syncStore } from './copy.js';
import { finishedPath, readNote, restoringPath, type TrashFile, unfinishedFiles } from './files.js';
import { damagedFile, type Extent, readLines, readParts } from './format.js';
import { describeEntry, idsIn, readEntries, type TrashEntry } from './list.js';
import { hasMessages } from './messages.js';
import { assertRoom, putBack } from './put-back.js';
import { savedFiles } from './saved-files.js';

export interface Recovery extends FileTally {
  /** The conversations that had lost their older messages, and have them again. */
  putBack: string[];
  /** Those that could not be given them. The copy stays, and the next job tries again. */
  cutShort: string[];
  /** Why not. */
  recoveryProblem?: string;
}

export const noRecovery = (): Recovery => ({ putBack: [], cutShort: [], files: 0, filesFailed: 0, fileBytes: 0 });

/** Adds what it does to `recovery`. The maintenance lock proves that the jobs which wrote these files have ended. */
export async function recover(maintenance: Maintenance, recovery: Recovery): Promise<void> {
  [recovery.cutShort, recovery.recoveryProblem] = [[], undefined];
  for (const file of unfinishedFiles(maintenance.work.settings, maintenance.profile)) {
    try {
      // A kill can leave a name that is not on the disk yet, and what follows relies on it.
      syncPath(dirname(file.path));
      await (file.finished ? finishRestore : recoverFile)(maintenance, file, recovery);
    } catch (error) {
      recovery.recoveryProblem = messageOf(error);
    }
  }
}

/** The same as a job of its own. It opens the store only if there is something to do. */
export async function recoverStore(work: Work, profile: Profile): Promise<Recovery> {
  const recovery = noRecovery();
  if (unfinishedFiles(work.settings, profile).length === 0 || !hasStore(profile)) return recovery;
  await maintain(work, profile, { release: false }, (maintenance) => {
    assertUnderstood(maintenance);
    loadTokenizer(maintenance);
    return recover(maintenance, recovery);
  });
  return recovery;
}

/** Brings back the rest of each conversation that an interrupted restore had begun on. */
async function finishRestore(maintenance: Maintenance, file: TrashFile, recovery: Recovery): Promise<void> {
  const note = restoringPath(maintenance.profile, file);
  const keys = readNote(note);
  const { entries, problem } = readEntries(file, ({ ids }) => keys.has(ids[0] as string));
  // A file that cannot be read now may be read next time. Damage stays.
  if (problem && problem !== damagedFile(file.path).message) throw new Error(problem);
  const { changed, problems } = await putBack(maintenance, file, entries, { restoring: true, onlyBegun: true });
  recovery.putBack.push(...changed.map((entry) => describeEntry(entry).id));
  recovery.recoveryProblem ??= problems[0] ?? problem;
  rmSync(note, { force: true });
}

async function recoverFile(maintenance: Maintenance, file: TrashFile, recovery: Recovery): Promise<void> {
  const length = wholeLength(file);
  // The other kinds take no message out of the store.
  const deletes = file.kind === 'prune' || file.kind === 'undo';
  const { entries, problem } = readEntries(file, (_, { offset }) => deletes && offset < length);
  if (problem) throw new Error(problem);
  const fates = fateReader(maintenance);
  const by = { half: [] as TrashEntry[], untouched: [] as TrashEntry[], removed: [] as TrashEntry[] };
  for (const entry of entries) by[fates(entry)].push(entry);

  const halves = by.half.map(describeEntry);
  recovery.cutShort.push(...halves.map(({ id }) => id));
  if (halves.length > 0) {
    // Their files are nearly always still there.
    const rows = by.half.flatMap(({ pieces }) => pieces.filter(({ files }) => !files));
    assertRoom(maintenance, rows);
    const { changed, problems } = await putBack(maintenance, file, by.half, { restoring: false });
    if (problems[0]) throw new Error(problems[0]);
    recovery.cutShort.splice(-halves.length);
    recovery.putBack.push(...changed.map((entry) => describeEntry(entry).id));
  }

  syncStore(maintenance);
  await removeLeftFiles(maintenance, file, by.removed, recovery);
  // Only now is the file written to, so that a trash which has become read-only still gives a conversation back.
  if (file.kind === 'undo' || length === 0) return rmSync(file.path, { force: true });
  truncateSync(file.path, length);
  // A kill can leave a whole part that is not on the disk yet, and a finished file must have no torn end.
  syncPath(file.path);
  renameSync(file.path, finishedPath(file));
}

/** Up to the end of the last whole part. What follows was never synced, so its rows were never deleted. */
function wholeLength(file: TrashFile): number {
  const places: Extent[] = [];
  for (const part of readParts(file.path)) if (part) places.push(part.place);
  const last = places.findLast((place) => readLines(file.path, place) !== undefined);
  return last ? last.offset + last.length : 0;
}

/** Gives a function that tells, from what the store has now, how far the job got with a conversation. */
function fateReader(maintenance: Maintenance): (entry: TrashEntry) => 'half' | 'untouched' | 'removed' {
  const find = maintenance.db.prepare(`SELECT 1 FROM messages WHERE id = ? AND session_id ${LISTED}`);
  const exists = sessionFinder(maintenance);
  return ({ pieces }) => {
    const { ids, last, newestMessage } = pieces.at(-1) as TrashEntry['pieces'][number];
    // The last piece's rows went in one transaction, so one of them speaks for all.
    const ended = last && (newestMessage === undefined || find.get(newestMessage, JSON.stringify(ids)) === undefined);
    if (ended) return 'removed';
    // One that was emptied before has only its results in the ledger left to lose.
    const isThere = hasMessages(maintenance, ids) || pieces.every((piece) => piece.newestMessage === undefined);
    return pieces.some(({ split }) => split) && isThere && ids.some(exists) ? 'half' : 'untouched';
  };
}

/** A kill between a commit and the removal of its files leaves those behind. */
async function removeLeftFiles(
  maintenance: Maintenance,
  file: TrashFile,
  removed: TrashEntry[],
  tally: FileTally,
): Promise<void> {
  const { work, profile } = maintenance;
  const exists = sessionFinder(maintenance);
  const gone = removed.filter((entry) => !idsIn(entry).some(exists));
  const transcripts = findTranscripts(work.settings, profile, gone.map(idsIn));
  const formerly = removed
    .filter(({ pieces }) => pieces.some(({ spilled }) => spilled))
    .flatMap((entry) => [...savedFiles(entry).keys()].map((name): [string, string] => [name, entry.key]));
  // A job that was cancelled still recovers.
  transcripts.spills = await findSpills(maintenance, { ...work, signal: new AbortController().signal }, formerly);
  for (const entry of removed) {
    let saved: Map<string, number> | undefined;
    // The trash has no copy of a file that could not be read, or that was written after its job began.
    const isSaved = ({ name, stat }: TranscriptFile): boolean => {
      saved ??= savedFiles(entry);
      return saved.get(name) === stat.size && stat.ctimeMs < file.trashedAt;
    };
    removeTranscripts(transcripts, idsIn(entry), tally, exists, (left) => file.kind === 'undo' || isSaved(left));
  }
}
