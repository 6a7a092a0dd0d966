/** Takes conversations out of a trash file, and leaves every other byte of meaning in it as it was. */
import { closeSync, fstatSync, fsyncSync, futimesSync, openSync, renameSync, rmSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { syncPath } from '../../system/save.js';
import { MiB } from '../../units.js';
import type { TrashFile } from './files.js';
import { type Piece, pack, type Range, readAt, readLines, readParts } from './format.js';

/**
 * It writes a new file beside the old one and renames it, so a kill leaves one or the other. Gives false if the file
 * has damage, which may hide more of those conversations. That stays, since it may hold others too.
 */
export function dropFrom({ path }: TrashFile, isDropped: (piece: Piece) => boolean): boolean {
  const temporary = join(dirname(path), '.rewrite.tmp');
  const from = openSync(path, 'r');
  let to: number | undefined;
  let [copiedTo, isSound, changed] = [0, true, false];
  const write = (bytes: Buffer): void => {
    to ??= openSync(temporary, 'w', 0o600);
    writeFileSync(to, bytes);
  };
  const copyUpTo = (end: number): void => {
    for (; copiedTo < end; copiedTo = Math.min(end, copiedTo + MiB))
      write(readAt(from, copiedTo, Math.min(MiB, end - copiedTo)));
  };
  try {
    for (const part of readParts(path)) {
      isSound &&= part !== undefined;
      if (!part?.pieces.some(isDropped)) continue;
      const kept = part.pieces.filter((piece) => !isDropped(piece));
      const lines = kept.length > 0 ? readLines(path, part.place) : Buffer.of();
      isSound &&= lines !== undefined;
      if (!lines) continue;
      copyUpTo(part.start);
      if (kept.length > 0) write(withOnly(kept, part.pieces, lines));
      [copiedTo, changed] = [part.place.offset + part.place.length, true];
    }
    if (!changed) return isSound;
    const { size, atime, mtime } = fstatSync(from);
    copyUpTo(size);
    if (to === undefined) rmSync(path);
    else {
      // Its time in the trash goes on from where it was.
      futimesSync(to, atime, mtime);
      fsyncSync(to);
      renameSync(temporary, path);
    }
    syncPath(dirname(path));
    return isSound;
  } finally {
    for (const fd of [from, to ?? []].flat()) closeSync(fd);
    rmSync(temporary, { force: true });
  }
}

/** A part with only some of its pieces. */
export function withOnly(kept: Piece[], all: Piece[], lines: Buffer): Buffer {
  const [chunks, moved] = [[] as Buffer[], new Map<string, Range>()];
  let length = 0;
  // Pieces may share a prompt.
  const keep = (range: Range): Range => {
    if (!moved.has(`${range}`)) {
      chunks.push(lines.subarray(...range));
      moved.set(`${range}`, [length, length + range[1] - range[0]]);
      length += range[1] - range[0];
    }
    return moved.get(`${range}`) as Range;
  };
  const pieces = kept.map((piece) => ({ ...piece, prompts: piece.prompts?.map(keep), lines: keep(piece.lines) }));
  // The last line has the policies, which are copies of the config and hold nothing that was said.
  if (kept.some(({ policies }) => policies))
    keep([all.reduce((end, piece) => Math.max(end, piece.lines[1]), 0), lines.length]);
  return pack(pieces, Buffer.concat(chunks));
}
