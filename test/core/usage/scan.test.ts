import { execFileSync } from 'node:child_process';
import { existsSync, linkSync, mkdirSync, readdirSync, readlinkSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import fc from 'fast-check';
import { unlessMissing } from '../../../core/errors.js';
import { KiB, MiB } from '../../../core/units.js';
import { locateHomes } from '../../../core/usage/homes.js';
import { scanOutside } from '../../../core/usage/outside.js';
import { rowAt } from '../../../core/usage/rows.js';
import { scan } from '../../../core/usage/scan.js';
import { largestFile, pinpoint } from '../../../core/usage/sizes.js';
import { mountFilesystem } from '../../support/mount.js';
import { describeWith } from '../../support/needs.js';
import { writeFiles } from '../../support/root.js';

const total = (trees) => trees.reduce((sum, tree) => sum + tree.bytes, 0);
const openUnder = (folder) =>
  readdirSync('/proc/self/fd').filter((fd) =>
    unlessMissing(() => readlinkSync(`/proc/self/fd/${fd}`))?.startsWith(folder),
  );

describeWith(['mount', 'mkfs.btrfs'], 'a scan', () => {
  test('counts every byte once, in the row of its path, and names only what is there', async () => {
    const point = mountFilesystem('tmpfs', 256);
    const folder = fc.constantFrom('cache', 'uv', 'sessions', 'cron', 'output', 'home', '.npm', 'é', '.worktrees');
    const file = fc.constantFrom('a-1.log', 'a-2.log', 'a-3.log', 'state.db', 'request_dump_1.json', 'x');
    const paths = fc.tuple(fc.array(folder, { maxLength: 3 }), file).map(([folders, name]) => join(...folders, name));
    let run = 0;
    await fc.assert(
      fc.asyncProperty(fc.dictionary(paths, fc.constantFrom(4 * KiB, 300 * KiB), { minKeys: 1 }), async (files) => {
        const contents = Object.entries(files).map(([path, bytes]) => [path, Buffer.alloc(bytes, 1)]);
        const root = writeFiles(join(point, `${run++}`), Object.fromEntries(contents));
        const { rows } = await scan(locateHomes(root), { since: 0, trashDir: join(root, 'trash') });
        const du = Number.parseInt(execFileSync('du', ['-sk', root], { encoding: 'utf8' }), 10);
        expect(total([...rows.values()].flat())).toBe(du * KiB);
        for (const [row, trees] of rows) {
          for (const { path, count } of pinpoint(trees, { by: 'bytes', share: 1 / 5 })) {
            expect(existsSync(count ? dirname(path) : path)).toBe(true);
          }
          const largest = largestFile(trees);
          if (largest) expect(files[largest.path.slice(root.length + 1)]).toBe(largest.bytes);
          if (row === 'small files' || row.includes('*')) continue;
          const own = Object.entries(files).filter(([path]) => (rowAt(path) ?? path.replace(/\/.*/, '/')) === row);
          expect(total(trees)).toBe(total(own.map(([, bytes]) => ({ bytes }))));
        }
      }),
      { seed: 5, numRuns: 80 },
    );
  });

  test.each(['tmpfs', 'ext4', 'btrfs'])('counts a file with several names once, on %s', async (type) => {
    const root = writeFiles(mountFilesystem(type, 256), { 'a/file': Buffer.alloc(MiB, 1), 'b/x': '', 'c/x': '' });
    for (const name of ['a/twin', 'b/file', 'c/file']) linkSync(join(root, 'a/file'), join(root, name));
    // Btrfs lists its first subvolumes under the same numbers as its first files.
    for (const n of type === 'btrfs' ? [1, 2, 3, 4] : []) {
      execFileSync('btrfs', ['subvolume', 'create', join(root, `b/volume${n}`)]);
      writeFiles(root, { [`b/volume${n}/own`]: Buffer.alloc(MiB, 1) });
    }
    const { rows } = await scan(locateHomes(root), { since: 0, trashDir: join(root, 'trash') });
    const du = Number.parseInt(execFileSync('du', ['-sk', root], { encoding: 'utf8' }), 10);
    expect(total([...rows.values()].flat())).toBe(du * KiB);
    expect(largestFile(rows.get('a/')).bytes).toBe(MiB);
  });

  test('finds look-alikes among thousands of names that are all different', async () => {
    const point = mountFilesystem('tmpfs', 64);
    mkdirSync(join(point, 'tmp'));
    const word = (n) => [...`${n}`].map((digit) => 'ghijklmnop'[digit]).join('');
    for (let n = 0; n < 3000; n++) {
      writeFileSync(join(point, 'tmp', `${word(n)}-1`), '');
      if (n % 10 === 0 && n > 1000) writeFileSync(join(point, 'tmp', `dump-${n}.bin`), Buffer.alloc(64 * KiB));
    }
    const found = await scanOutside(point, 0, { deadline: Infinity, leaveOut: [] });
    expect(found.find('bytes')[0]).toMatchObject({ path: `${point}/tmp/dump-*.bin`, count: 199 });
  });

  test('that runs out of time says so, has seen past a huge folder, and leaves nothing open', async () => {
    const point = writeFiles(mountFilesystem('tmpfs', 16), { 'm/deep/down/server.log': Buffer.alloc(MiB, 1) });
    for (const folder of ['a', 'z']) {
      mkdirSync(join(point, folder));
      for (let n = 0; n < 80_000; n++) writeFileSync(`${point}/${folder}/${n}`, '');
    }
    // The clock is read once for every 64 entries, so time is up after about 140,000 of them.
    let readings = 0;
    performance.now = () => readings++;
    const found = await scanOutside(point, 0, { deadline: 2200, leaveOut: [] }).finally(() => delete performance.now);
    expect(found.partial).toBe(true);
    expect(found.find('bytes')[0].path).toBe(`${point}/m/deep/down/server.log`);
    expect(openUnder(point)).toEqual([]);
  });
});
