import { statSync } from 'node:fs';
import { dirname } from 'node:path';
import { codeOf, isDiskFull, messageOf, Refusal } from '../errors.js';
import { readDisk } from '../system/disk.js';
import { formatBytes, formatDuration, MiB } from '../units.js';
import { findHolders, nameHolders } from './holders.js';

/** Enough for one batch's log, and for the pages that it writes back. */
export const WORKING_ROOM_BYTES = 8 * MiB;
/** With less, even the smallest batches can leave a log that there is no room to copy, and the disk fuller than before. */
export const LEAST_ROOM_BYTES = 4 * MiB;

/** The log, its index, the maintenance lock and one temporary file. */
const WORKING_INODES = 4;

export function needsRecovery(path: string, problem: string): Refusal {
  return new Refusal(
    `${path} ${problem}. Cleaning up will not fix that: follow the session storage recovery guide in Hermes's docs.`,
  );
}

export function damaged(path: string, detail: string): Refusal {
  return needsRecovery(path, `is damaged (${detail})`);
}

/** `who` ends in its verb: `bindfs (pid 7) has`. Docker Desktop keeps a file open after its container has stopped. */
export function heldThroughShare(path: string, who: string): Refusal {
  return new Refusal(
    `${who} Hermes's files open for a virtual machine or a shared folder. Locks do not cross that, so opening ${path} ` +
      'here could corrupt it. Stop Hermes on the other side. If the files stay open, quit that program too.',
  );
}

function lacksInodes(path: string): boolean {
  const { freeInodes, totalInodes } = readDisk(dirname(path));
  return totalInodes > 0 && freeInodes < WORKING_INODES;
}

export function noRoom(path: string): Refusal {
  if (lacksInodes(path)) {
    return new Refusal(
      `The disk has run out of inodes, so the files needed to work on ${path} cannot be made. ` +
        'Remove a few files of any size, then try again. The reclaim and pm gc commands need no inode.',
    );
  }
  const { freeBytes } = readDisk(dirname(path));
  // The log has to be copied into the file first. Most of its pages usually replace pages that are there already.
  const logBytes = statSync(`${path}-wal`, { throwIfNoEntry: false })?.size ?? 0;
  const shortfall = formatBytes(Math.max(WORKING_ROOM_BYTES - freeBytes, MiB));
  const forLog = logBytes >= MiB ? `, and up to ${formatBytes(logBytes)} for its write-ahead log` : '';
  return new Refusal(
    `The disk is too full to work on ${path}: ${formatBytes(freeBytes)} is free. ` +
      `Free about ${shortfall} more${forLog}, then try again. The reclaim and pm gc commands need no room.`,
  );
}

export function stuck(path: string, waitedMs: number, logBytes: number): Refusal {
  const holders = findHolders(path);
  const busy = holders.filter((holder) => holder.busy);
  const who = nameHolders(busy.length > 0 ? busy : holders) || 'A process that cannot be seen from here';
  const log = logBytes > 0 ? `, which pins its ${formatBytes(logBytes)} log` : '';
  return new Refusal(
    `${who} kept a transaction open on ${path} for ${formatDuration(waitedMs)}${log}. ` +
      'Let it finish or restart it, then try again.',
  );
}

export function isBusy(error: unknown): boolean {
  return /^SQLITE_(BUSY|PROTOCOL)/.test(codeOf(error) ?? '');
}

/** Puts the failures that a user can do something about into words. Any other error comes back as it is. */
export function explain(error: unknown, path: string): unknown {
  const code = codeOf(error) ?? '';
  if (isDiskFull(error)) return noRoom(path);
  if (/^SQLITE_(CORRUPT|NOTADB)/.test(code)) return damaged(path, messageOf(error));
  if (isBusy(error)) return new Refusal(`Another process is keeping ${path} locked. Try again in a minute.`);
  if (/^(SQLITE_(CANTOPEN|READONLY|PERM)|EROFS|EACCES|EPERM)/.test(code)) {
    if (readDisk(dirname(path)).freeBytes < MiB || lacksInodes(path)) return noRoom(path);
    return new Refusal(`Cannot open ${path}. SQLite needs it and its folder to be writable by this user.`);
  }
  return error;
}
