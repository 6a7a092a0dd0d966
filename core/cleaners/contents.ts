/** What a backup holds, and whether each file in it can be read back. Nothing is unpacked, so it needs no room. */

import { isUtf8 } from 'node:buffer';
import { execFile } from 'node:child_process';
import { createHash } from 'node:crypto';
import { closeSync, createReadStream, lstatSync, openSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import type { Readable } from 'node:stream';
import { setImmediate as nextTurn } from 'node:timers/promises';
import { codeOf } from '../errors.js';
import { isFile } from '../system/folder.js';
import { onDisk, yieldIfDue } from '../system/tree.js';
import { visitTree } from '../system/walk.js';
import { listZip } from '../system/zip.js';
import { KiB, MiB } from '../units.js';
import { peek, readRange } from './listing.js';
import { headerOf, looksLikeDatabase } from './pages.js';

/** One file of the home, as a backup holds it. */
export interface Member {
  /** Its path in the home. */
  name: string;
  bytes: number;
  /** Reads all of it. It may also throw for one that cannot be read. */
  isSound(): Promise<boolean>;
  /** Its bytes, where they can be had alone. It throws at the end if they fail their checksum. */
  read?(): AsyncIterable<Buffer>;
  /** Where it is a file of its own, which SQLite can open. */
  path?: string;
}

/** Lists one backup. It throws if that could leave a file out. A `quick` listing opens no archive inside it. */
export type MemberLister = (path: string, signal: AbortSignal, quick: boolean) => Promise<Member[]>;

export const isDatabase = (name: string): boolean => name.endsWith('.db');
const never = async (): Promise<boolean> => false;
const MAX_TEXT_BYTES = 16 * MiB;

/** A copy of `state.db` alone. */
export const storeContents: MemberLister = async (path, signal) => [fileMember('state.db', path, signal)];

/** A folder of copies, with a manifest of those that Hermes made and those that it could not. */
export const folderContents: MemberLister = async (folder, signal, quick) => {
  const paths: string[] = [];
  if (!(await visitTree(folder, ({ path, entry }) => isFile(entry) && paths.push(path), { signal }))) {
    throw new Error('part of it is unreadable');
  }
  const [{ files }, leftOut] = [manifestIn(folder), leftOutOf(folder)];
  const members: Member[][] = [];
  for (const path of paths) {
    const member = fileMember(path.slice(folder.length + 1), path, signal);
    const asWritten = !leftOut.includes(member.name) && (files?.[member.name] ?? member.bytes) === member.bytes;
    if (member.name === 'skills.tar.gz' && !quick) members.push(await tarContents(path, signal));
    else members.push([asWritten ? member : { ...member, isSound: never, read: undefined }]);
  }
  return members.flat();
};

/** What Hermes could not copy into a snapshot, or found too large. */
export function leftOutOf(folder: string): unknown[] {
  const { failed_dbs, oversized_skipped } = manifestIn(folder);
  return [failed_dbs ?? [], oversized_skipped ?? []].flat();
}

function manifestIn(folder: string): {
  files?: Record<string, number>;
  failed_dbs?: unknown;
  oversized_skipped?: unknown;
} {
  try {
    return JSON.parse(readFileSync(join(folder, 'manifest.json'), 'utf8')) ?? {};
  } catch {
    // The manifest is a member too, so a backup with a broken one does not stand in for a backup with a good one.
    return {};
  }
}

function fileMember(name: string, path: string, signal: AbortSignal): Member {
  const { size: bytes } = lstatSync(onDisk(path));
  const read = (): Readable => createReadStream(onDisk(path), { signal, highWaterMark: MiB });
  const isSound = async (): Promise<boolean> =>
    (await isWhatItsNameSays(name, bytes, read())) && (!isDatabase(name) || (await hasEveryPage(path, signal)));
  return { name, bytes, isSound, read, path };
}

/** A file may be odd in the home itself, such as a `.db` that is not SQLite's. Then only the same bytes prove a copy. */
export async function areSame(a: Member, b: Member): Promise<boolean> {
  if (!a.read || !b.read || a.bytes !== b.bytes) return false;
  return (await digestOf(a.read())) === (await digestOf(b.read()));
}

async function digestOf(chunks: AsyncIterable<Buffer>): Promise<string> {
  const digest = createHash('sha256');
  for await (const chunk of chunks) digest.update(chunk);
  return digest.digest('hex');
}

/** A power cut or a failing disk leaves a file of the right length that holds zeros or noise. */
async function isWhatItsNameSays(name: string, bytes: number, chunks: AsyncIterable<Buffer>): Promise<boolean> {
  if (isDatabase(name)) return looksLikeDatabase(chunks);
  const isText = /\.(json|ya?ml|env|md)$/.test(name) && bytes <= MAX_TEXT_BYTES;
  const text: Buffer[] = [];
  let blank = bytes > 0;
  for await (const chunk of chunks) {
    blank &&= chunk.every((byte) => byte === 0);
    if (isText) text.push(chunk);
  }
  const whole = Buffer.concat(text);
  if (name.endsWith('.json') && whole.length > 0) JSON.parse(whole.toString().trim());
  return !blank && isUtf8(whole) && !whole.includes(0);
}

/** Has SQLite walk every table and index. Unlike its integrity check, this needs no tokenizer and can be cancelled. */
async function hasEveryPage(path: string, signal: AbortSignal): Promise<boolean> {
  const { openImmutable, pragmaNumber } = await import('../sqlite/open.js');
  // As immutable, so that no `-shm` or `-wal` is made beside it.
  const db = openImmutable(path);
  try {
    let unseen = pragmaNumber(db, 'page_count');
    for (const type of db.prepare<[], string>('SELECT pagetype FROM dbstat').pluck().iterate()) {
      if (type === 'corrupted' || --unseen < 0) return false;
      await yieldIfDue(signal);
    }
    const { freePages = 0, sparePages = 0 } = headerOf(peek(path, 0, KiB)) ?? {};
    return unseen <= freePages + sparePages;
  } finally {
    db.close();
  }
}

/** A line's size, date and name, as GNU tar or BSD tar writes them. */
const TAR_LINE = /(\d+) (?:\d+-\d\d-\d\d \S+|[A-Z][a-z]{2} +\d+ +\S+) (.+)$/;

/** To list it, tar reads it to its checksum. Of a broken one it lists what comes before the break. */
function tarContents(path: string, signal: AbortSignal): Promise<Member[]> {
  const options = { signal, maxBuffer: 64 * MiB, env: { PATH: process.env.PATH, LC_ALL: 'C' } };
  return new Promise((resolve, reject) => {
    execFile('tar', ['-tvzf', path], options, (error, listing, stderr) => {
      // These say that tar could not look, not that the file is broken.
      if (error && (codeOf(error) || error.signal || /cannot (open|exec|read)/i.test(stderr))) return reject(error);
      const members: Member[] = [];
      for (const text of listing.split('\n').filter(Boolean)) {
        const [, bytes, name] = TAR_LINE.exec(text) ?? [];
        if (!name) return reject(new Error("tar's listing is not understood"));
        if (!name.endsWith('/'))
          members.push({ name: `skills/${name}`, bytes: Number(bytes), isSound: async () => !error });
      }
      resolve(members);
    });
  });
}

const ZIP = { entry: 0x04034b50, tooLarge: 0xffffffff };

export const zipContents: MemberLister = async (path, signal) => {
  const listed = await listZip(path, signal).catch((error) => {
    // With its directory missing or broken, nothing can be restored from it.
    if (codeOf(error) || signal.aborted) throw error;
  });
  if (listed)
    return listed.map((file) => ({ ...file, isSound: () => isWhatItsNameSays(file.name, file.bytes, file.read()) }));
  const fd = openSync(path, 'r');
  try {
    return (await startedInZip(fd, signal)).filter(({ name }) => !name.endsWith('/'));
  } finally {
    closeSync(fd);
  }
};

/** The files that a broken zip began to hold. A recovery tool could still get those out. */
async function startedInZip(fd: number, signal: AbortSignal): Promise<Member[]> {
  const members: Member[] = [];
  for (let at = 0; ; ) {
    const header = readRange(fd, at, at + 30);
    if (header.length < 30) return members;
    if (header.readUInt32LE(0) !== ZIP.entry) {
      at = await nextEntry(fd, at, signal);
      continue;
    }
    const [nameBytes, extraBytes] = [header.readUInt16LE(26), header.readUInt16LE(28)];
    const rest = readRange(fd, at + 30, at + 30 + nameBytes + extraBytes);
    const fields = [header.readUInt32LE(22), header.readUInt32LE(18)];
    const [bytes = 0, packedBytes = 0] = widened(fields, rest.subarray(nameBytes));
    members.push({ name: rest.toString('utf8', 0, nameBytes), bytes, isSound: never });
    at += 30 + nameBytes + extraBytes + packedBytes;
  }
}

/** Where the next file seems to start after a damaged stretch, or else the end of the zip. */
async function nextEntry(fd: number, from: number, signal: AbortSignal): Promise<number> {
  const mark = 'PK\x03\x04';
  for (let at = from; ; at += MiB) {
    const chunk = readRange(fd, at, at + MiB + mark.length);
    const found = chunk.indexOf(mark);
    if (found >= 0 || chunk.length <= MiB) return at + (found >= 0 ? found : chunk.length);
    await nextTurn();
    signal.throwIfAborted();
  }
}

/** A number too large for its field is in the zip64 extra field, in the same order. */
function widened(fields: number[], extra: Buffer): number[] {
  let at = 0;
  while (at + 4 <= extra.length && extra.readUInt16LE(at) !== 1) at += 4 + extra.readUInt16LE(at + 2);
  let wide = 0;
  return fields.map((value) => (value === ZIP.tooLarge ? Number(extra.readBigUInt64LE(at + 4 + 8 * wide++)) : value));
}
