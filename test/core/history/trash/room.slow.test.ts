import { readdirSync } from 'node:fs';
import { join } from 'node:path';
import { sessionsPrune } from '../../../../commands/sessions/prune.js';
import { sessionsRestore } from '../../../../commands/sessions/restore.js';
import { MiB } from '../../../../core/units.js';
import { addMessages, noise, parts, picture, said } from '../../../support/bulk.js';
import { fill, freeBytes, mountFilesystem } from '../../../support/mount.js';
import { describeWith } from '../../../support/needs.js';
import { contextAt, writeFiles } from '../../../support/root.js';
import { autoPruneJob } from '../../../support/rules.js';
import { buildStore, dump, integrityProblems, oldAndNew, query, runJob, sessionIds } from '../../../support/store.js';
import { startOwner, startWriter } from '../../../support/store-owner.js';

const toTrash = (root, settings) => contextAt(root, { flags: ['trash'], jobId: '0123abcd', settings });
const undo = (root) => runJob(sessionsRestore, contextAt(root, { values: { job: '0123abcd' } }));
const pictures = (id, count) =>
  Array.from({ length: count }, (_, n) => ({ session_id: id, role: 'tool', content: parts(picture(n, 500_000)) }));

describeWith(['mount'], 'the trash on a short disk', () => {
  test('from 8 MiB free and beside a live writer, it takes a conversation whose copy is larger than that', async () => {
    const root = mountFilesystem('ext4', 96);
    const path = buildStore(root, { sessions: oldAndNew(40, 2) });
    addMessages(path, pictures('old-3', 40));
    const writer = await startWriter(path, { everyMs: 50 });
    fill(root, 8 * MiB);

    const { plan, reply } = await sessionsPrune.plan(toTrash(root));
    expect(said(reply)).toContain('mostly pictures');
    const receipt = await sessionsPrune.apply(plan, toTrash(root));

    expect(receipt).toMatchObject({ outcome: 'done', data: { removed: 40 } });
    expect(receipt.data.trash.bytes).toBeGreaterThan(12 * MiB);
    expect(reply.data.trashBytes / receipt.data.trash.bytes).toBeCloseTo(1, 1);
    expect((await writer.finish()).failures).toBe(0);
    expect(integrityProblems(path)).toEqual([]);

    fill(root, 6 * MiB);
    await expect(undo(root)).rejects.toThrow(/no room to bring back .* Free [\d.]+ MiB more/);
    expect(sessionIds(path)).toEqual(['live', 'new-0', 'new-1']);
  });

  test.each([
    ['spilled file', 'cache/spillover/big.txt', 'spillover/big.txt'],
    ['transcript', 'sessions/old-0.jsonl', 'hello'],
    ['picture', 'unrelated', parts(picture(1, 12 * MiB))],
  ])('one %s with no room for its copy holds up no other conversation', async (_, file, content) => {
    const root = writeFiles(mountFilesystem('ext4', 96), { [file]: noise(1, 12 * MiB) });
    const path = buildStore(root, { sessions: oldAndNew(4, 0, 3) });
    addMessages(path, [{ session_id: 'old-0', role: 'tool', content }]);
    await startOwner(path);
    fill(root, 8 * MiB);
    const { data } = await runJob(sessionsPrune, toTrash(root));
    expect(data).toMatchObject({ removed: 3, trashFull: true, cutShort: [] });
    expect(query(path, 'SELECT session_id FROM messages')).toEqual(Array(4).fill('old-0'));
  });

  test('a large file goes last, once the others have made room for its copy', async () => {
    const root = writeFiles(mountFilesystem('ext4', 96), { 'sessions/old-0.jsonl': noise(1, 12 * MiB) });
    const path = buildStore(root, { sessions: oldAndNew(4, 0, 3) });
    writeFiles(root, { 'sessions/old-1.jsonl': Buffer.alloc(8 * MiB, 'a') });
    await startOwner(path);
    fill(root, 8 * MiB);
    expect(await runJob(sessionsPrune, toTrash(root))).toMatchObject({
      outcome: 'done',
      data: { removed: 4, files: 2 },
    });
  });

  test('a restore asks for room to write a huge picture twice, as its transaction does', async () => {
    const root = mountFilesystem('tmpfs', 128);
    const path = buildStore(root, { sessions: oldAndNew(1, 0, 3) });
    addMessages(path, [{ session_id: 'old-0', role: 'tool', content: parts(picture(1, 16 * MiB)) }]);
    await runJob(sessionsPrune, toTrash(root));
    fill(root, 30 * MiB);
    await expect(undo(root)).rejects.toThrow(/no room to bring back/);
    expect(sessionIds(path)).toEqual([]);
  });

  test('the estimate of a copy of text is within a fifth, and the receipt leaves the copy out of what it freed', async () => {
    const root = mountFilesystem('tmpfs', 64);
    buildStore(root, { sessions: oldAndNew(60, 2) });
    const before = freeBytes(root);
    const { plan, reply } = await sessionsPrune.plan(toTrash(root));
    const { data } = await sessionsPrune.apply(plan, toTrash(root));
    expect(Math.abs(reply.data.trashBytes / data.trash.bytes - 1)).toBeLessThan(0.2);
    expect(data.releasedBytes / (freeBytes(root) - before)).toBeCloseTo(1, 1);
  });

  test('where no space comes back meanwhile, deleting for good leaves whole what it has no room to guard', async () => {
    const root = mountFilesystem('tmpfs', 64);
    const path = buildStore(root, { sessions: oldAndNew(3, 1) });
    addMessages(path, pictures('old-0', 16));
    fill(root, 7 * MiB);
    const reply = await runJob(
      sessionsPrune,
      contextAt(root, { flags: ['for-good'], settings: { releaseInPlace: false } }),
    );
    expect(reply).toMatchObject({ outcome: 'partial', data: { removed: 2, tooLarge: 1, cutShort: [] } });
    expect(query(path, "SELECT count(*) FROM messages WHERE session_id = 'old-0'")).toEqual([46]);
  });

  test('on a full disk it removes no transcript ahead of its rows, and offers deleting for good, which can', async () => {
    const root = writeFiles(mountFilesystem('tmpfs', 32), { 'sessions/old-0.jsonl': Buffer.alloc(8 * MiB, 1) });
    const path = buildStore(root, { sessions: oldAndNew(2, 1, 3) });
    const { plan } = await sessionsPrune.plan(toTrash(root));
    fill(root, MiB);
    const receipt = await sessionsPrune.apply(plan, toTrash(root));
    expect(receipt).toMatchObject({ data: { removed: 0, files: 0 }, offers: [{ label: 'Delete for good' }] });
    await sessionsPrune.apply(plan, contextAt(root, { flags: ['for-good'] }));
    expect(sessionIds(path)).toEqual(['new-0']);
  });

  describe('with no room for the copy', () => {
    function setUp() {
      const [root, elsewhere] = [mountFilesystem('tmpfs', 64), mountFilesystem('tmpfs', 8)];
      const path = buildStore(root, { sessions: oldAndNew(3, 1) });
      addMessages(path, pictures('old-0', 12));
      return {
        root,
        path,
        elsewhere,
        before: dump(path),
        context: toTrash(root, { trashDir: join(elsewhere, 'trash') }),
      };
    }

    test('nothing is deleted, and deleting for good is offered', async () => {
      const { root, path, elsewhere, before, context } = setUp();
      const { plan } = await sessionsPrune.plan(context);
      fill(elsewhere, 3 * MiB);
      writeFiles(root, { 'keeper/rules.yaml': 'trash: 30d', 'config.yaml': 'sessions: {auto_prune: true}' });
      const scheduled = await runJob(autoPruneJob, { ...context, flags: [], unattended: true });
      for (const reply of [await runJob(sessionsPrune, context), await sessionsPrune.apply(plan, context), scheduled]) {
        expect(reply.outcome).toBe('failed');
        expect(reply.offers).toMatchObject([{ label: 'Delete for good' }]);
        expect(reply.offers[0].argv.join(' ')).toMatch(
          /^sessions prune (--older-than 90d|--include-archived) --for-good$/,
        );
      }
      expect(scheduled.reports).toMatchObject([{ outcome: 'paused', summary: expect.stringContaining('no room') }]);
      expect((await sessionsPrune.plan({ ...context, flags: ['for-good'] })).plan).toBeDefined();
      expect(dump(path)).toEqual(before);
    });

    test('a conversation that runs out of it midway is put back', async () => {
      const { path, elsewhere, before, context } = setUp();
      let batches = 0;
      context.progress = ({ step }) => step.startsWith('Deleting') && ++batches === 3 && fill(elsewhere);
      const reply = await runJob(sessionsPrune, context);
      expect(reply.data).toMatchObject({ removed: 0, trashFull: true, putBack: ['old-0'], cutShort: [] });
      expect(dump(path)).toEqual(before);
      expect(readdirSync(join(elsewhere, 'trash', 'default'))).not.toHaveLength(0);
    });
  });
});
