import { execFileSync } from 'node:child_process';
import { chmodSync, linkSync, mkdirSync, rmSync, symlinkSync, truncateSync, writeFileSync } from 'node:fs';
import { basename, dirname, join } from 'node:path';
import fc from 'fast-check';
import { measure } from '../../../core/system/measure.js';
import { onCleanup } from '../../support/cleanup.js';
import { describeWith } from '../../support/needs.js';
import { scratch, writeFiles } from '../../support/root.js';

const BIG = 1 << 20;
const big = Buffer.alloc(BIG, 1);
const du = (...paths) =>
  1024 * Number(execFileSync('du', ['-sck', ...paths], { encoding: 'utf8' }).match(/(\d+)\s+total\n$/)[1]);

test('agrees with du on sparse files, symlinks and names that are not UTF-8', async () => {
  const outside = writeFiles(scratch(), { big });
  const root = writeFiles(scratch(), { 'a/b/new\nline': big, 'é/sparse': '' });
  truncateSync(join(root, 'é/sparse'), 100 * BIG);
  symlinkSync(outside, join(root, 'link'));
  const odd = Buffer.from(`${root}/\xff`, 'latin1');
  mkdirSync(odd);
  writeFileSync(Buffer.concat([odd, Buffer.from('/\xfe', 'latin1')]), big);
  const { each } = await measure([root, join(root, 'link'), join(root, 'missing')]);
  expect(each[0]).toEqual({ bytes: du(root), freeableBytes: du(root), files: 9, unreadable: 0 });
  expect(each[1].bytes).toBeLessThan(BIG);
  expect(each[2]).toEqual({ bytes: 0, freeableBytes: 0, files: 0, unreadable: 0 });
});

test('a hard-linked file is freed only when all its links go', async () => {
  const root = writeFiles(scratch(), { 'a/file': big, 'b/empty': '' });
  const [a, b] = [join(root, 'a'), join(root, 'b')];
  linkSync(join(a, 'file'), join(b, 'file'));
  const { each, together } = await measure([a, b]);
  expect(each.map((size) => size.bytes - size.freeableBytes)).toEqual([BIG, BIG]);
  expect(together).toMatchObject({ bytes: du(a, b), freeableBytes: du(a, b) });
  expect((await measure([a, a, join(a, 'file')])).together).toEqual(each[0]);
});

test('what it calls freeable is what du loses when those folders are removed', async () => {
  const folder = fc.constantFrom('a', 'b', 'c', 'a/inner');
  const layouts = fc.array(fc.array(folder, { minLength: 1, maxLength: 4 }), { maxLength: 6 });
  await fc.assert(
    fc.asyncProperty(layouts, fc.array(folder, { maxLength: 3 }), async (files, doomed) => {
      const root = writeFiles(scratch(), { 'a/inner/x': '', 'b/x': '', 'c/x': '' });
      for (const [n, [home, ...others]] of files.entries()) {
        writeFileSync(join(root, home, `${n}`), Buffer.alloc(4096 << n, 1));
        for (const [k, other] of others.entries()) linkSync(join(root, home, `${n}`), join(root, other, `${n}-${k}`));
      }
      const paths = doomed.map((name) => join(root, name));
      const [before, { together }] = [du(root), await measure(paths)];
      for (const path of paths) rmSync(path, { recursive: true, force: true });
      expect(together.freeableBytes).toBe(before - du(root));
    }),
    { seed: 5, numRuns: 40 },
  );
});

test('a cancellation stops it within a large folder', async () => {
  const root = writeFiles(scratch(), Object.fromEntries(Array.from({ length: 5000 }, (_, n) => [n, ''])));
  const controller = new AbortController();
  const measuring = measure([root], controller.signal);
  controller.abort(new Error('cancelled'));
  await expect(measuring).rejects.toThrow('cancelled');
});

describeWith(['mount'], 'as root', () => {
  test('enters no mount, not even a bind mount of the same filesystem', async () => {
    const [root, other] = [writeFiles(scratch(), { 'é b/hidden': '' }), writeFiles(scratch(), { big })];
    execFileSync('mount', ['--bind', other, join(root, 'é b')]);
    onCleanup(() => execFileSync('umount', [join(root, 'é b')]));
    const link = join(scratch(), 'link');
    symlinkSync(dirname(root), link);
    expect((await measure([join(link, basename(root))])).together.files).toBe(1);
  });

  test('counts what another user cannot read, and measures the rest', () => {
    const root = writeFiles(scratch(), { big, 'closed/big': big, 'listed/big': big });
    for (const [path, mode] of Object.entries({ '.': 0o755, closed: 0o700, listed: 0o744 }))
      chmodSync(join(root, path), mode);
    const script = `
      const { measure } = await import('${new URL('../../../dist/core/system/measure.js', import.meta.url)}');
      await measure([]);
      process.setgid(65534);
      process.setuid(65534);
      console.log(JSON.stringify((await measure([process.argv[1]])).together));`;
    const size = JSON.parse(execFileSync(process.execPath, ['--input-type=module', '-e', script, root]));
    expect(size).toMatchObject({ files: 4, unreadable: 2 });
    expect(Math.round(size.bytes / BIG)).toBe(1);
  });
});
