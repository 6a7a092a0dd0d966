import { closeSync, linkSync, openSync, readFileSync, statSync, symlinkSync, writeSync } from 'node:fs';
import { logLimit, logsOver } from '../../../core/cleaners/logs.js';
import { MiB } from '../../../core/units.js';
import { mountFilesystem } from '../../support/mount.js';
import { describeWith } from '../../support/needs.js';
import { scratch, writeFiles } from '../../support/root.js';
import { clean, kind } from '../../support/waste.js';

const logsCleaner = kind('logs');
const LIMITS = { logBytes: 50_000, logTailBytes: 25 };
const TEXT = Array.from({ length: 10_000 }, (_, n) => `line ${String(n).padStart(4, '0')}\n`).join('');

test('cuts to whole last lines, and a writer that has the log open carries on', async () => {
  const root = writeFiles(scratch(), { 'logs/mcp-stderr.log': TEXT });
  const writer = openSync(`${root}/logs/mcp-stderr.log`, 'a');
  await clean(logsCleaner, root, LIMITS, () => writeSync(writer, 'late line\n'));
  writeSync(writer, 'after\n');
  closeSync(writer);
  expect(readFileSync(`${root}/logs/mcp-stderr.log`, 'utf8')).toBe('line 9999\nlate line\nafter\n');
});

test('keeps the end of a log that is one long line', async () => {
  const root = writeFiles(scratch(), { 'logs/a.log': `${'x'.repeat(100_000)}end\n` });
  await clean(logsCleaner, root, LIMITS);
  expect(readFileSync(`${root}/logs/a.log`, 'utf8')).toBe(`${'x'.repeat(21)}end\n`);
});

test('the hole left by a writer that does not append is not cut again', async () => {
  const root = writeFiles(scratch(), { 'logs/a.log': '' });
  const writer = openSync(`${root}/logs/a.log`, 'w');
  writeSync(writer, TEXT);
  await clean(logsCleaner, root, LIMITS);
  writeSync(writer, 'after\n');
  closeSync(writer);
  expect(statSync(`${root}/logs/a.log`).size).toBeGreaterThan(TEXT.length);
  expect((await clean(logsCleaner, root, LIMITS)).plan.candidates).toEqual([]);
});

test('cuts no small log, archive, symlink or hard link', async () => {
  const files = { 'logs/small.log': 'a\n'.repeat(99), 'logs/a.log.gz': TEXT, 'notes.txt': TEXT, 'more.txt': TEXT };
  const root = writeFiles(scratch(), files);
  symlinkSync(`${root}/notes.txt`, `${root}/logs/soft.log`);
  linkSync(`${root}/more.txt`, `${root}/logs/hard.log`);
  await clean(logsCleaner, root, LIMITS);
  for (const [name, text] of Object.entries(files)) expect(statSync(`${root}/${name}`).size).toBe(text.length);
});

test("kanban's logs are logs too, and the cheap look finds what a plan would cut", async () => {
  const names = ['kanban/boards/b/logs/t.log.1', 'kanban/logs/t.log', 'logs/a/b/c.log', 'profiles/work/logs/a.log'];
  const root = writeFiles(scratch(), Object.fromEntries([...names, 'kanban/notes.log'].map((name) => [name, TEXT])));
  const expected = names.map((name) => `${root}/${name}`);
  expect(
    logsOver(root, LIMITS.logBytes)
      .map(({ path }) => path)
      .sort(),
  ).toEqual(expected);
  const { done, releasedBytes, plan } = await clean(logsCleaner, root, LIMITS);
  expect(done.map(({ name }) => name).sort()).toEqual(expected);
  expect(releasedBytes / plan.estimatedBytes).toBeCloseTo(1, 0);
  expect(logsOver(root, LIMITS.logBytes)).toEqual([]);
});

describeWith(['mount'], 'on a small volume', () => {
  test('the limit shrinks to a twentieth of it, but stays over a tail that was asked for', async () => {
    const root = writeFiles(mountFilesystem('tmpfs', 60), { 'logs/a.log': 'noise\n'.repeat(MiB) });
    expect(logLimit(root)).toBe(3 * MiB);
    expect(logLimit(root, { logTailBytes: 4 * MiB })).toBe(8 * MiB);
    await clean(logsCleaner, root);
    expect(statSync(`${root}/logs/a.log`).size).toBeLessThanOrEqual(1.5 * MiB);
  });
});
