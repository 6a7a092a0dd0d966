import { realpathSync } from 'node:fs';
import { dirname } from 'node:path';
import { messageOf, Refusal } from '../../errors.js';
import { type Profile, storePath } from '../../home/profiles.js';
import { releaseFreePages, wipeFreePages } from '../../sqlite/release.js';
import { type Size, sizeOf, slackBytes } from '../../sqlite/size.js';
import { vacuum } from '../../sqlite/vacuum.js';
import { type Disk, readDisk } from '../../system/disk.js';
import { measureRelease, type Release } from '../../system/freed.js';
import type { Work } from '../../work.js';
import { loadTokenizer, readStore, type Store } from '../store/store.js';
import { deletedTextBytes } from './deleted-text.js';
import { type Maintenance, maintain, mergeIndexes, type Preparation } from './maintenance.js';
import { meansFor, type Outlook, outlookFor } from './outlook.js';
import { isHeld, overwriteBytes, spareBytes } from './room.js';

export interface OptimizePlan {
  size: Size;
  /** Free pages that still take disk, and those that merging the indexes would free. */
  slackBytes: number;
  /** The second part of that: deleted text that the indexes still hold. */
  indexBytes: number;
  outlook: Outlook;
}

export interface SpaceReceipt extends Release {
  /** The disk afterwards. */
  disk: Disk;
  before: Size;
  after: Size;
  /** Absent if the job stopped before it came to returning space. */
  outlook?: Outlook;
  /** Why it stopped early. */
  stopped?: string;
}

interface Manner extends Pick<Preparation, 'release' | 'findRoom'> {
  /** The plan's outlook was a rewrite. */
  rewrites?: boolean;
  /** Asked at the end: the bytes of the files that the job removed, less those of the copy that it left on this disk. */
  outsideBytes?(): number;
}

const CANCELLED = 'It was cancelled.';

/** Reads the store's header and a sample of its indexes. Undefined if there is no store. */
export function planOptimize(work: Work, profile: Profile, askedToVacuum = false): Promise<OptimizePlan | undefined> {
  return readStore(profile, (store) => {
    loadTokenizer(store);
    const [path, size] = [store.path, sizeOf(store.db)];
    const indexBytes = deletedTextBytes(store);
    const merged = { ...size, usedBytes: size.usedBytes - indexBytes, freeBytes: size.freeBytes + indexBytes };
    const outlook = outlookFor(work, profile, path, merged, { ...meansFor(work, store, askedToVacuum), spentBytes: 0 });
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
  { release, rewrites = false, findRoom: removeFiles, outsideBytes }: Manner,
  job: (maintenance: Maintenance) => Promise<Outlook>,
): Promise<SpaceReceipt> {
  const freed = measureRelease(dirname(realpathSync(storePath(profile))));
  const before = (await readStore(profile, ({ db }) => sizeOf(db))) as Size;
  let [begun, outlook, stopped]: [boolean, Outlook?, string?] = [false];
  let [overwrites, wasHeld] = [false, false];
  const findRoom = (store: Store): boolean => {
    loadTokenizer(store);
    begun = removeFiles?.(store) ?? false;
    return begun;
  };
  try {
    outlook = await maintain(work, profile, { release, frees: { rewrites }, findRoom }, (maintenance) => {
      loadTokenizer(maintenance);
      [begun, overwrites, wasHeld] = [true, overwriteBytes(maintenance.path) > 0, isHeld(maintenance.path)];
      return job(maintenance);
    });
  } catch (error) {
    if (!begun && !work.signal.aborted) throw error;
    stopped = work.signal.aborted ? CANCELLED : messageOf(error);
  }
  const after = (await readStore(profile, ({ db }) => sizeOf(db)).catch(() => undefined)) ?? before;
  const { freedBytes, releasedBytes: counted } = await freed(
    before.diskBytes - after.diskBytes + (outsideBytes?.() ?? 0),
  );
  // No file's size shows the old blocks of overwritten pages, which stay until a rewrite, or as long as a snapshot does.
  const keepsOld = wasHeld || (overwrites && outlook?.route !== 'vacuum');
  const releasedBytes = keepsOld ? Math.min(counted, Math.max(0, freedBytes)) : counted;
  return { freedBytes, releasedBytes, disk: readDisk(profile.home), before, after, outlook, stopped };
}

/** Merges the indexes and returns free pages. With `release` false it only erases, if it is to. A rewrite closes the store. */
export async function compact(maintenance: Maintenance, release: boolean, askedToVacuum = false): Promise<Outlook> {
  const { work, profile, writer, inPlace, erasing, verified } = maintenance;
  const withheld: Outlook = { route: 'none', obstacle: { kind: 'setting' } };
  if (!release && !erasing) return withheld;
  // A process that had it open when the job began may be gone by now.
  const means = { ...meansFor(work, maintenance, askedToVacuum), inPlace, alone: maintenance.alone || undefined };
  const outlookAfter = (spentBytes: number): Outlook =>
    outlookFor(work, profile, writer.path, sizeOf(writer.reader), { ...means, spentBytes });
  // Where a merge uses up room, it waits for a time when the disk can spare that, or a rewrite gives it back.
  const canMerge =
    means.spentBytes <= Math.max(0, spareBytes(work.settings, writer.path)) ||
    outlookAfter(means.spentBytes).route === 'vacuum';
  if (canMerge) await mergeIndexes(maintenance);
  maintenance.merged = canMerge;
  const outlook = release ? outlookAfter(0) : withheld;
  // This is quick, and the space is then back even if a rewrite fails.
  if (inPlace) await releaseFreePages(writer, work);
  // A rewrite may yet find Hermes at work, so this does not count on one.
  if (erasing && verified && canMerge)
    await wipeFreePages(writer, (done, total) => work.progress({ step: 'Clearing unused space', done, total }));
  if (outlook.route !== 'vacuum') return outlook;
  work.progress({ step: 'Rewriting the database' });
  writer.close();
  if (vacuum(writer.path)) return outlook;
  if (askedToVacuum)
    throw new Refusal('Another process has the database open, so it was not rewritten. Stop Hermes first.');
  return inPlace ? { route: 'in-place' } : { route: 'none', obstacle: { kind: 'unseen' } };
}

export function optimize(work: Work, profile: Profile, askedToVacuum = false): Promise<SpaceReceipt> {
  return withReceipt(work, profile, { release: true, rewrites: true }, async (maintenance) => {
    // A merge would only add to what the snapshot holds.
    if (isHeld(maintenance.path)) return { route: 'none', obstacle: { kind: 'snapshot' } };
    // A rewrite copies the indexes as they are, with the words that they have not forgotten yet.
    maintenance.erasing = askedToVacuum;
    return compact(maintenance, true, askedToVacuum);
  });
}
