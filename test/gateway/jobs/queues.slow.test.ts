import { readFileSync } from 'node:fs';
import { jest } from '@jest/globals';
import { Journal } from '../../../gateway/journal.js';
import { onCleanup } from '../../support/cleanup.js';
import { HELD, jobsAt, quietRoot, timesSaid } from '../../support/fleet.js';
import { describeWith } from '../../support/needs.js';
import { standIn } from '../../support/platforms/index.js';
import { holdLock, until } from '../../support/processes.js';
import { dashboard, freePort, startRedis } from '../../support/redis.js';
import { scratch, settingsAt, writeFiles } from '../../support/root.js';
import { ask, checks, serveOn } from '../../support/service.js';
import { integrityProblems, sessionIds } from '../../support/store.js';

const COLLECTED = 'Removed 1 install state';

async function serving(url) {
  const chat = await standIn('telegram');
  const data = quietRoot();
  const env = { KEEPER_REDIS_URL: url, KEEPER_DISK_WARNINGS: 'off', KEEPER_CHECK_INTERVAL: '1h' };
  const start = () => serveOn(chat, data.root, env);
  const jobs = () => jobsAt(data.root);
  return {
    ...data,
    chat,
    start,
    jobs,
    service: await start(),
    /** Starts `pm gc`, and keeps it running until the lock that this gives is stopped. */
    async holdJob() {
      const lock = await holdLock(data.root);
      await ask(chat, 'pm gc', HELD);
      return lock;
    },
    async queue(command) {
      return /Job (\w+) is waiting/.exec((await ask(chat, command, /Job \w+ is waiting/)).text)[1];
    },
    /** Waits for three jobs to end, and gives their titles in the order in which they did. */
    async endings() {
      const ended = () => [...this.service.output.matchAll(/"msg":"([a-z -]+) for telegram/g)].map(([, name]) => name);
      await until(() => ended().length === 3);
      return ended();
    },
  };
}

test('word of an interrupted job goes to the asker when the channel will not take it', async () => {
  const bot = await serving(undefined);
  await bot.holdJob();
  await bot.service.stop();
  bot.chat.failPosts('refused');
  await bot.start();
  expect(await bot.chat.next('was interrupted')).toMatchObject({ user: bot.chat.admin });
});

function contract(open) {
  test('runs jobs one at a time, in the order asked', async () => {
    const bot = await open();
    const lock = await bot.holdJob();
    await bot.queue('sessions optimize');
    await bot.queue('autoprune on');
    expect(bot.jobs()).toEqual([
      'pm gc: running',
      'sessions optimize: queued',
      'rules run auto-prune --profile default: queued',
    ]);
    await lock.stop();
    expect(await bot.endings()).toEqual(['pm gc', 'sessions optimize', 'autoprune']);
    expect(sessionIds(bot.store)).toEqual(['new-0']);
    expect(timesSaid(bot.chat, 'Redis')).toBe(0);
  });

  test('runs a double tap, or a redelivered event, once', async () => {
    const { chat, root, jobs } = await open();
    const lock = await holdLock(root);
    await ask(chat, 'pm gc', HELD, { id: 'same' });
    await ask(chat, 'pm gc', 'It runs once');
    await lock.stop();
    await chat.next(COLLECTED);
    chat.say('pm gc', { id: 'same' });
    await ask(chat, 'jobs', 'No job is running');
    expect(jobs()).toEqual(['pm gc: done']);
  });

  test('cancels a queued job and a running one, and goes on to the next', async () => {
    const bot = await open();
    const lock = await bot.holdJob();
    const queued = await bot.queue('autoprune on');
    expect((await ask(bot.chat, 'jobs', 'stops one')).text).toMatch(
      /pm gc: running.*\n.*rules run auto-prune --profile default: queued/,
    );
    await ask(bot.chat, `jobs cancel ${queued}`, 'Cancelled.');
    expect(bot.jobs()).toEqual(['pm gc: running', 'rules run auto-prune --profile default: cancelled']);
    await ask(bot.chat, 'jobs cancel', 'Cancelled.');
    await lock.stop();
    expect(bot.hasOrphan()).toBe(true);

    await ask(bot.chat, 'pm gc', COLLECTED);
    expect(bot.jobs()).toEqual([
      'pm gc: cancelled',
      'rules run auto-prune --profile default: cancelled',
      'pm gc: done',
    ]);
    expect(sessionIds(bot.store)).toHaveLength(4);
  });

  test('reports a killed child, does not run it again, and goes on', async () => {
    const bot = await open();
    const lock = await bot.holdJob();
    const { pid } = bot.service.child;
    const child = await until(() => Number(readFileSync(`/proc/${pid}/task/${pid}/children`, 'utf8')));
    process.kill(child, 'SIGKILL');
    await bot.chat.next('ended early (SIGKILL)');
    await lock.stop();
    await ask(bot.chat, 'sessions optimize', 'Freed');
    expect(bot.jobs()).toEqual(['pm gc: failed', 'sessions optimize: done']);
    expect(bot.hasOrphan()).toBe(true);
  });

  test('after a killed service, tells the asker of each job, and runs neither', async () => {
    const bot = await open();
    const lock = await bot.holdJob();
    await bot.queue('sessions optimize');
    await bot.service.stop();
    await bot.start();
    await until(() => timesSaid(bot.chat, 'was interrupted') === 2);
    await lock.stop();
    await ask(bot.chat, 'pm gc', COLLECTED);
    expect(bot.jobs()).toEqual(['pm gc: interrupted', 'sessions optimize: interrupted', 'pm gc: done']);
    expect(integrityProblems(bot.store)).toEqual([]);
  });
}

describe('the embedded queue', () => contract(() => serving(undefined)));

describeWith(['redis-server'], 'the BullMQ queue', () => {
  let redis;
  const open = async () => {
    redis = await startRedis();
    return serving(redis.url);
  };
  const events = () => redis.cli('xrange', 'keeper:jobs.testhost:events', '-', '+');

  contract(open);

  test('runs a job locally, and says so, when Redis was never there', async () => {
    const { chat, service } = await serving(`redis://127.0.0.1:${await freePort()}`);
    expect((await ask(chat, 'pm gc', COLLECTED)).text).toMatch(/could not take this job .*ECONNREFUSED.*ran locally/);
    expect(await service.stop('SIGTERM')).toEqual([0, null]);
    expect(service.output).not.toContain('without waiting');
  });

  test('runs a job locally when Redis has no room for it', async () => {
    const { chat } = await open();
    redis.cli('config', 'set', 'maxmemory', '1');
    expect((await ask(chat, 'pm gc', COLLECTED)).text).toMatch(/could not take this job \(OOM[^@]*ran locally/);
  });

  test('runs a job locally when Redis is frozen, and not again when it thaws', async () => {
    const { chat, jobs } = await open();
    await ask(chat, 'sessions optimize', 'Freed');
    redis.signal('SIGSTOP');
    expect((await ask(chat, 'pm gc', COLLECTED)).text).toContain('ran locally');
    redis.signal('SIGCONT');
    await until(
      () =>
        events().match(/^(completed|failed)$/gm)?.length >= 1 && redis.cli('llen', 'keeper:jobs.testhost:wait') === '0',
    );
    expect(jobs()).toEqual(['sessions optimize: done', 'pm gc: done']);
    expect(timesSaid(chat, 'install state')).toBe(1);
  });

  test('finishes every job in order when Redis is killed mid-job, and uses Redis again once it is back', async () => {
    const bot = await open();
    const lock = await bot.holdJob();
    await bot.queue('sessions optimize');
    await redis.kill();
    await bot.queue('autoprune on');
    await lock.stop();
    expect(await bot.endings()).toEqual(['pm gc', 'sessions optimize', 'autoprune']);
    expect(timesSaid(bot.chat, 'Redis went away during this job')).toBe(2);
    expect(timesSaid(bot.chat, 'ran locally')).toBe(1);

    await redis.restart();
    await until(() => /cmd=bzpopmin/.test(redis.cli('client', 'list')));
    await until(() => bot.service.output.match(/Connected to Redis/g).length === 2);
    expect((await ask(bot.chat, 'pm gc', 'Nothing to remove')).text).not.toContain('Redis');
    expect(events()).toContain('active');
  });

  test('runs a job that Redis takes and does not hand over, and not again when it does', async () => {
    const bot = await open();
    const queue = dashboard(redis, 'jobs.testhost');
    await queue.pause();
    expect((await ask(bot.chat, 'pm gc', COLLECTED)).text).toContain('did not hand this job over');
    await queue.resume();
    for (const data of [null, 'words']) await queue.add('junk', data);
    await until(async () => (await queue.getFailedCount()) === 3);
    expect(bot.jobs()).toEqual(['pm gc: done']);
    expect(timesSaid(bot.chat, 'install state')).toBe(1);
  });

  test("keeps a local job's Request and Reply for a dashboard", async () => {
    const bot = await open();
    await ask(bot.chat, 'pm gc', COLLECTED);
    const queue = dashboard(redis, 'jobs.testhost');
    expect(await until(async () => (await queue.getCompleted())[0])).toMatchObject({
      name: 'pm gc',
      data: { argv: ['pm', 'gc'], asker: { userId: bot.chat.admin } },
      returnvalue: { data: { freedBytes: expect.any(Number) } },
    });
  });
});

test('a process that cannot be started fails its job, which is posted once, and the next job runs', async () => {
  const [chat, { root, hasOrphan }] = [await standIn('telegram'), quietRoot()];
  const failsOnce = `import cp from 'node:child_process'; import { syncBuiltinESMExports } from 'node:module';
    const { fork } = cp;
    cp.fork = () => { cp.fork = fork; syncBuiltinESMExports(); throw Object.assign(new Error('spawn'), { code: 'ENOMEM' }); };
    syncBuiltinESMExports();`;
  const NODE_OPTIONS = `--import ${writeFiles(scratch(), { 'fork.mjs': failsOnce })}/fork.mjs`;
  await serveOn(chat, root, { KEEPER_AUTO_GC: 'on', KEEPER_DISK_WARNINGS: 'off', NODE_OPTIONS });
  await chat.next(/The rule pm-gc failed.*could not be started \(ENOMEM\)/s);
  await until(() => !hasOrphan());
  await checks(root, 5);
  expect(timesSaid(chat, 'pm-gc failed')).toBe(1);
  expect(jobsAt(root)).toEqual(['rules run pm-gc: failed', 'rules run pm-gc: done']);
});

test('a job that has waited an hour behind another is not run', async () => {
  const { root, hasOrphan } = quietRoot();
  const lock = await holdLock(root);
  const { LocalHost, NOBODY } = await import('../../../dist/gateway/host.js');
  const host = new LocalHost({ ...settingsAt(root), home: { root }, platforms: [] }, new Journal());
  jest.useFakeTimers({ doNotFake: ['nextTick', 'setImmediate'] });
  onCleanup(() => jest.useRealTimers());
  const first = host.run({ id: '0000aaaa', argv: ['sessions', 'optimize'] }, NOBODY);
  const second = host.run({ id: '0000bbbb', argv: ['pm', 'gc'] }, NOBODY);
  await jest.advanceTimersByTimeAsync(3_600_001);
  expect(await second).toMatchObject({
    outcome: 'failed',
    blocks: [expect.stringContaining('waited over 60 minutes')],
  });
  await Promise.all([lock.stop(), first, host.state.stop()]);
  expect(hasOrphan()).toBe(true);
});
