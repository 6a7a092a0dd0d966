/** Looking at Hermes's own small folders and files, without changing them. */
import { closeSync, lstatSync, openSync, readdirSync, readSync } from 'node:fs';
import { join } from 'node:path';
import { unlessMissing } from '../errors.js';
import { onDisk } from '../system/tree.js';

export function childrenOf(folder: string): string[] {
  if (!isPresent(folder)) return [];
  return (unlessMissing(() => readdirSync(folder)) ?? []).sort().map((name) => join(folder, name));
}

/** The regular files in a folder whose names match. A symlink is never one of them. */
export function filesIn(folder: string, name: RegExp): string[] {
  return entriesOf(folder, name, 'isFile');
}

export function foldersIn(folder: string): string[] {
  return entriesOf(folder, /^/, 'isDirectory');
}

function entriesOf(folder: string, name: RegExp, is: 'isFile' | 'isDirectory'): string[] {
  return (unlessMissing(() => readdirSync(folder, { withFileTypes: true })) ?? [])
    .filter((entry) => entry[is]() && name.test(entry.name))
    .map((entry) => join(folder, entry.name));
}

/** Most of what is asked about is absent, and an exception costs several times what the call does. */
export function isPresent(path: string): boolean {
  return unlessMissing(() => lstatSync(onDisk(path), { throwIfNoEntry: false })) !== undefined;
}

export function readRange(fd: number, from: number, to: number): Buffer {
  const buffer = Buffer.alloc(Math.max(0, to - from));
  return buffer.subarray(0, readSync(fd, buffer, 0, buffer.length, from));
}

export function peek(path: string, from: number, to: number): Buffer {
  const fd = openSync(onDisk(path), 'r');
  try {
    return readRange(fd, from, to);
  } finally {
    closeSync(fd);
  }
}
