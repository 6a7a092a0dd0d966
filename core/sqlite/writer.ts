import { closeSync, fstatSync, openSync, statSync } from 'node:fs';
import { setTimeout as sleep, setImmediate as yieldTurn } from 'node:timers/promises';
import { isDiskFull, Refusal } from '../errors.js';
import { readDisk } from '../system/disk.js';
import { formatBytes, formatDuration, KiB, MiB, SECOND } from '../units.js';
import { findHolders, nameHolders } from './holders.js';
import { connect, type Db, pragmaNumber } from './open.js';
import { isBusy } from './refusals.js';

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
    this.db.pragma(`busy_timeout = ${BUSY_TIMEOUT_MS}`);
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
   *
   * The two kinds of lock differ only in rollback mode, where IMMEDIATE lets readers in and so cannot commit a change.
   */
  async transaction<T>(body: () => T, lock: 'EXCLUSIVE' | 'IMMEDIATE' = 'EXCLUSIVE'): Promise<T> {
    await this.takeTurn(lock);
    const started = performance.now();
    try {
      this.assertSameFile();
      const result = body();
      this.db.exec('COMMIT');
      return result;
    } finally {
      if (this.db.inTransaction) this.db.exec('ROLLBACK');
      const heldMs = performance.now() - started;
      const logLimit = Math.max(64 * KiB, Math.min(LOG_BYTES, readDisk(this.path).freeBytes / 4));
      this.load = Math.max(heldMs / this.holdMs, this.logBytes() / logLimit);
      this.restUntil = performance.now() + Math.max(SHORTEST_PAUSE_MS, Math.min(heldMs + 10, LONGEST_PAUSE_MS));
    }
  }

  close(): void {
    if (!this.db.open) return;
    try {
      this.emptyLog();
    } catch {
      // What is in the log is committed, and the owner's next checkpoint takes it.
    }
    this.db.close();
    this.reader.close();
    closeSync(this.fd);
  }

  private async takeTurn(lock: string): Promise<void> {
    const patienceMs = this.neighbours.patienceMs ?? PATIENCE_MS;
    const deadline = performance.now() + patienceMs;
    while (!(await this.tryTurn(lock))) {
      if (performance.now() > deadline) throw this.stuck(patienceMs);
      this.shared = true;
      this.restUntil = performance.now() + LONGEST_PAUSE_MS;
    }
  }

  private async tryTurn(lock: string): Promise<boolean> {
    try {
      // This does the copying and syncing without the write lock, and leaves little for the checkpoint that takes it.
      this.db.pragma('wal_checkpoint(PASSIVE)');
      const inUse = this.neighbours.mayBeInUse();
      const restMs = this.restUntil - performance.now();
      await ((inUse || this.shared) && restMs > 0 ? sleep(restMs) : yieldTurn());
      if (!this.emptyLog()) return false;
      this.db.exec(`BEGIN ${lock}`);
      const [before, now] = [this.dataVersion, pragmaNumber(this.db, 'data_version')];
      this.dataVersion = now;
      this.shared = inUse || (before !== undefined && before !== now);
      // The owner may have committed between the checkpoint and the lock.
      if (this.logBytes() === 0) return true;
    } catch (error) {
      if (!isBusy(error)) throw error;
    }
    if (this.db.inTransaction) this.db.exec('ROLLBACK');
    return false;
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

  private stuck(waitedMs: number): Refusal {
    const holders = findHolders(this.path);
    const busy = holders.filter((holder) => holder.busy);
    const who = nameHolders(busy.length > 0 ? busy : holders) || 'A process that cannot be seen from here';
    const log = this.logBytes() > 0 ? `, which pins its ${formatBytes(this.logBytes())} log` : '';
    return new Refusal(
      `${who} kept a transaction open on ${this.path} for ${formatDuration(waitedMs)}${log}. ` +
        'Let it finish or restart it, then try again.',
    );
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
