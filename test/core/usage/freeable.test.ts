import { symlinkSync } from 'node:fs';
import { join } from 'node:path';
import { MINUTE, MiB } from '../../../core/units.js';
import { bestFix, findFreeable } from '../../../core/usage/freeable.js';
import { locateHomes } from '../../../core/usage/homes.js';
import { mountFilesystem } from '../../support/mount.js';
import { describeWith } from '../../support/needs.js';
import { contextAt, scratch, writeFiles } from '../../support/root.js';

const removal = (name, bytes) => ({ name, bytes, reason: '', verdict: 'remove' });
const planning = (candidates, estimatedBytes) => ({
  name: 'things',
  outline: async () => ({ candidates, estimatedBytes }),
});
const FULL = { disk: { freeBytes: 0, usedBytes: 900 * MiB }, resource: 'bytes' };
const find = (root, kinds, ms = MINUTE) => findFreeable(kinds, contextAt(root), locateHomes(root), ms);

test('shares a plan out by row, and promises no more than its total', async () => {
  const root = writeFiles(scratch(), { 'installs/a': '', 'profiles/work/logs/a': '' });
  const candidates = [
    removal(join(root, 'installs/a'), 600),
    removal(join(root, 'profiles/work/logs/a'), 200),
    removal(join(scratch(), 'tree'), 200),
    { ...removal(join(root, 'installs/b'), 9000), verdict: 'keep' },
  ];
  const [fix] = (await find(root, [planning(candidates, 500)])).fixes;
  expect(fix.bytes).toBe(500);
  expect(fix.rows).toEqual({ installs: 300, logs: 100, 'outside Hermes': 100 });
});

test("a store's WAL is not counted as chat history that can go", async () => {
  const root = writeFiles(scratch(), { 'state.db': '', 'state.db-wal': Buffer.alloc(2 * MiB, 1) });
  const { fixes } = await find(root, [planning([removal(join(root, 'state.db'), 3 * MiB)], 3 * MiB)]);
  expect(fixes[0].rows).toEqual({ 'database WAL': 2 * MiB, 'chat history': MiB });
});

test('a plan that fails or never ends is named, and the others still count', async () => {
  const root = scratch();
  const broken = { summary: 'old things', outline: () => Promise.reject(new Error('no')) };
  const stuck = { name: 'dumps', summary: 'slow things', outline: () => new Promise(() => {}) };
  expect(await find(root, [broken, stuck, planning([removal(join(root, 'state.db'), 5)], 5)], 20)).toMatchObject({
    fixes: [{ bytes: 5 }],
    unknown: ['old things', 'slow things'],
    late: ['dumps'],
  });
});

test.each([
  ['the larger of two alike', { bytes: 10 }, { bytes: 9 }],
  ['one that frees much over a lossless one that frees little', { bytes: 100 }, { bytes: 4, tier: 1 }],
  ['a lossless one over a slightly larger loss', { bytes: 60, tier: 1 }, { bytes: 100 }],
  ["the culprit's own over a slightly larger one", { bytes: 60, rows: { logs: 60 } }, { bytes: 100 }],
  ['what Hermes would delete over what cannot be had again', { bytes: 20 }, { bytes: 100, onlyByName: true }],
])('the best fix is %s', (_, better, worse) => {
  const fixes = Object.entries({ worse, better }).map(([name, fix]) => ({ name, tier: 2, rows: {}, ...fix }));
  expect(bestFix({ fixes, late: [] }, { ...FULL, culprit: { row: 'logs' } })).toEqual({
    name: 'better',
    bytes: better.bytes,
  });
});

test('a fix that would hardly be noticed is not put first, unless no byte is free', () => {
  const freeable = { fixes: [{ name: 'dumps', tier: 2, bytes: 4096, rows: {} }], late: [] };
  expect(bestFix(freeable, { ...FULL, disk: { freeBytes: 99 * MiB, usedBytes: 900 * MiB } })).toBeUndefined();
  expect(bestFix(freeable, FULL).name).toBe('dumps');
});

test("the culprit's own kind is put first, with no size, when it could not be sized in time", () => {
  const freeable = { fixes: [{ name: 'logs', tier: 2, bytes: MiB, rows: {} }], late: ['dumps'] };
  expect(bestFix(freeable, { ...FULL, culprit: { row: 'request dumps', bytes: 900 * MiB } })).toEqual({
    name: 'dumps',
  });
});

describeWith(['mount'], 'another filesystem', () => {
  test('gives nothing back to this one', async () => {
    const root = scratch();
    symlinkSync(writeFiles(mountFilesystem('tmpfs', 1), { a: '' }), join(root, 'logs'));
    expect((await find(root, [planning([removal(join(root, 'logs/a'), 5)], 5)])).fixes).toEqual([]);
  });
});
