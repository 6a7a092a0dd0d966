import { randomBytes } from 'node:crypto';
import { closeSync, constants, fsyncSync, openSync, writeFileSync } from 'node:fs';
import { dirname } from 'node:path';
import { codeOf } from '../errors.js';
import { MiB } from '../units.js';
import { measureFreed } from './disk.js';
import { libc } from './libc.js';
import { filesystemType } from './mounts.js';

const fallocate = libc('fallocate', ['int', 'int', 'int64', 'int64']);
const lseek = libc('lseek', ['int', 'int64', 'int'], 'int64');
const PUNCH_HOLE_KEEP_SIZE = 2 | 1;
const SEEK_DATA = 3;
const O_TMPFILE = 0o20000000 | constants.O_DIRECTORY;

/** Gives a range of a file's blocks back to the filesystem. The range then reads as zeros; the length stays. */
export function punchHole(fd: number, offset: number, length: number): void {
  fallocate(fd, PUNCH_HOLE_KEEP_SIZE, offset, length);
}

/** The first offset at or after this one that is not in a hole. */
export function nextData(fd: number, offset: number): number {
  try {
    return lseek(fd, offset, SEEK_DATA);
  } catch (error) {
    if (codeOf(error) === 'ENXIO') return Number.POSITIVE_INFINITY;
    throw error;
  }
}

/** Whether a hole in this file raises free space. On a copy-on-write filesystem it can lower it. */
export function holesFreeSpace(path: string): boolean {
  if (process.platform !== 'linux') return false;
  const type = filesystemType(path);
  return ['ext4', 'xfs', 'tmpfs'].includes(type) || (type === 'overlay' && probe(dirname(path)));
}

/** An overlay hides what lies under it, so try it on a file that has no name. */
function probe(folder: string): boolean {
  let fd: number | undefined;
  try {
    fd = openSync(folder, O_TMPFILE | constants.O_RDWR, 0o600);
    writeFileSync(fd, randomBytes(2 * MiB));
    fsyncSync(fd);
    const freed = measureFreed(folder);
    // The middle only: a filesystem that frees nothing but whole extents must fail.
    punchHole(fd, MiB / 2, MiB);
    fsyncSync(fd);
    return freed() >= MiB / 2;
  } catch {
    return false;
  } finally {
    if (fd !== undefined) closeSync(fd);
  }
}
