/** Writes a job's trash file. No row changes until its copy is on the disk. */

import { isUtf8 } from 'node:buffer';
import { createHash, randomBytes } from 'node:crypto';
import {
  closeSync,
  constants,
  existsSync,
  fdatasyncSync,
  fsyncSync,
  ftruncateSync,
  openSync,
  readSync,
  renameSync,
  unlinkSync,
  writeFileSync,
} from 'node:fs';
import { dirname } from 'node:path';
import { setImmediate as yieldTurn } from 'node:timers/promises';
import { gzipSync } from 'node:zlib';
import { codeOf, isDiskFull, Refusal } from '../../errors.js';
import { pragmaNumber } from '../../sqlite/open.js';
import { readDisk } from '../../system/disk.js';
import { freeCopiesOf } from '../../system/garbage.js';
import { sharesFilesystem } from '../../system/mounts.js';
import { syncPath } from '../../system/save.js';
import { KiB, MiB } from '../../units.js';
import type { Maintenance } from '../space/maintenance.js';
import { idsOf } from '../store/conversations.js';
import { filesOf, hasFiles, type TranscriptFile, type Transcripts } from '../store/transcripts.js';
import { type CopyKind, finishedPath, JOB_ID, newFile, type TrashFile, undoFolder } from './files.js';
import { folderForCopies, makeFolder, nearestFolder, trashFolder } from './folders.js';
import { type Piece, pack, zipLines } from './format.js';
import { emptyPiece, type Part, partReader, policyAdder, type Share } from './rows.js';

/** A copy never takes the last of a disk, which the delete that follows needs for its log. */
export const SPARE_BYTES = 2 * MiB;
const FILE_CHUNK_BYTES = 512 * KiB;
const SAMPLE_BYTES = 32 * KiB;
const FILE_PART_BYTES = 2 * MiB;
const ROW_PART_BYTES = MiB;
const ZIPPED_AT_ONCE = 2;
/** More than any batch has, but for the one that is a whole plan. */
const LONG_COPY_PARTS = 16;
/** A file's change time comes from a coarser clock than ours. */
const CLOCK_STEP_MS = 20;

export class NoRoomForCopy extends Refusal {}

/** Thrown under the write lock when what was read before it no longer holds. The transaction is undone. */
export class Outdated extends Error {}

/** What a job has put in the trash. */
export interface Copy {
  job: string;
  bytes: number;
  /** How much of that is on the store's own filesystem. */
  besideStoreBytes: number;
}

/** Makes every commit so far survive a power cut. SQLite itself syncs its log only at a checkpoint. */
export function syncStore({ writer }: Maintenance): void {
  syncPath(`${writer.path}-wal`);
  if (writer.db.open) fsyncSync(writer.fd);
  syncPath(dirname(writer.path));
}

/** What is remembered of the rows that were copied, and the store's `data_version` at that moment. */
interface Copied {
  version: number;
  digests: string[];
  /** The size of the largest part. */
  bytes: number;
}

interface OpenFile {
  file: TrashFile;
  fd: number;
  besideStore: boolean;
}

export class Copier {
  private readonly job: string;
  private readonly read: (shares: Share[]) => Part;
  private readonly addPolicies?: (part: Part) => Part;
  private open?: OpenFile;
  private length = 0;
  private total = { bytes: 0, besideStoreBytes: 0 };
  /** How many pieces each conversation has so far, while more are to come. */
  private counts = new Map<string, number>();
  /** When each file of the latest conversations was copied, by its name. */
  private copiedAt = new Map<string, number>();

  /** With `transcripts`, a conversation's files are copied too, or listed if the copy is temporary. */
  constructor(
    private readonly maintenance: Maintenance,
    private readonly kind: CopyKind,
    private readonly transcripts?: Transcripts,
  ) {
    const given = 'jobId' in maintenance.work ? String(maintenance.work.jobId) : '';
    this.job = JOB_ID.test(given) ? given : randomBytes(4).toString('hex');
    this.read = partReader(maintenance);
    if (kind === 'prune' || kind === 'ahead') this.addPolicies = policyAdder(maintenance);
  }

  /**
   * Copies and syncs some rows, which is slow and so is done without the write lock. Then it takes the lock and runs
   * `write`, if there is one. It throws `Outdated` if the rows are no longer as they were copied. When it throws,
   * the copy is taken back, unless the transaction may have been committed.
   */
  async change(shares: Share[], write?: () => void): Promise<void> {
    const { db, writer } = this.maintenance;
    if (this.counts.size === 0) this.copiedAt.clear();
    const [start, counts, copiedAt] = [this.length, new Map(this.counts), new Map(this.copiedAt)];
    let isCommitting = false;
    try {
      // A conversation that goes in one transaction is never half deleted, so it needs no temporary copy.
      const copied =
        this.kind !== 'undo' || shares.some(({ split }) => split) ? await this.copy(shares) : this.list(shares);
      // Until its callback has returned, zlib holds on to what it zipped.
      await yieldTurn();
      freeCopiesOf(copied?.bytes ?? 0);
      if (!write) return;
      await writer.transaction(() => {
        if (copied && pragmaNumber(db, 'data_version') !== copied.version) {
          const parts = inParts(shares);
          if (parts.some((part, at) => digestOf(this.read(part)) !== copied.digests[at])) throw new Outdated();
          freeCopiesOf(copied.bytes);
        }
        write();
        isCommitting = true;
      });
    } catch (error) {
      if (!isCommitting || codeOf(error) === 'SQLITE_FULL') {
        this.cut(start);
        [this.counts, this.copiedAt] = [counts, copiedAt];
      }
      throw error;
    }
  }

  /** What this job has put in the trash so far. */
  get bytes(): number {
    return this.total.bytes + (this.kind === 'undo' ? 0 : this.length);
  }

  /** What this job's copies take now on the store's own filesystem. */
  get besideStoreBytes(): number {
    return this.total.besideStoreBytes + (this.open?.besideStore ? this.length : 0);
  }

  /** What is free for more copies. */
  get roomBytes(): number {
    const { work, profile } = this.maintenance;
    const folder = this.kind === 'undo' ? profile.home : nearestFolder(trashFolder(work.settings));
    return readDisk(folder).freeBytes - SPARE_BYTES;
  }

  /** Whether this file may go: it was copied as it is now, in the last `change`, or no copy is to be kept. */
  covers({ name, stat }: TranscriptFile): boolean {
    return this.kind === 'undo' || stat.ctimeMs < (this.copiedAt.get(name) ?? 0) - CLOCK_STEP_MS;
  }

  /** Empties a temporary copy. Call it when no conversation is half done. */
  dropTemporary(): void {
    if (this.kind !== 'undo' || this.length === 0) return;
    syncStore(this.maintenance);
    this.cut(0);
  }

  /** Ends the file, and leaves it to `recover`. A later `change` starts another. */
  abandon(): void {
    if (!this.open) return;
    const { file, fd } = this.open;
    closeSync(fd);
    if (this.kind !== 'undo') this.total = { bytes: this.bytes, besideStoreBytes: this.besideStoreBytes };
    if (this.length === 0) unlinkSync(file.path);
    [this.open, this.length] = [undefined, 0];
    this.counts.clear();
  }

  /** Ends the file when no conversation is half done. Undefined if the job has put nothing in the trash. */
  finish(): Copy | undefined {
    this.dropTemporary();
    const file = this.length > 0 ? this.open?.file : undefined;
    this.abandon();
    if (file) {
      syncStore(this.maintenance);
      renameSync(file.path, finishedPath(file));
    }
    return this.total.bytes > 0 ? { job: this.job, ...this.total } : undefined;
  }

  /** Lists the conversations that have files, without their rows, so that after a kill those files can be found. */
  private list(shares: Share[]): undefined {
    const { transcripts, length } = this;
    const pieces = shares
      .filter(({ conversation }) => transcripts && hasFiles(transcripts, idsOf(conversation)))
      .map(({ conversation }): Piece => ({ ...emptyPiece(conversation), last: true }));
    if (pieces.length === 0) return;
    try {
      this.append({ pieces, lines: Buffer.of() });
      this.sync();
    } catch {
      // Files left behind are a smaller harm than a prune that a full disk stops.
      this.cut(length);
    }
  }

  /**
   * Each part is zipped on another thread while the next is read. Only a digest of its rows is kept, so that neither a
   * whole store nor a huge message stays in memory while it is changed.
   */
  private async copy(shares: Share[]): Promise<Copied> {
    const { db, work } = this.maintenance;
    const copied: Copied = { version: pragmaNumber(db, 'data_version'), digests: [], bytes: 0 };
    this.copyFiles(shares.filter(({ withSessions }) => withSessions));
    const zipping: [Part, Promise<Buffer>][] = [];
    const appendOldest = async (): Promise<void> => {
      for (const [part, body] of zipping.splice(0, 1)) this.append(part, await body);
    };
    const parts = inParts(shares);
    for (const [done, some] of parts.entries()) {
      const rows = db.transaction(() => this.read(some))();
      const part = this.addPolicies?.(rows) ?? rows;
      zipping.push([part, zipLines(part.lines)]);
      copied.digests.push(digestOf(rows));
      copied.bytes = Math.max(copied.bytes, rows.lines.length);
      if (zipping.length > ZIPPED_AT_ONCE) await appendOldest();
      if (parts.length > LONG_COPY_PARTS) work.progress({ step: 'Copying to the trash', done, total: parts.length });
    }
    while (zipping.length > 0) await appendOldest();
    this.sync();
    return copied;
  }

  /**
   * Transcripts are copied with a conversation's last rows, and spilled files with its first: once no message names such
   * a file, Hermes may delete it.
   */
  private copyFiles(shares: Share[]): void {
    if (!this.transcripts || this.kind === 'undo') return;
    const [now, unreadable] = [Date.now(), new Set<string>()];
    let [pieces, chunks, length]: [Piece[], Buffer[], number] = [[], [], 0];
    const flush = (): void => {
      if (length > 0) this.append({ pieces, lines: Buffer.concat(chunks) });
      [pieces, chunks, length] = [[], [], 0];
    };
    for (const { conversation, split, more } of shares) {
      let piece: Piece | undefined;
      for (const file of filesOf(this.transcripts, idsOf(conversation))) {
        if (more ? !file.spilled : split && this.covers(file)) continue;
        this.copiedAt.set(file.name, now);
        for (const line of fileLines(file, unreadable)) {
          if (!piece || piece !== pieces.at(-1)) {
            piece = { ...emptyPiece(conversation), files: true, lines: [length, length] };
            pieces.push(piece);
          }
          if (file.spilled) piece.spilled = true;
          chunks.push(line);
          length += line.length;
          piece.lines[1] = length;
          piece.bytes += line.length;
          if (length >= FILE_PART_BYTES) flush();
        }
      }
    }
    flush();
    for (const name of unreadable) this.copiedAt.delete(name);
  }

  private append({ pieces, lines }: Part, body?: Buffer): void {
    for (const piece of pieces) {
      const key = piece.ids[0] as string;
      piece.number = this.counts.get(key) ?? 0;
      if (piece.last) this.counts.delete(key);
      else this.counts.set(key, piece.number + 1);
    }
    const packed = pack(pieces, lines, body);
    this.explaining(() => {
      this.open ??= this.create();
      const { file, fd } = this.open;
      if (readDisk(dirname(file.path)).freeBytes - packed.length < SPARE_BYTES) throw this.noRoom();
      writeFileSync(fd, packed);
    });
    this.length += packed.length;
  }

  private create(): OpenFile {
    const { work, profile } = this.maintenance;
    const folder = this.kind === 'undo' ? undoFolder(profile) : folderForCopies(work.settings, profile);
    makeFolder(folder);
    let file = newFile(folder, this.kind, this.job, work.now());
    while (existsSync(file.path) || existsSync(finishedPath(file))) {
      file = newFile(folder, this.kind, this.job, file.trashedAt + 1);
    }
    const fd = openSync(file.path, 'ax', 0o600);
    syncPath(folder);
    return { file, fd, besideStore: sharesFilesystem(this.maintenance.path, folder) };
  }

  private sync(): void {
    this.explaining(() => this.open && fdatasyncSync(this.open.fd));
  }

  private cut(length: number): void {
    if (this.open) ftruncateSync(this.open.fd, length);
    this.length = length;
  }

  private noRoom(): Refusal {
    return new NoRoomForCopy(
      this.kind === 'undo'
        ? 'There is no room for the temporary copy that guards a large conversation while it is deleted.'
        : 'There is no room for the copy in the trash.',
    );
  }

  private explaining(write: () => void): void {
    try {
      write();
    } catch (error) {
      const code = codeOf(error);
      if (isDiskFull(error)) throw this.noRoom();
      if (!code) throw error;
      const folder = this.kind === 'undo' ? 'keeper/undo' : "the trash's folder";
      throw new Refusal(`Cannot write a copy in ${folder} (${code}).`);
    }
  }
}

function inParts(shares: Share[]): Share[][] {
  const parts: Share[][] = [];
  let bytes = Number.POSITIVE_INFINITY;
  for (const share of shares) {
    if (bytes >= ROW_PART_BYTES) {
      parts.push([]);
      bytes = 0;
    }
    parts.at(-1)?.push(share);
    bytes += share.bytes ?? 0;
  }
  return parts;
}

const digestOf = ({ lines }: Part): string => createHash('sha256').update(lines).digest('hex');

/** About what a file takes in the trash, going by how well its beginning compresses. */
export function copyBytesOf(file: TranscriptFile): number {
  const [sample] = fileLines(file, new Set(), SAMPLE_BYTES);
  return sample ? Math.round(gzipSync(sample).length * Math.max(1, file.stat.size / SAMPLE_BYTES)) : 0;
}

/** A file as lines, a chunk to each. One that cannot be read to its end is added to `unreadable`. */
function* fileLines(
  { name, path, stat }: TranscriptFile,
  unreadable: Set<string>,
  chunkBytes = FILE_CHUNK_BYTES,
): Generator<Buffer> {
  let fd: number | undefined;
  try {
    fd = openSync(path, constants.O_RDONLY | constants.O_NOFOLLOW | constants.O_NONBLOCK);
    const buffer = Buffer.allocUnsafe(Math.min(stat.size, chunkBytes));
    let offset = 0;
    do {
      let chunk = buffer.subarray(0, readSync(fd, buffer, 0, Math.min(buffer.length, stat.size - offset), offset));
      if (chunk.length === 0 && stat.size > 0) throw new Error('The file got shorter');
      // A chunk may end inside a character, which is at most 4 bytes long.
      const text = [0, 1, 2, 3].map((less) => chunk.subarray(0, Math.max(1, chunk.length - less))).find(isUtf8);
      chunk = text ?? chunk;
      const content = text ? { text: text.toString() } : { base64: chunk.toString('base64') };
      yield Buffer.from(
        `${JSON.stringify({ file: name, modifiedAt: stat.mtimeMs, size: stat.size, offset, ...content })}\n`,
      );
      offset += chunk.length;
    } while (offset < stat.size);
  } catch {
    unreadable.add(name);
  } finally {
    if (fd !== undefined) closeSync(fd);
  }
}
