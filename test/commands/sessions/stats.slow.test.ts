import { chmodSync, statSync, utimesSync } from 'node:fs';
import { join } from 'node:path';
import { sessionsOptimize } from '../../../commands/sessions/optimize.js';
import { sessionsOptimizeStorage } from '../../../commands/sessions/optimize-storage.js';
import { sessionsStats } from '../../../commands/sessions/stats.js';
import { KiB, MiB } from '../../../core/units.js';
import { addMessages, output, parts, picture, rootWith, said } from '../../support/bulk.js';
import { chain, daysAgo, execute, oldAndNew, query, runJob } from '../../support/store.js';
import { pinSnapshot, startOwner } from '../../support/store-owner.js';

const statsOf = (store, files = {}, input = {}) => sessionsStats.run(rootWith(store, files).ask(input));
const suggested = ({ offers }) => offers.map(({ argv }) => argv.join(' ')).filter((typed) => !typed.includes('stats'));

test('splits the store into history and index, and by source', async () => {
  const { path, ask } = rootWith({ sessions: [...oldAndNew(10, 10), { id: 'c', source: 'cron' }], layout: 'legacy' });
  const reply = await sessionsStats.run(ask({ flags: ['all'] }));
  const [indexBytes] = query(path, "SELECT sum(pgsize) FROM dbstat WHERE name GLOB 'messages_fts*'");
  expect(reply.data.parts.indexBytes / indexBytes).toBeGreaterThan(0.8);
  expect(Object.values(reply.data.parts).reduce((a, b) => a + b) / statSync(path).size).toBeCloseTo(1, 1);
  expect(reply.data.sources).toMatchObject([{ source: 'cli', conversations: 20 }, { source: 'cron' }]);
  expect(said(reply)).toContain('auto-prune would take 11 conversations');
});

test('measures pictures, tool output, compacted rows and other tables, and names the largest conversation', async () => {
  const sql =
    'CREATE TABLE plugin_cache (k PRIMARY KEY, v) WITHOUT ROWID; INSERT INTO plugin_cache VALUES (1, zeroblob(500000))';
  const { path, ask } = rootWith({
    sessions: [{ id: 'small' }, { id: 'big', title: 'Holiday', age: 0, open: true }],
    sql,
  });
  addMessages(path, [
    { session_id: 'big', content: parts(picture(1, 100 * KiB)), age: 20 },
    { session_id: 'big', role: 'tool', content: output(1, 2 * MiB), age: 20, active: 0 },
  ]);
  const reply = await sessionsStats.run(ask());
  const { pictureBytes, toolBytes, compactedBytes, tables } = reply.data.contents;
  expect(pictureBytes / KiB).toBeCloseTo(100, 0);
  expect(toolBytes / MiB).toBeCloseTo(2, 1);
  expect(compactedBytes).toBe(2 * MiB);
  expect(tables[0].name).toBe('plugin_cache');
  expect(said(reply)).toMatch(/Table plugin_cache 4\d\d KiB.*Largest:\nHoliday \(big\)/s);
  expect(suggested(reply)).toEqual(['sessions slim --older-than 14d']);
  expect(JSON.stringify(await sessionsStats.run(ask({ private: false })))).not.toContain('Holiday');
});

test('counts a chain once, and the spilled files that its prune would free', async () => {
  const messages = [{ role: 'tool', content: 'The rest is in cache/spillover/call_1.txt' }];
  const { root, ask } = rootWith(
    { sessions: chain({ id: 'a', messages }, { id: 'b' }) },
    { 'cache/spillover/call_1.txt': 'x'.repeat(3 * MiB) },
  );
  utimesSync(join(root, 'cache/spillover/call_1.txt'), daysAgo(200), daysAgo(200));
  const reply = await sessionsStats.run(ask({ flags: ['all'] }));
  expect(said(reply)).toMatch(
    /^1 conversation in .*sessions prune frees about (2\.9|3).*take 1 conversation, about 3/s,
  );
});

describe('advises', () => {
  const old = (columns = {}) => oldAndNew(20, 0).map((session) => ({ ...session, ...columns }));

  test.each([
    ['a prune for what is past the retention', old(), ['sessions prune']],
    [
      '--include-open for runs that never ended',
      old({ source: 'cron', open: true }),
      ['sessions prune --include-open'],
    ],
    ['no shorter age for recent chats', old({ age: 40 }), []],
    ['no prune that would leave them because they are archived', old({ archived: 1 }), []],
    ['nothing for a few kilobytes', oldAndNew(1, 0, 3), []],
  ])('%s', async (_name, sessions, expected) => {
    const reply = await statsOf({ sessions });
    expect(suggested(reply)).toEqual(expected);
    expect(said(reply).includes('No command would free much')).toBe(expected.length === 0);
  });

  test.each([
    ['sessions: {retention_days: 365}', /No command/],
    ['sessions: {retention_days: -1}', /nothing is pruned/],
    ['a: [', /20 conversations.*not valid YAML/s],
  ])('no prune against the config %s', async (config, words) => {
    const reply = await statsOf({ sessions: old() }, { 'config.yaml': config });
    expect(said(reply)).toMatch(words);
    expect(JSON.stringify(reply)).not.toContain('sessions prune');
  });

  test('no slimming of a pinned conversation', async () => {
    const { path, ask } = rootWith({ sessions: [{ id: 'a', pinned: 1 }] });
    addMessages(path, [{ session_id: 'a', role: 'tool', content: output(1, 2 * MiB) }]);
    expect(suggested(await sessionsStats.run(ask()))).toEqual([]);
  });

  test('what loses nothing first', async () => {
    const { path, ask } = rootWith({ sessions: old() });
    execute(path, "INSERT INTO state_meta VALUES ('k', zeroblob(1200000)); DELETE FROM state_meta");
    expect(suggested(await sessionsStats.run(ask()))).toEqual(['sessions optimize']);
  });

  test('the compact index, or an update where Hermes has none', async () => {
    const store = { sessions: oldAndNew(0, 25), layout: 'legacy' };
    expect(suggested(await statsOf(store))).toEqual(['sessions optimize-storage']);
    const older = await statsOf({ ...store, version: 16 });
    expect(suggested(older)).toEqual([]);
    expect(said(older)).toContain('Update Hermes');
  });
});

test('names the reader that pins a log many times the size of the database', async () => {
  const { path, ask } = rootWith({ sessions: oldAndNew(1, 1) });
  const [owner, reader] = [await startOwner(path), await pinSnapshot(path)];
  await owner.run(`for _ in range(100): db.execute("REPLACE INTO state_meta VALUES ('k', randomblob(100000))")`);
  expect(said(await sessionsStats.run(ask()))).toContain(`(pid ${reader.child.pid})`);
  await reader.stop();
  await runJob(sessionsOptimize, ask());
  expect(statSync(`${path}-wal`).size).toBeLessThan(MiB);
});

describe('optimize-storage says to update Hermes', () => {
  const run = (version) => {
    const hermes = '#!/bin/sh\nexit 2';
    const { root, ask } = rootWith({ sessions: oldAndNew(1, 0), layout: 'legacy', version }, { hermes });
    chmodSync(join(root, 'hermes'), 0o755);
    return runJob(sessionsOptimizeStorage, ask({ settings: { hermesBin: join(root, 'hermes') } }));
  };

  test('when its schema is from before that command', async () => {
    const reply = await run(16);
    expect(reply).toMatchObject({ outcome: 'failed', data: { estimatedBytes: 0 } });
    expect(said(reply)).toContain('hermes update');
  });

  test('when it does not know the command', async () => {
    expect(said(await run(26))).toContain('Update Hermes');
  });
});
