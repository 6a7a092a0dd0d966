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
  const raw = Buffer.alloc(256);
  try {
    statvfs(path, raw);
  } catch (error) {
    (error as Error).message += ` for ${path}`;
    throw error;
  }
  return decodeStatvfs(raw, LONG_BYTES, process.platform === 'darwin' ? 4 : 8);
}

/** Two longs (`f_bsize`, `f_frsize`) and then six counts, which are 4 bytes wide on macOS and 8 on Linux. */
export function decodeStatvfs(raw: Buffer, longBytes: number, countBytes: number): Disk {
  const read = (offset: number, bytes: number): number =>
    bytes === 4 ? raw.readUInt32LE(offset) : Number(raw.readBigUInt64LE(offset));
  const field = (index: number): number => read(2 * longBytes + index * countBytes, countBytes);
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
