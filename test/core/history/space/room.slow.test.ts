import { execFileSync } from 'node:child_process';
import { statSync } from 'node:fs';
import { join } from 'node:path';
import { rulesRun } from '../../../../commands/rules/rules.js';
import { sessionsOptimize } from '../../../../commands/sessions/optimize.js';
import { sessionsPrune } from '../../../../commands/sessions/prune.js';
import { sessionsSlim } from '../../../../commands/sessions/slim.js';
import { MiB } from '../../../../core/units.js';
import { addMessages, parts, picture, said } from '../../../support/bulk.js';
import { fill, freeBytes, mountFilesystem, settledFreeBytes } from '../../../support/mount.js';
import { describeWith } from '../../../support/needs.js';
import { contextAt, writeFiles } from '../../../support/root.js';
import {
  buildStore,
  deleteOld,
  dump,
  integrityProblems,
  oldAndNew,
  query,
  runJob,
  sessionIds,
} from '../../../support/store.js';
import { startOwner } from '../../../support/store-owner.js';

const pictures = (id, count) =>
  Array.from({ length: count }, (_, n) => ({ session_id: id, role: 'tool', content: parts(picture(n, 200_000)) }));
/** Takes room without writing it. */
const take = (root, bytes) =>
  execFileSync('fallocate', ['-l', String(Math.round(bytes)), join(root, `taken-${bytes}`)]);
const attempt = (job, context) => runJob(job, context).then(said, (error) => error.message);

describeWith(['mount'], 'under the floor, on a disk that Hermes would not call low', () => {
  test.each([
    ['beside Hermes', {}, true],
    ['with releasing turned off and Hermes stopped', { releaseInPlace: false }, false],
  ])('the rules return the unused space of a store, %s', async (_, settings, isRunning) => {
    const root = writeFiles(mountFilesystem('tmpfs', 4096), { 'keeper/rules.yaml': 'free: 5GB' });
    const path = buildStore(root, { sessions: oldAndNew(1, 1), sql: 'CREATE TABLE kept AS SELECT zeroblob(20 << 20)' });
    addMessages(path, pictures('old-0', 15));
    deleteOld(path);
    if (isRunning) await startOwner(path);
    const before = freeBytes(root);
    await runJob(rulesRun, contextAt(root, { unattended: true, settings }));
    expect(freeBytes(root) - before).toBeGreaterThan(2 * MiB);
  });
});

describeWith(['mount', 'mkfs.btrfs'], 'where no space comes back', () => {
  function setUp(type, freeMiB, rules = '') {
    const root = writeFiles(mountFilesystem(type, 300), { 'keeper/rules.yaml': rules });
    const path = buildStore(root, { sessions: oldAndNew(4, 1) });
    addMessages(path, pictures('old-0', 40));
    if (freeMiB) take(root, settledFreeBytes(root) - freeMiB * MiB);
    const ask = (input = {}) => contextAt(root, { settings: { releaseInPlace: false }, ...input });
    return { root, path, ask };
  }
  const aMonth = { values: { 'older-than': '30d' } };

  test.each([
    ['a low disk', 'btrfs', 56, 'slim: 30d'],
    ['the floor', 'btrfs', 110, 'slim: 30d\nfree: 40%'],
    ['a low disk', 'ext4', 40, 'slim: 30d'],
  ])('at %s on %s, no rule and no command spends room on a copy', async (_, type, freeMiB, rules) => {
    const { root, path, ask } = setUp(type, freeMiB, rules);
    await startOwner(path);
    const [rows, before] = [dump(path), settledFreeBytes(root)];
    expect(await attempt(rulesRun, ask({ unattended: true }))).toMatch(/disk is low|more room/);
    expect(await attempt(sessionsSlim, ask(aMonth))).toContain('Stop Hermes');
    expect(await attempt(sessionsPrune, ask())).toContain('Stop Hermes');
    expect(dump(path)).toEqual(rows);
    expect(before - settledFreeBytes(root)).toBeLessThan(MiB);
  });

  test('on a low btrfs disk, neither deleting for good nor optimizing overwrites pages', async () => {
    const { root, path, ask } = setUp('btrfs');
    await startOwner(path);
    const forGood = ask({ flags: ['for-good'] });
    const { plan } = await sessionsPrune.plan(forGood);
    take(root, settledFreeBytes(root) - 56 * MiB);
    const { mtimeMs } = statSync(path);
    expect(said(await sessionsPrune.apply(plan, forGood))).toContain('would use more of it than comes back');
    await expect(sessionsPrune.plan(forGood)).rejects.toThrow('would use more of it than comes back');
    await runJob(sessionsOptimize, ask());
    expect(statSync(path).mtimeMs).toBe(mtimeMs);
  });

  test('with Hermes stopped, a prune on that disk keeps its copy and ends with more room', async () => {
    const { root, path, ask } = setUp('btrfs', 56);
    const before = settledFreeBytes(root);
    expect(await runJob(sessionsPrune, ask())).toMatchObject({
      outcome: 'done',
      data: { route: 'vacuum' },
    });
    expect(sessionIds(path)).toEqual(['new-0']);
    expect(settledFreeBytes(root)).toBeGreaterThan(before);
  });

  test('on a roomy btrfs disk a prune beside Hermes keeps its copy, and claims nothing', async () => {
    const { root, path, ask } = setUp('btrfs');
    writeFiles(root, { 'sessions/old-1.jsonl': Buffer.alloc(2 * MiB) });
    await startOwner(path);
    const reply = await runJob(sessionsPrune, ask());
    expect(reply).toMatchObject({ outcome: 'done', data: { removed: 4, releasedBytes: 0, trash: expect.anything() } });
  });

  test('a prune stops when the disk gets low, and leaves no conversation in halves', async () => {
    const { root, path, ask } = setUp('tmpfs');
    await startOwner(path);
    const left = () => query(path, "SELECT count(*) FROM messages WHERE session_id = 'old-0'")[0];
    let filled = false;
    const progress = ({ step }) => {
      if (filled || !step.startsWith('Deleting') || left() === 70) return;
      filled = Boolean(fill(root, 50 * MiB));
    };
    const { data } = await runJob(sessionsPrune, ask({ progress }));
    expect(data).toMatchObject({ stopped: expect.stringContaining('disk is low'), cutShort: [] });
    expect(left()).toBe(data.removed > 0 ? 0 : 70);
    expect(sessionIds(path)).toContain('old-1');
    expect(integrityProblems(path)).toEqual([]);
  });
});
