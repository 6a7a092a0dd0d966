import { execFileSync } from 'node:child_process';
import { chmodSync, chownSync, linkSync, lstatSync, readdirSync, readFileSync, statSync, symlinkSync } from 'node:fs';
import { join } from 'node:path';
import { saveText } from '../../../core/system/save.js';
import { onCleanup } from '../../support/cleanup.js';
import { fill, mountFilesystem } from '../../support/mount.js';
import { describeWith } from '../../support/needs.js';
import { scratch, writeFiles } from '../../support/root.js';

const read = (...path) => readFileSync(join(...path), 'utf8');

test('a symlink, its mode and a hard link all stay', () => {
  const folder = writeFiles(scratch(), { 'dotfiles/real': 'old', linked: 'old' });
  chmodSync(join(folder, 'dotfiles/real'), 0o640);
  symlinkSync('dotfiles/real', join(folder, 'config'));
  linkSync(join(folder, 'linked'), join(folder, 'twin'));
  saveText(join(folder, 'config'), 'new');
  saveText(join(folder, 'linked'), 'x');
  expect(lstatSync(join(folder, 'config')).isSymbolicLink()).toBe(true);
  expect(statSync(join(folder, 'dotfiles/real')).mode & 0o777).toBe(0o640);
  expect([read(folder, 'dotfiles/real'), read(folder, 'twin')]).toEqual(['new', 'x']);
});

test('a dangling symlink gets its target, readable by its owner only', () => {
  const folder = scratch();
  symlinkSync('real', join(folder, 'config'));
  saveText(join(folder, 'config'), 'new');
  expect([read(folder, 'real'), statSync(join(folder, 'real')).mode & 0o777]).toEqual(['new', 0o600]);
});

describeWith(['mount'], 'as root, on mounts', () => {
  test('the owner stays', () => {
    const path = join(writeFiles(scratch(), { config: 'old' }), 'config');
    chownSync(path, 4242, 4243);
    saveText(path, 'new');
    expect(statSync(path)).toMatchObject({ uid: 4242, gid: 4243 });
  });

  test('a bind-mounted file is written through', () => {
    const folder = writeFiles(scratch(), { source: 'a long old text', config: '' });
    execFileSync('mount', ['--bind', join(folder, 'source'), join(folder, 'config')]);
    onCleanup(() => execFileSync('umount', [join(folder, 'config')]));
    saveText(join(folder, 'config'), 'new');
    expect([read(folder, 'source'), readdirSync(folder)]).toEqual(['new', ['config', 'source']]);
  });

  test.each(['ext4', 'tmpfs'])('with no byte free on %s, it is saved whole or not at all', (type) => {
    const old = 'o'.repeat(9000);
    const point = writeFiles(mountFilesystem(type, 16), { config: old });
    fill(point);
    expect(() => saveText(join(point, 'config'), 'n'.repeat(900_000))).toThrow('ENOSPC');
    expect(read(point, 'config')).toBe(old);
    saveText(join(point, 'config'), `${old} and more`);
    expect(read(point, 'config')).toBe(`${old} and more`);
    expect(readdirSync(point).filter((name) => name.startsWith('config'))).toEqual(['config']);
  });
});

describeWith(['strace'], 'against a power cut', () => {
  test.each([
    ['a file that is replaced is synced before its rename', false, /fsync\(.*\n(.*\n)*.*rename/],
    ['a file that is overwritten is synced', true, /fsync\(/],
  ])('%s', (_, linked, order) => {
    const folder = writeFiles(scratch(), { config: 'old' });
    if (linked) linkSync(join(folder, 'config'), join(folder, 'twin'));
    const module = new URL('../../../dist/core/system/save.js', import.meta.url);
    const program = `(await import('${module}')).saveText(process.argv[1], 'new')`;
    const node = [process.execPath, '--input-type=module', '-e', program, join(folder, 'config')];
    execFileSync('strace', ['-f', '-e', 'trace=fsync,/rename', '-o', join(folder, 'calls'), ...node]);
    expect(read(folder, 'calls')).toMatch(order);
  });
});
