/**
 * Lists folders for the cleaners, an entry at a time. A name need not be UTF-8: each byte above 127 of such a name
 * becomes a lone surrogate, which no real text holds, so the path still leads to its file.
 */
import { isUtf8 } from 'node:buffer';
import { setImmediate as nextTurn } from 'node:timers/promises';
import { isMissing } from '../errors.js';
import { bytesOf, type Entry, folderReader, type Raw } from './folder.js';

const ENTRIES_PER_TURN = 2048;
const ESCAPED = /([\udc80-\udcff])/u;
const HIGH_BYTES = /[\x80-\xff]/g;

export interface PathEntry {
  path: string;
  name: string;
  entry: Entry;
}

/** A path as `node:fs` must be given it. `String` of that is the path as it can be shown. */
export function onDisk(path: string): string | Buffer {
  if (!ESCAPED.test(path)) return path;
  const pieces = path.split(ESCAPED);
  return Buffer.concat(
    pieces.map((piece, at) => (at % 2 ? Buffer.of(piece.charCodeAt(0) - 0xdc00) : Buffer.from(piece))),
  );
}

export function rawOf(path: string): Raw {
  return /^[ -~]*$/.test(path) ? path : Buffer.from(onDisk(path)).toString('latin1');
}

export function nameOf(raw: string): string {
  if (raw.search(HIGH_BYTES) < 0) return raw;
  if (isUtf8(bytesOf(raw))) return bytesOf(raw).toString();
  return raw.replace(HIGH_BYTES, (byte) => String.fromCharCode(0xdc00 + byte.charCodeAt(0)));
}

/** Those that are `named`, or all. The folder may be missing, or a symlink. An entry that cannot be read is undefined. */
export function* entriesIn(folder: string, named?: RegExp): Generator<PathEntry | undefined> {
  try {
    for (const entry of folderReader()(`${rawOf(folder)}/`, named && ((raw) => !named.test(nameOf(raw))))) {
      const name = entry ? nameOf(entry.name) : '';
      yield entry && { path: `${folder}/${name}`, name, entry };
    }
  } catch (error) {
    if (!isMissing(error)) throw error;
  }
}

let entriesSeen = 0;

/** Call it for each entry, and await what it gives. Now and then that lets a cancellation through. */
export function yieldIfDue(signal?: AbortSignal): Promise<void> | undefined {
  return ++entriesSeen % ENTRIES_PER_TURN === 0 ? nextTurn().then(() => signal?.throwIfAborted()) : undefined;
}
