import { randomBytes } from 'node:crypto';
import { closeSync, fsyncSync, lstatSync, mkdirSync, openSync, rmSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { unlessMissing } from '../errors.js';
import { readDisk } from '../system/disk.js';
import { MiB } from '../units.js';

/** Room held back on the data filesystem, so that a job or a config edit can start with no byte free. */
export const RESERVE_BYTES = 32 * MiB;
const BUILD_WHEN_FREE_BYTES = 256 * MiB;

function reservePath(root: string): string {
  return join(root, 'keeper', 'reserve');
}

export function reserveBytes(root: string): number {
  return unlessMissing(() => lstatSync(reservePath(root)).size) ?? 0;
}

export function buildReserve(root: string): void {
  if (reserveBytes(root) >= RESERVE_BYTES || readDisk(root).freeBytes < BUILD_WHEN_FREE_BYTES) return;
  const path = reservePath(root);
  mkdirSync(dirname(path), { recursive: true, mode: 0o700 });
  rmSync(path, { force: true });
  const fd = openSync(path, 'wx', 0o600);
  try {
    // Random, because a compressing filesystem stores zeros in no space at all.
    const block = randomBytes(MiB);
    for (let written = 0; written < RESERVE_BYTES; written += MiB) writeFileSync(fd, block);
    fsyncSync(fd);
  } finally {
    closeSync(fd);
  }
}

/** Spends the reserve if fewer than `bytes`, or no inodes, are free. Says how many bytes that gave. */
export function makeRoom(root: string, bytes: number): number {
  const { freeBytes, freeInodes, totalInodes } = readDisk(root);
  const held = freeBytes < bytes || (totalInodes > 0 && freeInodes === 0) ? reserveBytes(root) : 0;
  if (held > 0) rmSync(reservePath(root), { force: true });
  return held;
}
