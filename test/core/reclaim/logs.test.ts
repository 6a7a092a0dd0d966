import { closeSync, linkSync, openSync, readFileSync, statSync, symlinkSync, writeSync } from 'node:fs';
import { logsCleaner } from '../../../core/reclaim/logs.js';
import { scratch, writeFiles } from '../../support/root.js';
import { clean } from '../../support/waste.js';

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
