/** Whatever removes history keeps a copy, unless the user has said otherwise. */
import { dirname, join } from 'node:path';
import { formatBytes, MiB } from '../../../core/units.js';
import { keeper } from '../../support/cli.js';
import { fill, mountFilesystem } from '../../support/mount.js';
import { describeWith } from '../../support/needs.js';
import { scratch, writeFiles } from '../../support/root.js';
import { buildStore, execute, query } from '../../support/store.js';

const run = (root, words, options) => keeper(root, words.split(' '), options);
const RULES = 'keeper/rules.yaml';
const OUTPUT = 'a line of output\n'.repeat(1000);

function rootWith(files = {}, folder = scratch()) {
  const root = writeFiles(folder, { 'config.yaml': 'model: test\n', ...files });
  const store = buildStore(root, {
    sessions: [{ id: 'old', source: 'cron', messages: [{ role: 'tool', content: OUTPUT }] }],
  });
  return { root, store, isWhole: () => query(store, 'SELECT content FROM messages').includes(OUTPUT) };
}

test.each([
  ['sessions prune --yes', {}],
  ['sessions slim --older-than 1d --yes', {}],
  ['autoprune on', {}],
  ['autoprune on', { 'config.yaml': 'sessions: {auto_prune: true}\n' }],
  ['rules set sessions cron=7d --yes', {}],
  ['rules run --yes', { [RULES]: 'sessions: {cron: 7d}\n' }],
  ['rules run --yes', { [RULES]: 'slim: 7d\n' }],
  ['rules run --yes', { [RULES]: 'sessions: {cron: 7d}\ntrash: of\n' }],
  ['rules run --yes', { [RULES]: 'sessions: {cron: 7d}\nbin: 30d\n' }],
  ['sessions prune --yes', { [RULES]: 'trash: [' }],
  ['sessions prune --trash --yes', { [RULES]: 'trash: off\n' }],
])('"%s" with %j can be undone', async (words, files) => {
  const { root, isWhole } = rootWith(files);
  const { stdout } = await run(root, words);
  expect(isWhole()).toBe(false);
  await run(root, 'rules run trash --yes');
  await run(root, /Undo: hermes-keeper (.*)/.exec(stdout)[1]);
  expect(isWhole()).toBe(true);
});

test.each([
  ['sessions prune --for-good', {}],
  ['sessions slim --older-than 1d --for-good', {}],
  ['sessions prune', { [RULES]: 'trash: off\n' }],
  ['rules run', { [RULES]: 'sessions: {cron: 7d}\nTrash: OFF\n' }],
])('"%s" with %j keeps no copy, and its plan and its receipt say so', async (words, files) => {
  const { root, isWhole } = rootWith(files);
  expect((await run(root, words)).stdout).toMatch(/go for good/);
  expect((await run(root, `${words} --yes`)).stdout).toContain('No copy was kept.');
  expect(isWhole()).toBe(false);
  expect((await run(root, 'sessions list --trash --json')).json().total).toBe(0);
});

test.each(['sessions prune', 'sessions slim --older-than 1d'])(
  '"%s --yes" removes nothing from a store whose pins it cannot see',
  async (words) => {
    const { root, store, isWhole } = rootWith();
    execute(store, 'ALTER TABLE sessions RENAME pinned TO starred');
    const { code, stderr } = await run(root, `${words} --yes`);
    expect([code, stderr, isWhole()]).toEqual([1, expect.stringContaining('leave out --yes'), true]);
    expect((await run(root, words)).stdout).toContain('sessions.pinned is missing');
  },
);

test.each(['sessions prune', 'sessions slim --older-than 1d'])(
  '"%s" promises less by the size of its copy',
  async (words) => {
    const { root, store } = rootWith();
    execute(store, 'UPDATE messages SET content = hex(randomblob(100000))');
    const { text, estimatedBytes, trashBytes } = (await run(root, `${words} --json`)).json();
    expect(trashBytes).toBeGreaterThan(50_000);
    expect(text).toContain(`Frees about ${formatBytes(estimatedBytes)}.`);
  },
);

test('both ways at once is an error, and takes nothing', async () => {
  const { root, isWhole } = rootWith();
  const { code, stderr } = await run(root, 'sessions prune --trash --for-good --yes');
  expect([code, stderr, isWhole()]).toEqual([2, expect.stringContaining('Give only one'), true]);
});

test.each([
  [{}, 'stay in the trash for 30 days'],
  [{ [RULES]: 'trash: 1y\n' }, 'for 365 days'],
  [{ [RULES]: 'trash: off\n' }, 'for good'],
])('with %j, status and rules say how long copies stay', async (files, said) => {
  const { root } = rootWith(files);
  for (const words of ['status', 'rules']) expect((await run(root, words)).stdout).toContain(said);
});

describeWith(['mount'], 'with no room for the copy', () => {
  function cramped(files) {
    const trash = join(mountFilesystem('tmpfs', 8), 'trash');
    fill(dirname(trash), MiB);
    return { ...rootWith(files), options: { env: { KEEPER_TRASH_DIR: trash } } };
  }

  test.each(['sessions prune --source cron --yes', 'sessions slim --older-than 1d --yes', 'autoprune on'])(
    '"%s" removes nothing, and offers to delete for good',
    async (words) => {
      const { root, isWhole, options } = cramped();
      const { code, stdout, stderr } = await run(root, words, options);
      expect([code, isWhole()]).toEqual([1, true]);
      const offered = /for good instead: hermes-keeper (.*)/.exec(stdout + stderr)[1];
      expect(offered.includes('--source cron')).toBe(words.includes('--source'));
      expect((await run(root, `${offered} --yes`, options)).code).toBe(0);
      expect(isWhole()).toBe(false);
    },
  );

  test('a rule removes nothing, and offers to delete for good no more than it would', async () => {
    const { root, isWhole, options } = cramped({ [RULES]: 'sessions: {cron: 7d}\nslim: 1d\n' });
    const { code, stdout } = await run(root, 'rules run --yes', options);
    expect([code, stdout, isWhole()]).toEqual([3, expect.stringContaining('more room'), true]);
    expect(stdout).toMatch(/sessions prune --source cron --older-than 7d [\w -]*--for-good/);
  });
});
