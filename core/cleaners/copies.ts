/** Backups and damaged copies. One goes only when reading shows that what stays can stand in for it. */

import { lstatSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { codeOf } from '../errors.js';
import { fileAt } from '../history/trash/files.js';
import { listProfiles } from '../home/profiles.js';
import { readTrashRule } from '../home/rules-file.js';
import { isFolder } from '../system/folder.js';
import { onDisk, type PathEntry } from '../system/tree.js';
import { DAY, HOUR, KiB, MiB } from '../units.js';
import { configured, fixedAge, surplus } from './ages.js';
import { areSame, folderContents, isDatabase, leftOutOf, type Member, type MemberLister } from './contents.js';
import { lockHold } from './installs/holds.js';
import { isPresent, peek } from './listing.js';
import { lossesIn } from './losses.js';
import { damageOf, headerOf, walFrames } from './pages.js';
import { type Folder, type Judge, listIn, type PlaceRule } from './places.js';
import { keep, remove, unchecked, type Verdict } from './sweep.js';

/** An outline reads about this much of a series, and takes the rest to be sound. */
const QUICK_BYTES = 8 * MiB;
/** A larger zip can list hundreds of thousands of files, so an outline does not open it. */
const QUICK_LIST_BYTES = 256 * MiB;
const SAME_DAMAGE_WITHIN_MS = 14 * DAY;
/** A zip holds the store of every profile. */
const STORE = /^(profiles\/[\w-]+\/)?state\.db$/;
const WAL = { mark: /^377f068[23]/, headerBytes: 32 };

/** What Hermes itself throws away or makes anew. No two backups have the same of these, and nobody restores them. */
const DISPOSABLE = new RegExp(
  [
    String.raw`^(profiles/[^/]+/)?(logs|cache|\w+_cache|browser_\w+|cron/output|installs|tools|state-snapshots|keeper/undo)(/|$)`,
    String.raw`^keeper/(reserve(\.\d+)?$|journal\.db|trash/.*\.restor(ed|ing)$)`,
    String.raw`^(profiles/[^/]+/)?(sessions/request_dump_|skills/\.curator_backups/|processes\.json$|gateway_state\.json$)`,
    String.raw`\.(pid|lock|pyc|tmp|db-shm)$`,
  ].join('|'),
);

/** A file of our trash that its rule would have removed by now. No newer backup can have it. */
function hasExpired({ name }: Member, { work }: Folder): boolean {
  const [, folder] = /^keeper\/trash\/([^/.]+)[^/]*\/[^/]+$/.exec(name) ?? [];
  const file = folder ? fileAt(name) : undefined;
  if (!file) return false;
  // A folder keeps its name when its profile is renamed, so the longest time of any profile counts.
  const { root } = work.settings;
  const names = folder === 'default' ? [folder] : [folder, ...listProfiles(root).map((profile) => profile.name)];
  return names.every((profile) => work.now() - file.trashedAt >= readTrashRule(root, profile).keptForMs);
}

const byNumbers = new Intl.Collator('en', { numeric: true }).compare;

/** By date and time however they are punctuated, since a series can span Hermes versions; then by counter. */
function byStamp(a: PathEntry, b: PathEntry): number {
  const moment = ({ name }: PathEntry): string => name.replace(/\D/g, '').slice(0, 'YYYYMMDDhhmmss'.length);
  return moment(b).localeCompare(moment(a), 'en') || byNumbers(b.name, a.name);
}

const byTime = (a: PathEntry, b: PathEntry): number =>
  b.entry.modifiedAt - a.entry.modifiedAt || byNumbers(b.name, a.name);

/**
 * Judges a series, newest first. `judge` is asked about each spare copy, and is shown the newer ones that stay.
 * What is kept for any reason can so stand in for an older one.
 */
async function thin(
  series: PathEntry[],
  newest: number,
  folder: Folder,
  judge: (copy: PathEntry, kept: PathEntry[], index: number) => Promise<Verdict>,
): Promise<Judge> {
  const [verdicts, kept] = [new Map<string, Verdict>(), [] as PathEntry[]];
  for (const [index, copy] of series.entries()) {
    let verdict = keep(newest === 1 ? 'the newest' : `one of the newest ${newest}`);
    if (index >= newest) verdict = surplus(copy, 'spare', folder);
    if (verdict.verdict === 'remove') verdict = await judge(copy, kept, index).catch(unchecked);
    folder.work.signal.throwIfAborted();
    verdicts.set(copy.path, verdict);
    if (verdict.verdict === 'keep') kept.push(copy);
  }
  return ({ path }) => verdicts.get(path);
}

/** For a copy whose `store` holds conversations that are nowhere else. It goes only if the user has named that very copy. */
async function ifOnlyCopy(
  copy: PathEntry,
  store: string,
  others: string[],
  folder: Folder,
): Promise<Verdict | undefined> {
  // Loaded late, because it brings SQLite with it.
  const held = await (await import('./vanished.js')).onlyIn(store, others, folder);
  if (!held) return undefined;
  const verdict = folder.limits.within === copy.path ? remove : keep;
  return { ...verdict(`the only whole copy of ${held}`), onlyCopy: true };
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
    const lossesOf = remembered((home: string) => lossesIn(join(profile.home, home)));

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

    const soundStores = async (copies: PathEntry[]): Promise<string[]> => {
      const paths: string[] = [];
      for (const copy of copies) {
        const store = (await held(copy)).get('state.db');
        if (store?.path && (takenOnTrust(store) || (await isSound(store)))) paths.push(store.path);
      }
      return paths;
    };

    return thin(series, newest, folder, async (copy, kept) => {
      if (quick && copy.entry.bytes > QUICK_LIST_BYTES) return remove('spare');
      const members = (await contents(copy.path, work.signal, quick)).filter(
        (member) => !DISPOSABLE.test(member.name) && !hasExpired(member, folder),
      );
      if (members.length === 0 && !isBlank(copy)) return keep('it cannot be read, so what it holds is unknown');

      const stores = members.filter(({ name }) => STORE.test(name));
      // SQLite cannot open a store that is inside a zip, or that has lost its header.
      const { path, bytes = 0 } = stores.find(({ name }) => name === 'state.db') ?? {};
      const compared = path && headerOf(peek(path, 0, KiB)) && !(quick && bytes > QUICK_LIST_BYTES);
      if (path && walBytes(path) > 0) return keep('its database has a log, so what it holds is unknown');
      const only = compared ? await ifOnlyCopy(copy, path, await soundStores(kept), folder) : undefined;
      if (only?.verdict === 'keep') return only;

      // The user who named it is told what is lost with its store, but not with its other files.
      const needed = members.filter((member) => !only || !stores.includes(member));
      for (const member of needed.sort((a, b) => Number(isDatabase(b.name)) - Number(isDatabase(a.name)))) {
        if (!(await isHeld(member, kept))) return keep(`no newer backup has a good copy of ${onDisk(member.name)}`);
      }
      if (only) return only;
      // A later backup may hold only the damaged store, or the new one.
      for (const store of stores) {
        const loss = lossesOf(dirname(store.name)).find(({ setAsideAt }) => copy.entry.modifiedAt < setAsideAt);
        const earlier = kept.filter(({ entry }) => loss && entry.modifiedAt < loss.writtenAt);
        if (loss && !(await isHeld(store, earlier))) return keep('the last from before the database was set aside');
      }
      const more = compared
        ? ', and no recent conversation is only here'
        : stores.length > 0
          ? '; its conversations were not compared'
          : '';
      return remove(`newer backups have each of its files${more}`);
    });
  };
}

/** Hermes keeps one, but removes none while the newest lacks a database. */
export const snapshots: PlaceRule = (folder) => {
  const [newest] = [...folder.list()].sort(byStamp);
  if (newest && leftOutOf(newest.path).length > 0) return () => keep('the newest snapshot left out a database');
  return backups(folderContents, 1)(folder);
};

/** Those that a person or a schedule asked for. */
export const ownSnapshots: PlaceRule = (folder) => {
  const list = (): PathEntry[] => [...folder.list()].filter(({ name }) => !/-pre-update(-\d+)?$/.test(name));
  return backups(folderContents, 3)({ ...folder, list });
};

/** Hermes renames a backup once it is whole. Even so, its store may be the last one from before a loss. */
export const killedBackup: PlaceRule = async (folder) => {
  const byAge = await fixedAge(6 * HOUR)(folder);
  return async (found) => {
    const verdict = await byAge(found);
    if (verdict?.verdict !== 'remove' || !isFolder(found.entry)) return verdict;
    const [lock, store] = [join(found.path, 'owner.lock'), join(found.path, 'state.db')];
    const hold = isPresent(lock) && (folder.guard.locksUntrusted ?? lockHold(lock));
    if (hold) return keep(hold);
    if (folder.quick || !isPresent(store) || !headerOf(peek(store, 0, KiB))) return verdict;
    return (await ifOnlyCopy(found, store, [], folder).catch(unlessDamaged)) ?? verdict;
  };
};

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
    const { work, quick } = folder;
    const series = [...folder.list()].sort(order === 'stamp' ? byStamp : byTime);
    folder.warnings.add(
      `Hermes found ${join(folder.path, database)} damaged, and makes copies until it is repaired: see its recovery guide.`,
    );
    const headerIn = remembered(({ path }: PathEntry) => headerOf(peek(path, 0, KiB)));
    const framesIn = remembered((copy: PathEntry) =>
      quick || walBytes(copy.path) <= 0 ? 0 : walFrames(`${copy.path}-wal`),
    );
    const damageIn = remembered((copy: PathEntry) => damageOf(copy.path, headerIn(copy), work.signal));

    const standsInFor = async (newer: PathEntry, copy: PathEntry): Promise<boolean> => {
      // After damage, people start a new store or salvage part of the old. A smaller copy may be of that one.
      if (sizeOf(newer.path) < sizeOf(copy.path) || walBytes(newer.path) < walBytes(copy.path)) return false;
      if (framesIn(newer) < framesIn(copy)) return false;
      const storeId = headerIn(copy)?.storeId;
      if (storeId !== undefined && storeId !== headerIn(newer)?.storeId) return false;
      return (quick && sizeOf(newer.path) > QUICK_BYTES) || !(await (await damageIn(newer))(copy.path));
    };

    return thin(series, newest, folder, async (copy, kept, index) => {
      if (index === series.length - 1) return keep('the first copy');
      const nextAt = series[index - 1]?.entry.modifiedAt ?? 0;
      if (nextAt - copy.entry.modifiedAt > SAME_DAMAGE_WITHIN_MS)
        return keep('the next copy may be of another database');
      // The nearest only: one from before a gap or a change of size may be of another database.
      const nearest = kept.at(-1);
      if (!nearest || !(await standsInFor(nearest, copy))) return keep('it may hold what the later copies lack');
      const spare = remove('a later copy has no fewer readable pages');
      if (quick || database !== 'state.db') return spare;
      // Most of these are too damaged for SQLite to list their conversations.
      const others = kept.map(({ path }) => path).reverse();
      return (await ifOnlyCopy(copy, copy.path, others, folder).catch(unlessDamaged)) ?? spare;
    });
  };
}

function unlessDamaged(error: unknown): undefined {
  if (!/^SQLITE_(CORRUPT|NOTADB|ERROR)/.test(codeOf(error) ?? '')) throw error;
}

function walBytes(database: string): number {
  const wal = `${database}-wal`;
  return isPresent(wal) && WAL.mark.test(peek(wal, 0, 4).toString('hex')) ? sizeOf(wal) - WAL.headerBytes : 0;
}
