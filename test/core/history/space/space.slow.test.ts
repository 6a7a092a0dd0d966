import { execFileSync } from 'node:child_process';
import { mkdirSync, readdirSync, readFileSync, statfsSync, statSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { sessionsOptimize } from '../../../../commands/sessions/optimize.js';
import { sessionsPrune } from '../../../../commands/sessions/prune.js';
import { sessionsStats } from '../../../../commands/sessions/stats.js';
import { estimatePrune } from '../../../../core/history/prune/estimate.js';
import { optimizeCleaner } from '../../../../core/history/space/cleaner.js';
import { buildReserve } from '../../../../core/home/reserve.js';
import { seesAllProcesses } from '../../../../core/system/processes.js';
import { formatBytes, MiB } from '../../../../core/units.js';
import { said } from '../../../support/bulk.js';
import { onCleanup } from '../../../support/cleanup.js';
import { keeper } from '../../../support/cli.js';
import { fill, freeBytes, mountFilesystem } from '../../../support/mount.js';
import { describeWith } from '../../../support/needs.js';
import { holdLock, until } from '../../../support/processes.js';
import { contextAt, writeFiles } from '../../../support/root.js';
import { autoPruneJob } from '../../../support/rules.js';
import {
  buildStore,
  deleteOld,
  execute,
  integrityProblems,
  keptHistory,
  oldAndNew,
  query,
  runJob,
  sessionIds,
} from '../../../support/store.js';
import { startOwner } from '../../../support/store-owner.js';

function setUp(root, overrides = {}) {
  const path = buildStore(root, { sessions: oldAndNew(50, 10) });
  // A new store has holes where SQLite never wrote a free page, so it takes less than its size.
  return { root, path, size: statSync(path).size, taken: onDisk(path), context: contextAt(root, overrides) };
}

const onDisk = (path) => statSync(path).blocks * 512;
const text = (reply) => JSON.stringify(reply.blocks);
const gatewayState = (state) => ({ 'gateway_state.json': JSON.stringify(state) });

describeWith(['mount', 'mkfs.xfs'], 'on a full disk', () => {
  test.each(['ext4', 'tmpfs', 'xfs'])(
    '%s with Hermes dead: reads are true, and a little room is enough',
    async (type) => {
      const { root, path, size, context } = setUp(mountFilesystem(type, type === 'xfs' ? 320 : 32));
      const history = keptHistory(path);
      writeFiles(root, { reserve: Buffer.alloc(5 * MiB, 1) });
      fill(root);
      const stats = await keeper(root, ['sessions', 'stats', '--json']);
      expect(stats).toMatchObject({ code: 0, stderr: '' });
      expect(stats.json().sessions).toBeGreaterThan(50);
      await expect(runJob(sessionsPrune, context)).rejects.toThrow(/too full.*Free about [\d.]+ MiB more/);

      execFileSync('rm', [join(root, 'reserve')]);
      await until(() => freeBytes(root) > 4.5 * MiB);
      const { outcome, data } = await runJob(sessionsPrune, context);
      expect(outcome).toBe('done');
      expect(data.removed).toBe(50);
      expect(data.freedBytes).toBeGreaterThan(size / 2);
      expect(keptHistory(path)).toEqual(history);
      expect(integrityProblems(path)).toEqual([]);
    },
  );

  test.each(['dead', 'running'])(
    'with no reserve and Hermes %s, pages that are free already make the room',
    async (hermes) => {
      const { root, path, context } = setUp(mountFilesystem('ext4', 32), { values: { 'older-than': '1h' } });
      execute(path, "INSERT INTO state_meta VALUES ('k', zeroblob(4000000)); DELETE FROM state_meta");
      deleteOld(path);
      if (hermes === 'running') await startOwner(path);
      fill(root);
      expect((await runJob(sessionsPrune, context)).data.removed).toBe(10);
      expect(freeBytes(root)).toBeGreaterThan(6 * MiB);
      expect(integrityProblems(path)).toEqual([]);
    },
  );

  test('with too little room to finish a batch, it deletes nothing and leaves that room alone', async () => {
    const root = mountFilesystem('ext4', 32);
    const { path, context } = setUp(root);
    fill(root, 2 * MiB);
    await expect(runJob(sessionsPrune, context)).rejects.toThrow(/Free about 6(\.\d+)? MiB more/);
    expect(freeBytes(root)).toBeGreaterThan(1.9 * MiB);
    expect(sessionIds(path)).toHaveLength(60);
  });

  describe('transcript files, which need no room to remove', () => {
    function withTranscripts(bytesEach) {
      const made = setUp(mountFilesystem('ext4', 48), { flags: ['for-good'] });
      const names = ['new-0', 'old-0', 'old-1', 'old-2', 'old-3'].map((id) => `sessions/${id}.jsonl`);
      writeFiles(made.root, Object.fromEntries(names.map((name) => [name, Buffer.alloc(bytesEach, 1)])));
      return { ...made, files: () => readdirSync(join(made.root, 'sessions')).sort() };
    }

    test.each(['dead', 'running'])(
      'make the room with Hermes %s, but for one resumed since the plan',
      async (hermes) => {
        const { root, path, context, files } = withTranscripts(2 * MiB);
        const { plan } = await sessionsPrune.plan(context);
        execute(path, "UPDATE sessions SET ended_at = NULL WHERE id = 'old-0'");
        if (hermes === 'running') await startOwner(path);
        fill(root);
        const reply = await sessionsPrune.apply(plan, context);
        expect(reply).toMatchObject({ outcome: 'done', data: { removed: 49, files: 3 } });
        expect(reply.data.freedBytes).toBeGreaterThan(6 * MiB);
        expect(files()).toEqual(['new-0.jsonl', 'old-0.jsonl']);
        expect(integrityProblems(path)).toEqual([]);
      },
    );

    test('stay if they would not make enough', async () => {
      const { root, context, files } = withTranscripts(4096);
      fill(root);
      await expect(runJob(sessionsPrune, context)).rejects.toThrow('too full');
      expect(files()).toHaveLength(5);
    });

    test('stay if the store is damaged', async () => {
      const { root, path, context, files } = withTranscripts(2 * MiB);
      const [page] = query(path, "SELECT max(pageno) FROM dbstat WHERE name = 'messages_fts_data'");
      writeFileSync(path, readFileSync(path).fill(7, (page - 1) * 4096, page * 4096));
      fill(root);
      await expect(runJob(sessionsPrune, context)).rejects.toThrow('recovery guide');
      expect(files()).toHaveLength(5);
    });
  });

  test('with no inode free, a prune works from the reserve, or else names inodes', async () => {
    const root = mountFilesystem('tmpfs', 128);
    execFileSync('mount', ['-o', 'remount,nr_inodes=256', root]);
    const path = buildStore(root, { sessions: oldAndNew(3, 1, 200) });
    const useAllInodes = (prefix) => {
      for (let n = 0; statfsSync(root).ffree > 0; n++) writeFileSync(join(root, prefix + n), '');
    };
    buildReserve(root);
    useAllInodes('a');
    await expect(runJob(sessionsPrune, contextAt(root))).rejects.toThrow('run out of inodes');
    expect(await keeper(root, ['sessions', 'prune', '--yes'])).toMatchObject({ code: 0 });
    expect(sessionIds(path)).toEqual(['new-0']);
  });

  test('what a killed Hermes left in its log is read too', async () => {
    const { root, path, context } = setUp(mountFilesystem('tmpfs', 16));
    const owner = await startOwner(path);
    await owner.sql("UPDATE sessions SET pinned = 1 WHERE id = 'old-0'");
    await owner.stop();
    execFileSync('rm', [`${path}-shm`]);
    fill(root);
    expect((await sessionsStats.run({ ...context, flags: ['all'] })).data.autoPrune.conversations).toBe(49);
  });
});

describeWith(['mount', 'mkfs.btrfs'], 'the way space comes back', () => {
  test('the estimate is within a tenth of what is returned', async () => {
    const { path, context } = setUp(mountFilesystem('tmpfs', 64));
    await startOwner(path);
    const { bytes } = await estimatePrune(context, context.profile, 90);
    const reply = await runJob(sessionsPrune, context);
    expect(Math.abs(bytes / reply.data.freedBytes - 1)).toBeLessThan(0.1);
    expect(text(reply)).toMatch(/pre-update snapshot still needs the file's whole length.*sessions optimize --vacuum/);
  });

  test.each([
    ['a prune', sessionsPrune],
    ['an optimize', sessionsOptimize],
  ])('%s tells what it gave back itself, while another program fills the disk', async (_, job) => {
    const { root, path, size, context } = setUp(mountFilesystem('tmpfs', 64));
    if (job === sessionsOptimize) deleteOld(path);
    const { plan } = await job.plan(context);
    let filled = false;
    const progress = () => {
      if (!filled) writeFiles(root, { other: Buffer.alloc(16 * MiB) });
      filled = true;
    };
    const reply = await job.apply(plan, { ...context, progress });
    expect(reply.data.freedBytes).toBeLessThan(0);
    expect(reply.data.releasedBytes).toBeGreaterThan(size / 2);
    expect(said(reply)).toContain(`Freed ${formatBytes(reply.data.releasedBytes)}.`);
  });

  test('a store that Litestream copies is rewritten only on request, and with a warning', async () => {
    const { path, size, context } = setUp(mountFilesystem('tmpfs', 64));
    execute(path, 'CREATE TABLE _litestream_seq (id INTEGER PRIMARY KEY, seq INTEGER)');
    expect(said((await sessionsPrune.plan(context)).reply)).toContain('Litestream');
    expect((await runJob(sessionsPrune, context)).data.route).toBe('in-place');
    expect(statSync(path).size).toBeGreaterThanOrEqual(size);
    const asked = { ...context, flags: ['vacuum'] };
    const { reply, warns } = await sessionsOptimize.plan(asked);
    expect(said(reply)).toContain('Warning: Litestream');
    expect(warns).toBe(true);
    await runJob(sessionsOptimize, asked);
    expect(statSync(path).size).toBeLessThan(size / 3);
  });

  test('the cleaner plans for deleted text that only the search index still holds', async () => {
    const { path, context } = setUp(mountFilesystem('tmpfs', 64));
    execute(path, "INSERT INTO messages_fts_trigram (messages_fts_trigram, rank) VALUES ('automerge', 0)");
    deleteOld(path);
    execute(path, 'VACUUM');
    const plan = await optimizeCleaner.plan(context, {});
    expect(plan.candidates).toMatchObject([{ verdict: 'remove', reason: expect.stringContaining('search index') }]);
    expect((await optimizeCleaner.apply(plan, context)).releasedBytes).toBeGreaterThan(plan.estimatedBytes / 2);
  });

  test('with Hermes known to be stopped, the file is rewritten in place and gets shorter', async () => {
    const { path, size, context } = setUp(mountFilesystem('tmpfs', 64));
    const [{ ino }, history] = [statSync(path), keptHistory(path)];
    await runJob(sessionsPrune, context);
    if (!seesAllProcesses()) await runJob(sessionsOptimize, { ...context, flags: ['vacuum'] });
    expect(statSync(path).size).toBeLessThan(size / 3);
    expect(statSync(path).ino).toBe(ino);
    expect(keptHistory(path)).toEqual(history);
    expect(integrityProblems(path)).toEqual([]);
  });

  test.each([
    ['a live gateway', gatewayState({ updated_at: Date.now() / 1000 + 3600 }), true],
    ['an unreadable gateway state', gatewayState({}), false],
  ])('%s rules out a rewrite, though nothing holds the store', async (_, files, isLive) => {
    const { path, size, context } = setUp(writeFiles(mountFilesystem('tmpfs', 64), files));
    if (isLive) await holdLock(join(context.settings.root, 'gateway.lock'));
    expect((await runJob(sessionsPrune, context)).data.route).toBe('in-place');
    expect(statSync(path).size).toBeGreaterThanOrEqual(size);
  });

  test('--vacuum vouches for what cannot be seen, but not against a holder or a lack of room', async () => {
    const root = writeFiles(mountFilesystem('tmpfs', 32), gatewayState({}));
    const { path, context } = setUp(root, { flags: ['vacuum'] });
    const owner = await startOwner(path);
    await expect(runJob(sessionsOptimize, context)).rejects.toThrow(`(pid ${owner.child.pid}). Stop Hermes`);
    await owner.stop();
    expect((await runJob(sessionsOptimize, context)).data.route).toBe('vacuum');
    fill(root, 5 * MiB);
    await expect(runJob(sessionsOptimize, context)).rejects.toThrow('more free space');
  });

  test.each([
    ['on btrfs', 'btrfs', {}],
    ['with releasing turned off', 'tmpfs', { releaseInPlace: false }],
  ])('%s and Hermes running, it says 0 now, and the rest comes after stopping', async (_, type, settings) => {
    const { path, size, taken, context } = setUp(mountFilesystem(type, 256), { settings });
    const owner = await startOwner(path);
    expect((await estimatePrune(context, context.profile, 90)).returnsNow).toBe(false);
    const { plan, reply } = await sessionsPrune.plan(context);
    for (const each of [reply, await sessionsPrune.apply(plan, context)]) {
      expect(text(each)).toMatch(/"0".*now; .*after stopping Hermes/);
    }
    expect(reply.data.estimatedBytes).toBe(0);
    expect(onDisk(path)).toBeGreaterThanOrEqual(taken);
    await owner.stop();
    await runJob(sessionsOptimize, { ...context, flags: seesAllProcesses() ? [] : ['vacuum'] });
    expect(statSync(path).size).toBeLessThan(size / 3);
  });

  test('an overlay on ext4 passes the probe', async () => {
    const base = mountFilesystem('ext4', 64);
    const [lower, upper, work, merged] = ['lower', 'upper', 'work', 'merged'].map((name) => join(base, name));
    for (const folder of [lower, upper, work, merged]) mkdirSync(folder);
    execFileSync('mount', [
      '-t',
      'overlay',
      '-o',
      `lowerdir=${lower},upperdir=${upper},workdir=${work}`,
      'overlay',
      merged,
    ]);
    onCleanup(() => execFileSync('umount', ['--lazy', merged]));
    const { path, size, context } = setUp(merged);
    await startOwner(path);
    expect((await runJob(sessionsPrune, context)).data.freedBytes).toBeGreaterThan(size / 2);
  });

  test.each([
    ['a scheduled prune on a low disk', 64, '', true],
    ['a scheduled prune on a roomy disk', 8192, '', true],
    ['vacuum_after_prune: false', 64, 'vacuum_after_prune: false', false],
  ])('%s releases pages: %j', async (_, megabytes, setting, releases) => {
    const root = writeFiles(mountFilesystem('tmpfs', megabytes), {
      'config.yaml': `sessions: {auto_prune: true, ${setting}}`,
    });
    const { path, taken, context } = setUp(root, { unattended: true });
    await startOwner(path);
    expect((await runJob(autoPruneJob, context)).data.removed).toBe(50);
    expect(onDisk(path) < taken).toBe(releases);
  });

  test('the cleaner returns free pages in each profile, past one that is damaged or has no store', async () => {
    const root = mountFilesystem('tmpfs', 64);
    const { path, context } = setUp(root);
    deleteOld(path);
    writeFiles(root, { 'profiles/broken/state.db': '', 'profiles/new/config.yaml': '' });
    const plan = await optimizeCleaner.plan(context, {});
    expect(plan.candidates).toMatchObject([
      { name: path, verdict: 'remove' },
      { verdict: 'keep', reason: expect.stringContaining('is empty') },
    ]);
    const receipt = await optimizeCleaner.apply(plan, context);
    expect(receipt).toMatchObject({ done: [{ name: path }], failed: [] });
    expect(receipt.freedBytes).toBeGreaterThan(0.9 * plan.estimatedBytes);
    expect(sessionIds(path)).toHaveLength(10);
  });
});
