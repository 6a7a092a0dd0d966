import { messageOf } from '../errors.js';
import { type Profile, storePath } from '../home/profiles.js';
import { isBusy } from '../sqlite/refusals.js';
import { releaseFreePages } from '../sqlite/release.js';
import { type Size, sizeOf, slackBytes } from '../sqlite/size.js';
import { vacuum } from '../sqlite/vacuum.js';
import { type Disk, measureFreed, readDisk } from '../system/disk.js';
import type { Work } from '../work.js';
import { deletedTextBytes } from './deleted-text.js';
import { type Maintenance, maintain, mergeIndexes, type Preparation } from './maintenance.js';
import { meansFor, type Outlook, outlookFor } from './outlook.js';
import { loadTokenizer, readStore, type Store } from './store.js';

export interface OptimizePlan {
  size: Size;
  /** Free pages that still take disk, and those that merging the indexes would free. */
  slackBytes: number;
  /** The second part of that: deleted text that the indexes still hold. */
  indexBytes: number;
  outlook: Outlook;
}

export interface SpaceReceipt {
  /** The change in free space, as measured. */
  freedBytes: number;
  /** The blocks that the job itself gave back, whatever else wrote meanwhile. */
  releasedBytes: number;
  /** The disk afterwards. */
  disk: Disk;
  before: Size;
  after: Size;
  /** Absent if the job stopped before it came to returning space. */
  outlook?: Outlook;
  /** Why it stopped early. */
  stopped?: string;
}

const CANCELLED = 'It was cancelled.';

/** Reads the store's header and a sample of its indexes. Undefined if there is no store. */
export function planOptimize(work: Work, profile: Profile, askedToVacuum = false): Promise<OptimizePlan | undefined> {
  return readStore(profile, (store) => {
    loadTokenizer(store);
    const [path, size] = [store.path, sizeOf(store.db)];
    const indexBytes = deletedTextBytes(store);
    const merged = { ...size, usedBytes: size.usedBytes - indexBytes, freeBytes: size.freeBytes + indexBytes };
    const outlook = outlookFor(work, profile, path, merged, meansFor(work, store, askedToVacuum));
    return { size, slackBytes: slackBytes(size) + indexBytes, indexBytes, outlook };
  });
}

/**
 * Opens a store for `job`, which ends with `compact`, and measures what that frees. Once the job has begun there is
 * always a receipt, with `stopped` if something went wrong.
 */
export async function withReceipt(
  work: Work,
  profile: Profile,
  { release, findRoom: removeFiles }: Preparation,
  job: (maintenance: Maintenance) => Promise<Outlook>,
): Promise<SpaceReceipt> {
  const freed = measureFreed(storePath(profile));
  const before = (await readStore(profile, ({ db }) => sizeOf(db))) as Size;
  let [begun, outlook, stopped]: [boolean, Outlook?, string?] = [false];
  const findRoom = (store: Store): boolean => {
    loadTokenizer(store);
    begun = removeFiles?.(store) ?? false;
    return begun;
  };
  try {
    outlook = await maintain(work, profile, { release, findRoom }, (maintenance) => {
      loadTokenizer(maintenance);
      begun = true;
      return job(maintenance);
    });
  } catch (error) {
    if (!begun && !work.signal.aborted) throw error;
    stopped = work.signal.aborted ? CANCELLED : messageOf(error);
  }
  const after = (await readStore(profile, ({ db }) => sizeOf(db)).catch(() => undefined)) ?? before;
  const releasedBytes = Math.max(0, before.diskBytes - after.diskBytes);
  return { freedBytes: freed(), releasedBytes, disk: readDisk(profile.home), before, after, outlook, stopped };
}

/** Merges the indexes and returns free pages. With `release` false it does nothing. A rewrite closes the store. */
export async function compact(maintenance: Maintenance, release: boolean, askedToVacuum = false): Promise<Outlook> {
  if (!release) return { route: 'none', obstacle: { kind: 'setting' } };
  const { work, profile, writer, inPlace } = maintenance;
  await mergeIndexes(maintenance);
  const means = { ...meansFor(work, maintenance, askedToVacuum), inPlace };
  const outlook = outlookFor(work, profile, writer.path, sizeOf(writer.reader), means);
  // This is quick, and the space is then back even if a rewrite fails.
  if (inPlace) await releaseFreePages(writer, work);
  if (outlook.route !== 'vacuum') return outlook;
  work.progress({ step: 'Rewriting the database' });
  writer.close();
  try {
    vacuum(writer.path);
    return outlook;
  } catch (error) {
    if (!isBusy(error) || askedToVacuum) throw error;
    return inPlace ? { route: 'in-place' } : { route: 'none', obstacle: { kind: 'unseen' } };
  }
}

export function optimize(work: Work, profile: Profile, askedToVacuum = false): Promise<SpaceReceipt> {
  return withReceipt(work, profile, { release: true }, (maintenance) => compact(maintenance, true, askedToVacuum));
}
