import { readFileSync } from 'node:fs';
import { Queue } from 'bullmq';
import { Redis } from 'ioredis';
import { onCleanup } from '../../support/cleanup.js';
import { HELD, jobsAt, quietRoot, timesSaid } from '../../support/fleet.js';
import { describeWith } from '../../support/needs.js';
import { standIn } from '../../support/platforms/index.js';
import { holdLock, until } from '../../support/processes.js';
import { freePort, startRedis } from '../../support/redis.js';
import { ask, serveOn } from '../../support/service.js';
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
    /** Waits for every job to end, and gives their titles in the order in which they did. */
    async endings() {
      const ended = () => [...this.service.output.matchAll(/"msg":"([a-z -]+) for telegram/g)].map(([, name]) => name);
      await until(() => ended().length === jobs().length);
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
    expect(bot.jobs()).toEqual(['pm gc: running', 'sessions optimize: queued', 'auto-prune: queued']);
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
    expect((await ask(bot.chat, 'jobs', 'stops one')).text).toMatch(/pm gc: running.*\n.*auto-prune: queued/);
    await ask(bot.chat, `jobs cancel ${queued}`, 'Cancelled.');
    expect(bot.jobs()).toEqual(['pm gc: running', 'auto-prune: cancelled']);
    await ask(bot.chat, 'jobs cancel', 'Cancelled.');
    await lock.stop();
    expect(bot.hasOrphan()).toBe(true);

    await ask(bot.chat, 'pm gc', COLLECTED);
    expect(bot.jobs()).toEqual(['pm gc: cancelled', 'auto-prune: cancelled', 'pm gc: done']);
    expect(sessionIds(bot.store)).toHaveLength(4);
  });

  test('reports a killed child, does not run it again, and goes on', async () => {
    const bot = await open();
    const lock = await bot.holdJob();
    const { pid } = bot.service.child;
    process.kill(Number(readFileSync(`/proc/${pid}/task/${pid}/children`, 'utf8')), 'SIGKILL');
    await bot.chat.next('ended early (SIGKILL)');
    await lock.stop();
    await ask(bot.chat, 'sessions optimize', '· default');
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
    await ask(chat, 'sessions optimize', '· default');
    redis.signal('SIGSTOP');
    expect((await ask(chat, 'pm gc', COLLECTED)).text).toContain('ran locally');
    redis.signal('SIGCONT');
    await until(() => events().match(/^completed$/gm)?.length === 2);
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
    expect([timesSaid(bot.chat, 'Redis went away during this job'), timesSaid(bot.chat, 'ran locally')]).toEqual([
      1, 2,
    ]);

    await redis.restart();
    await until(() => /cmd=bzpopmin/.test(redis.cli('client', 'list')));
    await until(() => bot.service.output.match(/Connected to Redis/g).length === 2);
    expect((await ask(bot.chat, 'pm gc', 'Nothing to remove')).text).not.toContain('Redis');
    expect(events()).toContain('active');
  });

  test('runs a queued job that Redis has lost', async () => {
    const bot = await open();
    const lock = await bot.holdJob();
    await bot.queue('autoprune on');
    await until(() => redis.cli('llen', 'keeper:jobs.testhost:wait') === '1');
    redis.cli('flushall');
    await lock.stop();
    expect((await bot.chat.next('Pruned 3 sessions')).text).toContain('did not hand this job over');
  });

  test('does nothing for a late copy of a job, or for an entry that is no job', async () => {
    const bot = await open();
    await ask(bot.chat, 'pm gc', COLLECTED);
    await until(() => events().includes('completed'));
    const connection = new Redis(redis.url);
    onCleanup(() => connection.disconnect());
    const queue = new Queue('jobs.testhost', { connection, prefix: 'keeper' }).on('error', () => {});
    for (const data of [{ id: /id-(\w+)/.exec(events())[1] }, null, 'words']) await queue.add('copy', data);
    await until(() => events().match(/^completed$/gm).length === 4);
    expect(bot.jobs()).toEqual(['pm gc: done']);
    expect(timesSaid(bot.chat, 'install state')).toBe(1);
  });
});
