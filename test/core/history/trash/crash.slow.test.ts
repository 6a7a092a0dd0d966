import { readdirSync, readFileSync, renameSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { gzipSync } from 'node:zlib';
import { said } from '../../../support/bulk.js';
import { crashScene } from '../../../support/crash.js';
import { describeWith } from '../../../support/needs.js';
import { query } from '../../../support/store.js';

/** Each step of each job, with the arrival at it that falls in the thick of the work. */
const STRIKES = {
  delete: { fdatasyncSync: 2, commit: 3, committed: 3, unlinkSync: 1, ftruncateSync: 1 },
  trash: { writeFileSync: 3, fdatasyncSync: 2, commit: 2, committed: 3, unlinkSync: 1, renameSync: 1 },
  slim: { fdatasyncSync: 2, commit: 1, committed: 2, renameSync: 1 },
  restore: { commit: 2, committed: 2, writeFileSync: 1, renameSync: 2, appendFileSync: 1 },
};

/** A trash file of one empty part, in a format that this release does not know. Root can read any other. */
function asNewerRelease(file) {
  const part = Buffer.concat([file.subarray(0, 24), gzipSync('{"version":2}').subarray(10)]);
  part.writeUInt32LE(part.length, 16);
  part.writeUInt32LE(0, 20);
  return part;
}

describeWith(['mount'], 'beside a live writer', () => {
  describe.each(['kill', 'power cut'])('a %s', (how) => {
    test.each(Object.keys(STRIKES))(
      'at every step of %s loses nothing, and the next job finishes',
      async (job) => {
        const scene = await crashScene();
        await scene.reset();
        if (job === 'restore') await scene.run('trash');
        for (const [step, nth] of Object.entries(STRIKES[job])) {
          // A job that deletes for good leaves nothing for the next strike, once it has got this far.
          if (job === 'delete' && step === 'unlinkSync') await scene.reset();
          expect(await scene.strike(job, how, { step, nth })).toBe(step);
        }
        await scene.finish();
      },
      240_000,
    );
  });

  test.each(['delete', 'trash'])(
    'a conversation that a killed %s left half deleted is put back, and told of',
    async (job) => {
      const scene = await crashScene();
      await scene.killMidway(job);
      expect(said(await scene.run('upkeep'))).toMatch(/Put back whole.*old-big/);
      expect(scene.bigLeft()).toBe(150);
    },
  );

  test('a file that is finished after a kill has no torn end after a power cut', async () => {
    const scene = await crashScene();
    await scene.reset();
    expect(await scene.strike('trash', 'kill', { step: 'fdatasyncSync', nth: 3 })).toBe('fdatasyncSync');
    await scene.run('upkeep');
    expect(await scene.strike('slim', 'power cut', { step: 'commit', nth: 2 })).toBe('commit');
    await scene.finish();
  });

  test.each([1, 2, 3])('erasing that is killed at its point %i is finished by the next job', async (nth) => {
    const scene = await crashScene();
    await scene.reset();
    await scene.withEarlierCopies();
    await scene.strike('delete', 'kill', { step: nth === 3 ? 'unlinkSync' : 'committed', nth: 2 * nth });
    await scene.finish();
  });

  test('a restore from a backup that was killed is finished by the next job', async () => {
    const scene = await crashScene();
    await scene.reset();
    await scene.withSnapshot();
    expect(await scene.strike('import', 'power cut', { step: 'committed', nth: 3 })).toBe('committed');
    await scene.run('upkeep');
    scene.checkWhole();
    await scene.finish();
  });

  test('a transcript that the trash has no copy of stays after a kill', async () => {
    const scene = await crashScene();
    await scene.reset();
    // The job does not see the folder, as when a profile that may share it cannot be read.
    renameSync(join(scene.root, 'sessions'), join(scene.root, 'away'));
    await scene.run('trash');
    renameSync(join(scene.root, 'away'), join(scene.root, 'sessions'));
    const folder = join(scene.root, 'keeper/trash/default');
    const [name] = readdirSync(folder);
    renameSync(join(folder, name), join(folder, name.replace('.', '.open.')));
    await scene.run('upkeep');
    expect(readdirSync(folder)).toEqual([name]);
    expect(readdirSync(join(scene.root, 'sessions'))).toHaveLength(4);
  });

  test('a restore that was killed is still owed while its file cannot be read', async () => {
    const scene = await crashScene();
    await scene.reset();
    await scene.run('trash');
    await scene.strike('restore', 'kill', { step: 'committed', nth: 2 });
    const folder = join(scene.root, 'keeper/trash/default');
    const path = join(folder, readdirSync(folder)[0]);
    const bytes = readFileSync(path);
    writeFileSync(path, asNewerRelease(bytes));
    await scene.run('upkeep').catch(() => {});
    expect(readdirSync(join(scene.root, 'keeper/undo')).filter((name) => name.endsWith('.restoring'))).toHaveLength(1);
    writeFileSync(path, bytes);
    await scene.run('upkeep');
    scene.checkWhole();
  });

  test('a restore of slimmed messages that was killed has its indexes merged by the next job', async () => {
    const scene = await crashScene({ alone: true });
    await scene.reset();
    await scene.run('slim');
    await scene.strike('restore', 'kill', { step: 'committed', nth: 1 });
    const segments = () => query(scene.path, 'SELECT count(DISTINCT segid) FROM messages_fts_idx')[0];
    expect(segments()).toBeGreaterThan(1);
    await scene.run('upkeep');
    expect(segments()).toBe(1);
    await scene.finish();
  });

  test('transcripts whose rows went just before a kill go with the next job', async () => {
    const scene = await crashScene();
    await scene.reset();
    const files = () => readdirSync(join(scene.root, 'sessions'));
    await scene.strike('delete', 'kill', { step: 'unlinkSync', nth: 1 });
    expect(files()).toContain('old-0.jsonl');
    await scene.run('upkeep');
    expect(files()).not.toContain('old-0.jsonl');
    expect(files()).toContain('old-big.jsonl');
  });
});
