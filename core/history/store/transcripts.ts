/**
 * The files that Hermes keeps beside a session's rows: snapshots of its transcript, dumps of failed requests, and the
 * spilled tool output that its messages point to.
 */
import { createHash } from 'node:crypto';
import {
  existsSync,
  lstatSync,
  opendirSync,
  readdirSync,
  realpathSync,
  type Stats,
  statSync,
  unlinkSync,
} from 'node:fs';
import { isAbsolute, join, relative } from 'node:path';
import { codeOf, isMissing, unlessMissing } from '../../errors.js';
import { readConfig, setting } from '../../home/config.js';
import { listProfiles, type Profile, storePath, unreadableProfiles } from '../../home/profiles.js';
import { noteRemoval } from '../../system/freed.js';
import { isWithin } from '../../system/paths.js';
import { fenceAround } from '../../system/remove.js';
import type { RootSettings, Work } from '../../work.js';
import { findSpillNames, SPILLOVER, spillColumns, spillNamesIn } from './spillover.js';
import { hasStore, openStore, readStore, type Store } from './store.js';

const DUMP = /^request_dump_(.+)_(\d{8})_(\d{6})_(\d{1,14})\.json$/s;
const NAMES = [/^(.+)\.jsonl?$/s, /^session_(.+)\.json$/s, DUMP];
/** Hermes's routing table, which is no session's transcript. */
const ROUTES_FILE = 'sessions.json';
/** In the trash, the name of a spilled file comes after this. No transcript's name has a slash. */
const SPILLED = 'spillover/';

export interface TranscriptFolder {
  path: string;
  /** Why nothing in it may be touched, if that is so. It looks afresh each time. */
  obstacle(): string | undefined;
}

/** The transcript files of some sessions. A path is built only from a name that was seen in the folder. */
export interface Transcripts {
  folder: TranscriptFolder;
  /** Each session name that was seen, with its dumps as pairs of numbers: a million names would fill the memory. */
  stems: Map<string, number[] | undefined>;
  /** The sessions of other profiles that use the same folder. */
  foreign: Set<string>;
  /** Why any files that there are must stay. */
  obstacle?: string;
  spills?: Spills;
}

interface Spills {
  folder: TranscriptFolder;
  /** The files in it that each session's messages name. */
  names: Map<string, Set<string>>;
  /** Whether a session that named the file still has messages, and is not among those `going`. */
  isNamed(name: string, going?: Set<string>): boolean;
}

function configuredFolder(settings: RootSettings, profile: Profile): string {
  const path = setting(readConfig(settings, profile), 'gateway.sessions_dir').value;
  if (typeof path !== 'string' || !isAbsolute(path)) return join(profile.home, 'sessions');
  const alias = settings.aliases.find((root) => path.startsWith(`${root}/`));
  return join(alias ? join(settings.root, path.slice(alias.length)) : path, '.').replace(/(?<=.)\/$/, '');
}

/** Throws if the profile's config cannot be read. */
export function transcriptFolder(settings: RootSettings, profile: Profile): TranscriptFolder {
  return fenced(settings, profile, configuredFolder(settings, profile));
}

function spillFolder(settings: RootSettings, profile: Profile): TranscriptFolder {
  return fenced(settings, profile, join(profile.home, SPILLOVER));
}

function fenced(settings: RootSettings, profile: Profile, given: string): TranscriptFolder {
  // A profile may live on another disk, so its own home is the fence where the folder is inside that.
  const home = isWithin(profile.home, given) ? profile.home : settings.root;
  const fence = realpathSync(home);
  if (!isWithin(home, given)) return { path: given, obstacle: () => "it is outside Hermes's folder" };
  const path = join(fence, relative(home, given));
  return { path, obstacle: () => fenceAround(fence).obstacle(join(path, ROUTES_FILE)) };
}

/** Reads the folder once, and remembers only what belongs to these conversations. */
export function findTranscripts(settings: RootSettings, profile: Profile, conversations: string[][]): Transcripts {
  const none = (obstacle?: string): Transcripts => ({
    folder: { path: '', obstacle: () => obstacle },
    stems: new Map(),
    foreign: new Set(),
    obstacle,
  });
  try {
    const folder = transcriptFolder(settings, profile);
    if (conversations.length === 0 || !existsSync(folder.path)) return none();
    const obstacle = folder.obstacle();
    if (obstacle) return none(obstacle);
    const stems = readStems(folder.path, conversations);
    return { folder, stems, foreign: stems.size > 0 ? foreignSessions(settings, profile, folder.path) : new Set() };
  } catch {
    return none('it, or a profile that may share it, cannot be read');
  }
}

/**
 * Finds which sessions name the spilled files. Where there are any, it reads every message. With `formerly`, it looks
 * only for those files: each is given by its name in the trash, with a session whose deleted messages named it.
 */
export async function findSpills(
  store: Store,
  { settings, signal }: Pick<Work, 'settings' | 'signal'>,
  formerly?: [name: string, id: string][],
): Promise<Spills | undefined> {
  const { db, profile } = store;
  const folder = spillFolder(settings, profile);
  const wanted = formerly && new Map(formerly);
  const found = namesIn(folder).filter((name) => wanted?.has(SPILLED + name) ?? true);
  const namers = new Map(found.map((name) => [name, new Set<string>()]));
  if (namers.size === 0) return undefined;
  const names: Spills['names'] = new Map();
  const note = (name: string, id: string): void => {
    if (namers.get(name)?.add(id)) names.set(id, (names.get(id) ?? new Set<string>()).add(name));
  };
  for (const [name, id] of formerly ?? []) if (name.startsWith(SPILLED)) note(name.slice(SPILLED.length), id);
  let lastId = db.prepare<[], number>('SELECT ifnull(max(id), 0) FROM messages').pluck().get() as number;
  await findSpillNames(store, signal, note);
  const foreign = names.size > 0 ? await foreignSpills(store, settings, signal) : undefined;

  const newer = db
    .prepare<[number], [number, string, ...unknown[]]>(
      `SELECT id, CAST(session_id AS TEXT), ${spillColumns(store)} FROM messages WHERE id > ? ORDER BY id`,
    )
    .raw();
  const hasMessages = db.prepare('SELECT 1 FROM messages WHERE session_id = ? LIMIT 1');
  const isNamed = (name: string, going?: Set<string>): boolean => {
    // Hermes may have copied a pointer since, as it does for a branch.
    for (const [id, session, ...texts] of newer.iterate(lastId)) {
      for (const each of texts.flatMap(spillNamesIn)) note(each, session);
      lastId = id;
    }
    return (
      !foreign ||
      foreign.has(name) ||
      [...(namers.get(name) ?? [])].some((id) => !going?.has(id) && hasMessages.get(id))
    );
  };
  return { folder, names, isNamed };
}

/** The files that other profiles name, as a clone does those of its original. Undefined if that is not known. */
async function foreignSpills(
  own: Store,
  settings: RootSettings,
  signal: AbortSignal,
): Promise<Set<string> | undefined> {
  if (unreadableProfiles(settings.root).length > 0) return undefined;
  const names = new Set<string>();
  try {
    for (const profile of listProfiles(settings.root)) {
      if (!hasStore(profile) || realpathSync(storePath(profile)) === own.path) continue;
      await readStore(profile, (store) => findSpillNames(store, signal, (name) => names.add(name)));
    }
    return names;
  } catch {
    signal.throwIfAborted();
    return undefined;
  }
}

/** None if the folder may not be touched, or cannot be read. */
function namesIn({ path, obstacle }: TranscriptFolder): string[] {
  try {
    return obstacle() ? [] : readdirSync(path);
  } catch {
    return [];
  }
}

function readStems(path: string, conversations: string[][]): Transcripts['stems'] {
  const stems: Transcripts['stems'] = new Map();
  let wanted: Set<string> | undefined;
  const folder = opendirSync(path, { bufferSize: 256 });
  try {
    for (let entry = folder.readSync(); entry; entry = folder.readSync()) {
      if (!entry.isFile() || entry.name === ROUTES_FILE) continue;
      wanted ??= new Set(spellingsOfAll(conversations));
      for (const stem of stemsOf(entry.name)) if (wanted.has(stem) && !stems.has(stem)) stems.set(stem, undefined);
      const [, stem = '', day, time, micros] = DUMP.exec(entry.name) ?? [];
      if (!day || !stems.has(stem)) continue;
      // The 1 in front keeps any leading zeros.
      const pair = [Number(`1${day}${time}`), Number(`1${micros}`)];
      if (!stems.get(stem)?.push(...pair)) stems.set(stem, pair);
    }
  } finally {
    folder.closeSync();
  }
  return stems;
}

/** A link that leads nowhere, or round in a loop, is nobody's home. */
function mayBeHome(path: string): boolean {
  try {
    return statSync(path).isDirectory();
  } catch (error) {
    return !isMissing(error) && codeOf(error) !== 'ELOOP';
  }
}

/** Two profiles may share a folder and a session id, and then the file is the other's too. */
function foreignSessions(settings: RootSettings, own: Profile, path: string): Set<string> {
  const mayShare = (other: Profile): boolean => {
    try {
      return unlessMissing(() => realpathSync(configuredFolder(settings, other))) === path;
    } catch {
      return true;
    }
  };
  if (unreadableProfiles(settings.root).some(({ path: entry }) => mayBeHome(entry))) {
    throw new Error('A profile cannot be read');
  }
  const ids = new Set<string>();
  for (const other of listProfiles(settings.root)) {
    if (other.name === own.name || !mayShare(other) || !hasStore(other)) continue;
    const { db } = openStore(other);
    try {
      const unemptied = `SELECT CAST(id AS TEXT) FROM sessions AS s
        WHERE ended_at IS NULL OR EXISTS (SELECT 1 FROM messages WHERE session_id = s.id)`;
      for (const id of db.prepare<[], string>(unemptied).pluck().iterate()) ids.add(id);
    } finally {
      db.close();
    }
  }
  return ids;
}

/** The sessions that a file could be named for. */
export function stemsOf(name: string): string[] {
  return NAMES.map((pattern) => pattern.exec(name)?.[1]).filter((stem) => stem !== undefined);
}

/** Where a file that the trash knows by this name belongs. Undefined for a name that no such file has. */
export function placeFor(
  settings: RootSettings,
  profile: Profile,
  name: string,
): { folder: TranscriptFolder; leaf: string } | undefined {
  const [spilled] = spillNamesIn(name);
  if (spilled && name === SPILLED + spilled) return { folder: spillFolder(settings, profile), leaf: spilled };
  const isTranscript = !/[/\0]/.test(name) && name !== ROUTES_FILE && stemsOf(name).length > 0;
  return isTranscript ? { folder: transcriptFolder(settings, profile), leaf: name } : undefined;
}

/** An id as it is, and as Hermes spells it in the name of a snapshot or a request dump. */
export function spellings(id: string): string[] {
  const trimmed = id.trim();
  const plain = trimmed.replace(/[^\p{L}\p{N}_-]/gu, '_').replace(/^_+|_+$/g, '');
  const short = (plain.length > 96 ? [...plain].slice(0, 96).join('') : plain) || 'session';
  return short === trimmed ? [id] : [id, `${short}_${createHash('sha256').update(trimmed).digest('hex').slice(0, 12)}`];
}

function* spellingsOfAll(conversations: string[][]): Generator<string> {
  for (const ids of conversations) for (const id of ids) yield* spellings(id);
}

function* namesOf({ stems, foreign }: Transcripts, id: string): Generator<string> {
  if (stems.size === 0 || foreign.has(id)) return;
  for (const stem of spellings(id).filter((each) => stems.has(each))) {
    yield* [`${stem}.json`, `${stem}.jsonl`, `session_${stem}.json`].filter((name) => name !== ROUTES_FILE);
    const dumps = stems.get(stem) ?? [];
    for (let at = 0; at < dumps.length; at += 2) {
      const [moment, micros] = [String(dumps[at]), String(dumps[at + 1])];
      yield `request_dump_${stem}_${moment.slice(1, 9)}_${moment.slice(9)}_${micros.slice(1)}.json`;
    }
  }
}

export interface TranscriptFile {
  /** The session that it is named for, or that names it. */
  id: string;
  /** As the trash knows it. */
  name: string;
  folder: TranscriptFolder;
  path: string;
  stat: Stats;
  spilled: boolean;
}

/** The files of some sessions that are there now. */
export function* filesOf(transcripts: Transcripts, ids: string[]): Generator<TranscriptFile> {
  function* file(id: string, folder: TranscriptFolder, leaf: string, spilled: boolean): Generator<TranscriptFile> {
    const path = `${folder.path}/${leaf}`;
    const stat = Buffer.byteLength(leaf) <= 255 ? lstatSync(path, { throwIfNoEntry: false }) : undefined;
    if (stat?.isFile()) yield { id, name: spilled ? SPILLED + leaf : leaf, folder, path, stat, spilled };
  }
  for (const id of ids) for (const name of namesOf(transcripts, id)) yield* file(id, transcripts.folder, name, false);
  const { spills } = transcripts;
  if (!spills) return;
  const namers = new Map(ids.flatMap((id) => [...(spills.names.get(id) ?? [])].map((name) => [name, id] as const)));
  for (const [name, id] of namers) yield* file(id, spills.folder, name, true);
}

export function hasFiles(transcripts: Transcripts, ids: string[]): boolean {
  return !filesOf(transcripts, ids).next().done;
}

const releasedBy = ({ nlink, blocks }: Stats): number => (nlink === 1 ? blocks * 512 : 0);

/** What removing the files of some sessions would free. */
export function transcriptBytes(transcripts: Transcripts, ids: string[]): number {
  let bytes = 0;
  for (const { stat } of filesOf(transcripts, ids)) bytes += releasedBy(stat);
  return bytes;
}

export function measureTranscripts(settings: RootSettings, profile: Profile, conversations: string[][]): number {
  const transcripts = findTranscripts(settings, profile, conversations);
  return conversations.reduce((sum, ids) => sum + transcriptBytes(transcripts, ids), 0);
}

/** The spilled files of some conversations, once for each that names them, and what would be freed of them. */
export async function measureSpills(
  store: Store,
  work: Work,
  conversations: string[][],
): Promise<{ files: TranscriptFile[]; bytes: number }> {
  const spills = conversations.length > 0 ? await findSpills(store, work) : undefined;
  if (!spills) return { files: [], bytes: 0 };
  const transcripts = { ...findTranscripts(work.settings, store.profile, []), spills };
  const files = conversations.flatMap((ids) => [...filesOf(transcripts, ids)]);
  const going = new Set(conversations.flat());
  let bytes = 0;
  for (const [name, stat] of new Map(files.map(({ name, stat }) => [name, stat]))) {
    if (!spills.isNamed(name.slice(SPILLED.length), going)) bytes += releasedBy(stat);
  }
  return { files, bytes };
}

export interface FileTally {
  files: number;
  filesFailed: number;
  fileBytes: number;
}

/**
 * Removes the files of some sessions, and adds them to `tally`. `session_a.json` could be session `a`'s or session
 * `session_a`'s, so it stays while the other one exists. So does a spilled file that another session names, and a file
 * that `mayGo` turns down.
 */
export function removeTranscripts(
  transcripts: Transcripts,
  ids: string[],
  tally: FileTally,
  exists: (id: string) => boolean,
  mayGo: (file: TranscriptFile) => boolean = () => true,
): void {
  const isShared = ({ id, name, spilled }: TranscriptFile): boolean =>
    spilled
      ? transcripts.spills?.isNamed(name.slice(SPILLED.length)) !== false
      : stemsOf(name).some((stem) => stem !== id && (exists(stem) || transcripts.foreign.has(stem)));
  const obstacles = new Map<TranscriptFolder, string | undefined>();
  for (const file of filesOf(transcripts, ids)) {
    if (isShared(file)) continue;
    if (!obstacles.has(file.folder)) obstacles.set(file.folder, file.folder.obstacle());
    if (obstacles.get(file.folder) || !mayGo(file)) {
      tally.filesFailed++;
      continue;
    }
    try {
      noteRemoval(file.path);
      unlinkSync(file.path);
      tally.files++;
      tally.fileBytes += releasedBy(file.stat);
    } catch (error) {
      if (!isMissing(error)) tally.filesFailed++;
    }
  }
}
