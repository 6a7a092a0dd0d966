import { linkSync, mkdirSync, readdirSync, rmSync, symlinkSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { folderReader, readWithNode, readWithStatx, toRaw } from '../../../core/system/folder.js';
import { scratch, writeFiles } from '../../support/root.js';

const onLinux = process.platform === 'linux' ? test : test.skip;
const byName = (entries) => [...entries].sort((a, b) => (a.name < b.name ? -1 : 1));

onLinux('statx is chosen, and reads what node:fs reads', () => {
  // Enough long names to need several listings.
  const folder = writeFiles(
    scratch(),
    Object.fromEntries(Array.from({ length: 400 }, (_, n) => [`${n}`.padEnd(255, 'x'), 'x'])),
  );
  mkdirSync(join(folder, '...'));
  writeFileSync(Buffer.from(`${folder}/\xff\n`, 'latin1'), 'x');
  writeFileSync(join(folder, 'é'), Buffer.alloc(100_000, 1));
  linkSync(join(folder, 'é'), join(folder, 'again'));
  symlinkSync('/', join(folder, 'link'));
  const entries = byName(readWithStatx(toRaw(folder)));
  expect(folderReader()).toBe(readWithStatx);
  expect(entries).toHaveLength(405);
  expect(entries).toEqual(byName(readWithNode(toRaw(folder))));
});

test.each([folderReader(), readWithNode])('%p leaves out a file that vanishes after it was listed', (read) => {
  const folder = writeFiles(scratch(), { a: '', b: '', c: '' });
  const entries = read(toRaw(folder));
  entries.next();
  for (const name of readdirSync(folder)) rmSync(join(folder, name));
  expect([...entries]).toEqual([]);
});
