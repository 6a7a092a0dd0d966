/**
 * A trash file is gzipped JSON Lines, written in parts. Each part is two gzip members: one line that lists its
 * contents, and then the lines themselves. `zcat` reads them all as one stream.
 *
 *   {"version":1,"pieces":[{"ids":["a1"],"title":"Tax notes",…}]}
 *   {"table":"sessions","row":{"id":"a1",…}}
 *   {"table":"messages","row":{"id":7,"content":"Hello","display_identity":{"hex":"00FF"},…}}
 *   {"file":"a1.jsonl","modifiedAt":1760000000000,"size":9,"offset":0,"text":"…"}      (or "base64")
 *   {"file":"spillover/call_1.txt",…}
 *   {"brotli":"…"}      (more lines, in base64: the policies of the part's conversations)
 *
 * The first member's gzip header has an extra field (RFC 1952, section 2.3.1.1) with the lengths of both members. So
 * a listing skips the rows, a restore reads only the parts that it needs, and damage to one part spoils no other.
 */

import { closeSync, constants, fstatSync, openSync, readSync } from 'node:fs';
import { basename } from 'node:path';
import { promisify } from 'node:util';
import { gunzipSync, gzip, gzipSync, type ZlibOptions } from 'node:zlib';
import { Refusal } from '../../errors.js';
import { KiB, MiB } from '../../units.js';
import type { Summary } from '../store/conversations.js';

/** Version 2 added the ledger's results and spilled tool output. A part that has neither is still written as 1. */
const VERSIONS = [1, 2];
/** Nearly twice as quick as gzip's usual 6, for a copy that is about 4% larger. */
const LEVEL = 4;
/** A gzip header with 12 extra bytes: the field `HK`, which holds 8. */
const MAGIC = Buffer.from('1f8b08040000000000ff0c00484b0800', 'hex');
const HEADER_BYTES = MAGIC.length + 8;
const PLAIN_HEADER_BYTES = 10;

/** From and up to, in a part's lines once they are unzipped. */
export type Range = [number, number];

/** What one part holds of one conversation. `bytes` is about what that takes once it is restored. */
export interface Piece extends Summary {
  ids: string[];
  /** A pruned conversation's pieces count from 0, so that a missing one is noticed. */
  number: number;
  last?: true;
  /** Its messages were deleted in several transactions. */
  split?: true;
  /** It holds files, not rows. */
  files?: true;
  /** Some of those are spilled tool output. */
  spilled?: true;
  lines: Range;
  /** Its system prompts, which other pieces of the part may share. */
  prompts?: Range[];
  newestMessage?: number;
  /** Among its lines are results from the ledger. */
  results?: true;
  /** The keys of its policies, which are in the last line of the part. */
  policies?: string[];
  /** Each child and its parent, where only one of the two is in it. Deleting the parent detaches the child. */
  links?: [string, string][];
  /** See `index-writes.ts`. */
  indexStopsAtNul?: true;
}

/** Where a part's lines are in its file. */
export interface Extent {
  offset: number;
  length: number;
}

export interface ListedPart {
  pieces: Piece[];
  /** Where it begins in its file, with its list. */
  start: number;
  place: Extent;
}

const zipOptions = (lines: Buffer): ZlibOptions => ({ level: LEVEL, chunkSize: Math.max(64 * KiB, lines.length) });

/** A part's lines for `pack`, zipped on another thread. */
export const zipLines = (lines: Buffer): Promise<Buffer> => promisify(gzip)(lines, zipOptions(lines));

export function pack(pieces: Piece[], lines: Buffer, body: Buffer = gzipSync(lines, zipOptions(lines))): Buffer {
  const version = pieces.some(({ results, spilled }) => results || spilled) ? 2 : 1;
  const list = gzipSync(`${JSON.stringify({ version, pieces })}\n`).subarray(PLAIN_HEADER_BYTES);
  const header = Buffer.concat([MAGIC], HEADER_BYTES);
  header.writeUInt32LE(HEADER_BYTES + list.length, MAGIC.length);
  header.writeUInt32LE(body.length, MAGIC.length + 4);
  return Buffer.concat([header, list, body]);
}

export function damagedFile(path: string): Refusal {
  return new Refusal(`The trash file ${basename(path)} is damaged.`);
}

export function readAt(fd: number, offset: number, length: number): Buffer {
  const buffer = Buffer.allocUnsafe(length);
  return buffer.subarray(0, readSync(fd, buffer, 0, length, offset));
}

function open(path: string): number {
  return openSync(path, constants.O_RDONLY | constants.O_NOFOLLOW);
}

/** Each part's list, in order. It gives undefined for a stretch that cannot be read, and goes on after it. */
export function* readParts(path: string): Generator<ListedPart | undefined> {
  const fd = open(path);
  try {
    const { size } = fstatSync(fd);
    for (let offset = 0, previous = -1; offset < size; ) {
      const part = partAt(fd, offset, size);
      if (part && !VERSIONS.includes(part.version)) {
        throw new Refusal(`The trash file ${basename(path)} needs a newer hermes-keeper.`);
      }
      yield part;
      // The damage may be in the length that the part before gave, so the search starts inside that one.
      const next = part ? part.place.offset + part.place.length : findMagic(fd, previous + 1, size);
      previous = part ? offset : next;
      offset = next;
    }
  } finally {
    closeSync(fd);
  }
}

function partAt(fd: number, at: number, size: number): (ListedPart & { version: number }) | undefined {
  const header = readAt(fd, at, HEADER_BYTES);
  if (header.length < HEADER_BYTES || !header.subarray(0, MAGIC.length).equals(MAGIC)) return undefined;
  const [listBytes, length] = [header.readUInt32LE(MAGIC.length), header.readUInt32LE(MAGIC.length + 4)];
  if (at + listBytes + length > size || listBytes > 64 * MiB) return undefined;
  const zipped = readAt(fd, at, listBytes);
  try {
    return { ...JSON.parse(gunzipSync(zipped).toString()), start: at, place: { offset: at + listBytes, length } };
  } catch {
    return undefined;
  }
}

function findMagic(fd: number, from: number, size: number): number {
  for (let offset = from; offset < size; offset += MiB) {
    const found = readAt(fd, offset, MiB + MAGIC.length).indexOf(MAGIC);
    if (found >= 0) return offset + found;
  }
  return size;
}

/** A part's lines, which gzip's checksum proves to be as they were written. Undefined if they are not. */
export function readLines(path: string, { offset, length }: Extent): Buffer | undefined {
  const fd = open(path);
  let zipped: Buffer;
  try {
    zipped = readAt(fd, offset, length);
  } finally {
    closeSync(fd);
  }
  try {
    // Gzip ends with the length of what it holds. In one chunk, the lines need not be copied to be joined.
    const chunkSize = Math.min(zipped.readUInt32LE(zipped.length - 4) + KiB, 128 * MiB);
    return gunzipSync(zipped, { chunkSize });
  } catch {
    return undefined;
  }
}

/** Remembers the last part, because the conversations in it are read one after another. */
export function lineReader(path: string): (place: Extent) => Buffer | undefined {
  let last: { offset: number; lines: Buffer | undefined } | undefined;
  return (place) => {
    if (last?.offset !== place.offset) last = { offset: place.offset, lines: readLines(path, place) };
    return last.lines;
  };
}

export function* eachLine(lines: Buffer, [start, end]: Range): Generator<Buffer> {
  for (let at = start; at < end; ) {
    const stop = lines.indexOf(10, at);
    if (stop < 0) return;
    yield lines.subarray(at, stop);
    at = stop + 1;
  }
}
