/** The second promise: what a release stored still opens, and still means the same. */
import { join } from 'node:path';
import { fill } from '../support/mount.js';
import { describeWith } from '../support/needs.js';
import { standIn } from '../support/platforms/index.js';
import { until } from '../support/processes.js';
import { startRedis } from '../support/redis.js';
import { scratch } from '../support/root.js';
import { settingsFor } from '../support/service.js';
import { sessionIds } from '../support/store.js';
import { restoreJournal, smallDisk, threeProfiles } from './journal.js';
import { run, startService, UNDER_TEST } from './program.js';

const MiB = 1 << 20;
const json = async (command, root, env) =>
  JSON.parse((await run(UNDER_TEST, [...command.split(' '), '--json'], root, env)).stdout);
const texts = (chat) => chat.messages.map(({ text }) => text);

/** Serves for a few checks, stops, and gives what was posted meanwhile. */
async function posted(root, env, isReady = () => true) {
  const chat = await standIn('telegram');
  const service = await startService(UNDER_TEST, 'serve', root, { ...settingsFor(chat), ...env });
  await until(isReady);
  await service.checks(5);
  expect(await service.stop('SIGTERM')).toEqual([0, null]);
  return texts(chat);
}

test('the recording holds every kind of entry', () => {
  const kinds = Object.keys(
    Object.assign(...['gateway', 'worker', 'rules'].map((name) => restoreJournal(scratch(), name))),
  );
  expect(kinds.sort().join(' ')).toBe(
    'attempt auto-prune cancel clock cuts host job mute posted problems receipt rule samples snapshots snooze summary told warning',
  );
});

test('the history of jobs is whole, also after a write', async () => {
  const root = threeProfiles(scratch());
  const jobs = Object.values(restoreJournal(root, 'gateway').job)
    .map(({ asker, seenAt, ...job }) => ({ ...job, state: job.state === 'running' ? 'interrupted' : job.state }))
    .sort((a, b) => b.at - a.at);
  expect((await json('jobs history', root)).jobs).toMatchObject(jobs);
  await json('sessions prune --profile work --yes', root);
  expect((await json('jobs history', root)).jobs).toMatchObject([{ state: 'done' }, ...jobs]);
});

test('the last runs, a held snooze and a failed delivery are remembered', async () => {
  const root = threeProfiles(scratch());
  const entries = restoreJournal(root, 'gateway');
  expect((await json('autoprune status --profile all', root)).profiles).toMatchObject([
    { profile: 'default', lastRun: entries['auto-prune'].default, deliveryProblems: entries.problems[''] },
    { profile: 'odd', lastRun: entries['auto-prune'].odd },
    { profile: 'work', snoozedUntil: entries.snooze.work },
  ]);
});

test.each([
  ['is not announced again', [], 0],
  ['is announced if the entry that says so is gone', ['told'], 1],
])('a pause that was announced, and is met again, %s', async (_, without, times) => {
  const root = threeProfiles(scratch());
  restoreJournal(root, 'gateway', ['job', 'auto-prune', ...without]);
  const hasRun = async () => (await json('autoprune status --profile odd', root)).lastRun;
  const said = await posted(root, { KEEPER_DISK_WARNINGS: 'off' }, hasRun);
  expect(said.filter((text) => text.includes('notes refers to messages'))).toHaveLength(times);
});

describeWith(['redis-server'], 'in a fleet', () => {
  test('a host that is not in contact is still listed', async () => {
    const root = threeProfiles(scratch());
    const { name, version, disk, lastContact } = restoreJournal(root, 'gateway').host.far;
    const { hosts } = await json('hosts', root, { KEEPER_REDIS_URL: (await startRedis()).url });
    expect(hosts.find((host) => host.name === name)).toMatchObject({ version, disk, lastContact, stale: true });
  });
});

describeWith(['mount', 'redis-server'], 'on the disk that it was left on', () => {
  function leftWith(freeBytes, without) {
    const point = smallDisk();
    const root = threeProfiles(join(point, 'hermes'));
    const entries = restoreJournal(root, 'gateway', without);
    fill(point, freeBytes);
    return { root, entries };
  }

  test('the forecast and the growth since yesterday carry on', async () => {
    const { root, entries } = leftWith(MiB);
    const usage = await json('disk', root);
    expect(usage.watchedMs).toBeGreaterThan(19 * 3_600_000);
    expect(usage.bytesFullInMs).toBeLessThan(3_600_000);
    expect(usage.comparedWith).toBe(entries.snapshots[''][0].at);
  });

  test('nothing is said or pruned twice, and the asker of a job that died is told', async () => {
    const { root } = leftWith(MiB);
    // On so full a disk, no copy can be made ahead of Hermes's pruner. That is news.
    const old = (await posted(root)).filter((text) => !text.includes('copy-ahead'));
    expect(old).toEqual([expect.stringContaining('pm gc')]);
    expect(sessionIds(join(root, 'state.db'))).toEqual(['new-0', 'old-0', 'old-1']);
  });

  // Each of these shows that the silence above is the entry's doing.
  test.each([
    ['warning', /critical/i],
    ['snooze', /prun/i],
  ])('without its %s entry, it is said', async (kind, words) => {
    expect(await posted(leftWith(MiB, ['job', kind]).root)).toContainEqual(expect.stringMatching(words));
  });

  test('a mute still holds back a warning', async () => {
    const unwarned = ['job', 'warning', 'samples'];
    expect(await posted(leftWith(12 * MiB, unwarned).root)).toEqual([]);
    expect(await posted(leftWith(12 * MiB, [...unwarned, 'mute']).root)).toHaveLength(1);
  });

  test("a worker's alert that never reached the gateway arrives, once", async () => {
    const [chat, redis, point] = [await standIn('telegram'), await startRedis(), smallDisk()];
    const [root, far] = [threeProfiles(scratch()), threeProfiles(join(point, 'hermes'))];
    restoreJournal(root, 'gateway', ['job']);
    restoreJournal(far, 'worker');
    fill(point, MiB);
    const env = { KEEPER_REDIS_URL: redis.url };
    await startService(UNDER_TEST, 'serve', root, { ...env, ...settingsFor(chat), KEEPER_DISK_WARNINGS: 'off' });
    const worker = await startService(UNDER_TEST, 'worker', far, { ...env, KEEPER_HOST: 'far' });
    await chat.next(/critical/i);
    await worker.checks(5);
    expect(texts(chat).filter((text) => /critical/i.test(text))).toHaveLength(1);
  });
});
