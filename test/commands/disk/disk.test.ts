import { execFileSync } from 'node:child_process';
import { linkSync, mkdirSync, readdirSync, symlinkSync } from 'node:fs';
import { join } from 'node:path';
import { plainText } from '../../../adapters/text.js';
import { disk } from '../../../commands/disk/disk.js';
import { DAY, HOUR, MINUTE, MiB } from '../../../core/units.js';
import { onCleanup } from '../../support/cleanup.js';
import { fill, mountFilesystem } from '../../support/mount.js';
import { describeWith } from '../../support/needs.js';
import { contextAt, writeFiles } from '../../support/root.js';

const mib = (size) => Buffer.alloc(size * MiB, 1);
const sizes = (data, key = 'bytes') =>
  Object.fromEntries(
    data.consumers.filter((row) => row[key] >= MiB).map((row) => [row.name, Math.round(row[key] / MiB)]),
  );

/** A root on a filesystem of its own, from `{ path: MiB }`. */
function rootWith(files, megabytes = 256) {
  const point = mountFilesystem('tmpfs', megabytes);
  const root = join(point, 'hermes');
  mkdirSync(root);
  return {
    point,
    root: writeFiles(root, Object.fromEntries(Object.entries(files).map(([path, size]) => [path, mib(size)]))),
  };
}

async function ask(root, overrides) {
  const reply = await disk.run(contextAt(root, overrides));
  return { ...reply, text: plainText(reply, (command) => `/${command}`) };
}

describeWith(['mount'], 'disk', () => {
  test('sums each kind across profiles, and accounts for all that the disk has in use', async () => {
    const { point, root } = rootWith({
      'state.db': 3,
      'profiles/work/state.db': 4,
      'profiles/work/state.db-wal': 1,
      'profiles/work/logs/agent.log': 20,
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
      logs: 20,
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
    expect(data).toMatchObject({ hermesBytes: 70 * MiB, outside: { bytes: 10 * MiB }, mountPoint: point });
    expect(text).toMatch(/^176 MiB free of 256 MiB \(32% full\)/);
    expect(text).toMatch(/logs +20 MiB +- +█{24}\n/);
    expect(text).toMatch(/rest of Hermes +9 MiB/);
    expect(text).toContain('profiles/work/logs/agent.log alone is 20 MiB');
    expect(image).toBeUndefined();
    expect(readdirSync(root)).not.toContain('keeper');
  });

  test('leads with what lies outside Hermes when that is most of it', async () => {
    const { point, root } = rootWith({ 'state.db': 2, '../docker/layer': 30 });
    const { text } = await ask(root);
    expect(text).toMatch(/^Most of the used space is outside Hermes: 30 MiB, against Hermes's 2 MiB/);
    expect(text).toContain(`du -xh -d2 ${point} |`);
  });

  test.each([
    ['state.db', '/sessions stats shows'],
    ['state.db-wal', 'never delete the WAL'],
    ['state.db.malformed-backup-1', 'found a store damaged'],
    ['videos/a', 'never touches videos/'],
  ])('says what to do about a large %s', async (path, advice) => {
    expect((await ask(rootWith({ [path]: 70 }).root)).text).toContain(advice);
  });

  test('shows what the cleaners could free, unless no one is waiting for it', async () => {
    const { root } = rootWith({ 'logs/mcp-stderr.log': 110 });
    const { data, text, offers } = await ask(root);
    expect(sizes(data, 'freeableBytes').logs).toBeGreaterThan(90);
    expect(text).toMatch(/\/reclaim can free up to \d+ MiB; you choose/);
    expect(offers).toMatchObject([{ argv: ['reclaim'] }]);
    expect((await ask(root, { unattended: true })).data.reclaim).toBeUndefined();
  });

  test('says what grew since the snapshot nearest to yesterday', async () => {
    const { root } = rootWith({ 'logs/a': 2, 'state.db': 20 });
    const { snapshot } = JSON.parse(JSON.stringify((await ask(root)).data));
    writeFiles(root, { 'logs/b': mib(9), 'new/a': mib(3), '../other': mib(5) });
    const snapshots = [3 * DAY, DAY, 2 * HOUR].map((age) => ({
      at: snapshot.at - age,
      bytes: age === DAY ? snapshot.bytes : {},
    }));
    const { text } = await ask(root, { history: { samples: [], snapshots } });
    expect(text).toContain('Grew since yesterday: logs +9 MiB, outside Hermes +5 MiB, new/ +3 MiB.');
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
    expect(text).toContain('full in about 60 minutes');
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
    const { data, text } = await ask(root, { unattended: true });
    expect(sizes(data)).toEqual({ 'chat history': 7 });
    expect(data.detours).toEqual([{ path: 'logs' }, { path: 'models' }, { path: 'profiles/far', freeBytes: 12 * MiB }]);
    expect(text).toContain('profiles/far is on another filesystem (12 MiB free)');
    expect(text).toContain('logs leads elsewhere on this disk');
  });

  test('answers with the free space before it scans, and reports progress', async () => {
    const { root } = rootWith(Object.fromEntries(Array.from({ length: 5000 }, (_, n) => [`sessions/${n}`, 0])));
    const steps = [];
    const running = ask(root, { progress: (step) => steps.push(step) });
    expect(steps).toEqual([{ step: '256 MiB free of 256 MiB. Counting files' }]);
    await running;
    expect(steps[1].done).toBeGreaterThan(4000);
  });

  test('in chat it fits a phone and has a chart, with no byte free and a hostile folder name', async () => {
    const { point, root } = rootWith({ '<!channel>&\n\u0001`@everyone and more/a': 12 }, 16);
    fill(point);
    const { blocks, image, text } = await ask(root, { surface: 'slack' });
    const table = plainText({ blocks: blocks.filter((block) => block.rows) }, String).split('\n');
    expect(text).toMatch(/^0 B free of 16 MiB \(100% full\)/);
    expect(table).toHaveLength(3);
    expect(Math.max(...table.map((row) => row.length))).toBeLessThanOrEqual(36);
    expect(Buffer.from(image.pngBase64, 'base64').toString('latin1', 1, 4)).toBe('PNG');
  });

  test('an empty root on an empty disk is an answer too', async () => {
    const { text, image } = await ask(rootWith({}).root, { surface: 'telegram' });
    expect(text).toContain('/reclaim found nothing to free');
    expect(text + image.alt).not.toMatch(/NaN|undefined/);
  });
});

describeWith(['mount', 'mkfs.btrfs'], 'on Btrfs', () => {
  test('a profile in a subvolume is on this disk, and inodes go unmentioned', async () => {
    const root = mountFilesystem('btrfs', 256);
    mkdirSync(join(root, 'profiles'));
    execFileSync('btrfs', ['subvolume', 'create', join(root, 'profiles/work')]);
    const { data, text } = await ask(writeFiles(root, { 'profiles/work/logs/a': mib(5) }));
    expect(sizes(data)).toEqual({ logs: 5 });
    expect(data.detours).toEqual([]);
    expect(text).not.toContain('inode');
  });
});
