import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { sessionsExport, sessionsList } from '../../../commands/sessions/list.js';
import { sessionsPrune } from '../../../commands/sessions/prune.js';
import { sessionsSlim } from '../../../commands/sessions/slim.js';
import { KiB } from '../../../core/units.js';
import { addMessages, output, parts, picture, rootWith, said } from '../../support/bulk.js';
import { chain, runJob } from '../../support/store.js';
import { trashPaths } from '../../support/trash.js';

function made() {
  const root = rootWith({
    sessions: [
      ...chain({ id: 'trip-1', age: 400 }, { id: 'trip-2', title: 'Paris', model: 'big-model' }),
      { id: 'shelved', archived: 1, messages: 9 },
      { id: 'recent', archived: 1, pinned: 1, age: 1 },
    ],
    sql: `INSERT INTO system_prompts VALUES ('h', 'Be kind.'); UPDATE sessions SET system_prompt_hash = 'h';
      ALTER TABLE messages ADD digest BLOB DEFAULT x'00ff'`,
  });
  addMessages(root.path, [
    { session_id: 'trip-2', role: 'tool', content: output(1, 20 * KiB), timestamp: 1e9 },
    { session_id: 'trip-2', role: 'tool', content: output(2, 20 * KiB), timestamp: 1e9 },
    { session_id: 'trip-2', content: parts({ type: 'text', text: 'Look' }, picture(1, 20 * KiB)) },
  ]);
  let exports = 0;
  return {
    ...root,
    prune: () => runJob(sessionsPrune, root.ask({ flags: ['include-archived'] })),
    async exported(args: string[], ...flags: string[]) {
      const file = join(root.root, `${exports++}.jsonl`);
      const { outcome } = await sessionsExport.run(root.ask({ args, flags, values: { output: file } }));
      return outcome === 'failed' ? [] : readFileSync(file, 'utf8').trimEnd().split('\n').map(JSON.parse);
    },
  };
}

test('an export from the trash is what the store gave before it was slimmed, and before it was pruned', async () => {
  const { ask, prune, exported } = made();
  const before = await exported(['trip-2']);
  await runJob(sessionsSlim, ask({ values: { 'older-than': '30d' } }));
  expect(await exported(['trip-2'])).not.toEqual(before);
  expect(await exported(['trip-2'], 'trash')).toEqual(before);
  await prune();
  expect(await exported(['trip-1'], 'trash')).toEqual(before);
  expect((await sessionsList.run(ask({ flags: ['trash'] }))).data.total).toBe(2);
});

test('--archived exports only archived conversations, pinned ones too', async () => {
  const { prune, exported } = made();
  expect(await exported([], 'archived')).toMatchObject([{ id: 'shelved' }, { id: 'recent' }]);
  await prune();
  expect(await exported([], 'archived', 'trash')).toMatchObject([{ id: 'shelved' }]);
});

test('every filter narrows the trash as it does the store', async () => {
  const { ask, prune } = made();
  const ids = async (values, ...flags: string[]) =>
    (await sessionsList.run(ask({ values: { 'older-than': '30d', ...values }, flags }))).data.conversations.map(
      ({ id }) => id,
    );
  const filters = [{ model: 'BIG' }, { 'min-messages': '9' }, { before: '300d' }, { 'end-reason': 'x' }];
  const inStore = await Promise.all(filters.map((values) => ids(values)));
  expect(inStore).toEqual([['trip-2'], ['shelved'], ['trip-2'], []]);
  await prune();
  expect(await Promise.all(filters.map((values) => ids(values, 'trash')))).toEqual(inStore);
});

test('the trash is listed beside a broken store, and an export of a damaged copy is not called done', async () => {
  const { root, path, ask, prune } = made();
  await prune();
  writeFileSync(path, 'not a database'.repeat(100));
  const reply = await sessionsList.run(ask({ flags: ['trash'] }));
  expect(said(reply)).toMatch(/^2 conversations in the trash.*\n.*state\.db is damaged/);

  const [file] = trashPaths(root);
  writeFileSync(file, readFileSync(file).fill(0, readFileSync(file).length - 100));
  const exported = await sessionsExport.run(ask({ flags: ['trash'], values: { output: join(root, 'out') } }));
  expect(exported.outcome).toBe('partial');
  expect(said(exported)).toMatch(/The trash file .* is damaged/);
});
