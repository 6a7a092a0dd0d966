import { mkdirSync, readFileSync, renameSync } from 'node:fs';
import { join } from 'node:path';
import { applyMark, planArchive } from '../../../../core/history/marks.js';
import { rechecker } from '../../../../core/history/store/chains.js';
import { readHermesPruner } from '../../../../core/history/store/hermes-pruner.js';
import { readOwnPins } from '../../../../core/history/store/pins.js';
import { pruneRule } from '../../../../core/history/store/rule.js';
import { readStore } from '../../../../core/history/store/store.js';
import { keeper } from '../../../support/cli.js';
import { fill, mountFilesystem } from '../../../support/mount.js';
import { describeWith } from '../../../support/needs.js';
import { contextAt, scratch, writeFiles } from '../../../support/root.js';
import { buildStore, chain, execute, query, sessionIds } from '../../../support/store.js';

const BULKY = [{ role: 'tool', content: 'output '.repeat(20_000) }, { content: 'thanks' }];

/** A store from before pins. */
function oldStore(home = scratch()) {
  const sessions = [...chain({ id: 'kept-1', messages: BULKY }, { id: 'kept-2' }), { id: 'other' }];
  return { path: buildStore(home, { version: 16, layout: 'legacy', sessions }), context: contextAt(home), home };
}

const mark = (context, name, id) => applyMark(context, context.profile, name, [id]);

test('with no pins in Hermes, a pin holds against prune, slim and archive, and list shows it', async () => {
  const { path, home, context } = oldStore();
  const run = async (...args) => (await keeper(home, ['sessions', ...args, '--json'])).json();
  expect(await run('pin', 'kept-2')).toMatchObject({ outcome: 'done', ids: ['kept-2'] });
  expect((await run('list', '--pinned')).conversations.map(({ id }) => id)).toEqual(['kept-2']);
  const { plan } = await planArchive(context, context.profile, { filters: { source: 'cli' }, includeOpen: false });
  expect(plan.conversations).toEqual([['other']]);
  await run('slim', '--yes');
  await run('prune', '--yes');
  expect(sessionIds(path)).toEqual(['kept-1', 'kept-2']);
  expect(query(path, 'SELECT content FROM messages ORDER BY id')[0]).toBe(BULKY[0].content);

  await run('unpin', 'kept-1');
  await run('prune', '--yes');
  expect(sessionIds(path)).toEqual([]);
});

test('the check before a batch sees a pin that came after the job began', async () => {
  const { context } = oldStore();
  await readStore(context.profile, async (store) => {
    const recheck = rechecker(store, pruneRule(store, { filters: {} }), context);
    expect(recheck(['other']).hold).toBeUndefined();
    await mark(context, 'pin', 'other');
    expect(recheck(['other']).hold).toBe('pinned');
  });
});

test('a pin follows its profile through a rename', async () => {
  const root = scratch();
  await mark(oldStore(join(root, 'profiles/work')).context, 'pin', 'other');
  renameSync(join(root, 'profiles/work'), join(root, 'profiles/office'));
  await keeper(root, ['sessions', 'prune', '--profile', 'office', '--yes']);
  expect(sessionIds(join(root, 'profiles/office/state.db'))).toEqual(['other']);
});

test('pins hold after Hermes gains its own, and the next mark moves them into the store', async () => {
  const { path, home, context } = oldStore();
  await mark(context, 'pin', 'kept-1');
  await mark(context, 'pin', 'other');
  execute(path, 'ALTER TABLE sessions ADD pinned INTEGER NOT NULL DEFAULT 0');
  await keeper(home, ['sessions', 'prune', '--yes']);
  expect(sessionIds(path)).toHaveLength(3);

  await mark(context, 'unpin', 'other');
  expect(query(path, 'SELECT id FROM sessions WHERE pinned ORDER BY id')).toEqual(['kept-1', 'kept-2']);
  expect(readOwnPins(context.profile).size).toBe(0);
});

test("the newest Hermes's pruner takes more than ours while a pin is only in our list", async () => {
  const context = contextAt(writeFiles(scratch(), { 'keeper/pins.json': '\uFEFF{"version":1,"sessions":["a"]}\r\n' }));
  buildStore(context.profile.home, { sessions: [{ id: 'a' }] });
  expect(await readHermesPruner(context, context.profile)).toMatchObject({ takesMore: true, pinned: 1 });
});

test.each([
  ['{"version":1,"sessions":["oth', 'is damaged'],
  ['null', 'is damaged'],
  ['{"version":1,"sessions":"other"}', 'is damaged'],
  ['{"version":2}', 'is from a newer release'],
])('the list %s keeps everything, and is not written over', async (text, problem) => {
  const { path, home, context } = oldStore();
  writeFiles(home, { 'keeper/pins.json': text });
  expect(await keeper(home, ['sessions', 'prune', '--yes'])).toMatchObject({
    code: 1,
    stderr: expect.stringContaining(problem),
  });
  await expect(mark(context, 'pin', 'other')).rejects.toThrow(problem);
  expect([sessionIds(path).length, readFileSync(join(home, 'keeper/pins.json'), 'utf8')]).toEqual([3, text]);
});

test('a list that cannot be opened is refused', () => {
  const { home, context } = oldStore();
  mkdirSync(join(home, 'keeper/pins.json'), { recursive: true });
  expect(() => readOwnPins(context.profile)).toThrow('cannot be read (EISDIR)');
});

describeWith(['tmpfs'], 'with no byte free', () => {
  test('a list that exists can be changed, and the first pin says that it was not saved', async () => {
    const disk = mountFilesystem('tmpfs', 8);
    const [used, unused] = [oldStore(join(disk, 'used')).context, oldStore(join(disk, 'unused')).context];
    await mark(used, 'pin', 'other');
    fill(disk);
    await mark(used, 'pin', 'kept-1');
    await mark(used, 'unpin', 'other');
    expect([...readOwnPins(used.profile)].sort()).toEqual(['kept-1', 'kept-2']);
    await expect(mark(unused, 'pin', 'other')).rejects.toThrow('too full to save the pin');
    expect(readOwnPins(unused.profile).size).toBe(0);
  });
});
