import { constants, lstatSync, opendirSync } from 'node:fs';
import { createRequire } from 'node:module';
import { endianness } from 'node:os';
import type Koffi from 'koffi';
import { isMissing } from '../errors.js';
import { KiB } from '../units.js';
import { libc } from './libc.js';

/** Text with one character for each byte, as paths and names are here: a file's name need not be UTF-8. */
export type Raw = string;
export const toRaw = (text: string): Raw => Buffer.from(text).toString('latin1');
export const bytesOf = (raw: Raw): Buffer => Buffer.from(raw, 'latin1');
export const fromRaw = (raw: Raw): string => bytesOf(raw).toString();

export interface Entry {
  name: string;
  mode: number;
  /** Allocated, not apparent. */
  bytes: number;
  links: number;
  /** In milliseconds since the epoch. */
  modifiedAt: number;
  device: number;
  /** A bigint only where a number would round it. */
  inode: number | bigint;
}

/** Says that an entry is not wanted, which saves its `lstat`. A regular file comes with its inode, where that is listed. */
export type PassBy = (name: Raw, inode?: number) => boolean;

/** Lists a folder with each entry's `lstat`. It leaves out what vanishes, and gives undefined for what it cannot read. */
export type FolderReader = (rawPath: string, passBy?: PassBy) => Generator<Entry | undefined>;

export const isFile = (entry: Entry): boolean => (entry.mode & constants.S_IFMT) === constants.S_IFREG;
export const isFolder = (entry: Entry): boolean => (entry.mode & constants.S_IFMT) === constants.S_IFDIR;
export const isSymlink = (entry: Entry): boolean => (entry.mode & constants.S_IFMT) === constants.S_IFLNK;

const compact = (inode: bigint): number | bigint => (inode <= Number.MAX_SAFE_INTEGER ? Number(inode) : inode);

export function readEntry(rawPath: string, name = rawPath): Entry {
  const stat = lstatSync(bytesOf(rawPath), { bigint: true });
  return {
    name,
    mode: Number(stat.mode),
    bytes: Number(stat.blocks) * 512,
    links: Number(stat.nlink),
    modifiedAt: Number(stat.mtimeMs),
    device: Number(stat.dev),
    inode: compact(stat.ino),
  };
}

export function* readWithNode(rawPath: string, passBy?: PassBy): Generator<Entry | undefined> {
  const folder = opendirSync(bytesOf(rawPath), { encoding: 'latin1', bufferSize: 256 });
  try {
    for (let child = folder.readSync(); child; child = folder.readSync()) {
      if (passBy?.(child.name)) continue;
      try {
        yield readEntry(`${rawPath}/${child.name}`, child.name);
      } catch (error) {
        if (!isMissing(error)) yield undefined;
      }
    }
  } finally {
    folder.closeSync();
  }
}

const open = libc('open', ['uintptr_t', 'int']);
const close = libc('close', ['int']);
const getdents = libc('getdents64', ['int', 'uintptr_t', 'size_t']);
const statx = libc('statx', ['int', 'uintptr_t', 'int', 'uint', 'uintptr_t']);
/** The last is O_CLOEXEC. */
const OPEN_FLAGS = constants.O_DIRECTORY | constants.O_NOFOLLOW | 0x80000;
/** AT_SYMLINK_NOFOLLOW, AT_NO_AUTOMOUNT and AT_STATX_DONT_SYNC, which keeps a dead network mount from blocking. */
const STATX_FLAGS = 0x100 | 0x800 | 0x4000;
/** Type, mode, links, mtime, inode and blocks. */
const STATX_FIELDS = 0x1 | 0x2 | 0x4 | 0x40 | 0x100 | 0x400;
const [DIRENT_NEXT_AT, DIRENT_LENGTH_AT, DIRENT_TYPE_AT, DIRENT_NAME_AT] = [8, 16, 18, 19];
/** The place of the next entry, as ext4 gives it for the last. Nothing can follow, so there is no need to ask. */
const LAST_PLACE = 2n ** 63n - 1n;
const DT_REG = 8;
const [LISTING_BYTES, STAT_BYTES] = [32 * KiB, 256];

/** Room for a listing and then a `struct statx`. A Buffer this large lies outside the heap, so it never moves. */
interface Workspace {
  bytes: Buffer;
  view: DataView;
  stat: DataView;
  address: number;
}

/** Reused, because a new one for each folder costs more than reading the folder. Each open reader holds its own. */
const spare: Workspace[] = [];

function newWorkspace(): Workspace {
  const bytes = Buffer.alloc(LISTING_BYTES + STAT_BYTES);
  const koffi = createRequire(import.meta.url)('koffi') as typeof Koffi;
  return {
    bytes,
    view: new DataView(bytes.buffer),
    stat: new DataView(bytes.buffer, LISTING_BYTES),
    address: Number(koffi.address(bytes)),
  };
}

/** Faster than `node:fs`, which resolves the whole path and builds four Dates for every file. */
export function* readWithStatx(rawPath: string, passBy?: PassBy): Generator<Entry | undefined> {
  const workspace = spare.pop() ?? newWorkspace();
  const { bytes, view, stat, address } = workspace;
  let fd: number | undefined;
  try {
    // A path too long for the buffer is cut to one that is still too long to open.
    bytes[bytes.write(rawPath, 0, LISTING_BYTES, 'latin1')] = 0;
    fd = open(address, OPEN_FLAGS);
    for (let more = true; more; ) {
      const end = getdents(fd, address, LISTING_BYTES);
      const listing = bytes.toString('latin1', 0, end);
      let last = 0;
      for (let at = 0; at < end; at += view.getUint16(at + DIRENT_LENGTH_AT, true)) {
        last = at;
        const name = listing.slice(at + DIRENT_NAME_AT, listing.indexOf('\0', at + DIRENT_NAME_AT));
        if (name === '.' || name === '..') continue;
        // Only a regular file: the number listed for a Btrfs subvolume is not an inode's.
        const isComparable = view.getUint8(at + DIRENT_TYPE_AT) === DT_REG && view.getUint32(at + 4, true) === 0;
        if (passBy?.(name, isComparable ? view.getUint32(at, true) : undefined)) continue;
        try {
          statx(fd, address + at + DIRENT_NAME_AT, STATX_FLAGS, STATX_FIELDS, address + LISTING_BYTES);
          yield decodeStat(name, stat);
        } catch (error) {
          if (!isMissing(error)) yield undefined;
        }
      }
      more = end > 0 && view.getBigInt64(last + DIRENT_NEXT_AT, true) !== LAST_PLACE;
    }
  } finally {
    spare.push(workspace);
    if (fd !== undefined) close(fd);
  }
}

/** `struct statx` has the same offsets on every architecture. */
function decodeStat(name: string, stat: DataView): Entry {
  const [major, minor] = [stat.getUint32(136, true), stat.getUint32(140, true)];
  return {
    name,
    mode: stat.getUint16(28, true),
    bytes: (stat.getUint32(48, true) + stat.getUint32(52, true) * 2 ** 32) * 512,
    links: stat.getUint32(16, true),
    modifiedAt:
      (stat.getUint32(112, true) + stat.getInt32(116, true) * 2 ** 32) * 1000 +
      Math.floor(stat.getUint32(120, true) / 1e6),
    // As makedev(3) packs it, so that it equals what `lstat` gives.
    device: (minor & 0xff) + major * 0x100 + (minor >>> 8) * 0x100000,
    inode: stat.getUint32(36, true) === 0 ? stat.getUint32(32, true) : compact(stat.getBigUint64(32, true)),
  };
}

let chosen: FolderReader | undefined;

/** macOS, older C libraries and some sandboxes have no `statx`, and it is decoded here as little-endian. */
export function folderReader(): FolderReader {
  if (chosen) return chosen;
  try {
    const [first] = readWithStatx('/');
    chosen = first && endianness() === 'LE' ? readWithStatx : readWithNode;
  } catch {
    chosen = readWithNode;
  }
  return chosen;
}
