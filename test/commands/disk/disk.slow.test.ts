import { execFileSync } from 'node:child_process';
import { chmodSync, linkSync, mkdirSync, readdirSync, symlinkSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { plainText } from '../../../adapters/text.js';
import { disk } from '../../../commands/disk/disk.js';
import { diskSummary } from '../../../commands/disk/report.js';
import { snapshotProbe } from '../../../commands/probes.js';
import { DAY, HOUR, MINUTE, MiB } from '../../../core/units.js';
import { onCleanup } from '../../support/cleanup.js';
import { keeper } from '../../support/cli.js';
import { fill, mountFilesystem } from '../../support/mount.js';
import { describeWith } from '../../support/needs.js';
import { contextAt, scratch, writeFiles } from '../../support/root.js';
import { buildStore, deleteOld, execute, oldAndNew } from '../../support/store.js';
import { deleteWhileOpen, keepWriting, many, mib, rootWith, withText } from './scene.js';

const ALL = { flags: ['all'] };
const IN_CHANNEL = { private: false };
const ask = async (root, overrides) => withText(await disk.run(contextAt(root, overrides)));
const sizes = (data, key = 'bytes') =>
  Object.fromEntries(
    data.consumers.filter((row) => row[key] >= MiB).map((row) => [row.name, Math.round(row[key] / MiB)]),
  );

describeWith(['mount'], 'disk', () => {
  test('sums each kind across profiles, and accounts for all that the disk has in use', async () => {
    const { point, root } = rootWith({
      'state.db': 3,
      'profiles/work/state.db': 4,
      'profiles/work/state.db-wal': 1,
      'profiles/work/logs/agent.log': 12,
      'sessions/a.jsonl': 2,
      'sessions/request_dump_a.json': 5,
      'state.db.malformed-backup-1': 6,
      'cache/uv/wheel': 8,
      'hermes-agent/.worktrees/fix/file': 9,
      'mes photos é/a': 1,
      'export.tar': 11,
      '../other': 10,
    });
    mkdirSync(join(root, 'installs'));
    linkSync(join(root, 'cache/uv/wheel'), join(root, 'installs/wheel'));
    const { data, text, image } = await ask(root);
    expect(sizes(data)).toEqual({
      logs: 12,
      'export.tar': 11,
      worktrees: 9,
      'package cache': 8,
      'chat history': 7,
      'damaged copies': 6,
      'request dumps': 5,
      transcripts: 2,
      'database WAL': 1,
      'mes photos é/': 1,
    });
    expect(data).toMatchObject({ hermesBytes: 62 * MiB, outside: { bytes: 10 * MiB }, mountPoint: point });
    expect(data.consumers[0].largest).toEqual({ path: 'profiles/work/logs/agent.log', bytes: 12 * MiB });
    expect(text).toMatch(/^Disk 29% full: 184 MiB left.\nprofiles\/work\/logs\/agent.log is 12 MiB./);
    expect(text).toMatch(/rest of Hermes +22 MiB .*[█░]{5}\n/);
    expect(image).toBeUndefined();
    expect(readdirSync(root)).not.toContain('keeper');
  });

  test.each([
    [
      'profiles/work/home/.bun',
      { ...many(4, 5, (n) => `profiles/work/home/.bun/${'abcd'[n]}/x`), 'profiles/work/home/a': 2 },
    ],
    [
      'skills/.curator_backups',
      { ...many(5, 4, (n) => `skills/.curator_backups/2026-01-0${n + 1}/s.tgz`), 'skills/a/b': 1 },
    ],
    ['kanban.db.corrupt.*.bak (400)', many(400, 0.05, (n) => `kanban.db.corrupt.${(n * 7919).toString(16)}.bak`)],
    ['core.* (20)', many(20, 1, (n) => `core.${4000 + n}`)],
    ['export-* (8)', many(8, 2.5, (n) => `export-2026-03-0${n + 1}/data`)],
    ['sessions/request_dump_*.json (2,560)', many(2560, 1 / 128, (n) => `sessions/request_dump_2026_${n}.json`)],
  ])('names %s itself, in one row', async (name, files) => {
    const { text, data } = await ask(rootWith(files).root);
    expect(text).toContain(`\n${name} is 20`);
    expect(data.consumers[0].bytes).toBeGreaterThanOrEqual(20 * MiB);
  });

  test.each([
    [
      'cron output',
      'cron/output/job/2026-01-01.md',
      many(60, 0.25, (n) => `cron/output/job/2026-01-01_00-00-${n + 10}.md`),
    ],
    ['package cache', 'home/.npm/_cacache/a', {}],
    ['tool output', 'cache/terminal/a.log', {}],
    ['damaged copies', 'kanban/boards/b/kanban.db.corrupt.1.bak', {}],
    ['logs', 'kanban/logs/a.log', {}],
  ])('shows %s wherever the table of leftovers has it', async (row, path, files) => {
    const { data } = await ask(rootWith({ [path]: 0, ...files, [`profiles/a/${path}`]: 3 }).root);
    expect(Object.keys(sizes(data))).toEqual([row]);
    expect(data.consumers[0].freeableBytes).toBe(data.reclaim.safeBytes + data.reclaim.optionalBytes);
  });

  test('a giant among look-alikes goes by its own name', async () => {
    const { data } = await ask(rootWith({ ...many(9, 1, (n) => `data/part-${n}.bin`), 'data/part-9.bin': 30 }).root);
    expect(data.culprit).toMatchObject({ path: 'data/part-9.bin', count: undefined });
  });

  test.each([
    ['state.db', '/sessions stats shows'],
    ['profiles/work/state.db', '/sessions stats --profile work shows'],
    ['videos/a', /never deletes it\..*\/disk --path=videos shows/s],
    ['models/a', 'downloaded models'],
    ['checkpoints/store/objects/a', 'hermes checkpoints prune'],
    ['state.db-wal', 'never delete this file'],
    ['state.db.malformed-backup-1', 'found a database damaged'],
    ['sandboxes/docker/my task/home/a', /no longer need it, run sudo rm -r '\/.*\/sandboxes\/docker\/my task'\./],
    [
      '../var/lib/docker/overlay2/a/diff',
      /Docker's data \(\/.*\/var\/lib\/docker\) is 30 MiB.\n.*docker image prune && docker builder prune/,
    ],
    ['../var/lib/docker/containers/ab12/ab12-json.log', /sudo truncate -s 0 \/.*\/ab12-json.log/],
    ['../var/log/journal/id/system.journal', 'journalctl --vacuum-size=8M'],
    ['../var/cache/apt/archives/a.deb', 'apt-get clean'],
  ])('says what to do about a large %s', async (path, advice) => {
    expect((await ask(rootWith({ [path]: 30 }).root)).text).toMatch(advice);
  });

  test('names the largest things outside Hermes, look-alikes as one', async () => {
    const suffixes = ['abcdefgh', 'a_k29xq1', 'zz_yy_xx', '0k3m9a7c', 'qwertyui', '_1abcdef'];
    const { point, root } = rootWith({
      'state.db': 2,
      '../home/me/.web-ui/logs/server.log': 30,
      ...many(6, 3, (n) => `../tmp/tirith-install-${suffixes[n]}/tirith`),
    });
    const { text } = await ask(root);
    expect(text).toContain(`\n${point}/home/me/.web-ui/logs/server.log is 30 MiB.`);
    expect(text).toContain(`• ${point}/tmp/tirith-install-* (6): 18 MiB`);
  });

  test('sees all of the filesystem once, however it is mounted', async () => {
    const { point } = rootWith({ 'logs/a': 9, '../usr/lib/a': 30, '../srv/a': 20 });
    const elsewhere = writeFiles(scratch(), { 'root/x': '', 'twin/x': '' });
    for (const [from, to] of [
      [join(point, 'hermes'), join(elsewhere, 'root')],
      [join(point, 'srv'), join(elsewhere, 'twin')],
      [join(point, 'usr'), join(point, 'usr')],
    ]) {
      execFileSync('mount', ['--bind', from, to]);
      onCleanup(() => execFileSync('umount', [to]));
    }
    const { beyond } = (await ask(join(elsewhere, 'root'))).data;
    expect(beyond.spots.map(({ path }) => path)).toEqual([`${point}/usr/lib/a`, `${point}/srv/a`]);
    expect(beyond.unseenBytes).toBe(0);
  });

  test('notices a search index that still holds deleted text', async () => {
    const { root } = rootWith({});
    const store = buildStore(root, { sessions: oldAndNew(60, 2) });
    expect((await ask(root)).text).not.toContain('search index');
    deleteOld(store);
    execute(store, 'VACUUM');
    const { text, offers } = await ask(root);
    expect(text).toContain('The search index still holds the text of deleted conversations.');
    expect(offers[0].argv).toEqual(['reclaim', '--only', 'optimize']);
  });

  test('in a channel, gives sizes outside Hermes and no path, in the words or in the data', async () => {
    const { point, root } = rootWith({ '../secret/a': 40, '../var/lib/docker/containers/secret/secret-json.log': 20 });
    await deleteWhileOpen(join(point, 'secret/gone'), 10);
    const reply = await ask(root, { ...IN_CHANNEL, ...ALL });
    expect(JSON.stringify(reply)).not.toContain('secret');
    expect(reply.text).toContain('Something outside Hermes is 40 MiB.');
    expect(reply.text).toContain("A container's log: 20 MiB");
    expect(reply.text.match(/sending \/disk in a direct message/g)).toHaveLength(1);
  });

  test('says how much its user may not read, and whose that may be', async () => {
    const { point, root } = rootWith({ 'logs/a': 2, '../var/lib/docker/layer': 40 });
    chmodSync(join(point, 'var/lib/docker'), 0o700);
    chmodSync(dirname(point), 0o755);
    execFileSync('chown', ['-R', '65534:65534', root]);
    const { stdout } = await keeper(root, ['disk']);
    expect(stdout.replace(/\s+/g, ' ')).toContain(
      "40 MiB outside Hermes cannot be read by this user. If that is Docker's data, run docker image prune && docker builder prune.",
    );
  });

  test('names a deleted file that is still open, with its process, even in a channel', async () => {
    const { root } = rootWith({ 'logs/agent.log': 2 });
    const pid = await deleteWhileOpen(join(root, 'logs/agent.log.3'), 30);
    await deleteWhileOpen(join(mountFilesystem('tmpfs', 64), 'elsewhere'), 40);
    const { text, data } = await ask(root, IN_CHANNEL);
    expect(text).toContain(`A deleted file (logs/agent.log.3) is 30 MiB.\nsh (pid ${pid}) still has it open. Restart`);
    expect(text).toMatch(/deleted, open +30 MiB/);
    expect(data.deleted).toHaveLength(1);
  });

  test('never advises a restart that would lose a deleted database', async () => {
    const { root } = rootWith({});
    const pid = await deleteWhileOpen(join(root, 'state.db'), 30);
    expect((await ask(root)).text).toContain(`Copy it from /proc/${pid}/fd before any restart.`);
  });

  test.each([
    ['in the root', 'keeper/trash', false],
    ['where a setting puts it', '../bin', true],
  ])('shows the trash %s, and none of its file names', async (_, folder, isSet) => {
    const { root } = rootWith({ [`${folder}/default/chat-id.jsonl.gz`]: 9, 'keeper/reserve': 10 });
    const { data, text } = await ask(root, { settings: { trashDir: isSet ? join(root, folder) : undefined } });
    expect(sizes(data)).toEqual({ 'hermes-keeper': 10, trash: 9 });
    expect(text).toMatch(/\nThe trash .*is 9 MiB/);
    expect(text).not.toContain('chat-id');
  });

  test('offers the fix that frees most', async () => {
    const { root } = rootWith({ 'logs/mcp-stderr.log': 110, 'sessions/request_dump_a.json': 9 });
    const { data, text, offers } = await ask(root);
    expect(sizes(data, 'freeableBytes').logs).toBeGreaterThan(90);
    expect(text).toMatch(/\/reclaim --only logs frees up to \d+ MiB/);
    expect(offers.map(({ argv }) => argv.join(' '))).toEqual(['reclaim --only logs', 'reclaim', 'disk --all']);
  });

  test('says what grew since the snapshot nearest to yesterday', async () => {
    const { root } = rootWith({ 'logs/a': 2, 'state.db': 20 });
    const snapshot = JSON.parse(JSON.stringify(await snapshotProbe.look(contextAt(root))));
    writeFiles(root, { 'logs/b': mib(9), 'new/a': mib(3), '../other': mib(5) });
    const snapshots = [3 * DAY, DAY, 2 * HOUR].map((age) => ({
      ...(age === DAY ? snapshot : { bytes: {} }),
      at: snapshot.at - age,
    }));
    const { text } = await ask(root, { ...ALL, history: { samples: [], snapshots } });
    expect(text).toContain('Grew since yesterday: logs +9 MiB, outside Hermes +5 MiB, new/ +3 MiB.');
  });

  test('a row that a snapshot of the first release does not have has not grown for that', async () => {
    const { root } = rootWith({ 'logs/a': 9, ...many(20, 1, (n) => `core.${n}`) });
    const snapshots = [{ at: Date.now() - DAY, bytes: { logs: 2 * MiB, 'small files': 20 * MiB } }];
    const { data } = await ask(root, { history: { samples: [], snapshots } });
    expect(sizes(data, 'grewBytes')).toEqual({ logs: 7 });
  });

  test('sees what is growing now, with no history at all', async () => {
    const { root } = rootWith({ 'models/large': 60, 'logs/a.log': 5 });
    await keepWriting(join(root, 'logs/a.log'));
    expect((await ask(root)).text).toMatch(/\nlogs\/a.log is .*, and is growing by .*iB a second./);
  });

  test('forecasts from the readings of the watcher and its own', async () => {
    const { root } = rootWith({ 'logs/a': 196 });
    const now = Date.now();
    const samples = Array.from({ length: 90 }, (_, n) => ({
      at: now - (90 - n) * MINUTE,
      freeBytes: (150 - n) * MiB,
      freeInodes: 0,
    }));
    const { text } = await ask(root, { now: () => now, history: { samples, snapshots: [] } });
    expect(text).toMatch(/^Disk 77% full: 60 MiB left, full in about 60 minutes./);
  });

  test('counts a profile linked on this filesystem, and names what is on another or behind a link', async () => {
    const { point, root } = rootWith({
      '../moved/state.db': 7,
      '../var/logs/a': 3,
      '../data/a': 2,
      'models/hidden': 0,
      'profiles/a/x': 0,
    });
    symlinkSync(join(point, 'moved'), join(root, 'profiles/near'));
    symlinkSync(join(point, 'moved'), join(root, 'profiles/twin'));
    symlinkSync(writeFiles(mountFilesystem('tmpfs', 16), { 'state.db': mib(4) }), join(root, 'profiles/far'));
    symlinkSync(join(point, 'var/logs'), join(root, 'logs'));
    symlinkSync(join(point, 'nowhere'), join(root, 'dangling'));
    symlinkSync(join(root, 'profiles/a'), join(root, 'shortcut'));
    execFileSync('mount', ['--bind', join(point, 'data'), join(root, 'models')]);
    onCleanup(() => execFileSync('umount', [join(root, 'models')]));
    const { data, text } = await ask(root, ALL);
    expect(sizes(data)).toEqual({ 'chat history': 7 });
    expect(data.culprit.path).toBe('profiles/near/state.db');
    expect(data.detours).toEqual([{ path: 'logs' }, { path: 'models' }, { path: 'profiles/far', freeBytes: 12 * MiB }]);
    expect(text).toContain('Profile far is on another disk, 25% full: 12 MiB left.');
    expect(text).toContain('logs leads elsewhere on this disk');
  });

  test('leads with a profile whose own disk is short, and names its culprit', async () => {
    const { root } = rootWith({ 'profiles/a/x': 1 });
    symlinkSync(writeFiles(mountFilesystem('tmpfs', 16), { 'videos/a.mp4': mib(15) }), join(root, 'profiles/far'));
    expect((await ask(root)).text).toMatch(
      /^Profile far is on another disk, 94% full.*\nprofiles\/far\/videos\/a.mp4 is 15/,
    );
  });

  test('answers with the free space before it scans, and reports progress', async () => {
    const { root } = rootWith(many(9000, 0, (n) => `sessions/${n}`));
    const steps = [];
    const running = ask(root, { progress: (step) => steps.push(step) });
    await running;
    expect(steps[0]).toEqual({ step: '256 MiB free of 256 MiB. Counting files' });
    expect(steps[2].done - steps[1].done).toBeGreaterThan(4000);
  });

  test('in chat it fits a phone and has a chart, with no byte free and a hostile folder name', async () => {
    const { point, root } = rootWith(
      { '<!channel>&\n\u0001`@everyone and more/a': 4, ...many(12, 0.5, (n) => `${'abcdefghijkl'[n]}/x`) },
      16,
    );
    fill(point);
    const { blocks, image, text } = await ask(root, { surface: 'slack' });
    const table = plainText({ blocks: blocks.filter((block) => block.rows) }, String).split('\n');
    expect(text).toMatch(/^Disk 100% full: 0 B left./);
    expect(text.split('\n').length).toBeLessThanOrEqual(15);
    expect(Math.max(...table.map((row) => row.length))).toBeLessThanOrEqual(36);
    expect(Buffer.from(image.pngBase64, 'base64').toString('latin1', 1, 4)).toBe('PNG');
  });

  test.each([
    ['no old dump', {}],
    ['one small old dump', { 'sessions/request_dump_old.json': 0.01 }],
  ])('on a full disk, offers a lower age for a flood of new dumps beside %s', async (_, old) => {
    const { point, root } = rootWith(old, 16);
    writeFiles(root, { 'sessions/request_dump_new.json': mib(12) });
    fill(point);
    const { text, offers } = await ask(root);
    expect(offers[0].argv).toEqual(['reclaim', '--only', 'dumps', '--older-than', '0']);
    expect(text).toMatch(/request dumps +12 MiB +12 MiB/);
    expect((await keeper(root, ['reclaim', '--dry-run'])).stdout).toMatch(/^Most to gain: 12 MiB of dumps/);
    expect((await keeper(root, [...offers[0].argv, '--yes'])).stdout).toMatch(/^Freed 12 MiB/);
  });

  test('on a full disk, leaves the way to reclaim open, and leads to why the culprit stays', async () => {
    const { point, root } = rootWith({}, 16);
    writeFiles(root, { 'cache/scratch/job/a': mib(12) });
    fill(point);
    const { text, offers } = await ask(root);
    expect(text).not.toContain('nothing to free');
    expect(offers[0].argv).toEqual(['reclaim']);
    const [, suggested] = /Why the largest stays: \/(.*)/.exec(text);
    expect((await keeper(root, suggested.split(' '))).stdout).toContain('Kept cache/scratch/job: under 24 hours old');
  });

  test('a full disk under another profile shows in status, and its log gets a command that works there', async () => {
    const { root } = rootWith({ 'profiles/near/config.yaml': 0 });
    const far = rootWith({ 'logs/mcp-stderr.log': 15 }, 16).root;
    symlinkSync(far, join(root, 'profiles/far'));
    const { text } = await ask(root);
    expect(text).toContain(`truncate -s 0 ${far}/logs/mcp-stderr.log`);
    expect(text).not.toContain('nothing to free');
    expect((await keeper(root, ['status'])).stdout).toContain('Profile far is on another disk, 94% full');
  });

  test('where inodes are short, disk and reclaim count files, and offer nothing that frees only bytes', async () => {
    const { point, root } = rootWith({ 'logs/a.log': 20, ...many(300, 0, (n) => `sessions/request_dump_${n}.json`) });
    buildStore(root, { sessions: oldAndNew(2, 0) });
    execFileSync('mount', ['-o', 'remount,nr_inodes=320', point]);
    expect((await ask(root)).text).toMatch(/request dumps +300\n/);
    const { stdout: plan } = await keeper(root, ['reclaim', '--dry-run']);
    expect(plan).toMatch(/^Most to gain: 300 files of old request dumps/);
    expect(plan).not.toMatch(/logs|sessions idle/);
    const { stdout: receipt } = await keeper(root, ['reclaim', '--only', 'dumps', '--yes']);
    expect(receipt).toMatch(/^Freed 300 files and 0 B: there is room for 3\d\d more files/);
  });

  test('autoprune status does not call an empty small volume low', async () => {
    const { stdout } = await keeper(rootWith({ 'config.yaml': 0 }, 500).root, ['autoprune', 'status']);
    expect(stdout).toMatch(/Disk: 500 MiB free of 500 MiB \(\d% full\)\.\n/);
  });

  test('while a small log is filling the disk, it does not say that there is nothing to free', async () => {
    const { root } = rootWith({ 'logs/errors.log': 8 }, 256);
    await keepWriting(join(root, 'logs/errors.log'));
    const { text } = await ask(root);
    expect(text).toContain('is growing by');
    expect(text).not.toMatch(/nothing to free|Why the largest/);
  });

  test('an empty root on an empty disk is an answer too', async () => {
    const { text, image } = await ask(rootWith({}).root, { surface: 'telegram' });
    expect(text).toContain('/reclaim found nothing to free');
    expect(text + image.alt).not.toMatch(/NaN|undefined/);
  });

  test('a summary gives the trend, what grew in that time, and the chart', async () => {
    const { root } = rootWith({ 'logs/a': 30 });
    const at = Date.now() - 7 * DAY;
    const history = {
      samples: [{ at, freeBytes: 246 * MiB, freeInodes: 1 }],
      snapshots: [
        { at, bytes: { logs: 10 * MiB } },
        { at: at + 6 * DAY, bytes: { logs: 29 * MiB } },
      ],
    };
    const { text, image } = withText(await diskSummary(contextAt(root, { history }), 7 * DAY));
    expect(text).toContain('Free space fell by 20 MiB in the last 7 days.\nGrew in the last 7 days: logs +20 MiB.');
    expect(image.alt).toContain('226 MiB free');
  });
});

describeWith(['mount', 'mkfs.btrfs'], 'on Btrfs', () => {
  test('a profile in a subvolume is on this disk, as is its deleted log, and inodes go unmentioned', async () => {
    const root = mountFilesystem('btrfs', 256);
    mkdirSync(join(root, 'profiles'));
    execFileSync('btrfs', ['subvolume', 'create', join(root, 'profiles/work')]);
    await deleteWhileOpen(join(root, 'profiles/work/old.log'), 2);
    const { data, text } = await ask(writeFiles(root, { 'profiles/work/logs/a': mib(5) }), ALL);
    expect(sizes(data)).toEqual({ logs: 5 });
    expect(data).toMatchObject({ detours: [], deleted: [{ path: 'profiles/work/old.log' }] });
    expect(text).not.toMatch(/inode|more file/);
  });
});
