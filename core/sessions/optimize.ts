import { messageOf } from '../errors.js';
import { type Profile, storePath } from '../home/profiles.js';
import { isBusy } from '../sqlite/refusals.js';
import { releaseFreePages } from '../sqlite/release.js';
import { type Size, sizeOf, slackBytes } from '../sqlite/size.js';
import { vacuum } from '../sqlite/vacuum.js';
import { measureFreed } from '../system/disk.js';
import type { Work } from '../work.js';
import { type Maintenance, maintain, mergeIndexes } from './maintenance.js';
import { mayReleaseInPlace, type Outlook, outlookFor } from './outlook.js';
import { loadTokenizer, readStore, type Store } from './store.js';

export interface OptimizePlan {
  size: Size;
  /** Free pages that still take disk. Merging the indexes may add to them. */
  slackBytes: number;
  outlook: Outlook;
}

export interface SpaceReceipt {
  /** The change in free space, as measured. */
  freedBytes: number;
  before: Size;
  after: Size;
  /** Absent if the job stopped before it came to returning space. */
  outlook?: Outlook;
  /** Why it stopped early. */
  stopped?: string;
}

export interface Wishes {
  /** Whether to merge the indexes and return free pages. */
  optimize: boolean;
  vacuum?: boolean;
}

/** What is done to a store before it is optimized. */
export interface Change {
  /** Frees room outside the store, and gives whether it removed anything. */
  findRoom(store: Store): boolean;
  apply(maintenance: Maintenance): Promise<void>;
}

const CANCELLED = 'It was cancelled.';

/** Reads a few numbers from the store's header. Undefined if there is no store. */
export function planOptimize(work: Work, profile: Profile, askedToVacuum = false): Promise<OptimizePlan | undefined> {
  return readStore(profile, (store) => {
    loadTokenizer(store);
    const [path, size] = [store.path, sizeOf(store.db)];
    const means = { inPlace: mayReleaseInPlace(work, path), vacuum: askedToVacuum };
    return { size, slackBytes: slackBytes(size), outlook: outlookFor(work, profile, path, size, means) };
  });
}

/**
 * Applies `change`, if given, then merges the indexes and returns free pages. Once it has begun to write it always gives
 * a receipt, with `stopped` if something went wrong.
 */
export async function optimize(work: Work, profile: Profile, wishes: Wishes, change?: Change): Promise<SpaceReceipt> {
  const freed = measureFreed(storePath(profile));
  const before = (await readStore(profile, ({ db }) => sizeOf(db))) as Size;
  let [begun, outlook, stopped]: [boolean, Outlook?, string?] = [false];
  const findRoom = (store: Store): void => {
    loadTokenizer(store);
    begun = change?.findRoom(store) ?? false;
  };
  try {
    await maintain(work, profile, { release: wishes.optimize, findRoom }, async (maintenance) => {
      loadTokenizer(maintenance);
      begun = true;
      await change?.apply(maintenance);
      outlook = wishes.optimize
        ? await returnSpace(maintenance, wishes)
        : { route: 'none', obstacle: { kind: 'setting' } };
    });
  } catch (error) {
    if (!begun && !work.signal.aborted) throw error;
    stopped = work.signal.aborted ? CANCELLED : messageOf(error);
  }
  const after = await readStore(profile, ({ db }) => sizeOf(db)).catch(() => undefined);
  return { freedBytes: freed(), before, after: after ?? before, outlook, stopped };
}

async function returnSpace(maintenance: Maintenance, wishes: Wishes): Promise<Outlook> {
  const { work, profile, writer, inPlace } = maintenance;
  await mergeIndexes(maintenance);
  const outlook = outlookFor(work, profile, writer.path, sizeOf(writer.reader), { inPlace, vacuum: wishes.vacuum });
  // This is quick, and the space is then back even if a rewrite fails.
  if (inPlace) await releaseFreePages(writer, work);
  if (outlook.route !== 'vacuum') return outlook;
  work.progress({ step: 'Rewriting the database' });
  writer.close();
  try {
    vacuum(writer.path);
    return outlook;
  } catch (error) {
    if (!isBusy(error) || wishes.vacuum) throw error;
    return inPlace ? { route: 'in-place' } : { route: 'none', obstacle: { kind: 'unseen' } };
  }
}
