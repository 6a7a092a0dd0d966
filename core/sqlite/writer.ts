import { closeSync, fstatSync, openSync, statSync } from 'node:fs';
import { setTimeout as sleep, setImmediate as yieldTurn } from 'node:timers/promises';
import { isDiskFull, Refusal } from '../errors.js';
import { readDisk } from '../system/disk.js';
import { KiB, MiB, SECOND } from '../units.js';
import { connect, type Db, pragmaNumber } from './open.js';
import { isBusy, stuck } from './refusals.js';

const BUSY_TIMEOUT_MS = 100;
/**
 * How long a transaction should hold the lock. Hermes writes a few times in a turn and is then quiet for minutes, and
 * small transactions cost more for each row, so they are small only while it writes.
 */
const HOLD_MS = { active: 60, idle: 200, absent: 400 };
const ACTIVE_FOR_MS = 3 * SECOND;
/** SQLite's busy handler: a process that has waited less than the first figure sleeps at most the second. */
const POLLING_MS = [
  [18, 10],
  [53, 20],
  [128, 25],
  [228, 50],
] as const;
const SLOWEST_POLLING_MS = 100;
/** For the waiting process to be scheduled once it wakes. */
const WAKING_MS = 5;
const LONGEST_PAUSE_MS = SLOWEST_POLLING_MS + 2 * WAKING_MS;
const LOG_BYTES = 5 * MiB;
/** Zeros for this much take about a tenth of a second to log. */
const MOST_ZEROED_BYTES = 32 * MiB;
const PATIENCE_MS = 30 * SECOND;

export interface Neighbours {
  /** Whether another process may be using the database. Asked before every transaction. */
  mayBeInUse(): boolean;
  /** Throws if one of them takes locks that do not reach this process. Asked before every lock, and every commit. */
  assertInReach?(): void;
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
  /** When another process was last seen to write, or to hold the lock. */
  private activeAt = Number.NEGATIVE_INFINITY;
  /** When the lock was last let go, and how long it had been held. */
  private last = { endedAt: 0, heldMs: 0 };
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
    this.db.pragma('secure_delete = ON');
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

  /** When work that begins now, under the lock, should end, by `performance.now()`. That leaves time to commit. */
  get deadline(): number {
    return performance.now() + 0.8 * this.holdMs;
  }

  /** How long a transaction should hold the lock. */
  get holdMs(): number {
    return this.ownerIsActive ? HOLD_MS.active : this.shared ? HOLD_MS.idle : HOLD_MS.absent;
  }

  /** Whether another process has written, or held the lock, in the last few seconds. */
  get ownerIsActive(): boolean {
    return performance.now() - this.activeAt < ACTIVE_FOR_MS;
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

  /**
   * Runs `write`, a part of a transaction that may free this many bytes. What is freed is usually overwritten with zeros,
   * which go through the log. If that would take too long or too much of the disk, whole free pages are left as they
   * are, until they are released or wiped.
   */
  freeing(bytes: number, write: () => void): void {
    const isTooMuch = bytes > Math.min(MOST_ZEROED_BYTES, readDisk(this.path).freeBytes / 4);
    if (isTooMuch) this.db.pragma('secure_delete = FAST');
    try {
      write();
    } finally {
      if (isTooMuch) {
        this.db.pragma('secure_delete = ON');
        // A page that is used again keeps whatever SQLite remembers of it.
        this.db.pragma('shrink_memory');
      }
    }
  }

  /** The same for a `body` that only looks, and may open a snapshot on `reader`. */
  inspect<T>(body: () => T): Promise<T> {
    return this.turn('BEGIN IMMEDIATE', body, 'ROLLBACK');
  }

  /** In rollback mode, while `reader` holds a snapshot: whether another process is waiting for that to end, to commit. */
  isKeepingOwnerWaiting(): boolean {
    const locked = this.briefly(() => Boolean(this.db.exec('BEGIN IMMEDIATE')));
    if (locked) this.db.exec('ROLLBACK');
    else this.activeAt = performance.now();
    return !locked;
  }

  close(): void {
    if (!this.db.open) return;
    // If this fails, what is in the log is committed all the same, and the owner's next checkpoint takes it.
    try {
      this.neighbours.assertInReach?.();
      this.briefly(() => this.emptyLog());
    } catch {}
    this.db.close();
    this.reader.close();
    closeSync(this.fd);
  }

  private async turn<T>(begin: string, body: () => T, end: string): Promise<T> {
    const shutOutAt = await this.waitForLock(begin);
    const started = performance.now();
    try {
      this.assertSameFile();
      this.noticeCommit();
      const result = body();
      this.neighbours.assertInReach?.();
      this.db.exec(end);
      return result;
    } finally {
      if (this.db.inTransaction) this.db.exec('ROLLBACK');
      const endedAt = performance.now();
      const logLimit = Math.max(64 * KiB, Math.min(LOG_BYTES, readDisk(this.path).freeBytes / 4));
      // Getting the lock is left out: a smaller transaction would not make that any quicker.
      this.load = Math.max((endedAt - started) / this.holdMs, this.logBytes() / logLimit);
      this.last = { endedAt, heldMs: endedAt - shutOutAt };
    }
  }

  /** Gives the moment from which other processes were shut out, which the checkpoint does too. */
  private async waitForLock(begin: string): Promise<number> {
    const patienceMs = this.neighbours.patienceMs ?? PATIENCE_MS;
    const deadline = performance.now() + patienceMs;
    for (;;) {
      await this.rest();
      const started = performance.now();
      if (this.briefly(() => this.lock(begin))) return started;
      if (this.db.inTransaction) this.db.exec('ROLLBACK');
      if (performance.now() > deadline) throw stuck(this.path, patienceMs, this.logBytes());
      this.activeAt = performance.now();
      this.last = { endedAt: this.activeAt, heldMs: this.activeAt - started };
    }
  }

  /** Leaves the lock free until any process that began to wait during the last turn has tried again. */
  private async rest(): Promise<void> {
    const { endedAt, heldMs } = this.last;
    const until = (ms: number): Promise<void> => {
      const left = endedAt + ms - performance.now();
      return left > 0 ? sleep(left) : yieldTurn();
    };
    this.shared = this.neighbours.mayBeInUse() || this.ownerIsActive;
    this.copyLog();
    const pollingMs = POLLING_MS.find(([waited]) => heldMs < waited)?.[1] ?? SLOWEST_POLLING_MS;
    await until(this.shared ? pollingMs + WAKING_MS : 0);
    // On a busy machine the owner may have been slow to wake, and would then sleep longer next time.
    if (!this.noticeCommit() && this.ownerIsActive) await until(Math.min(2 * pollingMs + WAKING_MS, LONGEST_PAUSE_MS));
    // The owner may have committed meanwhile.
    this.copyLog();
  }

  /** Copies and syncs without the write lock, which leaves little for the checkpoint that takes it. */
  private copyLog(): void {
    this.neighbours.assertInReach?.();
    this.briefly(() => Boolean(this.db.pragma('wal_checkpoint(PASSIVE)')));
  }

  private lock(begin: string): boolean {
    if (!this.emptyLog()) return false;
    this.db.exec(begin);
    // The owner may have committed between the checkpoint and the lock.
    return this.logBytes() === 0;
  }

  /** Whether another process has committed since this was last asked. It shows company that no list of processes does. */
  private noticeCommit(): boolean {
    const committed = this.briefly(() => {
      const [before, version] = [this.dataVersion, pragmaNumber(this.db, 'data_version')];
      this.dataVersion = version;
      return before !== undefined && version !== before;
    });
    if (committed) [this.activeAt, this.shared] = [performance.now(), true];
    return committed;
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
