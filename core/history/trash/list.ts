/** What the trash holds, read from the lists in its files. No row is unzipped, and no store is opened. */
import { basename } from 'node:path';
import { codeOf, isMissing, messageOf } from '../../errors.js';
import type { Profile } from '../../home/profiles.js';
import type { RootSettings } from '../../work.js';
import type { Summary } from '../store/conversations.js';
import { readNote, type TrashFile, unfinishedFiles } from './files.js';
import { damagedFile, type Extent, type Piece, readParts } from './format.js';

/** All that one file holds of one conversation. */
export interface TrashEntry {
  file: TrashFile;
  /** Its first session, which names it in a restore's note. */
  key: string;
  pieces: (Piece & { place: Extent })[];
}

export interface Trashed extends Summary {
  ids: string[];
  /** For `slim` the conversation is still in the store, and the trash has its pictures and tool output. */
  kind: TrashFile['kind'];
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

/** The conversations in a file that `wanted` picks, in the order that they were written. */
export function readEntries(
  file: TrashFile,
  wanted: (piece: Piece, place: Extent) => boolean = () => true,
): { entries: TrashEntry[]; problem?: string } {
  const entries = new Map<string, TrashEntry>();
  const problem = scanFile(file, (piece, place) => {
    if (!wanted(piece, place)) return;
    const key = piece.ids[0] as string;
    const [placed, entry] = [Object.assign(piece, { place }), entries.get(key)];
    // Most have one piece, and an array that is pushed to takes room for 17.
    if (entry) entry.pieces.push(placed);
    else entries.set(key, { file, key, pieces: [placed] });
  });
  return { entries: [...entries.values()], problem };
}

export function describeEntry({ file: { kind, job, trashedAt }, pieces }: TrashEntry): Trashed {
  const { id, ids, title, source, local, lastActiveAt, sessions } = pieces.at(-1) as Piece;
  const bytes = pieces.reduce((sum, piece) => sum + piece.bytes, 0);
  return { id, ids, title, source, local, lastActiveAt, bytes, sessions, job, trashedAt, kind };
}

/** Every session that it has rows or files of. */
export const idsIn = ({ pieces }: TrashEntry): string[] => pieces.at(-1)?.ids ?? [];

/** A copy that was cut short, and the originals of slimmed messages, are only a part of their conversation. */
export const isWhole = ({ file, pieces }: TrashEntry): boolean =>
  file.kind !== 'slim' && pieces.some(({ last }) => last);

export const holdsMessages = ({ pieces }: TrashEntry): boolean =>
  pieces.some(({ newestMessage }) => newestMessage !== undefined);

/** The conversations that may lack messages now, because a prune or a restore is at work on them or was interrupted. */
export function halfDone(settings: RootSettings, profile: Profile): string[] {
  return unfinishedFiles(settings, profile).flatMap((file) => {
    if (file.kind === 'slim') return [];
    if (file.restoring) return [...readNote(file.restoring)];
    if (file.kind === 'ahead' || file.finished) return [];
    let last: Piece | undefined;
    scanFile(file, (piece) => {
      if (!piece.files) last = piece;
    });
    return last?.split ? [last.id] : [];
  });
}
