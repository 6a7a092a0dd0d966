import { execFileSync } from 'node:child_process';
import { cpSync, readdirSync, readFileSync, truncateSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { sessionsSearch } from '../../../commands/sessions/search.js';
import { keeper } from '../../support/cli.js';
import { fill, mountFilesystem } from '../../support/mount.js';
import { describeWith } from '../../support/needs.js';
import { contextAt, scratch, writeFiles } from '../../support/root.js';
import { buildStore, execute, integrityProblems, oldAndNew, query, sessionIds } from '../../support/store.js';
import { startOwner } from '../../support/store-owner.js';

const LOST = { id: 'lost', title: 'Fish', messages: [{ content: 'the zebrafish plan' }, { content: 'step two' }] };
const run = (root, words, options) => keeper(root, words.split(' '), options);
const saidIn = (root, id) =>
  query(join(root, 'state.db'), 'SELECT content FROM messages WHERE session_id = ? ORDER BY id', id);
const zip = (folder, to) =>
  execFileSync('python3', ['-m', 'zipfile', '-c', to, ...readdirSync(folder)], { cwd: folder });
const contentsOf = (path) =>
  execFileSync('sh', ['-c', 'find "$0" -type f -exec sha1sum {} + | sort', path], { encoding: 'utf8' });

/** Its store was made anew, so other messages have the ids of those that were lost. */
function newRoot(root = scratch()) {
  buildStore(root, { sessions: oldAndNew(0, 2, 3) });
  return root;
}

function backup(options) {
  const folder = scratch();
  buildStore(folder, { sessions: [LOST, ...oldAndNew(2, 0, 3)], ...options });
  return folder;
}

async function expectBroughtBack(from) {
  const [root, before] = [newRoot(), contentsOf(from)];
  expect((await run(root, `sessions search zebrafish --from ${from}`)).stdout).toContain('Fish');
  expect((await run(root, `sessions show lost --from ${from}`)).stdout).toContain('step two');
  expect((await run(root, `sessions list --from ${from}`)).stdout).toContain('Fish');
  expect(await run(root, `sessions restore lost --from ${from}`)).toMatchObject({ code: 0 });
  expect(saidIn(root, 'lost')).toEqual(['the zebrafish plan', 'step two']);
  expect(sessionIds(join(root, 'state.db'))).toEqual(['lost', 'new-0', 'new-1']);
  expect(integrityProblems(join(root, 'state.db'))).toEqual([]);
  expect(contentsOf(from)).toBe(before);
}

async function trashOf() {
  const root = backup();
  await run(root, 'sessions prune --yes');
  return join(root, 'keeper/trash');
}

test.each([
  ['a snapshot', () => backup()],
  ['a state.db of an old release', () => join(backup({ version: 16, layout: 'legacy' }), 'state.db')],
  ['a trash folder', trashOf],
  [
    'a zip',
    () => {
      const path = join(scratch(), 'backup.zip');
      zip(backup(), path);
      return path;
    },
  ],
  [
    'a store whose log has the last of it',
    async () => {
      const folder = backup({ sessions: [{ ...LOST, messages: LOST.messages.slice(0, 1) }] });
      const owner = await startOwner(join(folder, 'state.db'));
      await owner.sql(
        "INSERT INTO messages (session_id, role, content, timestamp) VALUES ('lost', 'user', 'step two', 1.7e9)",
      );
      await owner.stop();
      return folder;
    },
  ],
])('%s is searched, read and restored from, and stays as it was', async (_, make) => expectBroughtBack(await make()));

describeWith(['rclone', 'restic'], 'a trash that was copied off the machine', () => {
  const env = () => ({ PATH: process.env.PATH, HOME: scratch(), RESTIC_PASSWORD: 'test' });

  test('by rclone', async () => {
    const copy = scratch();
    execFileSync('rclone', ['copy', '-q', await trashOf(), copy], { env: env() });
    await expectBroughtBack(copy);
  });

  test('by restic', async () => {
    const [trash, repository, target] = [await trashOf(), scratch(), scratch()];
    for (const words of [['init'], ['backup', trash], ['restore', 'latest', '--target', target]])
      execFileSync('restic', ['-q', '-r', repository, ...words], { env: env() });
    await expectBroughtBack(join(target, trash));
  });
});

test('a search that finds nothing goes on to the snapshots, and its restore command works', async () => {
  const root = newRoot();
  cpSync(backup(), join(root, 'state-snapshots/20260101-pre-update'), { recursive: true });
  writeFiles(root, { 'state-snapshots/20260202-pre-update/state.db': 'torn' });
  const { stdout } = await run(root, 'sessions search zebrafish');
  await run(root, /To bring the first back: hermes-keeper (.*)/.exec(stdout)[1]);
  expect(saidIn(root, 'lost')).toHaveLength(2);
});

test('with no id, all that the store lacks comes back, once that is confirmed', async () => {
  const [root, from] = [newRoot(), backup()];
  expect(await run(root, `sessions restore --from ${from}`)).toMatchObject({
    code: 2,
    stdout: expect.stringContaining('3 conversations'),
  });
  await run(root, `sessions restore --from ${from} --yes`);
  expect(sessionIds(join(root, 'state.db'))).toHaveLength(5);
  expect((await run(root, `sessions restore --from ${from} --yes`)).stdout).toContain('has all');
});

test('in chat, only a backup that was listed is read', async () => {
  const [root, outside] = [newRoot(), backup()];
  cpSync(outside, join(root, 'state-snapshots/one'), { recursive: true });
  const search = (from) =>
    sessionsSearch.run(contextAt(root, { surface: 'telegram', args: ['zebrafish'], values: { from } }));
  expect((await search('One')).data.total).toBe(1);
  for (const from of [outside, `state-snapshots/../../..${outside}`])
    await expect(search(from)).rejects.toThrow('takes only a backup');
});

test('a damaged file is refused, and nothing is left behind', async () => {
  const [root, folder, temporary] = [newRoot(), backup(), scratch()];
  const [store, cut, flipped, other] = ['state.db', 'cut.zip', 'flipped.zip', 'other.db'].map((name) =>
    join(folder, name),
  );
  for (const path of [cut, flipped]) zip(backup(), path);
  truncateSync(cut, 3000);
  writeFileSync(flipped, readFileSync(flipped).fill(7, 2000, 2010));
  truncateSync(store, 9000);
  execute(other, 'CREATE TABLE t (a)');
  for (const from of [store, cut, flipped, other]) {
    const { code, stderr } = await run(root, `sessions restore lost --from ${from}`, { env: { TMPDIR: temporary } });
    expect([code, stderr]).toEqual([1, expect.stringMatching(/is damaged|not one of Hermes's/)]);
  }
  expect([readdirSync(temporary), saidIn(root, 'lost')]).toEqual([[], []]);
});

describeWith(['mount'], 'with no room', () => {
  test('a zip is not unpacked', async () => {
    const [root, path] = [newRoot(mountFilesystem('tmpfs', 16)), join(scratch(), 'backup.zip')];
    zip(backup(), path);
    fill(root, 1 << 20);
    const { code, stderr } = await run(root, `sessions search zebrafish --from ${path}`, { env: { TMPDIR: root } });
    expect([code, stderr]).toEqual([1, expect.stringMatching(/needs [\d.]+ MiB free/)]);
  });
});
