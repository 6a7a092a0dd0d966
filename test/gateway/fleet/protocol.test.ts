import { SILENT } from '../../../adapters/adapter.js';
import { Claim } from '../../../gateway/fleet/heartbeat.js';
import { RedisLink } from '../../../gateway/redis.js';
import { onCleanup } from '../../support/cleanup.js';
import { fleetOn, jobsAt, quietRoot } from '../../support/fleet.js';
import { describeWith } from '../../support/needs.js';
import { until } from '../../support/processes.js';
import { dashboard } from '../../support/redis.js';
import { ask } from '../../support/service.js';

const GC = { id: '0000aaaa', asker: { surface: 'terminal', userId: 'me' }, argv: ['pm', 'gc'] };
const inTime = (data) => ({ ...data, deadline: Date.now() + 60_000 });

/** Adds a job as another program might, and gives it once it has ended. */
async function outcomeOf(queue, data) {
  const { id } = await queue.add('test', data);
  return until(async () => {
    const job = await queue.getJob(id);
    return job.finishedOn && job;
  });
}

async function linkTo({ url }) {
  const link = new RedisLink(url, SILENT);
  onCleanup(() => link.close());
  await until(() => !link.trouble);
  return link;
}

describeWith(['redis-server'], 'what crosses Redis', () => {
  test('a worker runs no request that is invalid or late, and none twice', async () => {
    const fleet = await fleetOn();
    const alpha = await fleet.worker('alpha');
    const queue = dashboard(fleet.redis, 'jobs.alpha');
    for (const [data, reason] of [
      [inTime({ ...GC, argv: 'pm gc' }), /not valid \(argv/],
      [inTime({ ...GC, onlyIfIdle: true }), /not valid.*onlyIfIdle/],
      [['not', 'a', 'request'], /not valid/],
      [{ ...GC, deadline: Date.now() - 1000 }, /not picked up in time/],
      [GC, /not picked up in time/],
    ])
      expect((await outcomeOf(queue, data)).failedReason).toMatch(reason);
    expect(jobsAt(alpha.root)).toEqual([]);

    expect((await outcomeOf(queue, inTime(GC))).returnvalue.data.host).toBe('alpha');
    expect((await outcomeOf(queue, inTime(GC))).failedReason).toBe('it has run before');
    expect(jobsAt(alpha.root)).toEqual(['pm gc: done']);
  });

  test('a worker whose name another has taken refuses a request, even before its next beat', async () => {
    const fleet = await fleetOn();
    const alpha = await fleet.worker('alpha', undefined, { KEEPER_CHECK_INTERVAL: '1h' });
    const link = await linkTo(fleet.redis);
    await until(async () => {
      await link.client.del('keeper:claims');
      return (await new Claim(link, 'host.alpha', 60_000).renew()) === 'held';
    });
    const { failedReason } = await outcomeOf(dashboard(fleet.redis, 'jobs.alpha'), inTime(GC));
    expect(failedReason).toContain('two workers have its name');
    expect(jobsAt(alpha.root)).toEqual([]);
  });

  test('a gateway shows a released worker as needing an upgrade, and takes nothing invalid or misnamed', async () => {
    const fleet = await fleetOn();
    const { chat, redis } = fleet;
    const [hub, link] = await Promise.all([fleet.gateway(quietRoot()), linkTo(redis)]);
    await new Claim(link, 'host.older', 600_000, () => ({ protocol: 1, version: '0.1.0', calls: [] })).renew();
    await ask(chat, 'pm gc --host older', /cannot be commanded: it needs an upgrade.*not run/s);
    await ask(chat, 'hosts', /^older: .*v0\.1\.0.*needs an upgrade/);
    expect((await outcomeOf(dashboard(redis, 'jobs.hub'), inTime(GC))).failedReason).toContain('takes no command');
    expect(hub.hasOrphan()).toBe(true);

    const profiles = [{ name: 'default', homes: {}, blocks: [] }];
    const alert = {
      host: 'alpha',
      subject: 's',
      reply: { blocks: ['Low.'] },
      profiles,
      question: { namesProfiles: false },
    };
    const send = (sent) => outcomeOf(dashboard(redis, 'alerts'), inTime({ attemptId: 'a', alert: sent }));
    const before = chat.messages.length;
    expect((await send({})).failedReason).toContain('not valid');
    expect((await send({ ...alert, host: 'hub' })).failedReason).toContain('not a name that a worker may have');
    expect(chat.messages).toHaveLength(before);
    await send(alert);
    expect((await chat.next('Low.')).buttons[0].data).toBe('on:alpha:default');
  });
});
