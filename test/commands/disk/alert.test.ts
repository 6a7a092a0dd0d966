import { execFileSync } from 'node:child_process';
import { appendFileSync, symlinkSync, truncateSync } from 'node:fs';
import { join } from 'node:path';
import { diskAlert, warningReply } from '../../../commands/disk/alert.js';
import { readDisk } from '../../../core/system/disk.js';
import { DAY, MINUTE, MiB } from '../../../core/units.js';
import { recheck } from '../../../core/usage/growth.js';
import { lastingButton } from '../../../gateway/buttons.js';
import { mountFilesystem } from '../../support/mount.js';
import { describeWith } from '../../support/needs.js';
import { contextAt, writeFiles } from '../../support/root.js';
import { sampleDisk } from './sample.js';
import { deleteWhileOpen, keepWriting, many, mib, rootWith, withText } from './scene.js';

/** Every alert is held to the limits of a phone and of a button's data. */
async function alert(root, notice, overrides) {
  const context = contextAt(root, { private: false, ...overrides });
  const warning = await diskAlert(context, { level: 'warning', resource: 'bytes', ...notice });
  const reply = { ...withText(warning.reply), culprit: warning.culprit };
  const commands = reply.offers.map(({ argv }) => argv.join(' '));
  expect(reply.text.split(/\s+/).length).toBeLessThanOrEqual(60);
  expect(commands.length).toBeLessThanOrEqual(4);
  const onLongHost = ({ label, argv }) => lastingButton({ label, argv: [...argv, '--host', 'h'.repeat(63)] });
  expect(reply.offers.map(onLongHost)).not.toContain(undefined);
  return { ...reply, commands };
}

/** The history of a watcher that has just read the disk as it is now. */
const watched = (root, snapshots = []) => ({
  samples: [{ ...readDisk(root), at: Date.now() - MINUTE / 2 }],
  snapshots,
});

describeWith(['mount'], 'the disk alert', () => {
  test('names the culprit, and leads with the fix that frees most', async () => {
    const { root } = rootWith({ 'profiles/work/logs/mcp-stderr.log': 110, 'sessions/request_dump_1.json': 9 }, 124);
    const { text, offers, commands, culprit } = await alert(root, { level: 'critical', fullInMs: 40 * MINUTE });
    expect(text).toMatch(/^Critical: disk 96% full: 5 MiB left, full in about 40 minutes.\n/);
    expect(text).toContain('\nprofiles/work/logs/mcp-stderr.log is 110 MiB.\n');
    expect(commands).toEqual(['reclaim --only logs', 'reclaim', 'disk mute 1d']);
    expect(offers[0].label).toMatch(/^Trim logs: 10\d MiB$/);
    expect(culprit).toEqual({ path: join(root, 'profiles/work/logs/mcp-stderr.log'), bytes: 110 * MiB });
  });

  test.each([
    ['no snapshot', []],
    ['a snapshot from before the cache grew', [{ bytes: { logs: MiB, 'chat history': 40 * MiB, 'package cache': 0 } }]],
    ['a snapshot from before the log was last cut', [{ bytes: { logs: 90 * MiB, 'chat history': 40 * MiB } }]],
  ])('blames a log that grew in seconds, not an unchanged cache or a busy store, with %s', async (_, snapshots) => {
    const { root } = rootWith({ 'cache/uv/wheels': 60, 'state.db': 40, 'logs/gateway.log': 1 }, 128);
    const history = watched(
      root,
      snapshots.map((snapshot) => ({ ...snapshot, at: Date.now() - DAY })),
    );
    appendFileSync(join(root, 'logs/gateway.log'), mib(20));
    appendFileSync(join(root, 'state.db'), 'a turn');
    expect((await alert(root, {}, { history })).text).toContain(
      'logs/gateway.log is 21 MiB, and grew up to 20 MiB just now.',
    );
  });

  test('says how much a file grew since the snapshot', async () => {
    const { root } = rootWith({ 'models/a': 60, 'logs/a.log': 2, 'logs/b.log': 9 }, 100);
    const snapshots = [
      {
        version: 2,
        at: Date.now() - DAY,
        bytes: { 'models/': 60 * MiB, logs: 11 * MiB },
        spots: { 'logs/a.log': 2 * MiB },
      },
    ];
    appendFileSync(join(root, 'logs/a.log'), mib(20));
    const { text } = await alert(root, {}, { history: { samples: [], snapshots } });
    expect(text).toContain('logs/a.log is 22 MiB, and grew 20 MiB since yesterday.');
  });

  test('blames what is being written outside Hermes, and gives its path only in private', async () => {
    const { point, root } = rootWith({ 'models/a': 30, '../secret/server.log': 9 });
    await keepWriting(join(point, 'secret/server.log'));
    const inChannel = await alert(root);
    expect(inChannel.text).toMatch(/Something outside Hermes is .*, and is growing by .*\n.*direct message/);
    expect(inChannel.text).not.toContain('secret');
    expect(inChannel.commands).toEqual(['reclaim', 'disk', 'disk mute 1d']);
    expect((await alert(root, {}, { private: true })).text).toContain(`${point}/secret/server.log is`);
  });

  test('stays short at its longest: a deleted file that grew, and a fix', async () => {
    const { root } = rootWith({ 'sessions/request_dump_1.json': 9 }, 64);
    const history = { samples: [{ ...readDisk(root), at: Date.now() - 30 * MINUTE }], snapshots: [] };
    const pid = await deleteWhileOpen(join(root, 'old.log'), 50);
    const { text, culprit } = await alert(root, { level: 'critical', fullInMs: 9 * MINUTE }, { history });
    expect(text).toMatch(/grew up to 50 MiB in the last 30 minutes.\n.*pid.*\n\/reclaim --only dumps/);
    expect(await recheck(culprit)).toEqual({
      culprit: { path: `/proc/${pid}/fd/3`, bytes: 50 * MiB },
      settled: true,
    });
  });

  test('never blames the reserve', async () => {
    const { root } = rootWith({ 'keeper/reserve': 8, 'notes/a': 5 }, 16);
    expect((await alert(root)).text).toContain('notes/a is 5 MiB');
  });

  test('only points to chat history', async () => {
    const { text, commands } = await alert(rootWith({ 'state.db': 15 }, 16).root);
    expect(text).toContain('Chat history (state.db) is 15 MiB.');
    expect(commands[0]).toBe('sessions stats');
  });

  test("is about the profile's own filesystem, and offers only what helps there", async () => {
    const { root } = rootWith({ 'logs/huge.log': 110, 'profiles/a/x': 0 });
    const home = join(root, 'profiles/far');
    symlinkSync(writeFiles(mountFilesystem('tmpfs', 16), { 'videos/a.mp4': mib(15) }), home);
    const { text, commands } = await alert(root, {}, { profile: { name: 'far', home } });
    expect(text).toMatch(/^Disk 94% full: 1 MiB left.\nprofiles\/far\/videos\/a.mp4 is 15 MiB./);
    expect(commands).not.toContain('reclaim --only logs');
  });

  test('blames a shortage of inodes on the most files', async () => {
    const { point, root } = rootWith({ 'models/a': 30, ...many(900, 0, (n) => `work/queue/job-${n}.lock`) });
    execFileSync('mount', ['-o', 'remount,nr_inodes=950', point]);
    expect((await alert(root, { resource: 'inodes' })).text).toMatch(
      /^Disk low on inodes: room for 4\d more files.\nwork\/queue\/job-\*.lock has 900 files./,
    );
  });

  test('offers what frees most files when inodes are short, though it frees no byte', async () => {
    const { root } = rootWith({ 'logs/a.log': 110, ...many(300, 0, (n) => `sessions/request_dump_${n}.json`) });
    expect((await alert(root, { resource: 'inodes' })).offers[0]).toEqual({
      label: 'Clear dumps',
      argv: ['reclaim', '--only', 'dumps'],
    });
  });

  test('a culprit has settled only once two looks agree', async () => {
    const { root } = rootWith({ 'a.log': 12, ...many(5, 1, (n) => `core.${n}`), ...many(3, 1, (n) => `core.d${n}/x`) });
    const log = { path: join(root, 'a.log'), bytes: 12 * MiB };
    truncateSync(log.path, MiB);
    const cut = await recheck(log);
    expect(cut).toEqual({ culprit: { ...log, bytes: MiB }, settled: false });
    expect((await recheck(cut.culprit)).settled).toBe(true);
    const cores = { path: join(root, 'core.*'), bytes: 8 * MiB };
    expect((await recheck(cores)).settled).toBe(true);
    writeFiles(root, { 'core.9': mib(1) });
    expect((await recheck(cores)).settled).toBe(false);
    expect((await recheck({ path: join(root, 'gone/a*'), bytes: 0 })).settled).toBe(true);
  });
});

test('a warning can go out with no look at the disk', () => {
  const { text, offers } = withText(warningReply({ level: 'critical', resource: 'bytes' }, sampleDisk().usage.disk));
  expect(text).toBe('Critical: disk 85% full: 12 GiB left.\n/disk shows what fills it.\n/reclaim shows what can go.');
  expect(offers.map(({ label }) => label)).toEqual(['Free space', 'What fills it', 'Mute for a day']);
});

test('a recovery is one line, with no button', () => {
  const { text, offers } = withText(warningReply({ level: 'recovered', resource: 'bytes' }, sampleDisk().usage.disk));
  expect(text).toBe('The disk has recovered: 12 GiB free of 80 GiB (85% full).');
  expect(offers).toBeUndefined();
});
