import { readFileSync, statSync } from 'node:fs';
import { indexMerger } from '../../../core/sqlite/merge.js';
import { wipeFreePages } from '../../../core/sqlite/release.js';
import { Writer } from '../../../core/sqlite/writer.js';
import { GiB } from '../../../core/units.js';
import { onCleanup } from '../../support/cleanup.js';
import { scratch } from '../../support/root.js';
import { buildStore, execute, integrityProblems, keptHistory, layoutOf, oldAndNew } from '../../support/store.js';

const CANARY = 'zqxcanary7731';
const DELETE = "DELETE FROM messages WHERE session_id = 'old-key'";
const INDEXES = ['messages_fts', 'messages_fts_trigram'];

function storeWithCanary(options = {}) {
  const key = { id: 'old-key', messages: [{ content: `${CANARY} `.repeat(20_000) }] };
  return buildStore(scratch(), { sessions: [...oldAndNew(0, 4, 10), key], ...options });
}

async function writing(path, use) {
  const writer = new Writer(path, { mayBeInUse: () => false });
  onCleanup(() => writer.close());
  await use(writer);
  writer.close();
}

/** A message has it many times in a row, and an index has it once. */
const hasText = (path) => readFileSync(path).includes(`${CANARY} ${CANARY}`);
const hasWord = (path) => readFileSync(path).includes(CANARY.slice(3));

test('a delete zeroes what it frees', async () => {
  const path = storeWithCanary();
  await writing(path, (writer) => writer.transaction(() => writer.db.exec(DELETE)));
  expect(hasText(path)).toBe(false);
});

test('one that frees too much logs no zeros, and the next one does again', async () => {
  const path = storeWithCanary();
  await writing(path, async (writer) => {
    await writer.transaction(() => writer.freeing(GiB, () => writer.db.exec(DELETE)));
    expect(statSync(`${path}-wal`).size).toBeLessThan(100_000);
    expect(writer.db.pragma('secure_delete', { simple: true })).toBe(1);
  });
});

test.each([{ pageSize: 512 }, { pageSize: 65536 }, { journal: 'delete' }, { autoVacuum: 'incremental' }])(
  'wiping clears the pages that another program freed, and no others: %j',
  async (options) => {
    const path = storeWithCanary(options);
    const before = keptHistory(path);
    execute(path, `PRAGMA secure_delete = FAST; ${DELETE}`);
    expect(hasText(path)).toBe(true);
    await writing(path, (writer) => wipeFreePages(writer, () => {}));
    expect(hasText(path)).toBe(false);
    expect([keptHistory(path), integrityProblems(path)]).toEqual([before, []]);
  },
);

test.each(['compact', 'legacy'])('a %s index of one segment still forgets its deleted words', async (layout) => {
  const path = storeWithCanary({ layout });
  const before = [keptHistory(path), layoutOf(path)];
  const mergeAll = (which) =>
    writing(path, async (writer) => {
      for (const index of INDEXES) await indexMerger(writer, index)(which, async () => {});
    });
  const say = (text) =>
    execute(
      path,
      `INSERT INTO messages (session_id, role, content, timestamp) VALUES ('old-key', 'user', '${text}', 1)`,
    );
  for (const word of ['one', 'two']) {
    say(word);
    await mergeAll('all');
  }
  // FTS5 moves the merged segment down beside a larger new one. That leaves empty levels after the last.
  say(Array.from({ length: 30_000 }, (_, n) => `w${n}`).join(' '));
  await writing(path, (writer) => writer.transaction(() => writer.db.exec(DELETE)));
  await mergeAll('all');
  expect(hasWord(path)).toBe(true);

  await mergeAll('forgetting');
  expect(hasWord(path)).toBe(false);
  expect([keptHistory(path), layoutOf(path)]).toEqual(before);
  expect(integrityProblems(path)).toEqual([]);
});
