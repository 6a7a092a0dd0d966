import { execFileSync } from 'node:child_process';
import { existsSync, mkdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { worktreesCleaner } from '../../../core/cleaners/worktrees.js';
import { KiB, MiB } from '../../../core/units.js';
import { onCleanup } from '../../support/cleanup.js';
import { commit, git, project } from '../../support/git.js';
import { fill, freeBytes, mountFilesystem } from '../../support/mount.js';
import { describeWith } from '../../support/needs.js';
import { scratch, writeFiles } from '../../support/root.js';
import { plan, prune, setEnv, verdict } from './pruning.js';

const DEPENDENCIES = { 'node_modules/big.js': Buffer.alloc(2 * MiB, 1) };

describeWith(['mount', 'mkfs.ext4', 'chattr'], 'on small filesystems', () => {
  test.each(['tmpfs', 'ext4'])('with no byte free on %s, a squashed tree is saved and removed', async (type) => {
    const folder = mountFilesystem(type, 16);
    const made = project({ folder });
    const head = commit(made.tree('task'), { work: '1', '.env': 'secret', ...DEPENDENCIES });
    made.squash('task');
    setEnv('TMPDIR', folder);
    fill(folder);
    const before = freeBytes(folder);
    const { done, failed, freedBytes } = await prune(made);
    expect(failed).toEqual([]);
    expect(readFileSync(join(done[0].archive, '.env'), 'utf8')).toBe('secret');
    expect(git(made.repo, 'rev-parse', done[0].ref)).toBe(head);
    expect(freedBytes).toBe(freeBytes(folder) - before);
    expect(freedBytes).toBeGreaterThan(1.9 * MiB);
  });

  test('trees with nothing to save go first, and make room for the rest', async () => {
    const folder = mountFilesystem('tmpfs', 16);
    const made = project({ folder });
    writeFiles(made.tree('notes'), { notes: Buffer.alloc(MiB, 1) });
    writeFiles(made.tree('clean'), DEPENDENCIES);
    fill(folder);
    expect((await prune(made)).done.map(({ name }) => name)).toEqual(['clean', 'notes']);
  });

  test('the plan keeps the trees that there will be no room to save, and the rest all go', async () => {
    const folder = mountFilesystem('tmpfs', 16);
    const made = project({ folder });
    writeFiles(made.tree('clean'), DEPENDENCIES);
    writeFiles(made.tree('small'), { notes: Buffer.alloc(MiB, 1) });
    writeFiles(made.tree('large'), { notes: Buffer.alloc(4 * MiB, 1) });
    fill(folder);
    const { candidates, estimatedBytes } = await plan(made);
    expect(candidates[0]).toMatchObject({
      name: 'large',
      verdict: 'keep',
      reason: expect.stringMatching(/little room/),
    });
    const receipt = await prune(made);
    expect(receipt).toMatchObject({ done: [{ name: 'clean' }, { name: 'small' }], failed: [], skipped: [] });
    expect(receipt.freedBytes / estimatedBytes).toBeCloseTo(1, 1);
  });

  test.each([
    ['its HEAD', (made) => made.squash('task')],
    ['its reflog', (_, task) => git(task, 'reset', '--hard', 'main')],
  ])('the plan keeps a tree when there is no room for a ref to %s', async (_, finish) => {
    const made = project({ folder: mountFilesystem('tmpfs', 16) });
    const task = made.tree('task');
    commit(task, { work: '1' });
    finish(made, task);
    fill(made.folder);
    expect(await verdict(made)).toBe('keep: too little room in its repository to save its work');
  });

  test("archives from another disk leave half of the data root's free space", async () => {
    const made = project({ root: mountFilesystem('tmpfs', 4) });
    for (const name of ['a', 'b', 'c', 'd']) writeFiles(made.tree(name), { notes: Buffer.alloc(900 * KiB, 1) });
    expect(await prune(made)).toMatchObject({ done: [{ name: 'a' }, { name: 'b' }], failed: [] });
    expect(freeBytes(made.root)).toBeGreaterThan(2 * MiB);
  });

  test('the plan keeps a tree whose files cannot be written to the archive', async () => {
    const made = project({ root: mountFilesystem('tmpfs', 4) });
    writeFiles(made.tree('task'), { notes: '1' });
    execFileSync('mount', ['-o', 'remount,ro', made.root]);
    expect(await verdict(made)).toBe(`keep: no permission to archive its files in ${made.root}`);
  });

  test('as a cleaner, it passes by trees that would free nothing on the data root', async () => {
    const made = project({ root: mountFilesystem('tmpfs', 1) });
    writeFiles(made.tree('task'), DEPENDENCIES);
    expect(await worktreesCleaner.plan(made.context, {})).toMatchObject({
      candidates: [],
      warnings: [expect.stringContaining('another disk')],
    });
  });

  test('room that is gone since the plan keeps the tree whole', async () => {
    const root = mountFilesystem('tmpfs', 2);
    const made = project({ root });
    const task = writeFiles(made.tree('task'), { notes: Buffer.alloc(512 * KiB, 1), ...DEPENDENCIES });
    expect((await prune(made, {}, () => fill(root, 256 * KiB))).failed).toMatchObject([
      { reason: expect.stringContaining('too little room') },
    ]);
    expect(['notes', 'node_modules/big.js'].map((name) => existsSync(join(task, name)))).toEqual([true, true]);
  });

  test('counts what it frees on a disk other than the data root', async () => {
    const made = project({ folder: mountFilesystem('tmpfs', 16), root: mountFilesystem('tmpfs', 1) });
    writeFiles(made.tree('task'), DEPENDENCIES);
    expect((await prune(made)).freedBytes).toBeGreaterThan(2 * MiB);
  });

  test('keeps a tree that could be only half removed', async () => {
    const made = project({ folder: mountFilesystem('ext4', 16) });
    execFileSync('chattr', ['+i', join(writeFiles(made.tree('task'), DEPENDENCIES), 'node_modules')]);
    expect(await verdict(made)).toBe('keep: no permission to empty node_modules/');
  });

  test('keeps a tree with something mounted in it', async () => {
    const made = project();
    const point = join(made.tree('task'), 'node_modules');
    mkdirSync(point);
    execFileSync('mount', ['--bind', scratch(), point]);
    onCleanup(() => execFileSync('umount', [point]));
    expect(await verdict(made)).toBe('keep: holds a mount point');
  });
});
