import { execFileSync } from 'node:child_process';
import { linkSync, mkdirSync, symlinkSync, truncateSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { measure } from '../../../core/usage/measure.js';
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
