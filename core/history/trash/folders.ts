/**
 * Which folders hold a profile's trash. A name cannot say that: a profile may be renamed, another may take its name, and
 * two data roots may share `KEEPER_TRASH_DIR`. So a profile has an id in its home, and each of its folders has that id.
 *
 * The usual folder of the default profile, `<root>/keeper/trash/default`, can be no other's, and needs neither.
 */
import { randomUUID } from 'node:crypto';
import { existsSync, mkdirSync, readdirSync, readFileSync, statSync, writeFileSync } from 'node:fs';
import { basename, dirname, join } from 'node:path';
import { attempt, Refusal, unlessMissing } from '../../errors.js';
import type { Profile } from '../../home/profiles.js';
import { listMounts, mountOf } from '../../system/mounts.js';
import { isWithin } from '../../system/paths.js';
import { saveText, syncPath } from '../../system/save.js';
import type { RootSettings } from '../../work.js';

const VERSION = 1;

/** `<home>/keeper/trash.json`. */
interface TrashRecord {
  id?: string;
  /** Where the profile was when this was written. */
  home?: string;
  /** In a copy of a whole data root: the id of the original, which the folders that were copied with it have. */
  inherited?: string;
  /** Each `KEEPER_TRASH_DIR` that it has used, with the mount that this was on. */
  bases: { path: string; mount?: string }[];
}

const recordPath = (home: string): string => join(home, 'keeper', 'trash.json');
const ownerPath = (folder: string): string => join(folder, '.owner');
const usualBase = ({ root }: RootSettings): string => join(root, 'keeper', 'trash');

/** Where new copies go. It has a folder for each profile. */
export function trashFolder(settings: RootSettings): string {
  return settings.trashDir ?? usualBase(settings);
}

export function hasTrash(settings: RootSettings): boolean {
  return existsSync(trashFolder(settings)) || existsSync(usualBase(settings)) || existsSync(recordPath(settings.root));
}

function inodeOf(folder: string): string {
  const { dev, ino } = statSync(folder);
  return `${dev} ${ino}`;
}

function readFile(home: string): TrashRecord | undefined {
  const path = recordPath(home);
  const text = unlessMissing(() => readFileSync(path, 'utf8'))?.trim();
  if (!text) return undefined;
  const { version, ...record } = attempt(() => JSON.parse(text)) ?? {};
  if (version === VERSION && typeof record.id === 'string' && Array.isArray(record.bases)) return record;
  const cause = version > VERSION ? 'needs a newer hermes-keeper' : 'is damaged. Restore it from a backup';
  throw new Refusal(`${path}, which says where the trash is, ${cause}.`);
}

/** A profile that was cloned, or whose data root was copied, has its original's file. That gives it no id. */
function readRecord({ root }: RootSettings, { home }: Profile): TrashRecord {
  const record = readFile(home);
  const original = record?.home;
  if (!record || !original || original === home) return record ?? { bases: [] };
  const isCopy = attempt(() => readFile(original)?.id === record.id && inodeOf(original) !== inodeOf(home));
  return isCopy ? { bases: [], inherited: isWithin(root, original) ? undefined : record.id } : record;
}

function foldersIn(base: string): string[] {
  const entries = unlessMissing(() => readdirSync(base, { withFileTypes: true })) ?? [];
  return entries.flatMap((entry) => (entry.isDirectory() && entry.name !== 'lost+found' ? join(base, entry.name) : []));
}

/** Undefined for a folder that an older release made, or that a person copied files into. */
function ownerOf(folder: string): string | undefined {
  try {
    return unlessMissing(() => readFileSync(ownerPath(folder), 'utf8'))?.trim() || undefined;
  } catch {
    return 'somebody else';
  }
}

function ownIn(base: string, settings: RootSettings, profile: Profile, record: TrashRecord): string[] {
  const isUsual = base === usualBase(settings);
  return foldersIn(base).filter((folder) => {
    const owner = isUsual && basename(folder) === 'default' ? undefined : ownerOf(folder);
    return owner ? owner === record.id || (isUsual && owner === record.inherited) : basename(folder) === profile.name;
  });
}

/** Every folder that may have copies of this profile's conversations, wherever the trash has been. */
export function ownFolders(settings: RootSettings, profile: Profile): string[] {
  const record = readRecord(settings, profile);
  const bases = new Set([trashFolder(settings), usualBase(settings), ...record.bases.map(({ path }) => path)]);
  const folders = [...bases].flatMap((base) => ownIn(base, settings, profile, record));
  // Two of those paths may lead to one folder.
  const byInode = folders.map((folder) => [inodeOf(folder), folder] as const);
  return [...new Map(byInode.reverse()).values()].reverse();
}

/** The folders that are this data root's, whether or not their profile is still there. */
export function rootFolders(settings: RootSettings): string[] {
  const unowned = settings.trashDir ? foldersIn(settings.trashDir).filter((folder) => !ownerOf(folder)) : [];
  return [...foldersIn(usualBase(settings)), ...unowned];
}

/** Says so if the trash was on a mount that has gone. A copy written now would be hidden when that is mounted again. */
export function whyTrashIsAway(settings: RootSettings, profile: Profile): string | undefined {
  const [base, record] = [trashFolder(settings), readRecord(settings, profile)];
  const { mount } = record.bases.find(({ path }) => path === base) ?? {};
  if (!mount || ownIn(base, settings, profile, record).some(ownerOf)) return undefined;
  if (listMounts().some(({ point }) => point === mount)) return undefined;
  return 'The disk that has the trash is not mounted. Mount it, or change KEEPER_TRASH_DIR.';
}

export function assertTrashIsThere(settings: RootSettings, profile: Profile): void {
  const cause = whyTrashIsAway(settings, profile);
  if (cause) throw new Refusal(`Nothing was removed. ${cause}`);
}

/** Gives the folder for new copies, and makes it if need be. */
export function folderForCopies(settings: RootSettings, profile: Profile): string {
  assertTrashIsThere(settings, profile);
  const base = trashFolder(settings);
  let [folder] = ownIn(base, settings, profile, readRecord(settings, profile));
  if (folder) markFolders(settings, profile, [folder]);
  for (let n = 1; !folder; n++) {
    // No profile's name has a dot.
    const path = join(base, n === 1 ? profile.name : `${profile.name}.${n}`);
    if (!makeFolder(path)) continue;
    markFolders(settings, profile, [path]);
    folder = path;
  }
  return folder;
}

/** Marks the folders that are a profile's only by their name, and notes where the trash is. It makes none. */
export function claimFolders(settings: RootSettings, profile: Profile): void {
  markFolders(settings, profile, ownFolders(settings, profile));
}

function markFolders(settings: RootSettings, profile: Profile, all: string[]): void {
  const folders = all.filter((folder) => folder !== join(usualBase(settings), 'default'));
  if (folders.length === 0) return;
  const known = readRecord(settings, profile);
  const bases = new Map(known.bases.map((base) => [base.path, base]));
  for (const path of folders.map(dirname).filter((base) => base === settings.trashDir))
    bases.set(path, { path, mount: mountOf(path)?.point });
  const record = { ...known, id: known.id ?? randomUUID(), home: profile.home, bases: [...bases.values()] };
  if (JSON.stringify(record) !== JSON.stringify(known)) {
    const path = recordPath(profile.home);
    makeFolder(dirname(path));
    saveText(path, `${JSON.stringify({ version: VERSION, ...record }, undefined, 2)}\n`);
    syncPath(dirname(path));
  }
  for (const folder of folders.filter((each) => !ownerOf(each))) {
    writeFileSync(ownerPath(folder), `${record.id}\n`, { mode: 0o600, flush: true });
    syncPath(folder);
  }
}

/** Gives whether it was made. A synced file is still lost in a power cut unless each new folder's name is synced too. */
export function makeFolder(path: string): boolean {
  const first = mkdirSync(path, { recursive: true, mode: 0o700 });
  for (let made = path; first && isWithin(first, made); made = dirname(made)) syncPath(dirname(made));
  return first !== undefined;
}

/** A folder, or the nearest one above it that exists. */
export function nearestFolder(folder: string): string {
  return existsSync(folder) ? folder : nearestFolder(dirname(folder));
}
