/** What the trash holds, read from the lists in its files. No row is unzipped, and no store is opened. */
import { basename } from 'node:path';
import { codeOf, isMissing, messageOf } from '../../errors.js';
import type { Profile } from '../../home/profiles.js';
import type { RootSettings } from '../../work.js';
import type { Summary } from '../store/conversations.js';
import {
  filesIn,
  folderFor,
  type Marks,
  marksPath,
  readMarks,
  restoringPath,
  type TrashFile,
  unfinishedFiles,
} from './files.js';
import { damagedFile, type Extent, type Piece, readParts } from './format.js';

/** All that one file holds of one conversation. */
export interface TrashEntry {
  file: TrashFile;
  /** Its first session, which names it in the file's marks. */
  key: string;
  pieces: (Piece & { place: Extent })[];
  /** It was restored, or was never deleted after all. */
  marked: boolean;
  /** What an earlier restore added to its message ids. */
  idOffset: number;
}

export interface Trashed extends Summary {
  ids: string[];
  /** For `slim` the conversation is still in the store, and the trash has its pictures and tool output. */
  kind: 'prune' | 'slim';
  job: string;
  trashedAt: number;
}

/** Shows `visit` each piece of a file. Gives what is wrong with the file, if anything is. */
export function scanFile(file: TrashFile, visit: (piece: Piece, place: Extent) => void): string | undefined {
  let [intact, damaged] = [false, false];
  try {
    for (const part of readParts(file.path)) {
      if (!part) damaged = true;
      else for (const piece of part.pieces) visit(piece, part.place);
      intact ||= part !== undefined;
    }
  } catch (error) {
    if (isMissing(error)) return undefined;
    const code = codeOf(error);
    return code ? `The trash file ${basename(file.path)} cannot be read (${code}).` : messageOf(error);
  }
  // An unfinished file may end in half a part, whose rows were never deleted.
  return file.finished && (damaged || !intact) ? damagedFile(file.path).message : undefined;
}

function marksOf(file: TrashFile): Marks & { problem?: string } {
  try {
    return readMarks(marksPath(file));
  } catch (error) {
    const problem = `The trash file ${basename(marksPath(file))} cannot be read (${codeOf(error)}).`;
    return { keys: new Set(), idOffsets: new Map(), problem };
  }
}

/** The conversations in a file that `wanted` picks, in the order that they were written. */
export function readEntries(
  file: TrashFile,
  wanted: (piece: Piece) => boolean = () => true,
): { entries: TrashEntry[]; problem?: string } {
  const marks = marksOf(file);
  const entries = new Map<string, TrashEntry>();
  const problem = scanFile(file, (piece, place) => {
    if (!wanted(piece)) return;
    const key = piece.ids[0] as string;
    const entry = entries.get(key) ?? {
      file,
      key,
      pieces: [],
      marked: marks.keys.has(key),
      idOffset: marks.idOffsets.get(key) ?? 0,
    };
    entry.pieces.push(Object.assign(piece, { place }));
    entries.set(key, entry);
  });
  return { entries: [...entries.values()], problem: problem ?? marks.problem };
}

function toTrashed({ kind, job, trashedAt }: TrashFile, piece: Piece): Trashed {
  const { id, ids, title, source, local, lastActiveAt, bytes, sessions } = piece;
  const summary = { id, ids, title, source, ...(local && { local }), lastActiveAt, bytes, sessions };
  return { ...summary, job, trashedAt, kind: kind as Trashed['kind'] };
}

export function describeEntry({ file, pieces }: TrashEntry): Trashed {
  return { ...toTrashed(file, pieces.at(-1) as Piece), bytes: pieces.reduce((sum, { bytes }) => sum + bytes, 0) };
}

export function trashFiles(settings: RootSettings, profile: Profile): TrashFile[] {
  return filesIn(folderFor(settings, profile, 'prune'));
}

/** What can be restored, newest job first. A conversation that several jobs took from is there once for each. */
export function listTrash(settings: RootSettings, profile: Profile): { conversations: Trashed[]; problems: string[] } {
  const [conversations, problems]: [Trashed[], string[]] = [[], []];
  for (const file of trashFiles(settings, profile)) {
    const marks = marksOf(file);
    const seen = new Map<string, Trashed>();
    const problem = scanFile(file, (piece) => {
      const key = piece.ids[0] as string;
      const known = seen.get(key);
      if (known) known.bytes += piece.bytes;
      else if (!marks.keys.has(key)) seen.set(key, toTrashed(file, piece));
    });
    for (const conversation of seen.values()) conversations.push(conversation);
    for (const each of [problem, marks.problem]) if (each) problems.push(each);
  }
  return { conversations, problems };
}

/** The conversations that may lack messages now, because a prune or a restore is at work on them or was interrupted. */
export function halfDone(settings: RootSettings, profile: Profile): string[] {
  return unfinishedFiles(settings, profile).flatMap((file) => {
    if (file.kind === 'slim') return [];
    if (file.restoring) return [...readMarks(restoringPath(file)).keys];
    let last: Piece | undefined;
    scanFile(file, (piece) => {
      if (!piece.files) last = piece;
    });
    return last?.split ? [last.id] : [];
  });
}
