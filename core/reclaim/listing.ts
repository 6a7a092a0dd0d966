/** Looking at files without changing them. */
import { closeSync, lstatSync, openSync, readdirSync, readSync } from 'node:fs';
import { basename, join } from 'node:path';
import { unlessMissing } from '../errors.js';

/** The time stamp in a name that Hermes made, with any counter or digest after it. It starts with a digit. */
export const STAMP = String.raw`\d[\da-fTZ_:-]*`;

const byNumbers = new Intl.Collator('en', { numeric: true }).compare;

/** By date and time however they are punctuated, since a series can span Hermes versions; then by counter. */
export function oldestFirst(stamped: string[]): string[] {
  const moment = (path: string): string => basename(path).replace(/\D/g, '').slice(0, 'YYYYMMDDhhmmss'.length);
  return stamped.toSorted((a, b) => moment(a).localeCompare(moment(b), 'en') || byNumbers(a, b));
}

export function childrenOf(folder: string): string[] {
  if (!isPresent(folder)) return [];
  return (unlessMissing(() => readdirSync(folder)) ?? []).sort().map((name) => join(folder, name));
}

/** The regular files in a folder whose names match. A symlink is never one of them. */
export function filesIn(folder: string, name: RegExp): string[] {
  return entriesOf(folder, name, 'isFile');
}

export function foldersIn(folder: string, name = /^/): string[] {
  return entriesOf(folder, name, 'isDirectory');
}

/** A subfolder that cannot be read is passed by, so that it does not shield a runaway beside it. */
export function filesUnder(folder: string, name: RegExp): string[] {
  const deeper = foldersIn(folder).flatMap((inner) => {
    try {
      return filesUnder(inner, name);
    } catch {
      return [];
    }
  });
  return [...filesIn(folder, name), ...deeper];
}

function entriesOf(folder: string, name: RegExp, is: 'isFile' | 'isDirectory'): string[] {
  return (unlessMissing(() => readdirSync(folder, { withFileTypes: true })) ?? [])
    .filter((entry) => entry[is]() && name.test(entry.name))
    .map((entry) => join(folder, entry.name));
}

/** Most of what is asked about is absent, and an exception costs several times what the call does. */
export function isPresent(path: string): boolean {
  return unlessMissing(() => lstatSync(path, { throwIfNoEntry: false })) !== undefined;
}

export function readRange(fd: number, from: number, to: number): Buffer {
  const buffer = Buffer.alloc(Math.max(0, to - from));
  return buffer.subarray(0, readSync(fd, buffer, 0, buffer.length, from));
}

export function peek(path: string, from: number, to: number): Buffer {
  const fd = openSync(path, 'r');
  try {
    return readRange(fd, from, to);
  } finally {
    closeSync(fd);
  }
}
