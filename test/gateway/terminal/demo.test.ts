import { readdirSync } from 'node:fs';
import { BIN, envFor, keeper } from '../../support/cli.js';
import { fingerprint } from '../../support/installs.js';
import { mountFilesystem } from '../../support/mount.js';
import { describeWith } from '../../support/needs.js';
import { start, until } from '../../support/processes.js';
import { scratch, writeFiles } from '../../support/root.js';
import { buildStore, oldAndNew } from '../../support/store.js';

test("walks from the question to a conversation that is found again, and a rule, and leaves the user's root and settings alone", async () => {
  const [home, TMPDIR] = [scratch(), scratch()];
  buildStore(`${home}/.hermes`, { sessions: oldAndNew(2, 0) });
  writeFiles(home, { '.config/hermes-keeper/env': 'KEEPER_CHECK_INTERVAL=broken\n' });
  const before = fingerprint(home);
  const env = { HOME: home, TMPDIR, KEEPER_STATE_DIR: home, KEEPER_DESKTOP: 'broken', HERMES_CONFIG_BACKEND: 'other' };
  const { code, stdout, stderr } = await keeper(`${home}/.hermes`, ['demo'], { env });
  expect([code, stderr]).toEqual([0, '']);
  expect(stdout).toMatch(
    /reading is simulated.*The disk is low.*remove 178 of 200.*Auto-prune is on.*Pruned 178.*in the trash.*proxy_read_timeout.*Restored Server question.*Removed 2 install states.*Rule set/s,
  );
  expect(stdout).toContain('Conversations: 1 old, 1 open, 1 pinned, 8 recent.\n1 dependency environment.');
  expect(fingerprint(home)).toEqual(before);
  expect(readdirSync(TMPDIR)).toEqual([]);
});

test('cleans up after Ctrl-C', async () => {
  const TMPDIR = scratch();
  const demo = start(process.execPath, [BIN, 'demo'], { env: envFor(scratch(), { TMPDIR }) });
  await until(() => demo.output.includes('A scratch data root'));
  expect(await demo.stop('SIGINT')).toEqual([3, null]);
  expect(readdirSync(TMPDIR)).toEqual([]);
});

test('refuses --home, so that nobody takes its receipt for their own', async () => {
  const root = scratch();
  expect(await keeper(root, ['demo', '--home', root])).toMatchObject({ code: 2, stdout: '' });
});

describeWith(['mount'], 'with little room for scratch files', () => {
  test('it runs in the 64 MiB that a container gives /dev/shm', async () => {
    const { code } = await keeper(scratch(), ['demo'], { env: { TMPDIR: mountFilesystem('tmpfs', 64) } });
    expect(code).toBe(0);
  });

  test('with less, it says where else to run', async () => {
    const { code, stderr } = await keeper(scratch(), ['demo'], { env: { TMPDIR: mountFilesystem('tmpfs', 8) } });
    expect([code, stderr]).toEqual([1, expect.stringContaining('Set TMPDIR')]);
  });
});
