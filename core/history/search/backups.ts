/** History that we never took: a `state.db`, a snapshot's folder, a backup zip or a copy of the trash. None is changed. */
import {
  closeSync,
  constants,
  copyFileSync,
  createWriteStream,
  existsSync,
  mkdirSync,
  mkdtempSync,
  openSync,
  readdirSync,
  readSync,
  rmSync,
  statSync,
} from 'node:fs';
import { tmpdir } from 'node:os';
import { basename, dirname, join } from 'node:path';
import { pipeline } from 'node:stream/promises';
import { attempt, codeOf, messageOf, Refusal, UsageError, unlessMissing } from '../../errors.js';
import { type Profile, storePath } from '../../home/profiles.js';
import { connect, type Db, openImmutable } from '../../sqlite/open.js';
import { readDisk } from '../../system/disk.js';
import { listZip } from '../../system/zip.js';
import { formatBytes, MiB } from '../../units.js';
import type { RootSettings, Work } from '../../work.js';
import { hasColumn, readSchema } from '../store/schema.js';
import { fileAt, filesIn, type TrashFile } from '../trash/files.js';
import type { History } from './history.js';

export interface Backup {
  path: string;
  /** It has to be unpacked before it can be read. */
  zipped: boolean;
}

/** Unpacking leaves this much free. */
const SPARE_BYTES = 32 * MiB;
const SCRATCH = 'hermes-keeper-unpacked-';

/** The copies that Hermes has made of a profile's store, inside the data root. Newest first. */
export function listBackups({ root }: RootSettings, { home }: Profile): Backup[] {
  const inside = (folder: string, pattern: RegExp): string[] =>
    (attempt(() => readdirSync(folder, { withFileTypes: true })) ?? []).flatMap((entry) =>
      pattern.test(entry.name) && !entry.isSymbolicLink() ? join(folder, entry.name) : [],
    );
  const paths = new Set([
    ...inside(join(home, 'state-snapshots'), /^[^.]/).filter((folder) => existsSync(join(folder, 'state.db'))),
    ...inside(home, /^state\.db\.(.*\.bak|malformed-backup-[\d_]+)$/),
    ...[home, root].flatMap((folder) => inside(join(folder, 'backups'), /\.zip$/)),
  ]);
  const madeAt = (path: string): number =>
    attempt(() => statSync(existsSync(join(path, 'state.db')) ? join(path, 'state.db') : path).mtimeMs) ?? 0;
  return [...paths].sort((a, b) => madeAt(b) - madeAt(a)).map((path) => ({ path, zipped: path.endsWith('.zip') }));
}

/** Opens a backup for the length of one call. From a backup of a whole data root it takes this profile's part. */
export async function readBackup<T>(
  work: Work,
  profile: Profile,
  path: string,
  read: (history: History) => Promise<T>,
): Promise<T> {
  const history: History = { settings: work.settings, trashFiles: [], problems: new Set() };
  const scratch = new Scratch(profile, path);
  let db: Db | undefined;
  try {
    const found = await locate(work, profile, path, scratch);
    history.trashFiles = found.trashFiles;
    if (found.store) {
      db = openStoreCopy(found.store, scratch);
      const schema = readSchema(db);
      if (!hasColumn(schema, 'messages', 'session_id') || !hasColumn(schema, 'sessions', 'started_at'))
        throw new Refusal(`${path} is a database, but not one of Hermes's conversations.`);
      history.store = { profile, path: found.store, db, schema };
    } else if (found.trashFiles.length === 0) {
      throw new UsageError(
        `${path} has no state.db and no trash file${profile.name === 'default' ? '' : ` of profile ${profile.name}`}.`,
      );
    }
    return await read(history);
  } catch (error) {
    if (/^SQLITE_(CORRUPT|NOTADB)|^Z_/.test(codeOf(error) ?? '')) throw damaged(path, error);
    if (codeOf(error) === 'EACCES')
      throw new Refusal(`Hermes's user may not read ${path}. Copy it to where that user can.`);
    throw error;
  } finally {
    db?.close();
    scratch.remove();
  }
}

const damaged = (path: string, error: unknown): Refusal =>
  new Refusal(`${path} is damaged (${messageOf(error)}). Try another backup.`);

interface Contents {
  store?: string;
  trashFiles: TrashFile[];
}

async function locate(work: Work, profile: Profile, path: string, scratch: Scratch): Promise<Contents> {
  const stat = unlessMissing(() => statSync(path));
  if (!stat) throw new UsageError(`There is nothing at ${path}.`);
  if (stat.isDirectory()) {
    const isDefault = profile.name === 'default';
    // A whole data root has the default profile's store at its top, and any other folder has whichever it was made of.
    const isRoot = !isDefault && existsSync(join(path, 'profiles', profile.name));
    const store = join(path, ...(isRoot ? ['profiles', profile.name] : []), 'state.db');
    const folders = [
      path,
      join(path, profile.name),
      join(path, 'trash', profile.name),
      join(path, 'keeper', 'trash', profile.name),
    ];
    if (existsSync(store)) assertNotOwn(store, profile);
    return { store: existsSync(store) ? store : undefined, trashFiles: filesIn(folders) };
  }
  if (!stat.isFile()) throw new UsageError(`${path} is not a file or a folder.`);
  const trashFile = fileAt(path);
  if (trashFile) return { trashFiles: [trashFile] };
  assertNotOwn(path, profile);
  const [fd, head] = [openSync(path, constants.O_RDONLY), Buffer.alloc(16)];
  readSync(fd, head);
  closeSync(fd);
  if (head.toString('latin1').startsWith('PK')) return unpack(work, profile, path, scratch);
  if (head.toString('latin1').startsWith('SQLite format 3')) return { store: path, trashFiles: [] };
  throw new Refusal(`${path} is damaged, or is not a state.db, a backup zip or a trash file.`);
}

/** Even a look at its first bytes would drop this process's locks on it. */
function assertNotOwn(path: string, profile: Profile): void {
  const [its, own] = [statSync(path), unlessMissing(() => statSync(storePath(profile)))];
  if (its.dev === own?.dev && its.ino === own.ino)
    throw new UsageError("That is this profile's own store. Leave out --from.");
}

async function unpack(work: Work, profile: Profile, path: string, scratch: Scratch): Promise<Contents> {
  const asDamage = (error: unknown): never => {
    throw codeOf(error) && !codeOf(error)?.startsWith('Z_') ? error : damaged(path, error);
  };
  const files = await listZip(path, work.signal).catch(asDamage);
  const inHome = (name: string): string => name.replace(/^\.?hermes\//, '');
  const hasOwn = files.some(({ name }) => inHome(name) === `profiles/${profile.name}/state.db`);
  // A zip with no profiles in it may be a backup of this one alone.
  const home =
    hasOwn || (profile.name !== 'default' && files.some(({ name }) => inHome(name).startsWith('profiles/')))
      ? `profiles/${profile.name}/`
      : '';
  const wanted = files.filter(({ name }) =>
    fileAt(name)
      ? dirname(inHome(name)) === `keeper/trash/${profile.name}`
      : [`${home}state.db`, `${home}state.db-wal`].includes(inHome(name)),
  );
  const total = wanted.reduce((sum, { bytes }) => sum + bytes, 0);
  const folder = scratch.make(total);
  let done = 0;
  for (const file of wanted) {
    async function* checked(): AsyncGenerator<Buffer> {
      for await (const chunk of file.read()) {
        done += chunk.length;
        if (done > total) throw new Error('a file in it is larger than it says');
        work.progress({ step: 'Unpacking the backup', done, total });
        yield chunk;
      }
    }
    await pipeline(checked, createWriteStream(join(folder, basename(file.name)), { mode: 0o600 })).catch(asDamage);
  }
  const store = join(folder, 'state.db');
  return { store: existsSync(store) ? store : undefined, trashFiles: filesIn([folder]) };
}

/** SQLite writes beside a database in order to read its log, so one that has a log is copied first. */
function openStoreCopy(path: string, scratch: Scratch): Db {
  const logBytes = unlessMissing(() => statSync(`${path}-wal`).size) ?? 0;
  if (logBytes === 0) return openImmutable(path);
  if (scratch.holds(path)) return connect(path, 'read');
  const copy = join(scratch.make(statSync(path).size + logBytes), 'state.db');
  for (const suffix of ['', '-wal']) copyFileSync(path + suffix, copy + suffix);
  return connect(copy, 'read');
}

/** A private folder for one call. One that a killed process left is removed by the next. */
class Scratch {
  private folder?: string;

  constructor(
    private readonly profile: Profile,
    private readonly source: string,
  ) {}

  make(bytes: number): string {
    // Hermes's backups skip the second.
    const [temporary, cache] = [tmpdir(), join(this.profile.home, 'keeper', '.cache')];
    for (const base of [temporary, cache]) {
      for (const name of attempt(() => readdirSync(base)) ?? []) {
        const pid = name.startsWith(SCRATCH) && Number.parseInt(name.slice(SCRATCH.length), 10);
        if (pid && !attempt(() => process.kill(pid, 0))) attempt(() => rmSync(join(base, name), { recursive: true }));
      }
    }
    const fits = (folder: string): boolean => (attempt(() => readDisk(folder).freeBytes) ?? 0) >= bytes + SPARE_BYTES;
    const base = fits(temporary) ? temporary : fits(this.profile.home) && cache;
    if (!base) {
      throw new Refusal(
        `Reading ${this.source} needs ${formatBytes(bytes + SPARE_BYTES)} free, to unpack its store. Free that, or set TMPDIR to a folder that has it.`,
      );
    }
    mkdirSync(base, { recursive: true, mode: 0o700 });
    this.folder = mkdtempSync(join(base, `${SCRATCH}${process.pid}-`));
    return this.folder;
  }

  holds(path: string): boolean {
    return dirname(path) === this.folder;
  }

  remove(): void {
    if (this.folder) rmSync(this.folder, { recursive: true, force: true });
  }
}
