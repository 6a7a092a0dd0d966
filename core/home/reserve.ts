/** Bytes and inodes held back on the data filesystem, so that a job or a config edit can start with none free. */
import { randomBytes } from 'node:crypto';
import {
  closeSync,
  existsSync,
  fsyncSync,
  lstatSync,
  mkdirSync,
  openSync,
  renameSync,
  rmSync,
  writeFileSync,
} from 'node:fs';
import { dirname, join } from 'node:path';
import { unlessMissing } from '../errors.js';
import { type Disk, readDisk } from '../system/disk.js';
import { MiB } from '../units.js';

/** The most that is held back. */
export const RESERVE_BYTES = 32 * MiB;
/** What a prune needs to start. */
const LEAST_BYTES = 8 * MiB;
/** A prune needs a lock, two files beside the store, and folders and files for the trash. */
const SPARE_INODES = 16;
/** A reserve is built only from this many times its size, so that building it never causes the shortage. */
const ROOM_TO_BUILD = 8;

/** Hermes leaves a folder named `.cache` out of its backups. Release 0.16 does so only for one named `checkpoints`. */
const reservePath = (root: string): string => join(root, 'keeper', '.cache', 'checkpoints', 'reserve');
/** Where release 0.1 left it. */
const formerPath = (root: string): string => join(root, 'keeper', 'reserve');
const sparesOf = (path: string): string[] => Array.from({ length: SPARE_INODES }, (_, n) => `${path}.${n + 1}`);
const sizeOf = (path: string): number => unlessMissing(() => lstatSync(path).size) ?? 0;

function remove(path: string): void {
  for (const each of [path, ...sparesOf(path)]) unlessMissing(() => rmSync(each));
}

/** The size that the reserve should have: 2% of the volume, in whole MiB. */
export function reserveSize({ totalBytes }: Disk): number {
  return Math.min(RESERVE_BYTES, Math.max(LEAST_BYTES, Math.floor(totalBytes / 50 / MiB) * MiB));
}

/** The size that it has. */
export function reserveBytes(root: string): number {
  return sizeOf(reservePath(root)) + sizeOf(formerPath(root));
}

/** Also replaces a reserve of another size, as after the volume was resized. */
export function buildReserve(root: string): void {
  if (existsSync(formerPath(root))) {
    mkdirSync(dirname(reservePath(root)), { recursive: true, mode: 0o700 });
    renameSync(formerPath(root), reservePath(root));
    remove(formerPath(root));
  }
  const disk = readDisk(root);
  const [wanted, held] = [reserveSize(disk), reserveBytes(root)];
  if (disk.totalInodes > 0 && disk.freeInodes < ROOM_TO_BUILD * SPARE_INODES) return;
  if (held !== wanted) {
    if (disk.freeBytes < ROOM_TO_BUILD * wanted) return;
    writeReserve(reservePath(root), wanted);
  }
  for (const path of sparesOf(reservePath(root))) if (!existsSync(path)) closeSync(openSync(path, 'wx', 0o600));
}

function writeReserve(path: string, bytes: number): void {
  mkdirSync(dirname(path), { recursive: true, mode: 0o700 });
  rmSync(path, { force: true });
  const fd = openSync(path, 'wx', 0o600);
  try {
    // Random, because a compressing filesystem stores zeros in no space at all.
    const block = randomBytes(MiB);
    for (let written = 0; written < bytes; written += MiB) writeFileSync(fd, block);
    fsyncSync(fd);
  } finally {
    closeSync(fd);
  }
}

/** Spends the reserve if fewer than `bytes`, or hardly any inodes, are free. Says how many bytes that gave. */
export function spendReserve(root: string, bytes: number): number {
  const { freeBytes, freeInodes, totalInodes } = readDisk(root);
  if (freeBytes >= bytes && (totalInodes === 0 || freeInodes >= SPARE_INODES)) return 0;
  const held = reserveBytes(root);
  for (const path of [reservePath(root), formerPath(root)]) remove(path);
  return held;
}
