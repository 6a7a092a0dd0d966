import { execFileSync } from 'node:child_process';
import { randomBytes } from 'node:crypto';
import { statSync } from 'node:fs';
import { join } from 'node:path';
import { reclaim } from '../../../commands/reclaim.js';
import { sessionsOptimize } from '../../../commands/sessions/optimize.js';
import { worktreePrune } from '../../../commands/worktree/prune.js';
import { DAY, MiB } from '../../../core/units.js';
import { addMessages, parts, picture } from '../../support/bulk.js';
import { keeper } from '../../support/cli.js';
import { project } from '../../support/git.js';
import { addInstall, age, environment, SELECTED } from '../../support/installs.js';
import { mountFilesystem, settledFreeBytes } from '../../support/mount.js';
import { describeWith } from '../../support/needs.js';
import { contextAt, writeFiles } from '../../support/root.js';
import { buildStore, deleteOld, oldAndNew, runJob } from '../../support/store.js';

const run = (program, ...args) => execFileSync(program, args, { stdio: 'pipe' });

function onBtrfs() {
  const disk = mountFilesystem('btrfs', 300);
  const root = join(disk, 'home');
  run('btrfs', 'subvolume', 'create', root);
  return { disk, root, snapshot: () => run('btrfs', 'subvolume', 'snapshot', '-r', root, join(disk, 'nightly')) };
}

const addVideo = (root, name) =>
  age(join(writeFiles(root, { [`cache/videos/${name}`]: randomBytes(8 * MiB) }), 'cache'), 5 * DAY);

function addStore(root) {
  const path = buildStore(root, { sessions: oldAndNew(2, 1) });
  addMessages(
    path,
    Array.from({ length: 20 }, (_, n) => ({ session_id: 'old-0', role: 'tool', content: parts(picture(n, 200_000)) })),
  );
  return path;
}

describeWith(['mount', 'mkfs.btrfs', 'mkfs.xfs'], 'what a snapshot or a reflink holds', () => {
  test('is left out of the plan and the receipt, while what is newer counts', async () => {
    const { root, snapshot } = onBtrfs();
    addVideo(root, 'held.mp4');
    snapshot();
    addVideo(root, 'newer.mp4');
    const plan = await keeper(root, ['reclaim', '--only', 'media', '--dry-run']);
    expect(plan.stdout).toMatch(/Would free up to 8 MiB.*8 MiB is not freed, because a snapshot/s);
    const { stdout } = await keeper(root, ['reclaim', '--only', 'media', '--yes']);
    expect(stdout).toMatch(/^Freed 8(\.\d+)? MiB.*[78](\.\d+)? MiB is not freed, because a snapshot/s);
  });

  test.each([
    ['pm gc', (root) => addInstall(root, join(root, 'gone'), environment(SELECTED, 8 * MiB))],
    ['rules run', (root) => addVideo(writeFiles(root, { 'keeper/rules.yaml': 'media: on' }), 'a.mp4')],
    ['reclaim --only logs --log-size 2MB', (root) => writeFiles(root, { 'logs/agent.log': randomBytes(8 * MiB) })],
    [
      'sessions prune --for-good',
      (root) => addStore(writeFiles(root, { 'sessions/old-1.jsonl': randomBytes(8 * MiB) })),
    ],
    ['reclaim --only trash', (root) => addStore(root) && keeper(root, ['sessions', 'prune', '--yes'])],
  ])('is not freed by %s', async (words, fill) => {
    const { root, snapshot } = onBtrfs();
    await fill(root);
    snapshot();
    const { code, json } = await keeper(root, [...words.split(' '), '--yes', '--json']);
    expect(code).toBe(0);
    expect(json().releasedBytes).toBeLessThan(MiB);
  });

  test('is not freed by removing a worktree', async () => {
    const { root, snapshot } = onBtrfs();
    const { tree, context } = project({ folder: root, files: { 'large.bin': randomBytes(4 * MiB) } });
    tree('clean');
    snapshot();
    const { data } = await runJob(worktreePrune, context);
    expect(data.done).toHaveLength(1);
    expect(data.releasedBytes).toBeLessThan(MiB);
  });

  test('is not rewritten, even on request, until the snapshot is gone', async () => {
    const { disk, root, snapshot } = onBtrfs();
    const path = addStore(root);
    deleteOld(path);
    snapshot();
    const { size, mtimeMs } = statSync(path);
    expect((await keeper(root, ['sessions', 'optimize'])).stdout).toMatch(/^Freed 0 now; .* is held by a snapshot/);
    await expect(runJob(sessionsOptimize, contextAt(root, { flags: ['vacuum'] }))).rejects.toThrow('snapshot');
    expect(statSync(path)).toMatchObject({ size, mtimeMs });

    run('btrfs', 'subvolume', 'delete', join(disk, 'nightly'));
    run('btrfs', 'filesystem', 'sync', disk);
    run('btrfs', 'subvolume', 'sync', disk);
    expect((await runJob(sessionsOptimize, contextAt(root))).data.releasedBytes).toBeGreaterThan(size / 2);
  });

  test('on XFS is not released from a store that has a reflinked copy', async () => {
    const root = mountFilesystem('xfs', 320);
    const path = addStore(root);
    deleteOld(path);
    run('cp', '--reflink=always', path, join(root, 'copy'));
    const before = settledFreeBytes(root);
    expect((await runJob(sessionsOptimize, contextAt(root))).data.releasedBytes).toBe(0);
    expect(before - settledFreeBytes(root)).toBeLessThan(MiB / 4);
  });

  test('is not assumed of a btrfs disk that another program is filling', async () => {
    const { root } = onBtrfs();
    addVideo(root, 'a.mp4');
    const context = contextAt(root, { lists: { only: ['media'] } });
    const { plan } = await reclaim.plan(context);
    const progress = () => writeFiles(root, { other: randomBytes(16 * MiB) });
    const { data } = await reclaim.apply(plan, { ...context, progress });
    expect(data.freedBytes).toBeLessThan(0);
    expect(data.releasedBytes).toBe(8 * MiB);
  });
});
