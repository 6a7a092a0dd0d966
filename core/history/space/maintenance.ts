import { dirname } from 'node:path';
import { Refusal, unlessMissing } from '../../errors.js';
import { type Profile, storePath } from '../../home/profiles.js';
import { findHolders } from '../../sqlite/holders.js';
import { indexMerger } from '../../sqlite/merge.js';
import { explain, LEAST_ROOM_BYTES, noRoom, WORKING_ROOM_BYTES } from '../../sqlite/refusals.js';
import { releaseFreePages } from '../../sqlite/release.js';
import { sizeOf, slackBytes } from '../../sqlite/size.js';
import { verifyPages } from '../../sqlite/verify.js';
import { Writer } from '../../sqlite/writer.js';
import { readDisk } from '../../system/disk.js';
import { type Lock, tryLock } from '../../system/flock.js';
import { settle } from '../../system/freed.js';
import { MiB, SECOND } from '../../units.js';
import type { Work } from '../../work.js';
import { reachWatcher, signsOfHermes, vetStore } from '../store/reach.js';
import { readSchema } from '../store/schema.js';
import type { Store } from '../store/store.js';
import { hermesPresence, mayReleaseInPlace } from './outlook.js';
import { isHeld, leftToHermesBytes, overwriteBytes, wouldUseUpRoom } from './room.js';

/** Below this much free space, pages are released as the job goes. */
const SHORT_BYTES = 64 * MiB;
/** Twice what the indexes may grow before they are merged. */
const LENT = { bytes: 16 * MiB, shareOfStore: 0.04 };

/** A store that is locked against Hermes's own maintenance, checked for damage, and open for writing. */
export interface Maintenance extends Store {
  work: Work;
  writer: Writer;
  /** Whether free pages may be released in place. */
  inPlace: boolean;
  /** The free space that a job which frees space must leave, where none is released in place. */
  mustLeaveBytes?(): number;
  /** The indexes have just been rebuilt, so they hold nothing to merge away. */
  rebuilt?: boolean;
  /** Its pages have passed their check, so the list of free ones can be trusted. */
  verified: boolean;
  /** What was deleted must leave no trace in the indexes or in free pages. */
  erasing?: boolean;
  /** The indexes have been merged to their end. */
  merged?: boolean;
}

export interface Preparation {
  /** False leaves all free pages in the file. */
  release: boolean;
  /** Set for a job that is meant to free space. With `rewrites`, its plan found room to end with a rewrite. */
  frees?: { rewrites: boolean };
  /**
   * The last resort when there is too little room to write: it frees room outside the store, and gives whether it removed
   * anything. The store has passed its checks, and is only to be read.
   */
  findRoom?(store: Store): boolean;
}

/** Every change to a store goes through here. */
export async function maintain<T>(
  work: Work,
  profile: Profile,
  { release, frees, findRoom }: Preparation,
  job: (maintenance: Maintenance) => Promise<T>,
): Promise<T> {
  let lock: Lock | undefined;
  let writer: Writer | undefined;
  try {
    const { path, alone } = vetStore(profile);
    lock = lockMaintenance(profile);
    const assertInReach = reachWatcher(profile, path);
    const presence = watch(() => {
      const holders = findHolders(path, signsOfHermes(profile));
      assertInReach(holders);
      return hermesPresence(work, profile, path, holders)?.kind;
    });
    const neighbours = { mayBeInUse: () => presence() !== undefined, assertInReach };
    writer = new Writer(path, neighbours);
    const verified = await verifyPages(writer, work);
    const inPlace = verified && release && mayReleaseInPlace(work, path);
    // Releasing needs no room, so it goes first.
    if (inPlace && isShort(path)) await releaseFreePages(writer, work);
    const cramped = (): boolean => readDisk(path).freeBytes < LEAST_ROOM_BYTES;
    if (verified && cramped()) findRoom?.({ profile, path, db: writer.reader, schema: readSchema(writer.reader) });
    if (writer.exclusive) {
      writer.close();
      writer = new Writer(path, neighbours);
    }
    if (writer.exclusive || cramped()) throw noRoom(path);
    const leftBytes = frees && !inPlace ? limitFor(work, writer) : 0;
    // A rewrite gives back all that was used on the way, but only if Hermes stays stopped.
    const mustLeaveBytes = (): number =>
      frees?.rewrites && presence() !== 'running' && !writer?.ownerIsActive ? 0 : leftBytes;
    const schema = readSchema(writer.reader);
    return await job({ profile, path, db: writer.db, schema, alone, work, writer, inPlace, verified, mustLeaveBytes });
  } catch (error) {
    throw explain(error, storePath(profile));
  } finally {
    writer?.close();
    lock?.release();
  }
}

const OTHER_WORK = { '.repair.lock': 'repairing', '.fts_rebuild.lock': 'rebuilding the search index of' };

/** Takes the lock that Hermes's own pruner tries before it starts, unless Hermes is at work on the store. */
function lockMaintenance(profile: Profile): Lock {
  const path = storePath(profile);
  const busy = (doing: string): Refusal =>
    new Refusal(`Hermes is ${doing} ${path} right now. Try again when it is done.`);
  for (const [suffix, doing] of Object.entries(OTHER_WORK)) {
    unlessMissing(() => {
      const lock = tryLock(path + suffix, 'existing');
      if (!lock) throw busy(doing);
      lock.release();
    });
  }
  const lock = tryLock(`${path}.auto-maintenance.lock`, 'create');
  if (!lock) throw busy('doing its own maintenance on');
  return lock;
}

/** Remembers a slow answer: for half a second, or longer if asking would take over a twentieth of the time. */
function watch<T>(ask: () => T): () => T {
  let answer: T;
  let staleAt = 0;
  return () => {
    const started = performance.now();
    if (started < staleAt) return answer;
    answer = ask();
    staleAt = started + Math.max(SECOND / 2, 20 * (performance.now() - started));
    return answer;
  };
}

function isShort(path: string): boolean {
  return readDisk(path).freeBytes < SHORT_BYTES;
}

/** A release costs a turn and several syncs, so free pages may gather for as long as there is room to spare. */
function worthReleasing({ reader, path }: Writer): boolean {
  const size = sizeOf(reader);
  return slackBytes(size) - size.logBytes > (readDisk(path).freeBytes - WORKING_ROOM_BYTES) / 8;
}

/**
 * What a job must leave free if it gives nothing back. Where overwriting a page costs nothing, a low disk still lends
 * it room for its log and for the delete markers in the indexes.
 */
function limitFor({ settings }: Work, { path, reader }: Writer): number {
  const leftBytes = leftToHermesBytes(settings, path);
  if (overwriteBytes(path) > 0) return leftBytes;
  const { freeBytes } = readDisk(path);
  const lentBytes = Math.min(freeBytes / 2, LENT.bytes + LENT.shareOfStore * sizeOf(reader).usedBytes);
  return Math.min(leftBytes, freeBytes - lentBytes);
}

/** Called before each step that writes. One that is `midway` through a conversation may go further, to leave it whole. */
export async function keepRoom({ writer, inPlace, mustLeaveBytes }: Maintenance, midway = false): Promise<void> {
  const { path } = writer;
  if (inPlace) {
    if (isShort(path) && worthReleasing(writer)) await releaseFreePages(writer, { progress() {} });
    return;
  }
  const limitBytes = Math.max(LEAST_ROOM_BYTES, (mustLeaveBytes?.() ?? 0) / (midway ? 2 : 1));
  const isUnder = (): boolean => readDisk(path).freeBytes < limitBytes;
  if (!isUnder()) return;
  settle(dirname(path));
  if (isUnder()) throw limitBytes > LEAST_ROOM_BYTES ? wouldUseUpRoom(isHeld(path)) : noRoom(path);
}

export async function mergeIndexes(maintenance: Maintenance, { cancellable = true } = {}): Promise<void> {
  const { schema, work, writer } = maintenance;
  for (const [done, { name }] of schema.indexes.entries()) {
    const beforeTurn = async (): Promise<void> => {
      if (cancellable) work.signal.throwIfAborted();
      work.progress({ step: 'Merging search indexes', done, total: schema.indexes.length });
      await keepRoom(maintenance, !cancellable);
    };
    await beforeTurn();
    if (!maintenance.rebuilt) await indexMerger(writer, name)(maintenance.erasing ? 'forgetting' : 'all', beforeTurn);
  }
}
