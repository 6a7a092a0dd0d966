/** Files that look like leftovers, but are all that is left of a conversation or of a part of one. */

import { copyFileSync, existsSync, mkdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { dirname } from 'node:path';
import fc from 'fast-check';
import { plainText, terminalSpelling } from '../../../adapters/text.js';
import { reclaim } from '../../../commands/reclaim.js';
import { isShort } from '../../../core/advisor/warning.js';
import { readDisk } from '../../../core/system/disk.js';
import { DAY, HOUR } from '../../../core/units.js';
import { keeper } from '../../support/cli.js';
import { age } from '../../support/installs.js';
import { contextAt, scratch, writeFiles } from '../../support/root.js';
import { buildStore, daysAgo, execute, withStore } from '../../support/store.js';
import { clean, kind, plant, zipOf } from '../../support/waste.js';

const stampOf = (days) =>
  new Date(Date.now() - days * DAY).toISOString().replace(/[-:]/g, '').slice(0, 15).replace('T', '-');
const say = (store, id, text, column = 'content') =>
  withStore(store, (db) =>
    db
      .prepare(`INSERT INTO messages (session_id, role, ${column}, timestamp) VALUES (?, 'tool', ?, ?)`)
      .run(id, text, daysAgo(id === 'old' ? 200 : 0)),
  );

describe('a spilled tool result', () => {
  const SPILLED = 'cache/spillover/call_1.txt';
  const POINTER = `Full output saved to: /opt/data/${SPILLED}\nUse the read_file tool`;
  function build(ms = 200 * DAY) {
    const root = scratch();
    const store = buildStore(root, { sessions: [{ id: 'live', age: 0, open: true }, { id: 'old' }] });
    return { root, store, left: plant(root, [SPILLED], ms) };
  }

  test.each([
    ['plain text', POINTER, 'content'],
    ['a sentence that ends with it', `It is in ~/.hermes/${SPILLED}.`, 'content'],
    ['content that begins with a NUL', `\0json:${JSON.stringify([{ text: POINTER }])}`, 'content'],
    ['a Windows path in JSON', JSON.stringify('C:\\hermes\\cache\\spillover\\call_1.txt'), 'content'],
    ['what was sent to the model', POINTER, 'api_content'],
  ])('stays at any age while %s names it', async (_, text, column) => {
    const { root, store, left } = build();
    if (!withStore(store, (db) => db.pragma('table_info(messages)')).some(({ name }) => name === column))
      execute(store, `ALTER TABLE messages ADD ${column} TEXT`);
    say(store, 'live', text, column);
    const other = plant(root, ['cache/spillover/call_11.txt'], 200 * DAY);
    const outline = await kind('spill').outline(contextAt(root), {});
    await clean(kind('spill'), root, { olderThanMs: 0 });
    expect([left(), other()]).toEqual([[SPILLED], []]);
    expect(outline.candidates).toMatchObject([{ name: expect.stringContaining('call_11') }]);
  });

  test.each([
    ['', 80 * DAY, 1],
    ['', 100 * DAY, 0],
    ['sessions: {retention_days: 365}', 200 * DAY, 1],
    ['sessions: {retention_days: 0}', 20 * HOUR, 1],
    ['sessions: {retention_days: 0}', 30 * HOUR, 0],
    ['sessions: {retention_days: never}', 900 * DAY, 1],
  ])('that nothing names follows the retention in %j, whatever age is asked for (%#)', async (config, ms, stays) => {
    const { root, left } = build(ms);
    await clean(kind('spill'), writeFiles(root, { 'config.yaml': config }), { olderThanMs: HOUR });
    expect(left()).toHaveLength(stays);
  });

  test.each([
    ['the store is missing', ({ store }) => rmSync(store)],
    ['the store cannot be read', ({ store }) => writeFileSync(store, 'no database'.repeat(999))],
    ['the store was started anew', ({ root }) => plant(root, [`state.db.zeroed-${stampOf(3)}-41.bak`], 3 * DAY)],
    [
      'a copy of the profile names it',
      ({ root }) => say(buildStore(`${root}/profiles/clone`, { sessions: [{ id: 'live' }] }), 'live', POINTER),
    ],
    [
      'a snapshot names it',
      ({ root }) => say(buildStore(`${root}/state-snapshots/one`, { sessions: [{ id: 'lost' }] }), 'lost', POINTER),
    ],
    ['a message names it', ({ store }) => say(store, 'live', POINTER)],
  ])('stays if, after the plan, %s', async (_, change) => {
    const made = build();
    const { skipped } = await clean(kind('spill'), made.root, {}, () => change(made));
    expect([skipped.length, made.left()]).toEqual([1, [SPILLED]]);
  });

  test('stays while its conversation is in the trash', async () => {
    const { root, store } = build();
    rmSync(`${root}/${SPILLED}`);
    say(store, 'old', POINTER);
    await keeper(root, ['sessions', 'prune', '--trash', '--yes']);
    // As after a prune by a release that left such files where they were.
    const left = plant(root, [SPILLED], 200 * DAY);
    expect((await clean(kind('spill'), root)).reasons).toEqual([expect.stringContaining('in the trash')]);
    await clean(kind('trash'), root);
    await clean(kind('spill'), root);
    expect(left()).toEqual([]);
  });
});

describe('after the store was set aside', () => {
  function build(mark, markDays = 3) {
    const root = scratch();
    buildStore(root, { sessions: [{ id: 'fresh', age: 1 }] });
    // A rename leaves the time of the last write, which can be long before the loss.
    plant(root, [mark], markDays * DAY);
    return root;
  }

  test.each([
    [`state.db.zeroed-${stampOf(3)}-41.bak`, 3],
    [`state.db.zeroed-${stampOf(3)}-41.bak`, 300],
    ['state.db.zeroed-unknown-41.bak', 300],
    [`state.db.notadb-${stampOf(3)}-41.bak`, 3],
    [`state.db.malformed-backup-${stampOf(3).replace('-', '_')}`, 300],
    ['state.db.broken', 300],
    ['state.old.db', 300],
  ])('as %s, last written %i days ago, transcripts are neither offered nor deleted', async (mark, days) => {
    const root = build(mark, days);
    const left = plant(root, ['sessions/session_before.json'], 100 * DAY);
    expect((await kind('transcripts').outline(contextAt(root), {})).candidates).toEqual([]);
    const { reasons } = await clean(kind('transcripts'), root, { olderThanMs: 0 });
    expect([reasons, left().length]).toEqual([[expect.stringContaining(mark)], 1]);
  });

  test('a later transcript still goes, and a lock or a routine backup is no sign of a loss', async () => {
    const root = build(`state.db.zeroed-${stampOf(300)}-41.bak`, 300);
    plant(root, ['state.db.quarantine.lock', `state.db.pre-update-emergency-${stampOf(1)}.bak`], DAY);
    const left = plant(root, ['sessions/session_after.json'], 100 * DAY);
    await clean(kind('transcripts'), root);
    expect(left()).toEqual([]);
  });

  test('with no trace but an empty store, transcripts stay', async () => {
    const root = dirname(buildStore(scratch()));
    const left = plant(root, ['sessions/session_before.json'], 100 * DAY);
    await clean(kind('transcripts'), root);
    expect(left()).toHaveLength(1);
  });

  test("each session's last request dump from before stays, since it holds the conversation", async () => {
    const root = build(`state.db.zeroed-${stampOf(5)}-41.bak`, 5);
    const dump = (id, stamp) => `sessions/request_dump_${id}_${stamp.replace('-', '_')}_123456.json`;
    const [first, second, later] = [11, 10, 2].map(stampOf);
    const before = plant(root, [dump('a_1', first), dump('a_1', second), dump('b', first)], 10 * DAY);
    const after = plant(root, [dump('a_1', later), dump('c', later)], 2 * DAY);
    await clean(kind('dumps'), root);
    expect([before(), after()]).toEqual([[dump('a_1', second), dump('b', first)], []]);
  });

  test('the last zip from before each loss stays', async () => {
    const root = build(`state.db.zeroed-${stampOf(35)}-41.bak`, 35);
    plant(root, [`state.db.zeroed-${stampOf(15)}-42.bak`], 15 * DAY);
    const zip = zipOf({ 'state.db': readFileSync(`${root}/state.db`) });
    const names = [50, 40, 30, 20, 10].map((days) => {
      const name = `backups/pre-update-${stampOf(days)}.zip`;
      age(`${writeFiles(root, { [name]: zip })}/${name}`, days * DAY);
      return name;
    });
    const { done } = await clean(kind('backups'), writeFiles(root, { 'config.yaml': 'updates: {backup_keep: 1}' }));
    expect(names.filter((name) => existsSync(`${root}/${name}`))).toEqual([names[1], names[3], names[4]]);
    expect(done[0].reason).toMatch(/conversations were not compared/);
  });
});

describe('a copy of the store', () => {
  const SESSIONS = [
    ...Array.from({ length: 8 }, (_, n) => ({ id: `s${n}`, age: 20 })),
    { id: 'lost', age: 12, source: 'desktop', title: 'Zebrafish plan', end_reason: 'compression' },
    { id: 'lost-2', age: 12, source: 'desktop', parent_session_id: 'lost' },
    { id: 'old', age: 200 },
    { id: 'pinned', age: 200, pinned: 1 },
  ];
  const drop = (glob) =>
    `DELETE FROM messages WHERE session_id GLOB '${glob}'; DELETE FROM sessions WHERE id GLOB '${glob}'`;
  const snapshot = (days) => `state-snapshots/${stampOf(days)}-pre-update/state.db`;
  function copy(root, name) {
    mkdirSync(dirname(`${root}/${name}`), { recursive: true });
    copyFileSync(`${root}/state.db`, `${root}/${name}`);
    return `${root}/${name}`;
  }
  function build(loss) {
    const root = scratch();
    const store = buildStore(root, { sessions: SESSIONS });
    const older = copy(root, snapshot(10));
    execute(store, loss);
    copy(root, snapshot(2));
    return { root, store, older };
  }

  test.each([
    ['a conversation vanished', drop('lost*'), true],
    ['a conversation was emptied', "DELETE FROM messages WHERE session_id = 's1'", true],
    ['a conversation lost its first message', 'DELETE FROM messages WHERE id = 1', true],
    [
      'later messages took the place of all',
      "UPDATE messages SET timestamp = unixepoch() WHERE session_id = 's1'",
      true,
    ],
    ['an old pinned conversation vanished', drop('pinned'), true],
    ['only one past the retention went', drop('old'), false],
  ])('when %s, the older snapshot stays: %#', async (_, loss, stays) => {
    const { root, older } = build(loss);
    const outline = await kind('backups').outline(contextAt(root), {});
    const { reasons } = await clean(kind('backups'), root, { olderThanMs: 0, within: `${root}/state-snapshots` });
    expect([existsSync(older), outline.candidates.length]).toEqual([stays, stays ? 0 : 1]);
    expect(reasons.join()).not.toContain('all of it');
  });

  test('goes if the store has the conversation again, and stays if that loses it after the plan', async () => {
    const { root, store, older } = build(drop('lost*'));
    copyFileSync(older, store);
    const { skipped } = await clean(kind('backups'), root, {}, () => execute(store, drop('lost*')));
    expect(skipped).toMatchObject([{ name: dirname(older) }]);
    copyFileSync(older, store);
    expect((await clean(kind('backups'), root)).done).toMatchObject([{ name: dirname(older) }]);
  });

  test('stays if the trash has only what was left of the conversation', async () => {
    const { root, older } = build(
      "DELETE FROM messages WHERE id = (SELECT min(id) FROM messages WHERE session_id = 'lost')",
    );
    await keeper(root, ['sessions', 'prune', '--source', 'desktop', '--older-than', '5d', '--yes']);
    await clean(kind('backups'), root);
    expect(existsSync(older)).toBe(true);
  });

  test('is not offered as surplus, even when its path is named', async () => {
    const { root, older } = build(drop('lost*'));
    const { reply } = await reclaim.plan(contextAt(root, { values: { path: dirname(older) } }));
    expect(plainText(reply, terminalSpelling)).toMatch(/only whole copy of 1 conversation.*for good/);
    expect(JSON.stringify(reply.offers)).not.toContain('backups');
  });

  test('goes if what it alone holds was pruned into the trash', async () => {
    const { root, older } = build('');
    await keeper(root, ['sessions', 'prune', '--source', 'desktop', '--older-than', '5d', '--trash', '--yes']);
    copy(root, snapshot(1));
    expect((await clean(kind('backups'), root)).done).toHaveLength(2);
    expect(existsSync(older)).toBe(false);
  });

  test.each([
    ['backups', (n) => `state.db.pre-update-emergency-2026-01-0${n}T12-00-00-000Z.bak`],
    ['damaged', (n) => `state.db.malformed-backup-2026010${n}_120000`],
  ])('among %s, the last one that has a vanished conversation stays', async (name, nameOf) => {
    const { root, store } = build('');
    const before = [1, 2, 3].map((n) => copy(root, nameOf(n)));
    execute(store, drop('lost*'));
    for (const n of [4, 5, 6]) copy(root, nameOf(n));
    await clean(kind(name), root);
    expect(before.slice(1).map(existsSync)).toEqual([false, true]);
  });

  test('the plan and the receipt say what it holds, with no title, and only its own path takes it', async () => {
    const { root, older } = build(drop('lost*'));
    plant(root, ['cache/images/a.png']);
    const path = dirname(older).slice(root.length + 1);
    const run = async (values) => {
      const context = contextAt(root, { values, lists: { include: ['all'] }, private: false });
      const { plan, reply } = await reclaim.plan(context);
      return [reply, await reclaim.apply(plan, context)].map((each) => plainText(each, terminalSpelling));
    };
    for (const [values, stays] of [
      [{}, true],
      [{ path }, false],
    ]) {
      for (const text of await run(values)) {
        expect(text).toMatch(new RegExp(`${path}.* 1 conversation .*desktop`));
        expect(text).not.toContain('Zebrafish');
        expect(text.split(/\s+/).length).toBeLessThanOrEqual(80);
      }
      expect(existsSync(older)).toBe(stays);
    }
  });

  test('a terminal can name it by its absolute path', async () => {
    const { root, older } = build(drop('lost*'));
    await keeper(root, ['reclaim', '--only', 'backups', '--path', dirname(older), '--yes']);
    expect(existsSync(older)).toBe(false);
  });

  test('whatever each copy lacks, no recent conversation loses its last copy', async () => {
    const ids = ['s0', 's1', 's2'];
    const whole = readFileSync(buildStore(scratch(), { sessions: SESSIONS }));
    const property = fc.asyncProperty(fc.array(fc.subarray(ids), { minLength: 3, maxLength: 5 }), async (lacks) => {
      const names = lacks.map((_, n) => (n === 0 ? 'state.db' : snapshot(n)));
      const root = writeFiles(scratch(), Object.fromEntries(names.map((name) => [name, whole])));
      for (const [n, name] of names.entries()) execute(`${root}/${name}`, lacks[n].map(drop).join(';'));
      await clean(kind('backups'), root);
      const isNeeded = (n) => ids.some((id) => lacks.findIndex((lacked) => !lacked.includes(id)) === n);
      expect(names.map((name) => existsSync(`${root}/${name}`))).toEqual(names.map((_, n) => n < 2 || isNeeded(n)));
    });
    await fc.assert(property, { seed: 1, numRuns: 15 });
  });
});

test('emptying the trash is not offered on a roomy disk, and its plan and receipt say what is lost', async () => {
  const root = dirname(buildStore(scratch(), { sessions: [{ id: 'old' }] }));
  await keeper(root, ['sessions', 'prune', '--yes']);
  const { reply } = await reclaim.plan(contextAt(root));
  expect(JSON.stringify(reply.offers).includes('trash')).toBe(isShort(readDisk(root)));
  const context = contextAt(root, { lists: { only: ['trash'] } });
  const proposal = await reclaim.plan(context);
  for (const each of [proposal.reply, await reclaim.apply(proposal.plan, context)])
    expect(plainText(each, terminalSpelling)).toContain('for good');
});
