import { execFileSync } from 'node:child_process';
import { join } from 'node:path';
import { readDisk } from '../../../core/system/disk.js';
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
