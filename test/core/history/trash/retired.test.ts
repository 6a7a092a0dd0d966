import { execFileSync } from 'node:child_process';
import { statSync } from 'node:fs';
import { brotliDecompressSync } from 'node:zlib';
import { sessionsPrune } from '../../../../commands/sessions/prune.js';
import { sessionsRestore } from '../../../../commands/sessions/restore.js';
import { KiB } from '../../../../core/units.js';
import { output, rootWith, said } from '../../../support/bulk.js';
import { NEWEST, policy } from '../../../support/newest.js';
import { execute, query, runJob } from '../../../support/store.js';
import { trashPaths } from '../../../support/trash.js';

const DELETED = "DELETE FROM sessions WHERE id = 'chat'; DELETE FROM state_meta WHERE key GLOB '*policy*:chat';";
const MARKER = `INSERT INTO state_meta VALUES ('gateway.retired_session.v1.chat', '{"retired_at": 1, "own": true}');`;
const records = (path: string): string[] => query(path, 'SELECT key || value FROM state_meta ORDER BY key');

test.each([
  ['has left it alone', policy(['chat']), '', false],
  ['has deleted it', policy(['chat']), DELETED + MARKER, true],
  ['has deleted it, and its marker has expired', policy(['chat']), DELETED, true],
  ['has marked one that had no policy', '', MARKER, true],
  ['never had a record of it', '', '', false],
])('a conversation comes back when Hermes %s, and the replies say if it can go on', async (_, before, since, ended) => {
  const { path, ask } = rootWith({ sessions: [{ id: 'chat' }], sql: NEWEST + before });
  await runJob(sessionsPrune, ask({ flags: ['trash'] }));
  execute(path, since);
  const hermesRecords = records(path);

  const { plan, reply } = await sessionsRestore.plan(ask({ args: ['chat'] }));
  const receipt = await sessionsRestore.apply(plan, ask());
  for (const each of [reply, receipt]) {
    expect(said(each).includes('can be read but not continued')).toBe(ended);
    expect(each.data.readOnly).toEqual(ended ? ['chat'] : []);
  }
  expect(receipt.outcome).toBe(ended ? 'partial' : 'done');
  expect(query(path, 'SELECT count(*) FROM messages')).toEqual([3]);
  expect(records(path)).toEqual(hermesRecords);
});

test('the copy holds every policy, and what they share takes room only once in a batch', async () => {
  const config = output('config', 60 * KiB);
  const sessions = Array.from({ length: 100 }, (_, n) => ({ id: `run-${n}`, source: 'cron', messages: 1 }));
  const { root, path, ask } = rootWith({
    sessions,
    sql: NEWEST + sessions.map(({ id }) => policy([id], config)).join(''),
  });
  await runJob(sessionsPrune, ask({ flags: ['trash'] }));

  const [file] = trashPaths(root);
  const linesOf = (bytes: Buffer) =>
    String(bytes)
      .trimEnd()
      .split('\n')
      .map((line) => JSON.parse(line));
  const saved = linesOf(execFileSync('zcat', [file], { maxBuffer: 1 << 26 }))
    .filter(({ brotli }) => brotli)
    .flatMap(({ brotli }) => linesOf(brotliDecompressSync(Buffer.from(brotli, 'base64'))));
  expect(saved.map(({ row }) => row.key + row.value).sort()).toEqual(records(path).sort());
  expect(statSync(file).size).toBeLessThan(25 * config.length);
});
