import { execFileSync } from 'node:child_process';
import { existsSync, readFileSync, statfsSync, statSync, writeFileSync } from 'node:fs';
import { plainText, terminalSpelling } from '../../adapters/text.js';
import { reclaim } from '../../commands/reclaim.js';
import { DAY, MiB } from '../../core/units.js';
import { onCleanup } from '../support/cleanup.js';
import { keeper } from '../support/cli.js';
import { addInstall, age, fingerprint } from '../support/installs.js';
import { fill, freeBytes, mountFilesystem } from '../support/mount.js';
import { describeWith } from '../support/needs.js';
import { contextAt, scratch, writeFiles } from '../support/root.js';
import { buildStore, execute, integrityProblems, oldAndNew, sessionIds } from '../support/store.js';
import { DOWNLOAD, database, plant, wastefulRoot } from '../support/waste.js';

const SMALL_LOGS = { 'log-size': '100 KB' };

async function run(root, values = {}, include = [], overrides = {}) {
  const context = contextAt(root, { values, lists: { include }, ...overrides });
  const proposal = JSON.parse(JSON.stringify(await reclaim.plan(context)));
  const reply = proposal.plan ? await reclaim.apply(proposal.plan, context) : proposal.reply;
  return {
    ...reply,
    plan: proposal.plan,
    text: plainText(reply, terminalSpelling),
    proposed: plainText(proposal.reply, terminalSpelling),
  };
}

test('planning changes nothing', async () => {
  const root = scratch();
  wastefulRoot(root);
  const before = fingerprint(root);
  const { reply } = await reclaim.plan(contextAt(root, { values: SMALL_LOGS, lists: { include: ['all'] } }));
  expect(reply.data.estimatedBytes).toBeGreaterThan(8 * 200_000);
  expect(fingerprint(root)).toEqual(before);
});

test('takes only what loses nothing, and offers each other kind apart, as it was sized', async () => {
  const root = scratch();
  const waste = wastefulRoot(root);
  const { offers, text } = await run(root, SMALL_LOGS, [], { flags: ['all'] });
  expect([waste.losslessLeft(), waste.costlyLeft()]).toEqual([[], waste.costly]);
  expect(statSync(`${root}/logs/mcp-stderr.log`).size).toBe(400_000);
  expect(offers[0].argv).toEqual(['reclaim', '--include', 'logs', '--log-size', '100KB']);
  for (const kind of ['backups', 'damaged', 'dumps', 'logs'])
    expect(text).toContain(`reclaim --include ${kind} --log-size 100KB`);
  expect(text).toMatch(/state\.db damaged/);
});

test('--include takes the kinds named, however they are typed, and never what is not listed', async () => {
  const root = scratch();
  const waste = wastefulRoot(root);
  await run(root, {}, ['Dumps, BACKUPS']);
  expect(waste.costlyLeft()).toEqual(['state.db.malformed-backup-20260102_000000']);
  await run(root, {}, ['all']);
  expect([waste.costlyLeft(), waste.preciousLeft()]).toEqual([[], waste.precious]);
});

test.each([[[]], [['all']]])(
  "a path outside Hermes in git's error is shown only in private, with %j",
  async (flags) => {
    const root = writeFiles(scratch(), { 'cache/scratch/a/.git': 'gitdir: /srv/big client/.git/worktrees/a\n' });
    age(root, 30 * DAY);
    const shown = async (alone) => (await run(root, {}, ['scratch'], { flags, private: alone })).text;
    expect(await shown(true)).toContain('/srv/big client/');
    expect(await shown(false)).toContain('not a git repository');
    expect(await shown(false)).not.toMatch(/srv|client/);
  },
);

test('--only takes one kind alone, and --path one file of it', async () => {
  const root = scratch();
  const waste = wastefulRoot(root);
  const left = plant(root, ['cache/images/a b.png', 'cache/images/c.png']);
  const { data } = await run(root, { path: 'cache/images/a b.png' }, [], { lists: { only: ['Media'] } });
  expect(data.steps).toMatchObject([{ name: 'media', items: 1 }]);
  const { text } = await run(root, { path: 'cache/typo' }, [], { lists: { only: ['media'] } });
  expect(text).toContain('nothing to clear at cache/typo');
  expect(left()).toEqual(['cache/images/c.png']);
  await run(root, {}, [], { lists: { only: ['media', 'cron\u2013output'] } });
  expect(left()).toEqual([]);
  expect(waste.losslessLeft()).toHaveLength(4);
  await expect(run(root, {}, [], { lists: { only: ['logs'], include: ['all'] } })).rejects.toThrow(/not both/);
});

test('leads with what frees most, and fits a phone however much there is', async () => {
  const root = writeFiles(scratch(), { 'profiles/broken/state.db': 'not a database'.repeat(999) });
  wastefulRoot(root);
  plant(root, ['cache/images/a.png'], undefined, 5 * MiB);
  plant(root, ['cache/terminal/a', 'cache/scratch/a', 'cache/web/a']);
  const [usual, everything] = [await run(root, SMALL_LOGS), await run(root, SMALL_LOGS, ['all'])];
  expect(usual.proposed).toMatch(/^Most to gain: 5 MiB of cached media\. hermes-keeper reclaim --include media/);
  for (const kind of ['media', 'logs', 'dumps', 'damaged', 'backups', 'spill', 'scratch'])
    expect(everything.proposed).toContain(kind);
  for (const text of [usual.proposed, usual.text, everything.proposed, everything.text]) {
    expect(text.match(/\S+/g).length).toBeLessThanOrEqual(70);
  }
});

test('--target stops early, and says when it is out of reach', async () => {
  const root = scratch();
  const waste = wastefulRoot(root);
  await run(root, { target: '300K' }, ['all']);
  expect([waste.losslessLeft().length, waste.costlyLeft()]).toEqual([2, waste.costly]);
  expect((await run(root, { target: '1TB' })).text).toMatch(/short of the target/);
});

test.each([
  [{ target: '0' }, [], /--target of 0/],
  [{ target: '0.1b' }, [], /--target of 0/],
  [{ target: '' }, [], /--target takes/],
  [{ target: '-1GB' }, [], /--target takes/],
  [{ 'log-size': '0' }, [], /above zero/],
  [{ 'log-size': '1MB', 'log-tail': '2MB' }, [], /under --log-size/],
  [{ 'log-size': '9GB', 'log-tail': '2GB' }, [], /at most/],
  [{ path: '../elsewhere' }, [], /--path takes/],
  [{ path: '' }, [], /--path takes/],
  [{}, ['log'], /--include takes .*logs.*not "log"/],
])('refuses %j %j', async (values, include, message) => {
  await expect(run(scratch(), values, include)).rejects.toThrow(message);
});

/** A store with old and new sessions, and 4 MiB of free pages. */
function slackStore(home) {
  const store = buildStore(home, { sessions: oldAndNew(3, 2) });
  execute(store, `CREATE TABLE slack AS SELECT randomblob(${4 * MiB}); DROP TABLE slack`);
  return store;
}

test('history is pointed to and left whole, and a damaged store in one profile stops nothing', async () => {
  const root = writeFiles(scratch(), { 'profiles/broken/state.db': 'not a database'.repeat(999) });
  const store = slackStore(root);
  const { text, data } = await run(root, {}, ['all'], { flags: ['all'] });
  expect(text).toMatch(/\d+ KiB: 3 conversations .*\n.*sessions prune --include-archived --profile default/);
  expect(text).toMatch(/history of broken: .*damaged/);
  expect([data.done.map(({ name }) => name), sessionIds(store).length]).toEqual([[store], 5]);
});

function useUpInodes(point) {
  try {
    for (let n = 0; ; n++) writeFileSync(`${point}/inode-${n}`, '');
  } catch (error) {
    if (error.code !== 'ENOSPC') throw error;
  }
}

describeWith(['mount', 'mkfs.xfs', 'mkfs.btrfs'], 'on a full disk', () => {
  test.each([
    ['ext4', 48],
    ['tmpfs', 48],
    ['xfs', 300],
    ['btrfs', 128],
  ])('frees %s, and reports what df shows', async (type, megabytes) => {
    const root = mountFilesystem(type, megabytes);
    const waste = wastefulRoot(root, 1.5 * MiB);
    fill(root);
    const before = freeBytes(root);
    const { data, plan, outcome } = await run(root, SMALL_LOGS, ['all']);
    expect([outcome, waste.losslessLeft(), waste.costlyLeft(), waste.preciousLeft()]).toEqual([
      'done',
      [],
      [],
      waste.precious,
    ]);
    execFileSync('sync', ['-f', root]);
    expect(data.freedBytes / (freeBytes(root) - before)).toBeCloseTo(1, 1);
    expect(data.freedBytes / plan.estimatedBytes).toBeCloseTo(1, 1);
    expect(data.releasedBytes / data.freedBytes).toBeCloseTo(1, 1);
  });

  test('a receipt gives its own blocks when another writer takes the room at once', async () => {
    const root = mountFilesystem('tmpfs', 16);
    plant(root, ['cache/images/a.png'], undefined, 4 * MiB);
    fill(root);
    const { text, data } = await run(root, {}, ['media'], { progress: ({ done }) => done && fill(root) });
    expect(text).toMatch(/^Freed 4 MiB\. 0 B is free \(100% full\)\./);
    expect(data).toMatchObject({ releasedBytes: 4 * MiB, freedBytes: 0 });
  });

  test.each([
    ['a log under the limit', 'logs/a.log'],
    ['a dump from just now', 'sessions/request_dump_a.json'],
  ])('with only %s, it offers the option that frees it', async (_, name) => {
    const root = writeFiles(mountFilesystem('tmpfs', 16), { [name]: 'noise\n'.repeat(100_000) });
    fill(root);
    const { text, offers } = await run(root);
    expect(text).not.toMatch(/nothing to free/i);
    expect((await keeper(root, [...offers[0].argv, '--yes'])).code).toBe(0);
    expect(freeBytes(root)).toBeGreaterThan(500_000);
  });

  test('with no byte and no inode, every kind of file goes', async () => {
    const root = mountFilesystem('ext4', 16);
    const names = [
      'cache/images/a',
      'cache/terminal/a',
      'cache/scratch/a/b',
      'cache/uv/a/b',
      'checkpoints/legacy-1/a',
      'cache/web/a',
    ];
    const snapshots = [1, 2].map((day) => `state-snapshots/2026010${day}-120000-pre-update/state.db`);
    const left = plant(root, [...names, ...snapshots]);
    writeFiles(root, { filler: '', ...Object.fromEntries(snapshots.map((name) => [name, database()])) });
    age(root, 30 * DAY);
    useUpInodes(root);
    fill(root);
    await run(root, {}, ['all', 'tool-files']);
    expect(left()).toEqual([snapshots[1]]);
  });

  test.each([
    ['ext4', 16],
    ['btrfs', 128],
  ])('cuts a log on %s when nothing else can go', async (type, megabytes) => {
    const root = writeFiles(mountFilesystem(type, megabytes), { 'logs/a.log': `${'noise\n'.repeat(MiB)}last\n` });
    fill(root);
    expect((await run(root, { 'log-size': '1MB' }, ['logs'])).outcome).toBe('done');
    expect(readFileSync(`${root}/logs/a.log`, 'utf8')).toBe(`${'noise\n'.repeat(87_380)}last\n`);
  });

  test.each([
    ['an install', (root) => addInstall(root, `${root}/gone`, { '.install.lock': undefined })],
    ['a download', (root) => plant(root, [`${DOWNLOAD}.part`]) && `${root}/${DOWNLOAD}.part`],
  ])('with no inode either, removes %s whose lock file has yet to be made', async (_, build) => {
    const root = mountFilesystem('ext4', 8);
    const path = build(root);
    writeFileSync(`${root}/filler`, '');
    useUpInodes(root);
    fill(root);
    expect(statfsSync(root)).toMatchObject({ ffree: 0, bavail: 0 });
    await run(root);
    expect(existsSync(path)).toBe(false);
  });

  test('with no byte and no inode, the built program frees files and then the database', async () => {
    const root = mountFilesystem('ext4', 64);
    const [waste, store] = [wastefulRoot(root, 1.5 * MiB), slackStore(root)];
    writeFileSync(`${root}/filler`, '');
    useUpInodes(root);
    fill(root);
    expect(statfsSync(root)).toMatchObject({ ffree: 0, bavail: 0 });
    const { stdout: text, code } = await keeper(root, ['reclaim', '--yes', '--all']);
    expect({ code, left: waste.losslessLeft() }).toEqual({ code: 0, left: [] });
    expect(text).toMatch(/3 conversations/);
    expect(statSync(store).blocks * 512).toBeLessThan(2 * MiB);
    expect([integrityProblems(store), sessionIds(store).length]).toEqual([[], 5]);
  });

  test('a store that had no room to be rewritten is pointed to once there is some', async () => {
    const root = mountFilesystem('ext4', 64);
    wastefulRoot(root, 1.5 * MiB);
    slackStore(root);
    fill(root);
    const { stdout } = await keeper(root, ['reclaim', '--yes'], { env: { KEEPER_RELEASE_IN_PLACE: 'false' } });
    expect(stdout).toMatch(/Now that there is room.*sessions optimize/);
  });

  test('a read-only root is refused with the cause', async () => {
    const root = mountFilesystem('tmpfs', 8);
    wastefulRoot(root);
    execFileSync('mount', ['-o', 'remount,ro', root]);
    await expect(run(root)).rejects.toThrow(/mounted read-only/);
  });
});

describeWith(['mount', 'bindfs'], 'on a shared mount', () => {
  test('every lock counts as held', async () => {
    const root = scratch();
    execFileSync('bindfs', [scratch(), root]);
    onCleanup(() => execFileSync('umount', ['--lazy', root]));
    const waste = wastefulRoot(root);
    const { reply } = await reclaim.plan(contextAt(root, { flags: ['all'] }));
    expect(plainText(reply, terminalSpelling)).toMatch(/3 items .*stop Hermes and run this on its host/);
    await run(root);
    expect(waste.losslessLeft()).toHaveLength(3);
  });
});

describeWith(['tmpfs'], 'with no byte free and only young files', () => {
  test.each([
    ['tool-files', 'cache/web/a.md'],
    ['checkpoints', 'checkpoints/legacy-1/HEAD'],
  ])('a lower age is offered for %s', async (name, path) => {
    const root = mountFilesystem('tmpfs', 4);
    plant(root, [path]);
    fill(age(root, 2 * DAY));
    expect((await run(root)).offers[0].argv).toEqual(['reclaim', '--only', name, '--older-than', '1d']);
  });
});

test('the receipt of an older plan does not offer what was cleared meanwhile', async () => {
  const root = scratch();
  wastefulRoot(root);
  const context = contextAt(root, { values: SMALL_LOGS, flags: ['all'] });
  const { plan, reply } = await reclaim.plan(context);
  expect(plainText(reply, terminalSpelling)).toContain('--include logs');
  await run(root, SMALL_LOGS, [], { lists: { only: ['logs'] } });
  const receipt = plainText(await reclaim.apply(plan, { ...context, jobId: '0000bbbb' }), terminalSpelling);
  expect([receipt.includes('--include logs'), receipt.includes('--include dumps')]).toEqual([false, true]);
});
