import { execFileSync } from 'node:child_process';
import { existsSync, mkdirSync, readdirSync, renameSync, symlinkSync, writeFileSync } from 'node:fs';
import { fenceAround } from '../../../core/system/remove.js';
import { onCleanup } from '../../support/cleanup.js';
import { mountFilesystem } from '../../support/mount.js';
import { describeWith } from '../../support/needs.js';
import { scratch, writeFiles } from '../../support/root.js';

test('removes trees with odd names, and unlinks symlinks without following them', async () => {
  const [root, outside] = [
    writeFiles(scratch(), { '-rf *\n/a/b': '', stays: '' }),
    writeFiles(scratch(), { mine: '' }),
  ];
  writeFileSync(Buffer.concat([Buffer.from(`${root}/-rf *\n/`), Buffer.from([0xff])]), '');
  symlinkSync(outside, `${root}/-rf *\n/link`);
  symlinkSync(outside, `${root}/link`);
  await fenceAround(root).remove(`${root}/-rf *\n`, `${root}/link`, `${root}/missing`, `${root}/stays/missing`);
  expect([readdirSync(root), readdirSync(outside)]).toEqual([['stays'], ['mine']]);
});

test.each(['', '/', '/.', '/../sibling', '-sibling', '/link/sibling', '/link/'])(
  'refuses the root plus "%s"',
  async (suffix) => {
    const top = writeFiles(scratch(), { 'root/a': '', sibling: '', 'root-sibling': '' });
    symlinkSync(top, `${top}/root/link`);
    await expect(fenceAround(`${top}/root`).remove(`${top}/root${suffix}`)).rejects.toThrow(/left alone/);
    expect(readdirSync(top)).toHaveLength(3);
  },
);

test('a folder that is swapped for a symlink after it was checked leads no removal astray', async () => {
  const [root, outside] = [writeFiles(scratch(), { 'logs/a': '' }), writeFiles(scratch(), { a: '' })];
  const fence = fenceAround(root);
  expect(fence.obstacle(`${root}/logs/a`)).toBeUndefined();
  renameSync(`${root}/logs`, `${root}/moved`);
  symlinkSync(outside, `${root}/logs`);
  await expect(fence.remove(`${root}/logs/a`)).rejects.toThrow(/behind a symlink/);
  expect(readdirSync(outside)).toEqual(['a']);
});

describeWith(['mount'], 'on real mounts', () => {
  test('leaves a bind mount alone, from above and from within', async () => {
    const [root, outside] = [scratch(), writeFiles(scratch(), { mine: '' })];
    mkdirSync(`${root}/tree/bound here`, { recursive: true });
    execFileSync('mount', ['--bind', outside, `${root}/tree/bound here`]);
    onCleanup(() => execFileSync('umount', [`${root}/tree/bound here`]));
    await expect(fenceAround(root).remove(`${root}/tree`)).rejects.toThrow(/mounted inside/);
    await expect(fenceAround(root).remove(`${root}/tree/bound here/mine`)).rejects.toThrow(/another mount/);
    expect(existsSync(`${outside}/mine`)).toBe(true);
  });

  test('a tree that will not go fails alone', async () => {
    const root = writeFiles(mountFilesystem('ext4', 16), { 'stuck/file': '', 'loose/file': '' });
    execFileSync('chattr', ['+i', `${root}/stuck/file`]);
    const results = await Promise.allSettled(
      ['stuck', 'loose'].map((tree) => fenceAround(root).remove(`${root}/${tree}`)),
    );
    expect(results).toMatchObject([{ reason: { message: 'Operation not permitted' } }, { status: 'fulfilled' }]);
    expect(existsSync(`${root}/loose`)).toBe(false);
  });
});
