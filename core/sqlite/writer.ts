import { closeSync, fstatSync, openSync, statSync } from 'node:fs';
import { setTimeout as sleep, setImmediate as yieldTurn } from 'node:timers/promises';
import { isDiskFull, Refusal } from '../errors.js';
import { readDisk } from '../system/disk.js';
import { KiB, MiB, SECOND } from '../units.js';
import { connect, type Db, pragmaNumber } from './open.js';
import { isBusy, stuck } from './refusals.js';

const BUSY_TIMEOUT_MS = 100;
/** SQLite's busy handler polls up to 100 ms apart, so the owner would miss a shorter gap. */
const LONGEST_PAUSE_MS = 110;
const SHORTEST_PAUSE_MS = 25;
const HOLD_MS = { shared: 50, alone: 400 };
const LOG_BYTES = 5 * MiB;
const PATIENCE_MS = 30 * SECOND;

export interface Neighbours {
  /** Whether another process may be using the database. Asked before every transaction. */
  mayBeInUse(): boolean;
  /** How long to wait for one turn. */
  patienceMs?: number;
}

/** Writes to a database that another program owns and may be using, in short turns. */
export class Writer {
  readonly db: Db;
  /**
   * Read-only, and closed after `db`. The last connection to close deletes the log if it can write, and an owner
   * that has lost its lock would go on writing to the deleted file.
   */
  readonly reader: Db;
  /** The file itself. Closing any descriptor drops all this process's locks on it, so this one is closed last. */
  readonly fd: number;
  /** What the last transaction cost in time or log, where 1 is as much as one should. */
  load = 0;
  private shared = false;
  private restUntil = 0;
  private dataVersion?: number;

  constructor(
    readonly path: string,
    private readonly neighbours: Neighbours,
  ) {
    this.fd = openSync(path, 'r+');
    try {
      [this.db, this.reader] = connectBoth(path);
    } catch (error) {
      closeSync(this.fd);
      throw error;
    }
    this.db.pragma('foreign_keys = ON');
    this.db.pragma('wal_autocheckpoint = 0');
    this.db.pragma('checkpoint_fullfsync = ON');
  }

  /** There was no room for a `-shm`, so every other process is shut out until this closes. */
  get exclusive(): boolean {
    return this.db === this.reader;
  }

  /** Whether the last transaction had to allow for other processes. */
  get hasCompany(): boolean {
    return this.shared;
  }

  /** How long a transaction should hold the lock. */
  get holdMs(): number {
    return this.shared ? HOLD_MS.shared : HOLD_MS.alone;
  }

  /**
   * Runs `body` under the write lock, on an empty log. The file then holds the whole of the newest state, and no
   * reader is on an older one. It also keeps this commit from restarting the log under the owner's checkpoint,
   * which corrupts the database if the owner's SQLite is older than 3.51.3.
   */
  transaction<T>(body: () => T): Promise<T> {
    // In rollback mode this waits for readers now, not at the commit.
    return this.turn('BEGIN EXCLUSIVE', body, 'COMMIT');
  }

  /** The same for a `body` that only looks, and may open a snapshot on `reader`. */
  inspect<T>(body: () => T): Promise<T> {
    return this.turn('BEGIN IMMEDIATE', body, 'ROLLBACK');
  }

  close(): void {
    if (!this.db.open) return;
    // If this fails, what is in the log is committed all the same, and the owner's next checkpoint takes it.
    try {
      this.briefly(() => this.emptyLog());
    } catch {}
    this.db.close();
    this.reader.close();
    closeSync(this.fd);
  }

  private async turn<T>(begin: string, body: () => T, end: string): Promise<T> {
    const inUse = await this.waitForLock(begin);
    const started = performance.now();
    try {
      this.assertSameFile();
      this.noteCompany(inUse);
      const result = body();
      this.db.exec(end);
      return result;
    } finally {
      if (this.db.inTransaction) this.db.exec('ROLLBACK');
      const heldMs = performance.now() - started;
      const logLimit = Math.max(64 * KiB, Math.min(LOG_BYTES, readDisk(this.path).freeBytes / 4));
      this.load = Math.max(heldMs / this.holdMs, this.logBytes() / logLimit);
      this.restUntil = performance.now() + Math.max(SHORTEST_PAUSE_MS, Math.min(heldMs + 10, LONGEST_PAUSE_MS));
    }
  }

  /** Gives whether another process may be using the database. */
  private async waitForLock(begin: string): Promise<boolean> {
    const patienceMs = this.neighbours.patienceMs ?? PATIENCE_MS;
    const deadline = performance.now() + patienceMs;
    for (;;) {
      const inUse = await this.rest();
      if (this.briefly(() => this.lock(begin))) return inUse;
      if (this.db.inTransaction) this.db.exec('ROLLBACK');
      if (performance.now() > deadline) throw stuck(this.path, patienceMs, this.logBytes());
      this.shared = true;
      this.restUntil = performance.now() + LONGEST_PAUSE_MS;
    }
  }

  /** Leaves the lock to the owner for a moment, if there may be one. Gives whether there may. */
  private async rest(): Promise<boolean> {
    this.copyLog();
    const inUse = this.neighbours.mayBeInUse();
    const restMs = this.restUntil - performance.now();
    await ((inUse || this.shared) && restMs > 0 ? sleep(restMs) : yieldTurn());
    // The owner may have committed meanwhile.
    this.copyLog();
    return inUse;
  }

  /** Copies and syncs without the write lock, which leaves little for the checkpoint that takes it. */
  private copyLog(): void {
    this.briefly(() => Boolean(this.db.pragma('wal_checkpoint(PASSIVE)')));
  }

  private lock(begin: string): boolean {
    if (!this.emptyLog()) return false;
    this.db.exec(begin);
    // The owner may have committed between the checkpoint and the lock.
    return this.logBytes() === 0;
  }

  /** A commit by someone else shows company sooner than a look at the processes does. */
  private noteCompany(inUse: boolean): void {
    const version = pragmaNumber(this.db, 'data_version');
    this.shared = inUse || version !== (this.dataVersion ?? version);
    this.dataVersion = version;
  }

  /** Waiting for one lock means holding another that the owner needs, so it gives up soon, and gives false. */
  private briefly(attempt: () => boolean): boolean {
    const usualMs = pragmaNumber(this.db, 'busy_timeout');
    this.db.pragma(`busy_timeout = ${BUSY_TIMEOUT_MS}`);
    try {
      return attempt();
    } catch (error) {
      if (isBusy(error)) return false;
      throw error;
    } finally {
      this.db.pragma(`busy_timeout = ${usualMs}`);
    }
  }

  /** In rollback mode there is no log, and this does nothing. */
  private emptyLog(): boolean {
    return this.db.pragma('wal_checkpoint(TRUNCATE)', { simple: true }) === 0;
  }

  private logBytes(): number {
    return statSync(`${this.path}-wal`, { throwIfNoEntry: false })?.size ?? 0;
  }

  private assertSameFile(): void {
    if (statSync(this.path, { throwIfNoEntry: false })?.ino === fstatSync(this.fd).ino) return;
    throw new Refusal(`${this.path} was replaced or removed while it was being worked on. Try again.`);
  }
}

function connectBoth(path: string): [Db, Db] {
  let reader: Db | undefined;
  try {
    reader = connect(path, 'read');
    return [connect(path, 'write'), reader];
  } catch (error) {
    reader?.close();
    if (!isDiskFull(error)) throw error;
    const db = connect(path, 'exclusive');
    return [db, db];
  }
}
