import { existsSync, readFileSync } from 'node:fs';
import { fleetOn, HELD, jobsAt, quietRoot, receiptsAt, timesSaid } from '../../support/fleet.js';
import { describeWith } from '../../support/needs.js';
import { holdLock, until } from '../../support/processes.js';
import { scratch, writeFiles } from '../../support/root.js';
import { ask } from '../../support/service.js';
import { integrityProblems, query, sessionIds } from '../../support/store.js';
import { startWriter } from '../../support/store-owner.js';

/** Stops a job's process, once, between two batches, so that a kill lands there however busy the machine is. */
const PAUSE_MID_DELETE = `
  import { existsSync, writeFileSync } from 'node:fs';
  const mark = new URL('paused', import.meta.url);
  const send = process.send?.bind(process);
  if (send) process.send = (message, sent) => {
    const { step = '', done, total } = message.progress ?? {};
    if (step.startsWith('Deleting') && done > 0 && done < total && !existsSync(mark)) {
      writeFileSync(mark, String(process.pid));
      process.kill(process.pid, 'SIGSTOP');
    }
    return send(message, sent);
  };`;

const COLLECTED = 'Removed 1 install state';

/** A gateway and three workers, with `pm gc` under way on alpha until `lock` is stopped. */
async function midJob() {
  const fleet = await fleetOn();
  const [gateway, alpha, ...others] = await Promise.all([
    fleet.gateway(),
    ...['alpha', 'beta', 'gamma'].map((name) => fleet.worker(name)),
  ]);
  const lock = await holdLock(alpha.root);
  await ask(fleet.chat, 'pm gc --host alpha', HELD);
  const untouched = () => others.every(({ root, hasOrphan }) => hasOrphan() && jobsAt(root).length === 0);
  return { ...fleet, gateway, alpha, others, lock, untouched };
}

async function pair() {
  const fleet = await fleetOn();
  const [gateway, alpha] = await Promise.all([fleet.gateway(), fleet.worker('alpha')]);
  await ask(fleet.chat, 'jobs --host alpha', 'Host alpha');
  return { ...fleet, gateway, alpha };
}

describeWith(['redis-server'], 'a job on a worker', () => {
  test('is reported, and not run again, when the worker is killed', async () => {
    const { chat, alpha, lock, untouched, eventually } = await midJob();
    expect(await alpha.stop()).toEqual([null, 'SIGKILL']);
    expect((await chat.next('Contact with alpha was lost')).text).toContain('/jobs_history --host alpha');
    await lock.stop();
    await alpha.start();
    expect((await chat.next('was interrupted')).text).toContain('Host alpha');
    await eventually('autoprune status --host alpha', /Auto-prune: off/);
    expect([jobsAt(alpha.root), alpha.hasOrphan(), untouched()]).toEqual([['pm gc: interrupted'], true, true]);
  });

  test('loses nothing when Redis and the worker are killed between its batches', async () => {
    // Built first: it blocks this process, and would use up the wait for the gateway to start.
    const data = quietRoot(3000);
    // Beside another process a prune goes in small batches.
    await startWriter(data.store);
    const fleet = await fleetOn();
    const { chat, redis } = fleet;
    const folder = writeFiles(scratch(), { 'pause.mjs': PAUSE_MID_DELETE });
    const pausing = { NODE_OPTIONS: `--import ${folder}/pause.mjs` };
    const [, alpha] = await Promise.all([fleet.gateway(), fleet.worker('alpha', data, pausing)]);
    const kept = () => query(alpha.store, "SELECT content FROM messages WHERE session_id = 'new-0'");
    const before = kept();
    await ask(chat, 'sessions prune --host alpha', '3,000 of 3,00');
    chat.press('Delete for good');
    await until(() => existsSync(`${folder}/paused`));
    const child = Number(await until(() => readFileSync(`${folder}/paused`, 'utf8')));
    process.kill(child, 'SIGKILL');
    await Promise.all([redis.kill(), alpha.stop()]);
    // The kill landed: some sessions have gone, and some that were to go have not.
    expect(sessionIds(alpha.store).length).toBeGreaterThan(2);
    expect(sessionIds(alpha.store).length).toBeLessThan(3001);
    expect(kept()).toEqual(before);
    expect(integrityProblems(alpha.store)).toEqual([]);

    await redis.restart();
    await alpha.start();
    await until(async () => (await fleet.cli('sessions prune --host alpha --yes')).code === 0);
    expect(sessionIds(alpha.store)).toEqual(['live', 'new-0']);
    expect(kept()).toEqual(before);
    expect(integrityProblems(alpha.store)).toEqual([]);
  });

  test('is cancelled, and the asker told, when the worker is stopped', async () => {
    const { chat, alpha } = await midJob();
    expect(await alpha.stop('SIGTERM')).toEqual([0, null]);
    await chat.next(/Cancelled.*told to stop.*Host alpha/s);
    expect(jobsAt(alpha.root)).toEqual(['pm gc: cancelled']);
  });

  test.each(['SIGKILL', 'SIGTERM'])('outlives a gateway that gets %s, and the next posts its receipt', async (how) => {
    const { chat, gateway, alpha, lock, untouched, eventually } = await midJob();
    await gateway.stop(how);
    await lock.stop();
    await until(() => jobsAt(alpha.root).includes('pm gc: done'));
    await gateway.start();
    expect(await chat.next(COLLECTED)).toMatchObject({
      channel: chat.channel,
      text: expect.stringContaining('Host alpha'),
    });
    await eventually('autoprune status --host alpha', /Auto-prune: off/);
    expect(jobsAt(alpha.root)).toEqual(['pm gc: done']);
    expect(timesSaid(chat, COLLECTED)).toBe(1);
    expect(untouched()).toBe(true);
  });

  test('outlives Redis, and every worker answers again once it is back', async () => {
    const { chat, redis, alpha, lock, untouched, eventually } = await midJob();
    await redis.kill();
    await chat.next('Contact with alpha was lost');
    await ask(chat, 'pm gc --host beta', /no link to Redis.*not run/s);
    await lock.stop();
    await until(() => jobsAt(alpha.root).includes('pm gc: done'));
    await redis.restart();
    await chat.next(COLLECTED);
    for (const name of ['alpha', 'beta', 'gamma'])
      await eventually(`autoprune status --host ${name}`, /Auto-prune: off/);
    expect(jobsAt(alpha.root)).toEqual(['pm gc: done']);
    expect(timesSaid(chat, COLLECTED)).toBe(1);
    expect(untouched()).toBe(true);
  });

  test('has its receipt posted once, though Redis and the worker both restart before it is', async () => {
    const { chat, redis, alpha, lock, eventually } = await midJob();
    await redis.kill();
    await lock.stop();
    await until(() => receiptsAt(alpha.root) === 1);
    expect(await alpha.stop()).toEqual([null, 'SIGKILL']);
    await redis.restart();
    await alpha.start();
    await chat.next(COLLECTED);
    await until(() => receiptsAt(alpha.root) === 0);
    await eventually('autoprune status --host alpha', /Auto-prune: off/);
    expect(timesSaid(chat, COLLECTED)).toBe(1);
  });

  test('has a receipt that arrived in the usual way not posted again', async () => {
    const { chat, alpha, lock } = await midJob();
    await lock.stop();
    await chat.next(COLLECTED);
    await until(() => receiptsAt(alpha.root) === 0);
    expect(timesSaid(chat, COLLECTED)).toBe(1);
  });

  test('outlasts the silence that a quicker gateway would allow', async () => {
    const fleet = await fleetOn();
    const [, slow] = await Promise.all([
      fleet.gateway(),
      fleet.worker('slow', undefined, { KEEPER_CHECK_INTERVAL: '1h' }),
    ]);
    const lock = await holdLock(slow.root);
    const beat = () => fleet.redis.cli('hget', 'keeper:claims', 'host.slow');
    const earlier = beat();
    await until(() => beat() !== earlier);
    await ask(fleet.chat, 'pm gc --host slow', HELD);
    const atStart = beat();
    await until(() => beat() !== atStart);
    await lock.stop();
    await fleet.chat.next(COLLECTED);
    expect(timesSaid(fleet.chat, 'was lost')).toBe(0);
  });
});

describeWith(['redis-server'], 'a command for a host that is away', () => {
  test('expires, and never runs, whether the worker is paused or dead', async () => {
    const { chat, alpha, eventually } = await pair();
    alpha.process.child.kill('SIGSTOP');
    await ask(chat, 'pm gc --host alpha', /has expired.*not run, and will not be/s);
    alpha.process.child.kill('SIGCONT');
    await eventually('autoprune status --host alpha', /Auto-prune: off/);

    await alpha.stop();
    await ask(chat, 'pm gc --host alpha', /has expired.*not run, and will not be/s);
    await eventually('hosts', /alpha: STALE/);
    await ask(chat, 'pm gc --host alpha', 'alpha is offline');
    await alpha.start();
    await eventually('autoprune status --host alpha', /Auto-prune: off/);
    expect([jobsAt(alpha.root), alpha.hasOrphan()]).toEqual([[], true]);
  });

  test('never runs when a frozen Redis thaws', async () => {
    const { chat, redis, alpha, eventually } = await pair();
    redis.signal('SIGSTOP');
    await ask(chat, 'pm gc --host alpha', /Redis.*not run, and will not be/s);
    redis.signal('SIGCONT');
    await eventually('autoprune status --host alpha', /Auto-prune: off/);
    expect([jobsAt(alpha.root), alpha.hasOrphan()]).toEqual([[], true]);
  });

  test('a plan dies with its worker', async () => {
    const { chat, alpha } = await pair();
    await ask(chat, 'sessions prune --host alpha', /3 of 4 conversations.*Host alpha/s);
    await alpha.stop('SIGTERM');
    await alpha.start();
    chat.press('Delete for good');
    await chat.next('That plan has expired');
    expect(jobsAt(alpha.root)).toEqual([]);
  });
});

describeWith(['redis-server'], 'SIGTERM', () => {
  test.each(['SIGKILL', 'SIGSTOP'])('stops a gateway and a worker mid-job while Redis has had %s', async (signal) => {
    const { redis, chat, gateway, alpha } = await pair();
    await holdLock(alpha.root);
    await ask(chat, 'pm gc --host alpha', HELD);
    redis.signal(signal);
    const exits = await Promise.all([gateway, alpha].map((one) => one.stop('SIGTERM')));
    expect(exits.map(([code]) => code)).toEqual([0, 0]);
    expect(gateway.process.output + alpha.process.output).not.toMatch(/without waiting|Unexpected error/);
    await chat.next('may still finish there');
  });
});
