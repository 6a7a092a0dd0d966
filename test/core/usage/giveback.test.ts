import { symlinkSync } from 'node:fs';
import { join } from 'node:path';
import { giveback } from '../../../core/usage/giveback.js';
import { mountFilesystem } from '../../support/mount.js';
import { describeWith } from '../../support/needs.js';
import { contextAt, scratch, writeFiles } from '../../support/root.js';

const removal = (name, bytes) => ({ name, bytes, reason: '', verdict: 'remove' });
const planning = (tier, candidates, estimatedBytes) => ({ tier, plan: async () => ({ candidates, estimatedBytes }) });

test('shares a plan out by consumer, and promises no more than its total', async () => {
  const root = writeFiles(scratch(), { 'installs/a': '', 'profiles/work/logs/a': '' });
  const candidates = [
    removal(join(root, 'installs/a'), 600),
    removal(join(root, 'profiles/work/logs/a'), 200),
    removal(join(scratch(), 'tree'), 200),
    { ...removal(join(root, 'installs/b'), 9000), verdict: 'keep' },
  ];
  expect((await giveback([planning(2, candidates, 500)], contextAt(root))).shares).toEqual([
    { consumer: 'installs', tier: 2, bytes: 300 },
    { consumer: 'logs', tier: 2, bytes: 100 },
    { consumer: 'outside Hermes', tier: 2, bytes: 100 },
  ]);
});

test('a plan that fails is named, and the others still count', async () => {
  const root = scratch();
  const broken = { summary: 'old things', plan: () => Promise.reject(new Error('no')) };
  expect(await giveback([broken, planning(1, [removal(join(root, 'state.db'), 5)], 5)], contextAt(root))).toEqual({
    shares: [{ consumer: 'chat history', tier: 1, bytes: 5 }],
    unknown: ['old things'],
  });
});

describeWith(['mount'], 'another filesystem', () => {
  test('gives nothing back to this one', async () => {
    const root = scratch();
    symlinkSync(writeFiles(mountFilesystem('tmpfs', 1), { a: '' }), join(root, 'logs'));
    expect((await giveback([planning(2, [removal(join(root, 'logs/a'), 5)], 5)], contextAt(root))).shares).toEqual([]);
  });
});
