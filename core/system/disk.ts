import { libc } from './libc.js';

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
  // After two longs (f_bsize, f_frsize) come six counts: 32 bits wide on macOS, 64 on Linux.
  const field = (index: number): number =>
    process.platform === 'darwin' ? raw.readUInt32LE(16 + 4 * index) : Number(raw.readBigUInt64LE(16 + 8 * index));
  const blockBytes = Number(raw.readBigUInt64LE(8));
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
