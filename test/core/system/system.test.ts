import { execFileSync } from 'node:child_process';
import { join } from 'node:path';
import { decodeStatvfs, readDisk } from '../../../core/system/disk.js';
import { tryLock } from '../../../core/system/flock.js';
import { filesystemType } from '../../../core/system/mounts.js';
import { fill, mountFilesystem } from '../../support/mount.js';
import { describeWith } from '../../support/needs.js';
import { holdLock } from '../../support/processes.js';
import { scratch } from '../../support/root.js';

test('a lock held by Python is busy until its holder dies', async () => {
  const path = join(scratch(), 'lock');
  const holder = await holdLock(path);
  expect(tryLock(path, 'existing')).toBeUndefined();
  await holder.stop();
  const lock = tryLock(path, 'existing');
  expect(tryLock(path, 'existing')).toBeUndefined();
  lock.release();
});

test('free space is read from a 32-bit statvfs, where the two sizes are half as wide as the counts', () => {
  const raw = Buffer.alloc(96);
  raw.writeUInt32LE(65_536, 0);
  raw.writeUInt32LE(4096, 4);
  for (const [index, count] of [2 ** 33, 300, 200, 50, 20, 10].entries())
    raw.writeBigUInt64LE(BigInt(count), 8 + 8 * index);
  expect(decodeStatvfs(raw, 4)).toEqual({
    totalBytes: 2 ** 45,
    usedBytes: 2 ** 45 - 300 * 4096,
    freeBytes: 200 * 4096,
    totalInodes: 50,
    freeInodes: 10,
  });
});

describeWith(['mount'], 'on a mounted filesystem', () => {
  test('free space and inodes agree with df', () => {
    const point = mountFilesystem('ext4', 32);
    const df = execFileSync('df', ['-B1', '--output=size,used,avail,itotal,iavail', point], { encoding: 'utf8' });
    const [totalBytes, usedBytes, freeBytes, totalInodes, freeInodes] = df.match(/\b\d+\b(?!B)/g).map(Number);
    expect(readDisk(point)).toEqual({ totalBytes, usedBytes, freeBytes, totalInodes, freeInodes });
    expect(filesystemType(point)).toBe('ext4');
  });

  test('a directory can be locked with no byte free', () => {
    const point = mountFilesystem('tmpfs', 4);
    fill(point);
    expect(readDisk(point).freeBytes).toBe(0);
    const lock = tryLock(point, 'directory');
    expect(tryLock(point, 'directory')).toBeUndefined();
    lock.release();
  });
});
