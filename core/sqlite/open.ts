import { existsSync, realpathSync, statSync } from 'node:fs';
import { codeOf, isDiskFull } from '../errors.js';
import { filesystemType, isSharedFilesystem, onSharedMount } from '../system/mounts.js';
import { SECOND } from '../units.js';
import { type Db, openDatabase } from './driver.js';
import { findHolders, type Holder, nameHolders } from './holders.js';
import { heldThroughShare, needsRecovery } from './refusals.js';

export type { Db };

const READ_TIMEOUT_MS = 5 * SECOND;
const SETTLE_MS = 200;
/** Enough for one batch. The driver's 16 MB is no quicker, and a job has several connections. */
const CACHE_KIB = 6000;

/** Refuses wherever merely opening the database could do harm. Gives its real path, where the sidecars are. */
export function vet(given: string): string {
  const path = realpathSync(given);
  const type = filesystemType(path);
  if (isSharedFilesystem(type)) throw onSharedMount(path, type);
  const holders = findHolders(path);
  const sharer = holders.find(({ shares }) => shares);
  if (sharer) throw heldThroughShare(path, `${nameHolders([sharer])} has`);
  // SQLite takes an empty file for a new database, and deletes the log beside it.
  if (statSync(path).size === 0) throw needsRecovery(path, 'is empty (0 bytes)');
  const holder = faultyHolder(path, holders);
  if (holder) throw needsRecovery(path, `is not safe to open: ${nameHolders([holder])} ${holder.fault}`);
  return path;
}

/** A healthy process looks faulty for an instant as it opens or closes, so it must be seen twice. */
function faultyHolder(path: string, holders: Holder[]): Holder | undefined {
  const suspects = holders.filter((holder) => holder.fault);
  if (suspects.length === 0) return undefined;
  Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, SETTLE_MS);
  return findHolders(path).find((holder) => holder.fault && suspects.some(({ pid }) => pid === holder.pid));
}

/**
 * Opens and reads once, which is when SQLite takes its locks and finds its log.
 * An `exclusive` connection shuts all others out until it closes, and needs no `-shm`.
 */
export function connect(path: string, mode: 'read' | 'write' | 'exclusive'): Db {
  const db = openDatabase(path, { readonly: mode === 'read', fileMustExist: true, timeout: READ_TIMEOUT_MS });
  try {
    if (mode === 'exclusive') db.pragma('locking_mode = EXCLUSIVE');
    // The temporary folder may be on the full disk too.
    db.pragma('temp_store = MEMORY');
    db.pragma(`cache_size = -${CACHE_KIB}`);
    db.prepare('SELECT 1 FROM sqlite_schema').get();
    return db;
  } catch (error) {
    db.close();
    throw error;
  }
}

/** A connection that changes no row, and works on a full disk and after a crash. */
export function openForReading(path: string): Db {
  try {
    return connect(path, 'read');
  } catch (error) {
    // A full XFS or a read-only folder has no place for a log. With none there, no process has the database open
    // and the file is all there is.
    if (codeOf(error) === 'SQLITE_CANTOPEN' && !existsSync(`${path}-wal`)) {
      return openImmutable(path);
    }
    const hotJournal = codeOf(error) === 'SQLITE_READONLY_ROLLBACK';
    if (!hotJournal && !isDiskFull(error)) throw error;
    // Only a writable connection can undo a killed transaction. And no room for a `-shm` means that no other
    // process has one, so nobody is shut out.
    const db = connect(path, hotJournal ? 'write' : 'exclusive');
    db.pragma('query_only = ON');
    return db;
  }
}

/** Reads a file that nothing writes to. It takes no lock, and makes no `-shm` or `-wal` beside it. */
export function openImmutable(path: string): Db {
  return connect(`file:${encodeURIComponent(path)}?immutable=1`, 'read');
}

export function pathOf(db: Db): string {
  return db.prepare<[], string>("SELECT file FROM pragma_database_list WHERE name = 'main'").pluck().get() as string;
}

export function pragmaNumber(db: Db, name: string): number {
  return db.pragma(name, { simple: true }) as number;
}

/** A table or column name, as SQL. */
export function quote(name: string): string {
  return `"${name.replaceAll('"', '""')}"`;
}

/** SQL: is in a list, which is given as one JSON parameter. */
export const LISTED = 'IN (SELECT value FROM json_each(?))';
