import { symlinkSync, truncateSync } from 'node:fs';
import { join } from 'node:path';
import { disk } from '../../../commands/disk/disk.js';
import { adviceInside, adviceOutside } from '../../../core/usage/advice.js';
import { keeper } from '../../support/cli.js';
import { mountFilesystem } from '../../support/mount.js';
import { describeWith } from '../../support/needs.js';
import { contextAt, scratch, writeFiles } from '../../support/root.js';
import { buildStore, oldAndNew } from '../../support/store.js';

const mib = (n) => Buffer.alloc(n << 20, 1);
const look = (root, path, more) => disk.run(contextAt(root, { values: { path }, ...more }));
const LOG = Array.from({ length: 400 }, (_, n) =>
  n % 4 ? `12:00:${n} retry ${n}: key sk-1234567890abcdefghijklmnop refused` : 'ok',
).join('\n');

test('--path lists the largest in a folder, and its buttons go further in', async () => {
  const root = writeFiles(scratch(), {
    'work/my thesis/figures/raw.tiff': mib(3),
    'work/a.csv': mib(1),
    'work/b.txt': 'x',
  });
  const { data, offers } = await look(root, 'work/');
  expect(data.largest.map(({ path }) => path)).toEqual(['work/my thesis', 'work/a.csv', 'work/b.txt']);
  expect((await keeper(root, offers[0].argv)).stdout).toMatch(/3 MiB +figures\//);
});

test('--path stays inside the data root', async () => {
  const [root, outside] = [scratch(), writeFiles(scratch(), { 'secret/a': 'x' })];
  symlinkSync(outside, join(root, 'link'));
  for (const path of ['..', outside, 'link', 'link/secret', 'absent'])
    await expect(look(root, path)).rejects.toThrow('inside the data root');
});

test("only an admin alone is shown a log's most repeated line, and no key in it", async () => {
  const root = writeFiles(scratch(), { 'logs/mcp.log': LOG });
  const said = async (more) => JSON.stringify((await look(root, 'logs/mcp.log', more)).blocks);
  expect(await said()).toMatch(/300.* of its last .*400 lines.*retry 399: key … refused/);
  expect(await said({ private: false })).not.toContain('retry');
});

test("Hermes's own repository, and backups in the home folder, come with a command", () => {
  const pack = 'hermes-agent/.git/objects/pack/pack-1.pack';
  expect(adviceInside('hermes-agent/', pack, `/my root/${pack}`, false).command).toBe(
    "git -C '/my root/hermes-agent' gc",
  );
  expect(adviceOutside('/home/me/hermes-backup-*.zip', true).command).toBe('rm -i /home/me/hermes-backup-*.zip');
  expect(adviceOutside('/home/me/hermes-backup-*.zip', false).command).toBeUndefined();
});

test('status names a store that is too long for an update to copy, and its command shortens it', async () => {
  const root = writeFiles(scratch(), { 'config.yaml': 'sessions: {auto_prune: false}' });
  truncateSync(buildStore(root), 2 ** 30 + 4096);
  expect((await keeper(root, ['status'])).stdout).toMatch(
    /makes no copy of it.*To shorten it, stop Hermes.*optimize --vacuum/,
  );
  await keeper(root, ['sessions', 'optimize', '--vacuum']);
  expect((await keeper(root, ['status'])).stdout).not.toContain('makes no copy');
});

describeWith(['mount'], 'the culprit', () => {
  const said = async (root) => (await keeper(root, ['disk'])).stdout;
  const rootWith = (files) => writeFiles(join(mountFilesystem('tmpfs', 32), 'hermes'), files);

  test("leads inside, if it is the user's own", async () => {
    expect(await said(rootWith({ 'work/data/a.bin': mib(20) }))).toContain('hermes-keeper disk --path=work/data shows');
  });

  test('comes with what it keeps saying, if it is a log', async () => {
    expect(await said(rootWith({ 'logs/mcp.log': `${LOG}\n`.repeat(800) }))).toMatch(/lines say .*retry/);
  });

  test.each(['runtime', '../elsewhere'])('is chat history behind a symlink to %s', async (folder) => {
    const root = rootWith({ 'config.yaml': '' });
    symlinkSync(buildStore(join(root, folder), { sessions: oldAndNew(40, 0) }), join(root, 'state.db'));
    expect(await said(root)).toMatch(/Chat history.* is [\d.]+ MiB.*sessions stats/s);
  });

  test('is named in the home folder, if it is backups', async () => {
    const root = rootWith({ 'config.yaml': '' });
    writeFiles(
      join(root, '..'),
      Object.fromEntries([1, 2, 3, 4].map((n) => [`hermes-backup-2026-01-0${n}-120000.zip`, mib(7)])),
    );
    expect(await said(root)).toMatch(/rm -i \S+\/hermes-backup-\*\.zip/);
  });
});
