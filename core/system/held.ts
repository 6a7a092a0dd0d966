/** How much of a file a snapshot or a reflinked copy also holds. Removing the file does not free that part. */
import { closeSync, constants, lstatSync, openSync, readdirSync, statfsSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { attempt } from '../errors.js';
import { KiB } from '../units.js';
import { libc } from './libc.js';
import { mountOf } from './mounts.js';
import { ownDescriptor } from './processes.js';
import { onDisk } from './tree.js';

const ioctl = libc('ioctl', ['int', 'unsigned long', 'void *']);
const getattrlist = libc('getattrlist', ['str', 'void *', 'void *', 'size_t', 'unsigned int']);

/** What `statfs` calls them. An overlay passes the question on to the filesystem under it. */
const MAGIC = { btrfs: 0x9123683e, xfs: 0x58465342, bcachefs: 0xca451a4e, overlay: 0x794c7630, zfs: 0x2fc12fc1 };

const magicOf = (path: string): number | undefined => attempt(() => statfsSync(onDisk(path)).type >>> 0);

/** Whether files here can share blocks at all. */
export function canShareBlocks(path: string): boolean {
  return process.platform === 'darwin' || Object.values(MAGIC).includes(magicOf(path) ?? 0);
}

/** It opens the file, so it is not for a database that this process has open. */
export function heldBytes(path: string): number {
  return heldIn(path, () => {
    const fd = openSync(onDisk(path), constants.O_RDONLY | constants.O_NOFOLLOW | constants.O_NONBLOCK);
    try {
      return sharedShare(fd, lstatSync(onDisk(path)).size);
    } finally {
      closeSync(fd);
    }
  });
}

/** The same for an open database. It borrows SQLite's descriptor, because closing another would drop SQLite's locks. */
export function heldBytesOfOpen(path: string): number {
  return heldIn(path, () => {
    const fd = ownDescriptor(path);
    return fd === undefined ? 0 : sharedShare(fd, lstatSync(path).size);
  });
}

/** 0 for anything but a file, and wherever the filesystem does not say. */
function heldIn(path: string, askExtents: () => number): number {
  const held = attempt(() => {
    const stat = canShareBlocks(path) ? lstatSync(onDisk(path)) : undefined;
    if (!stat?.isFile()) return 0;
    const bytes = stat.blocks * 512;
    if (process.platform === 'darwin') return bytes - privateBytes(path);
    return bytes * (magicOf(path) === MAGIC.zfs ? Number(hasZfsSnapshot(path)) : askExtents());
  });
  return Math.max(0, Math.round(held ?? 0));
}

const FIEMAP = { request: 0xc020660b, headerBytes: 32, extentBytes: 56, flagsAt: 40, shared: 0x2000 };
/** A store can have millions of extents, so a file is looked at in a few places only. */
const PROBES = { most: 64, leastApartBytes: 256 * KiB };

/** The share of a file's extents that Linux marks as shared. */
function sharedShare(fd: number, size: number): number {
  const stride = Math.max(PROBES.leastApartBytes, Math.ceil(size / PROBES.most));
  let [found, shared] = [0, 0];
  for (let offset = 0; offset < size; offset += stride) {
    // The range to map, and room for the first extent in it.
    const map = Buffer.alloc(FIEMAP.headerBytes + FIEMAP.extentBytes);
    map.writeBigUInt64LE(BigInt(offset), 0);
    map.writeBigUInt64LE(BigInt(stride), 8);
    map.writeUInt32LE(1, 24);
    ioctl(fd, FIEMAP.request, map);
    if (map.readUInt32LE(20) === 0) continue;
    found++;
    if (map.readUInt32LE(FIEMAP.headerBytes + FIEMAP.flagsAt) & FIEMAP.shared) shared++;
  }
  return found > 0 ? shared / found : 0;
}

/** ZFS does not say what a snapshot holds, so any snapshot of the dataset is taken to hold everything. */
function hasZfsSnapshot(path: string): boolean {
  return readdirSync(join(mountOf(dirname(path))?.point ?? '/', '.zfs', 'snapshot')).length > 0;
}

const ATTR_CMNEXT_PRIVATESIZE = 0x8;
const FSOPT_NOFOLLOW_AND_EXTENDED = 0x1 | 0x20;

/** What APFS would free at once if the file were removed. */
function privateBytes(path: string): number {
  // A count of five groups of attributes, and then the groups. The extended ones go in the last.
  const [wanted, answer] = [Buffer.alloc(24), Buffer.alloc(12)];
  wanted.writeUInt16LE(5, 0);
  wanted.writeUInt32LE(ATTR_CMNEXT_PRIVATESIZE, 20);
  getattrlist(path, wanted, answer, answer.length, FSOPT_NOFOLLOW_AND_EXTENDED);
  // The answer starts with its own length. A volume that is not APFS leaves the size out.
  return answer.readUInt32LE(0) < answer.length ? Number.POSITIVE_INFINITY : Number(answer.readBigInt64LE(4));
}
