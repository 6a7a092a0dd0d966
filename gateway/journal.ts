import { appendFileSync, existsSync, mkdirSync, renameSync, rmSync } from 'node:fs';
import { dirname, join } from 'node:path';
import type { Asker, DeliveryProblem, HostStatus, JobRecord, Report } from '../commands/command.js';
import type { Reply } from '../commands/reply.js';
import type { Snapshot } from '../core/advisor/history.js';
import type { WarningState } from '../core/advisor/warning.js';
import { codeOf, messageOf } from '../core/errors.js';
import type { ServiceRecord } from '../core/health/findings.js';
import type { RuleRun } from '../core/rules/due.js';
import { type Db, openDatabase } from '../core/sqlite/driver.js';
import type { Sample } from '../core/work.js';

type Kind = keyof Entries;

/**
 * What hermes-keeper remembers. No method throws: what cannot be written is held in memory, read back from there, and
 * written with the next change that succeeds.
 */
export class Journal {
  /** Why the last write failed, until one succeeds. */
  trouble: string | undefined;
  /** Without a path, nothing outlives the process. */
  private readonly path: string | undefined;
  /** An undefined value is a removal. */
  private readonly unsaved = new Map<Kind, Map<string, unknown>>();

  /** What was last read or written. It stands in while the file is busy, which must never read as empty. */
  private readonly known = new Map<Kind, Map<string, unknown>>();
  /** Kinds that were asked for and have never been read. A value worked out without the stored one must not replace it. */
  private readonly unread = new Set<Kind>();

  constructor(stateDir?: string) {
    this.path = stateDir && join(stateDir, 'journal.db');
  }

  get<K extends Kind>(kind: K, key = ''): Entries[K] | undefined {
    return this.all(kind).get(key);
  }

  all<K extends Kind>(kind: K): Map<string, Entries[K]> {
    const entries = new Map<string, unknown>([...this.saved(kind), ...(this.unsaved.get(kind) ?? [])]);
    return new Map([...entries].filter(([, value]) => value !== undefined)) as Map<string, Entries[K]>;
  }

  /** Says whether it reached the disk. An undefined value removes the entry. */
  put<K extends Kind>(kind: K, key: string, value: Entries[K] | undefined): boolean {
    return this.putAll(kind, [[key, value]]);
  }

  /** For what is checked often and changes seldom: it writes only a change. */
  update<K extends Kind>(kind: K, key: string, value: Entries[K] | undefined): void {
    if (JSON.stringify(this.get(kind, key)) !== JSON.stringify(value)) this.put(kind, key, value);
  }

  putAll<K extends Kind>(kind: K, entries: [key: string, value: Entries[K] | undefined][]): boolean {
    this.unsaved.set(kind, new Map([...(this.unsaved.get(kind) ?? []), ...entries]));
    try {
      this.flush();
      this.trouble = undefined;
      return true;
    } catch (error) {
      this.trouble = messageOf(error);
      this.forgetRemovals(kind);
      return false;
    }
  }

  private flush(): void {
    if (!this.path) throw new Error('it has no file');
    writeJournal(this.path, (db) => {
      const save = db.prepare('INSERT INTO entries VALUES (?, ?, ?) ON CONFLICT DO UPDATE SET value = excluded.value');
      const remove = db.prepare('DELETE FROM entries WHERE kind = ? AND key = ?');
      for (const kind of this.unread) this.learn(kind, rowsOf(db, kind));
      for (const [kind, values] of this.unsaved) {
        for (const [key, value] of values) {
          if (value === undefined) remove.run(kind, key);
          else save.run(kind, key, JSON.stringify(value));
        }
      }
    });
    for (const [kind, values] of this.unsaved) for (const entry of values) this.known.get(kind)?.set(...entry);
    this.unsaved.clear();
  }

  /** An entry that came and went while the disk was full needs no removal, and must not pile up in memory. */
  private forgetRemovals(kind: Kind): void {
    const values = this.unsaved.get(kind);
    for (const [key, value] of values ?? []) if (value === undefined && !this.saved(kind).has(key)) values?.delete(key);
  }

  private saved(kind: Kind): Map<string, unknown> {
    try {
      this.learn(kind, (this.path && readJournal(this.path, (db) => rowsOf(db, kind))) || new Map());
    } catch {
      if (!this.known.has(kind)) this.unread.add(kind);
    }
    return this.known.get(kind) ?? new Map();
  }

  private learn(kind: Kind, rows: Map<string, unknown>): void {
    this.known.set(kind, rows);
    if (this.unread.delete(kind)) for (const key of rows.keys()) this.unsaved.get(kind)?.delete(key);
  }
}

function rowsOf(db: Db, kind: Kind): Map<string, unknown> {
  const rows = db.prepare('SELECT key, value FROM entries WHERE kind = ?').raw().all(kind) as [string, string][];
  return new Map(rows.map(([key, value]) => [key, JSON.parse(value)]));
}

export interface JobEntry extends JobRecord {
  /** Whom to tell if the job dies with its process. */
  asker?: Asker;
  /** Refreshed while the job is active, so that other processes can tell a live job from a dead one. */
  seenAt: number;
}

/** Everything the journal stores, by kind. These shapes are on users' disks: change one only with a migration. */
export interface Entries {
  /** By request id: a receipt that has not been delivered yet. */
  receipt: { at: number; asker: Asker; reply: Reply };
  /** By rule, with its profile if it has one. */
  rule: RuleRun;
  /** By a log's path in the root: when the `logs` rule last cut it, a few times. */
  cuts: number[];
  /** When the period of the next summary began. */
  summary: number;
  /** The last time at which the clock was trusted. */
  clock: number;
  /** By job id. */
  job: JobEntry;
  /** By job id: a request to cancel another process's job. */
  cancel: true;
  /** The same as `rule`, by profile. */
  'auto-prune': RuleRun;
  /** By profile: a snooze that Hermes's file had no room for. */
  snooze: number;
  service: ServiceRecord;
  /** When muted warnings resume. */
  mute: number;
  /** Those of the last alert. */
  problems: DeliveryProblem[];
  /** By subject: what was last announced, so that it is said once. */
  told: string;
  /** By the first profile on the filesystem. */
  samples: Sample[];
  snapshots: Snapshot[];
  /** By audience and filesystem. */
  warning: WarningState;
  /** By name: the fleet's roster. */
  host: HostStatus;
  /** On a worker, by subject: an alert of which no report has come back. */
  attempt: { id: string; gist: string };
  /** On a gateway, by host and subject: the last alert or receipt that it delivered for that host. */
  posted: { attemptId: string; at: number; report: Report };
}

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
function using<T>(path: string, use: (db: Db) => T): T {
  const db = openDatabase(path, { fileMustExist: true, timeout: BUSY_TIMEOUT_MS });
  try {
    return use(db);
  } finally {
    db.close();
  }
}

function formatOf(db: Db): number {
  const version = db.pragma('user_version', { simple: true }) as number;
  if (version > MIGRATIONS.length) throw new Error(`it has format ${version}, from a newer hermes-keeper`);
  return version;
}

/** Creates nothing. */
function readJournal<T>(path: string, read: (db: Db) => T): T | undefined {
  return existsSync(path) ? using(path, (db) => (formatOf(db) > 0 ? read(db) : undefined)) : undefined;
}

function makeStateDir(stateDir: string): void {
  // Not recursive: a data root that has vanished must not come back as an empty folder.
  if (!existsSync(stateDir)) mkdirSync(stateDir, { mode: 0o700 });
}

function writeJournal(path: string, write: (db: Db) => void): void {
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
