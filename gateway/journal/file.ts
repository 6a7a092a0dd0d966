import { appendFileSync, existsSync, mkdirSync, renameSync, rmSync } from 'node:fs';
import { dirname } from 'node:path';
import Database from 'better-sqlite3';
import { codeOf } from '../../core/errors.js';

/** The journal's format version is the number of these that have run. Add to the end; never edit one. */
const MIGRATIONS = [
  `CREATE TABLE entries (
     kind  TEXT NOT NULL,
     key   TEXT NOT NULL,
     value TEXT NOT NULL,
     PRIMARY KEY (kind, key)
   )`,
];

const BUSY_TIMEOUT_MS = 250;

/** Opens for one use, so that a root that is remounted or replaced leaves no stale handle. */
function using<T>(path: string, use: (db: Database.Database) => T): T {
  const db = new Database(path, { fileMustExist: true, timeout: BUSY_TIMEOUT_MS });
  try {
    return use(db);
  } finally {
    db.close();
  }
}

function formatOf(db: Database.Database): number {
  const version = db.pragma('user_version', { simple: true }) as number;
  if (version > MIGRATIONS.length) throw new Error(`it has format ${version}, from a newer hermes-keeper`);
  return version;
}

/** Creates nothing. */
export function readJournal<T>(path: string, read: (db: Database.Database) => T): T | undefined {
  return existsSync(path) ? using(path, (db) => (formatOf(db) > 0 ? read(db) : undefined)) : undefined;
}

function makeStateDir(stateDir: string): void {
  // Not recursive: a data root that has vanished must not come back as an empty folder.
  if (!existsSync(stateDir)) mkdirSync(stateDir, { mode: 0o700 });
}

export function writeJournal(path: string, write: (db: Database.Database) => void): void {
  makeStateDir(dirname(path));
  appendFileSync(path, '', { mode: 0o600 });
  try {
    using(path, (db) => {
      // The rollback journal keeps its blocks between writes, so small ones still succeed with no byte free.
      db.pragma('journal_mode = PERSIST');
      db.pragma('synchronous = NORMAL');
      db.transaction(() => {
        const pending = MIGRATIONS.slice(formatOf(db));
        for (const migration of pending) db.exec(migration);
        if (pending.length > 0) db.pragma(`user_version = ${MIGRATIONS.length}`);
        write(db);
      }).immediate();
    });
  } catch (error) {
    if (/^SQLITE_(CORRUPT|NOTADB)/.test(codeOf(error) ?? '')) setAside(path);
    throw error;
  }
}

/** Keeps one damaged copy, and lets the next write start afresh. */
function setAside(path: string): void {
  renameSync(path, `${path}.damaged`);
  rmSync(`${path}-journal`, { force: true });
}
