import { statSync } from 'node:fs';
import { type Db, pathOf, pragmaNumber } from './open.js';

export interface Size {
  /** The length of the file, as `ls` shows it. */
  fileBytes: number;
  /** What the file and its log take from the disk, as `du` shows it. */
  diskBytes: number;
  /** The log's part of that. */
  logBytes: number;
  /** Pages that hold something. */
  usedBytes: number;
  /** Free pages, whether or not they still take disk. */
  freeBytes: number;
}

function allocated(path: string): number {
  return (statSync(path, { throwIfNoEntry: false })?.blocks ?? 0) * 512;
}

export function sizeOf(db: Db): Size {
  const path = pathOf(db);
  const pageBytes = pragmaNumber(db, 'page_size');
  const freeBytes = pragmaNumber(db, 'freelist_count') * pageBytes;
  const logBytes = allocated(`${path}-wal`);
  return {
    fileBytes: statSync(path).size,
    diskBytes: allocated(path) + logBytes,
    logBytes,
    usedBytes: pragmaNumber(db, 'page_count') * pageBytes - freeBytes,
    freeBytes,
  };
}

/** Disk that is taken but holds nothing: what can come back with no row deleted. */
export function slackBytes(size: Size): number {
  return Math.max(0, Math.min(size.diskBytes, size.fileBytes + size.logBytes) - size.usedBytes);
}
