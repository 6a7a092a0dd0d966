import { type StatsFs, statfsSync } from 'node:fs';
import { LONG_BYTES, libc } from './libc.js';

const statvfs = libc('statvfs', ['str', 'void *']);

export interface Disk {
  /** Available to users other than root, as `df` shows it. */
  freeBytes: number;
  totalBytes: number;
  usedBytes: number;
  freeInodes: number;
  /** 0 where the filesystem has no fixed number of them. */
  totalInodes: number;
}

/** Node's own `statfs` lacks `f_frsize`, without which a virtiofs share reads 256 times too large. */
export function readDisk(path: string): Disk {
  if (process.platform === 'darwin') return fromStatfs(statfsSync(path));
  const raw = Buffer.alloc(256);
  try {
    statvfs(path, raw);
  } catch (error) {
    (error as Error).message += ` for ${path}`;
    throw error;
  }
  return decodeStatvfs(raw, LONG_BYTES);
}

/** For macOS, whose `statvfs` cuts its counts to 32 bits. APFS's count of inodes passes that at about 410 GiB free. */
export function fromStatfs({ bsize, blocks, bfree, bavail, files, ffree }: StatsFs): Disk {
  const [totalBytes, usedBytes, freeBytes] = [blocks * bsize, (blocks - bfree) * bsize, bavail * bsize];
  return { totalBytes, usedBytes, freeBytes, totalInodes: files, freeInodes: ffree };
}

/** Two longs (`f_bsize`, `f_frsize`) and then six counts of 8 bytes. */
export function decodeStatvfs(raw: Buffer, longBytes: number): Disk {
  const read = (offset: number, bytes: number): number =>
    bytes === 4 ? raw.readUInt32LE(offset) : Number(raw.readBigUInt64LE(offset));
  const field = (index: number): number => read(2 * longBytes + index * 8, 8);
  const blockBytes = read(longBytes, longBytes);
  return {
    totalBytes: field(0) * blockBytes,
    usedBytes: (field(0) - field(1)) * blockBytes,
    freeBytes: field(2) * blockBytes,
    totalInodes: field(3),
    freeInodes: field(5),
  };
}

/** Starts a measurement. The function it returns gives the rise in free space since then. */
export function measureFreed(path: string): () => number {
  const before = readDisk(path).freeBytes;
  return () => readDisk(path).freeBytes - before;
}
