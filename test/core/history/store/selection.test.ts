import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { survey } from '../../../../core/history/prune/survey.js';
import { matchId } from '../../../../core/history/store/find.js';
import { readHermesPruner } from '../../../../core/history/store/hermes-pruner.js';
import { readStore } from '../../../../core/history/store/store.js';
import { DAY } from '../../../../core/units.js';
import { contextAt, scratch, writeFiles } from '../../../support/root.js';
import { buildStore, chain, daysAgo } from '../../../support/store.js';

function setUp(store, files = {}) {
  const root = writeFiles(scratch(), files);
  buildStore(root, store);
  return contextAt(root);
}

function surveyOf(store, { filters = { 'older-than': Date.now() - 30 * DAY }, ...selection } = {}) {
  const context = setUp(store);
  return readStore(context.profile, (opened) =>
    survey(opened, { filters, includeArchived: false, ...selection }, context),
  );
}

describe("Hermes's own pruner", () => {
  const look = (store, files) => {
    const context = setUp(store, files);
    return readHermesPruner(context, context.profile);
  };
  const sessions = [
    ...chain({ id: 'first-part' }, { id: 'live', age: 1, open: true }),
    { id: 'long', age: 1, started_at: daysAgo(200) },
    { id: 'old' },
  ];

  test.each([
    [16, { takesMore: true, agesByStart: true, cutsChains: true, extraSessions: 2 }],
    [26, { takesMore: true, agesByStart: false, ignoresPins: true, extraSessions: 1 }],
    [30, { takesMore: true, ignoresPins: true, extraSessions: 1 }],
    [33, { takesMore: false, cutsChains: false, ignoresPins: false, extraSessions: 0 }],
  ])('at schema %i is %j', async (version, expected) => {
    expect(await look({ version, sessions })).toMatchObject(expected);
  });

  test('takes more if the store says that it is old, whatever tables it has', async () => {
    const store = { version: 33, sessions, sql: 'UPDATE schema_version SET version = 26' };
    expect(await look(store)).toMatchObject({ takesMore: true, extraSessions: 1 });
  });

  test('takes more even when nothing is at risk yet', async () => {
    expect(await look({ version: 26 })).toMatchObject({ takesMore: true, pinned: 0, extraSessions: 0 });
  });

  test('counts pins, and goes by the retention in the config', async () => {
    const store = { version: 26, sessions: [{ id: 'a', pinned: 1, age: 20 }] };
    expect(await look(store)).toMatchObject({ pinned: 1, extraSessions: 0 });
    expect(await look(store, { 'config.yaml': 'sessions: {retention_days: 7}' })).toMatchObject({ extraSessions: 1 });
  });

  test.each([
    ["'1760000000.5'", 1_760_000_000_500],
    ["'soon'", undefined],
    ["'1e300'", undefined],
  ])('last ran at %s', async (value, moment) => {
    const sql = `INSERT INTO state_meta VALUES ('last_auto_prune', ${value})`;
    expect((await look({ sql })).lastPrunedAt).toBe(moment);
  });

  test('is unknown with no store, and a damaged one is refused', async () => {
    const context = contextAt(scratch());
    expect(await readHermesPruner(context, context.profile)).toBeUndefined();
    writeFileSync(join(context.profile.home, 'state.db'), 'not a database'.repeat(100));
    await expect(readHermesPruner(context, context.profile)).rejects.toThrow(/damaged/);
  });
});

describe('conversations that never ended', () => {
  const open = (id, source, more = {}) => ({ id, source, open: true, ...more });

  test('are taken only when asked: runs are deleted, and chats are emptied', async () => {
    const sessions = [
      open('run', 'cron'),
      open('unknown', 'a-new-platform'),
      open('bot', 'cli', { title: 'Bot Chat' }),
      ...chain({ id: 'chat-1', source: 'telegram' }, open('chat-2', 'telegram')),
    ];
    expect((await surveyOf({ sessions })).conversations).toEqual([]);
    const found = await surveyOf({ sessions }, { includeOpen: true });
    expect(found.conversations.flat().sort()).toEqual(['bot', 'chat-1', 'chat-2', 'run', 'unknown']);
    expect(found.emptying).toBe(3);
  });

  test('stay if pinned, in a turn, lately active, or already empty', async () => {
    const sessions = [
      open('pinned', 'cron', { pinned: 1 }),
      open('leased', 'cron'),
      open('recent', 'cron', { age: 2 }),
      open('reopened', 'cron', { started_at: daysAgo(1) }),
      open('empty', 'telegram', { messages: 0 }),
    ];
    const sql = `INSERT INTO session_turn_leases VALUES ('leased', 'pid=1', ${daysAgo(-1)})`;
    const { conversations, kept } = await surveyOf({ sessions, sql }, { includeOpen: true });
    expect(conversations).toEqual([]);
    expect(kept).toMatchObject({
      pinned: { sessions: 1 },
      busy: { sessions: 1 },
      recent: { sessions: 2 },
      emptied: { sessions: 1 },
    });
  });

  test('count as in a turn for an hour, whatever the age, since an older Hermes takes no lease', async () => {
    const sessions = [open('running', 'cron', { age: 0.01 }), open('idle', 'cron', { age: 0.1 })];
    const found = await surveyOf(
      { sessions, version: 16 },
      { includeOpen: true, filters: { 'older-than': Date.now() } },
    );
    expect(found.conversations).toEqual([['idle']]);
  });

  test('must be idle since --before, and not only have begun before it', async () => {
    const sessions = [open('in-use', 'cron', { age: 1, started_at: daysAgo(200) }), open('idle', 'cron')];
    const found = await surveyOf({ sessions }, { includeOpen: true, filters: { before: Date.now() - 30 * DAY } });
    expect(found.conversations).toEqual([['idle']]);
  });
});

test('a survey names each conversation by its newest session, and their sizes add up', async () => {
  const sessions = [
    ...chain({ id: 'a1', title: 'Trip', age: 300, messages: 40 }, { id: 'a2', age: 100 }),
    { id: 'b', source: 'cron' },
  ];
  const { summaries, conversations, going } = await surveyOf({ sessions });
  const trip = summaries[conversations.findIndex((ids) => ids.includes('a1'))];
  expect(trip).toMatchObject({ id: 'a2', title: 'Trip', source: 'cli', sessions: 2 });
  expect((Date.now() - trip.lastActiveAt) / DAY).toBeCloseTo(100, 1);
  expect(summaries[0].bytes + summaries[1].bytes).toBeCloseTo(going.bytes, -1);
});

describe('an id', () => {
  const ids = ['cron_1', 'cron_10', 'cron_2', 'abc', 'ABC', 'telegram-77'];
  test.each([
    ['cron_1', 'cron_1'],
    ['Cron_1', 'cron_1'],
    [' Tele', 'telegram-77'],
    ['ABC', 'ABC'],
  ])('typed as "%s" is %s', (typed, id) => expect(matchId(typed, ids)).toBe(id));

  test.each([
    ['cron', '3 ids start with'],
    ['Abc', '2 ids start with'],
    ['c%', 'No conversation'],
    ['', 'Give the id'],
  ])('typed as "%s" is refused', (typed, message) => expect(() => matchId(typed, ids)).toThrow(message));
});
