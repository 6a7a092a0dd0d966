import { execFileSync } from 'node:child_process';
import { existsSync, mkdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { KiB, MiB } from '../../../core/units.js';
import { onCleanup } from '../../support/cleanup.js';
import { commit, git, project } from '../../support/git.js';
import { fill, freeBytes, mountFilesystem } from '../../support/mount.js';
import { describeWith } from '../../support/needs.js';
import { scratch, writeFiles } from '../../support/root.js';
import { prune, setEnv, verdict } from './pruning.js';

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

  test('too little room for the archive keeps the tree whole', async () => {
    const root = mountFilesystem('tmpfs', 1);
    const made = project({ root });
    const task = writeFiles(made.tree('task'), { notes: Buffer.alloc(512 * KiB, 1), ...DEPENDENCIES });
    fill(root, 256 * KiB);
    expect((await prune(made)).failed).toMatchObject([{ reason: expect.stringContaining('too little room') }]);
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
