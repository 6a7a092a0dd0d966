import { copyFileSync, existsSync } from 'node:fs';
import { join } from 'node:path';
import { sessionsPrune } from '../../../../commands/sessions/prune.js';
import { sessionsRestore } from '../../../../commands/sessions/restore.js';
import { seesAllProcesses } from '../../../../core/system/processes.js';
import { crashScene } from '../../../support/crash.js';
import { describeWith } from '../../../support/needs.js';
import { start } from '../../../support/processes.js';
import { contextAt, scratch, writeFiles } from '../../../support/root.js';
import {
  buildStore,
  dump,
  execute,
  integrityProblems,
  keptHistory,
  layoutOf,
  oldAndNew,
  PADDING,
  runJob,
  sessionIds,
} from '../../../support/store.js';
import { startOwner } from '../../../support/store-owner.js';

const PICTURE = 'CAST(x\'00\' AS TEXT) || \'json:[{"type": "image_url"}]\'';

function setUp({ sessions = oldAndNew(6, 2), ...options } = {}) {
  const root = scratch();
  return { root, path: buildStore(root, { sessions, sql: PADDING, ...options }) };
}

/** Gives whether a rebuild was begun. */
async function prune(root, flags = ['for-good']) {
  const steps = [];
  const { data } = await runJob(sessionsPrune, contextAt(root, { flags, progress: ({ step }) => steps.push(step) }));
  expect(data.stopped).toBeUndefined();
  return steps.includes('Rebuilding search indexes');
}

// Where processes are hidden, Hermes is never known to be stopped.
(seesAllProcesses() ? describe : describe.skip)('with the store to itself', () => {
  test.each(['compact', 'legacy'])(
    'a %s store ends as it would in batches, with its layout unchanged',
    async (layout) => {
      const [{ root, path }, twin] = [setUp({ layout }), scratch()];
      const owner = await startOwner(path);
      await owner.sql(
        `INSERT INTO messages (session_id, role, content, timestamp) VALUES ('old-0', 'user', ${PICTURE}, 1)`,
      );
      await owner.sql('PRAGMA wal_checkpoint(TRUNCATE)');
      await owner.stop();
      copyFileSync(path, join(twin, 'state.db'));
      const before = { ...layoutOf(path), history: keptHistory(path) };

      expect(await prune(root)).toBe(true);
      await startOwner(join(twin, 'state.db'));
      expect(await prune(twin)).toBe(false);
      expect(sessionIds(path)).toEqual(['new-0', 'new-1']);
      expect(dump(path)).toEqual(dump(join(twin, 'state.db')));
      expect({ ...layoutOf(path), history: keptHistory(path) }).toEqual(before);
      expect(integrityProblems(path)).toEqual([]);
    },
  );

  test.each([
    ['little goes', { sessions: oldAndNew(1, 6) }],
    ['a backfill is pending', { sql: `${PADDING}; INSERT INTO state_meta VALUES ('fts_rebuild_high_water', 0)` }],
    ['a picture stays', { sql: `${PADDING}; UPDATE messages SET content = ${PICTURE} WHERE session_id = 'new-0'` }],
  ])('nothing is rebuilt if %s', async (_, options) => {
    const { root, path } = setUp(options);
    expect(await prune(root)).toBe(false);
    expect(sessionIds(path)).not.toContain('old-0');
  });

  test('with a copy it rebuilds too, and all of it comes back', async () => {
    const { root, path } = setUp({ sessions: oldAndNew(120, 20) });
    const before = dump(path, ['pinned']);
    expect(await prune(root, [])).toBe(true);
    expect(sessionIds(path)).toHaveLength(20);
    await runJob(sessionsRestore, contextAt(root, { values: { job: '0000aaaa' } }));
    expect([dump(path, ['pinned']), integrityProblems(path)]).toEqual([before, []]);
  });

  test('a rebuild that would index other text than the triggers did is undone, and batches take over', async () => {
    const { root, path } = setUp();
    execute(
      path,
      `DROP VIEW messages_fts_trigram_src;
       CREATE VIEW messages_fts_trigram_src AS SELECT id, content, tool_name FROM messages`,
    );
    const before = { ...layoutOf(path), history: keptHistory(path) };
    expect(await prune(root)).toBe(true);
    expect(sessionIds(path)).toEqual(['new-0', 'new-1']);
    expect({ ...layoutOf(path), history: keptHistory(path) }).toEqual(before);
  });

  const KILLED_AT = `
    const { sessionsPrune: job } = await import(${JSON.stringify(new URL('../../../../dist/commands/sessions/prune.js', import.meta.url))});
    const [given, fatalStep, fatalCount] = process.argv.slice(1);
    const context = { ...JSON.parse(given), now: Date.now, signal: new AbortController().signal };
    context.progress = ({ step, done = 0 }) => {
      if (step.startsWith(fatalStep) && done === Number(fatalCount)) process.kill(process.pid, 'SIGKILL');
    };
    await job.apply((await job.plan(context)).plan, context);`;

  test.each([
    ['wal', 'compact'],
    ['delete', 'legacy'],
  ])('in %s mode, a kill leaves a %s store as it was, or pruned whole', async (journal, layout) => {
    const { root, path } = setUp({ journal, layout });
    const transcript = join(writeFiles(root, { 'sessions/old-0.jsonl': '{}' }), 'sessions/old-0.jsonl');
    const [rows, before] = [dump(path), { ...layoutOf(path), history: keptHistory(path) }];
    const killAt = async (step, count) => {
      const args = [
        '--input-type=module',
        '-e',
        KILLED_AT,
        JSON.stringify(contextAt(root, { flags: ['for-good'] })),
        step,
        String(count),
      ];
      const [, signal] = await start(process.execPath, args).exited;
      expect(signal).toBe('SIGKILL');
      expect(integrityProblems(path)).toEqual([]);
      expect({ ...layoutOf(path), history: keptHistory(path) }).toEqual(before);
    };
    for (const indexesDone of [0, 1]) {
      await killAt('Rebuilding', indexesDone);
      expect(dump(path)).toEqual(rows);
      expect(existsSync(transcript)).toBe(true);
    }
    await killAt('Merging', 0);
    expect(sessionIds(path)).toEqual(['new-0', 'new-1']);
    expect(existsSync(transcript)).toBe(false);
  });

  describeWith(['mount'], 'on a disk of its own', () => {
    const STRIKES = [
      { step: 'rebuild', nth: 2 },
      { step: 'commit', nth: 1 },
      { step: 'committed', nth: 1 },
      { step: 'vacuum', nth: 1 },
      { step: 'vacuum', nth: 1, lateMs: 15 },
    ];

    test.each([
      ['kill', 'wal', 'legacy'],
      ['power cut', 'wal', 'compact'],
      ['power cut', 'delete', 'legacy'],
    ])(
      'a %s in %s mode, in the rebuild or the rewrite of a %s store, loses nothing',
      async (how, journal, layout) => {
        const scene = await crashScene({ alone: true, journal, layout });
        for (const at of STRIKES) {
          await scene.reset();
          const struck = await scene.strike('delete', how, at);
          // A late strike may find the job over.
          if (!at.lateMs) expect(struck).toBe(at.step);
          scene.checkWhole();
          await scene.finish();
        }
      },
      240_000,
    );
  });
});
