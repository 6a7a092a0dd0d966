/** Backups and damaged copies. One goes only when newer ones that stay are proven, by reading, to hold all of it. */
import { lstatSync } from 'node:fs';
import { join } from 'node:path';
import { isFolder } from '../system/folder.js';
import { onDisk, type PathEntry } from '../system/tree.js';
import { DAY, KiB, MiB } from '../units.js';
import { configured, surplus } from './ages.js';
import { areSame, isDatabase, type Member, type MemberLister } from './contents.js';
import { isPresent, peek } from './listing.js';
import { damageOf, headerOf, walFrames } from './pages.js';
import { type Folder, listIn, type PlaceRule } from './places.js';
import { keep, unchecked, type Verdict } from './sweep.js';

/** An outline reads about this much of a series, and takes the rest to be sound. */
const QUICK_BYTES = 8 * MiB;
/** A larger zip can list hundreds of thousands of files, so an outline does not open it. */
const QUICK_LIST_BYTES = 256 * MiB;
const SAME_DAMAGE_WITHIN_MS = 14 * DAY;
const SIDECAR = /-(wal|shm|journal)$/;
const WAL = { mark: /^377f068[23]/, headerBytes: 32 };
export const DAMAGED_STORE = 'state.db.malformed-backup-<stamp>';

/** What Hermes itself throws away or makes anew. No two backups have the same of these, and nobody restores them. */
const DISPOSABLE = new RegExp(
  [
    String.raw`^(profiles/[^/]+/)?(logs|cache|\w+_cache|browser_\w+|cron/output|installs|tools|state-snapshots|keeper/reserve)(/|$)`,
    String.raw`^(profiles/[^/]+/)?(sessions/request_dump_|skills/\.curator_backups/|processes\.json$|gateway_state\.json$)`,
    String.raw`\.(pid|lock|pyc|tmp|db-shm)$`,
  ].join('|'),
);

const byNumbers = new Intl.Collator('en', { numeric: true }).compare;

/** By date and time however they are punctuated, since a series can span Hermes versions; then by counter. */
function byStamp(a: PathEntry, b: PathEntry): number {
  const moment = ({ name }: PathEntry): string => name.replace(/\D/g, '').slice(0, 'YYYYMMDDhhmmss'.length);
  return moment(b).localeCompare(moment(a), 'en') || byNumbers(b.name, a.name);
}

const byTime = (a: PathEntry, b: PathEntry): number =>
  b.entry.modifiedAt - a.entry.modifiedAt || byNumbers(b.name, a.name);

/**
 * Judges a series, newest first. `mustStay` gives the reason to keep a copy, and is shown the newer ones that stay.
 * What is kept for any reason can so stand in for an older one.
 */
async function thin(
  series: PathEntry[],
  newest: number,
  folder: Folder,
  mustStay: (copy: PathEntry, kept: PathEntry[], index: number) => Promise<string | undefined>,
): Promise<Map<string, Verdict>> {
  const [verdicts, kept] = [new Map<string, Verdict>(), [] as PathEntry[]];
  for (const [index, copy] of series.entries()) {
    let verdict = keep(newest === 1 ? 'the newest' : `one of the newest ${newest}`);
    if (index >= newest) verdict = surplus(copy, 'a newer copy holds all of it', folder);
    try {
      const reason = verdict.verdict === 'remove' && (await mustStay(copy, kept, index));
      if (reason) verdict = keep(reason);
    } catch (error) {
      verdict = unchecked(error);
    }
    folder.work.signal.throwIfAborted();
    verdicts.set(copy.path, verdict);
    if (verdict.verdict === 'keep') kept.push(copy);
  }
  return verdicts;
}

function remembered<K, V>(make: (key: K) => V): (key: K) => V {
  const made = new Map<K, V>();
  return (key) => (made.has(key) ? made : made.set(key, make(key))).get(key) as V;
}

/** Keeps the `usual` newest, or as many as `key` in the config says. */
export function backups(contents: MemberLister, usual: number, key?: string): PlaceRule {
  return async (folder) => {
    const { quick, work, profile } = folder;
    const series = [...folder.list()].sort(byStamp);
    const newest = key ? Math.max(1, Math.trunc(configured(folder, key, usual))) : usual;
    const damage = [...listIn(profile.home, { name: DAMAGED_STORE })];
    const damagedAt = damage.reduce((first, { entry }) => Math.min(first, entry.modifiedAt), Infinity);

    const held = remembered(async ({ path }: PathEntry) => {
      const members = await contents(path, work.signal, quick).catch(() => []);
      return new Map(members.map((member) => [member.name, member]));
    });
    const isSound = remembered((member: Member) => member.isSound().catch(() => false));
    let quickBytes = QUICK_BYTES;
    const takenOnTrust = remembered((member: Member) => {
      quickBytes -= member.bytes + 64 * KiB;
      return quick && quickBytes < 0;
    });
    const isHeld = async (older: Member, kept: PathEntry[]): Promise<boolean> => {
      const { name, bytes } = older;
      for (const copy of kept) {
        const member = (await held(copy)).get(name);
        // A file that was emptied, or a database that was started anew after a loss, is sound. Only its size tells.
        if (!member || (isDatabase(name) ? 2 * member.bytes < bytes : member.bytes === 0 && bytes > 0)) continue;
        if (takenOnTrust(member) || (await isSound(member))) return true;
        if (await areSame(member, older).catch(() => false)) return true;
      }
      return false;
    };

    const verdicts = await thin(series, newest, folder, async (copy, kept) => {
      if (quick && copy.entry.bytes > QUICK_LIST_BYTES) return undefined;
      const members = (await contents(copy.path, work.signal, quick)).filter(({ name }) => !DISPOSABLE.test(name));
      const databasesFirst = members.sort((a, b) => Number(isDatabase(b.name)) - Number(isDatabase(a.name)));
      if (members.length === 0 && !isBlank(copy)) return 'it cannot be read, so what it holds is unknown';
      for (const member of databasesFirst) {
        if (!(await isHeld(member, kept))) return `no newer backup has a good copy of ${onDisk(member.name)}`;
      }
      // A later backup may hold only the damaged store.
      const beforeDamage = ({ entry }: PathEntry): boolean => entry.modifiedAt < damagedAt;
      for (const store of members.filter(({ name }) => name === 'state.db' && beforeDamage(copy))) {
        if (!(await isHeld(store, kept.filter(beforeDamage)))) return 'the last from before the database was damaged';
      }
      return undefined;
    });
    return ({ path }) => verdicts.get(path);
  };
}

const sizeOf = (path: string): number => lstatSync(onDisk(path)).size;

/** What a full disk leaves of a backup that it had no room for. */
function isBlank({ path, entry }: PathEntry): boolean {
  return isFolder(entry) ? [...listIn(path, { name: '*', type: 'any' })].length === 0 : sizeOf(path) === 0;
}

/**
 * Hermes copies a damaged database aside at every start. No copy is sound, so they are compared page by page.
 * The first always stays: it is the nearest to the damage. A board's copies are named for a digest, not for a time.
 */
export function damagedCopies(database: string, newest: number, order: 'stamp' | 'time'): PlaceRule {
  return async (folder) => {
    const { work, guard, quick } = folder;
    const all = [...folder.list()];
    const series = all.filter(({ name }) => !SIDECAR.test(name)).sort(order === 'stamp' ? byStamp : byTime);
    folder.warnings.add(
      `Hermes found ${join(folder.path, database)} damaged, and makes copies until it is repaired: see its recovery guide.`,
    );
    const headerIn = remembered(({ path }: PathEntry) => headerOf(peek(path, 0, KiB)));
    const framesIn = remembered((copy: PathEntry) =>
      quick || walBytes(copy) <= 0 ? 0 : walFrames(`${copy.path}-wal`),
    );
    const damageIn = remembered((copy: PathEntry) => damageOf(copy.path, headerIn(copy), work.signal));

    const standsInFor = async (newer: PathEntry, copy: PathEntry): Promise<boolean> => {
      // After damage, people start a new store or salvage part of the old. A smaller copy may be of that one.
      if (sizeOf(newer.path) < sizeOf(copy.path) || walBytes(newer) < walBytes(copy)) return false;
      if (framesIn(newer) < framesIn(copy)) return false;
      const storeId = headerIn(copy)?.storeId;
      if (storeId !== undefined && storeId !== headerIn(newer)?.storeId) return false;
      return (quick && sizeOf(newer.path) > QUICK_BYTES) || !(await (await damageIn(newer))(copy.path));
    };

    const verdicts = await thin(series, newest, folder, async (copy, kept, index) => {
      if (index === series.length - 1) return 'the first copy';
      const nextAt = series[index - 1]?.entry.modifiedAt ?? 0;
      if (nextAt - copy.entry.modifiedAt > SAME_DAMAGE_WITHIN_MS) return 'the next copy may be of another database';
      const hold = ['', '-wal', '-shm', '-journal'].map((suffix) => guard.inUse(copy.path + suffix)).find(Boolean);
      if (hold) return hold;
      // The nearest only: one from before a gap or a change of size may be of another database.
      const nearest = kept.at(-1);
      return nearest && (await standsInFor(nearest, copy)) ? undefined : 'it may hold what the later copies lack';
    });
    // A `-wal` can hold messages that its database does not, so each sidecar shares the fate of its copy.
    return ({ path }) => verdicts.get(path.replace(SIDECAR, '')) ?? keep('the copy that it belongs to is gone');
  };
}

function walBytes({ path }: PathEntry): number {
  const wal = `${path}-wal`;
  return isPresent(wal) && WAL.mark.test(peek(wal, 0, 4).toString('hex')) ? sizeOf(wal) - WAL.headerBytes : 0;
}
