import { DAY, HOUR } from '../../../core/units.js';
import { scratch, writeFiles } from '../../support/root.js';
import { buildStore, execute } from '../../support/store.js';
import { clean, kind, plant } from '../../support/waste.js';

const ORPHAN = 'sessions/gone.jsonl';

function build() {
  const root = scratch();
  const store = buildStore(root, {
    sessions: [
      { id: 'mine', age: 1 },
      { id: 'a/b', age: 1 },
    ],
  });
  return { root, store, left: plant(root, [ORPHAN], 100 * DAY) };
}

test('only those go that no profile claims and that are past the retention', async () => {
  const { root, left } = build();
  buildStore(`${root}/profiles/work`, { sessions: [{ id: 'theirs', age: 1 }] });
  const names = [
    'mine.jsonl',
    'session_mine.json',
    'session_a_b_c14cddc033f6.json',
    'theirs.json',
    'sessions.json',
    'request_dump_x.json',
    'notes.txt',
  ];
  const others = plant(
    root,
    names.map((name) => `sessions/${name}`),
    100 * DAY,
  );
  const recent = plant(root, ['sessions/recent.json'], 80 * DAY);
  const fresh = plant(root, ['sessions/fresh.json'], HOUR);
  await clean(kind('transcripts'), root);
  expect({ orphans: left().length, others: others().length, recent: recent().length }).toEqual({
    orphans: 0,
    others: names.length,
    recent: 1,
  });
  await clean(kind('transcripts'), root, { olderThanMs: 0 });
  expect({ recent: recent().length, fresh: fresh().length }).toEqual({ recent: 0, fresh: 1 });
});

test.each([
  ['a store is unreadable', { 'profiles/work/state.db': 'not a database'.repeat(999) }, /cannot be read/],
  ['Hermes has halted its writes', { 'state.db.retired-wal-1/wal': '' }, /halted/],
  ['the store was damaged since', { 'state.db.malformed-backup-20260101_000000': '' }, /only copy/],
  ['the retention is not a number', { 'config.yaml': 'sessions: {retention_days: never}' }, /retention_days/],
])('all stay when %s', async (_, files, reason) => {
  const { root, left } = build();
  const { reasons } = await clean(kind('transcripts'), writeFiles(root, files));
  expect(reasons).toEqual([expect.stringMatching(reason)]);
  expect(left()).toEqual([ORPHAN]);
});

test('all stay in a profile that has no store', async () => {
  const root = scratch();
  const left = plant(root, [ORPHAN], 100 * DAY);
  await clean(kind('transcripts'), root);
  expect(left()).toEqual([ORPHAN]);
});

test('one stays whose session comes back after the plan', async () => {
  const { root, store, left } = build();
  const comeBack = () => execute(store, "INSERT INTO sessions (id, source, started_at) VALUES ('gone', 'cli', 1)");
  expect((await clean(kind('transcripts'), root, {}, comeBack)).skipped).toHaveLength(1);
  expect(left()).toEqual([ORPHAN]);
});
