import { execFileSync } from 'node:child_process';
import { closeSync, fsyncSync, mkdirSync, openSync, statfsSync, writeSync } from 'node:fs';
import { join } from 'node:path';
import { onCleanup } from './cleanup.js';
import { isRoot } from './needs.js';
import { scratch } from './root.js';

const mounted = new Set();
const run = (program, ...args) => execFileSync(program, args, { stdio: 'pipe' });

/** The most realistic filesystem that a suite which needs only `tmpfs` can mount. */
export const ANY_FILESYSTEM = isRoot ? 'ext4' : 'tmpfs';

/** Mounts a new tmpfs, ext4, xfs (300 MB at least) or btrfs until the test ends, and returns where. */
export function mountFilesystem(type, megabytes) {
  const folder = scratch();
  const point = join(folder, 'mnt');
  mkdirSync(point);
  if (type === 'tmpfs') {
    run('mount', '-t', 'tmpfs', '-o', `size=${megabytes}m,mode=755`, 'tmpfs', point);
  } else {
    const image = join(folder, 'image');
    run('truncate', '-s', `${megabytes}M`, image);
    // No blocks are held back for root, or tests that run as root would never meet a full disk.
    run(`mkfs.${type}`, '-q', ...(type === 'ext4' ? ['-m', '0', '-b', '4096'] : []), image);
    run('mount', '-o', 'loop', image, point);
  }
  mounted.add(point);
  onCleanup(() => {
    mounted.delete(point);
    run('umount', '--lazy', point);
  });
  return point;
}

export function freeBytes(path) {
  const { bavail, bsize } = statfsSync(path);
  return bavail * bsize;
}

/** Fills a filesystem from `mountFilesystem` until only `leaveBytes` are free. Returns the filler file's path. */
export function fill(point, leaveBytes = 0) {
  if (!mounted.has(point)) throw new Error(`${point} was not mounted by this test`);
  const filler = join(point, 'filler');
  const fd = openSync(filler, 'a');
  for (const size of [1 << 20, 4096]) {
    const block = Buffer.alloc(size, 1);
    try {
      while (leaveBytes === 0 || freeBytes(point) - size >= leaveBytes) writeSync(fd, block);
    } catch (error) {
      if (error.code !== 'ENOSPC') throw error;
    }
    fsyncSync(fd);
  }
  closeSync(fd);
  return filler;
}

/** Shows a folder again through FUSE. As with a virtual machine's shared folder, locks do not cross it. */
export function shareFolder(folder) {
  const point = scratch();
  run('bindfs', folder, point);
  onCleanup(() => run('umount', '--lazy', point));
  return point;
}

/** `freeBytes`, once btrfs has counted all that was written and removed. */
export function settledFreeBytes(path) {
  run('sync', '--file-system', path);
  return freeBytes(path);
}
