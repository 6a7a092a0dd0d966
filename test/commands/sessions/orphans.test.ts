import { sessionsPrune } from '../../../commands/sessions/prune.js';
import { sessionsRestore } from '../../../commands/sessions/restore.js';
import { sessionsStats } from '../../../commands/sessions/stats.js';
import { contextAt, scratch, writeFiles } from '../../support/root.js';
import { buildStore, execute, integrityProblems, oldAndNew, query, runJob, sessionIds } from '../../support/store.js';

const withMessages = (path) => query(path, 'SELECT DISTINCT session_id FROM messages ORDER BY 1');

test.each(['compact', 'legacy'])(
  'on the %s layout, messages with no session are named, and go with a copy',
  async (layout) => {
    const root = scratch();
    const sessions = [
      ...oldAndNew(20, 0),
      { id: 'old-cron', source: 'cron' },
      { id: 'just-now', age: 0 },
      { id: 'mine', messages: 1 },
    ];
    const path = buildStore(root, { layout, sessions });
    execute(path, "PRAGMA foreign_keys = OFF; DELETE FROM sessions WHERE id <> 'mine'");
    const { data, offers } = await sessionsStats.run(contextAt(root));
    expect(data.largest[0].bytes).toBeLessThan(data.contents.orphanBytes / 100);
    expect(offers[0].argv.at(-1)).toBe(layout === 'legacy' ? 'optimize-storage' : '--orphans');

    const receipt = await runJob(sessionsPrune, contextAt(root, { flags: ['orphans'] }));
    expect([receipt.data.conversations, withMessages(path), sessionIds(path)]).toEqual([
      21,
      ['just-now', 'mine'],
      ['mine'],
    ]);
    await runJob(sessionsRestore, contextAt(root, { args: ['old-7'] }));
    expect(withMessages(path)).toContain('old-7');
    execute(path, "INSERT INTO sessions (id, source, started_at) VALUES ('just-now', 'cli', 1)");
    expect(integrityProblems(path)).toEqual([]);
  },
);

test('an open chat that never had a message is deleted, unless a route names it, and its prompt is named', async () => {
  const root = writeFiles(scratch(), { 'sessions/sessions.json': JSON.stringify({ key: { session_id: 'routed' } }) });
  const chat = (id) => ({ id, source: 'telegram', open: true, messages: 0, system_prompt: 'x'.repeat(50_000) });
  const sessions = [...Array.from({ length: 60 }, (_, n) => chat(`unused-${n}`)), chat('routed'), chat('emptied')];
  const sql =
    "ALTER TABLE sessions ADD input_tokens INTEGER DEFAULT 0; UPDATE sessions SET input_tokens = 9 WHERE id = 'emptied'";
  const path = buildStore(root, { sessions, sql });
  const { blocks, offers } = await sessionsStats.run(contextAt(root));
  expect(blocks.find(({ rows }) => rows).rows[0][0]).toBe('System prompts');
  expect(offers[0].argv).toContain('--include-open');
  await runJob(sessionsPrune, contextAt(root, { flags: ['include-open'] }));
  expect(sessionIds(path)).toEqual(['emptied', 'routed']);
});
