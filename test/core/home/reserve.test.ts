import { execFileSync } from 'node:child_process';
import { existsSync, statfsSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { buildReserve, reserveBytes, spendReserve } from '../../../core/home/reserve.js';
import { MiB } from '../../../core/units.js';
import { fill, freeBytes, mountFilesystem } from '../../support/mount.js';
import { describeWith } from '../../support/needs.js';
import { writeFiles } from '../../support/root.js';

describeWith(['mount'], 'the reserve', () => {
  test.each([
    [32, 0],
    [100, 8],
    [500, 10],
    [4096, 32],
  ])('on a volume of %i MiB is %i MiB', (volume, reserve) => {
    const root = mountFilesystem('tmpfs', volume);
    buildReserve(root);
    expect(reserveBytes(root)).toBe(reserve * MiB);
  });

  test('shrinks where an earlier release made it too large for the volume', () => {
    const root = writeFiles(mountFilesystem('tmpfs', 500), { 'keeper/reserve': Buffer.alloc(32 * MiB, 1) });
    buildReserve(root);
    expect(reserveBytes(root)).toBe(10 * MiB);
  });

  test('is spent only when bytes are short, and not rebuilt from the room that it gave', () => {
    const root = mountFilesystem('tmpfs', 80);
    buildReserve(root);
    expect(spendReserve(root, 4 * MiB)).toBe(0);
    fill(root);
    expect(spendReserve(root, 4 * MiB)).toBe(8 * MiB);
    buildReserve(root);
    expect(freeBytes(root)).toBe(8 * MiB);
  });

  test('gives enough inodes to open a store when none is free', () => {
    const root = mountFilesystem('tmpfs', 80);
    execFileSync('mount', ['-o', 'remount,nr_inodes=200', root]);
    buildReserve(root);
    for (let n = statfsSync(root).ffree; n > 0; n--) writeFileSync(join(root, `${n}`), '');
    spendReserve(root, 0);
    buildReserve(root);
    expect(statfsSync(root).ffree).toBe(17);
    expect(existsSync(join(root, 'keeper/.cache/checkpoints/reserve'))).toBe(false);
  });
});
