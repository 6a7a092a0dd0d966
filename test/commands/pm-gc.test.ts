import { execFileSync } from 'node:child_process';
import { existsSync, linkSync } from 'node:fs';
import { plainText, terminalSpelling } from '../../adapters/text.js';
import { pmGc as declared } from '../../commands/declarations/files.js';
import { pmGc } from '../../commands/pm-gc.js';
import { DAY, MiB } from '../../core/units.js';
import { addInstall, age } from '../support/installs.js';
import { mountFilesystem } from '../support/mount.js';
import { describeWith } from '../support/needs.js';
import { holdLock } from '../support/processes.js';
import { contextAt, scratch, writeFiles } from '../support/root.js';

async function run(root, overrides) {
  const context = contextAt(root, overrides);
  const proposal = await pmGc.plan(context);
  const reply = proposal.plan ? await pmGc.apply(proposal.plan, context) : proposal.reply;
  return { ...reply, proposed: plainText(proposal.reply, terminalSpelling), text: plainText(reply, terminalSpelling) };
}

test('says what it kept and why, and ends with the count removed', async () => {
  const [root, away] = [scratch(), scratch()];
  for (const checkout of [`${root}/a`, `${root}/b`, `${away}/two\nlines`]) addInstall(root, checkout);
  await holdLock(`${addInstall(root, `${root}/busy`)}/.install.lock`);
  const { text } = await run(root, { appliesAtOnce: true, flags: ['all'] });
  expect(text).toMatch(/installs\/\w{16} \(\d+ KiB\): a running process \(python3.*\) is using it/);
  expect(text).toMatch(/Kept \d+ KiB for 1 checkout that cannot be seen from here:\n• \S+two lines/);
  expect(text.split('\n').at(-1)).toBe('Removed 2 install states of deleted checkouts.');
  expect((await run(root)).text.split('\n').at(-1)).toBe('Removed 0 install states of deleted checkouts.');
});

test('the receipt counts a file that removed installs share once, and one that stays linked not at all', async () => {
  const root = scratch();
  const [a, b] = ['a', 'b'].map((name) => addInstall(root, `${root}/${name}`));
  writeFiles(a, { shared: Buffer.alloc(MiB, 1), cached: Buffer.alloc(4 * MiB, 1) });
  linkSync(`${a}/shared`, `${b}/shared`);
  linkSync(`${a}/cached`, `${root}/cached`);
  const { text, data } = await run(root, { appliesAtOnce: true });
  expect(Math.floor(data.releasedBytes / MiB)).toBe(1);
  expect(text).toMatch(/^Freed 1\.\d+ MiB\. .* is free \(\d+% full\)/);
});

test('a checkout outside Hermes is named only where the reply is private', async () => {
  const [root, away] = [scratch(), scratch()];
  addInstall(root, `${away}/secret`);
  expect((await run(root)).text).toContain('secret');
  expect((await run(root, { private: false })).text).not.toContain('secret');
});

test('--unused-for asks first, and names every checkout that goes on age alone', async () => {
  const [root, away] = [scratch(), scratch()];
  const checkouts = [...'abcdefgh'].map((name) => `${away}/${name}`);
  const installs = checkouts.map((checkout) => age(addInstall(root, checkout), 20 * DAY));
  const values = { 'unused-for': '14d' };
  expect([declared.confirms({ values: {} }), declared.confirms({ values })]).toEqual([false, true]);
  const { proposed, text } = await run(root, { values });
  for (const checkout of checkouts) expect(proposed).toContain(checkout);
  expect(text).toMatch(/8 long unused/);
  expect(installs.filter(existsSync)).toEqual([]);
});

test.each(['0', '0d', '-1d', 'soon'])('--unused-for %s is refused', async (given) => {
  await expect(run(scratch(), { values: { 'unused-for': given } })).rejects.toThrow(/--unused-for takes/);
});

test('a cancellation leaves the rest whole, and says so', async () => {
  const [root, controller] = [scratch(), new AbortController()];
  const install = addInstall(root, `${root}/gone`);
  const context = contextAt(root, { signal: controller.signal, appliesAtOnce: true });
  const { plan } = await pmGc.plan(context);
  controller.abort();
  const reply = await pmGc.apply(plan, context);
  expect(reply).toMatchObject({ outcome: 'partial', data: { skipped: [{ reason: 'cancelled' }] } });
  expect(reply.data.skipped[0].bytes).toBeGreaterThan(0);
  expect(existsSync(`${install}/facts.json`)).toBe(true);
});

describeWith(['mount'], 'when a file will not go', () => {
  test('the record stays, so that the next run finishes the job', async () => {
    const root = mountFilesystem('ext4', 16);
    const [stuck] = ['stuck', 'loose'].map((name) => addInstall(root, `${root}/${name}`, { 'extra/file': '' }));
    execFileSync('chattr', ['+i', `${stuck}/extra/file`]);
    expect(await run(root)).toMatchObject({ outcome: 'partial', text: expect.stringMatching(/not permitted/) });
    execFileSync('chattr', ['-i', `${stuck}/extra/file`]);
    expect((await run(root)).outcome).toBe('done');
    expect(existsSync(stuck)).toBe(false);
  });
});
