import { randomUUID } from 'node:crypto';
import { Claim } from '../../../gateway/fleet/claim.js';
import { PROTOCOL } from '../../../gateway/fleet/protocol.js';
import { RedisLink } from '../../../gateway/redis.js';
import { onCleanup } from '../../support/cleanup.js';
import { fleetOn, jobsAt, quietRoot } from '../../support/fleet.js';
import { describeWith } from '../../support/needs.js';
import { until } from '../../support/processes.js';
import { ask } from '../../support/service.js';

const GC = { id: '0000aaaa', asker: { surface: 'terminal', userId: 'me' }, argv: ['pm', 'gc'] };

/** Writes letters as another version of the program might. */
async function peerOn({ url }, from) {
  const link = new RedisLink(url, { debug() {}, info() {}, warn() {} });
  await until(() => !link.trouble);
  const received = [];
  const consumer = link.consume(`mail.${from}`, 1, async (letter) => void received.push(letter));
  onCleanup(() => consumer.stop().then(() => link.close()));
  const send = async (to, body, { ticket = true, queue = to, ...fields } = {}) => {
    const letter = { protocol: PROTOCOL, id: randomUUID(), from, to, body, ...fields };
    if (ticket) await link.client.set(link.key(`ticket:${letter.id}`), to);
    await link.add(`mail.${queue}`, randomUUID(), letter);
    return letter.id;
  };
  const responses = (id) => received.filter((letter) => letter.response && letter.id === id);
  const exchange = async (...letter) => {
    const id = await send(...letter);
    return until(() => responses(id)[0]);
  };
  return { link, send, responses, exchange };
}

describeWith(['redis-server'], 'what crosses Redis', () => {
  test('a worker runs no call that is invalid, of another version, withdrawn or misdelivered', async () => {
    const fleet = await fleetOn();
    const [alpha, peer] = await Promise.all([fleet.worker('alpha'), peerOn(fleet.redis, 'terminal.test')]);
    await peer.link.add('mail.host.alpha', 'junk', ['not', 'a', 'letter']);
    const ignored = [
      await peer.send('host.alpha', GC, { ticket: false }),
      await peer.send('host.beta', GC, { queue: 'host.alpha' }),
    ];
    const errorFor = async (...letter) => (await peer.exchange('host.alpha', ...letter)).error;
    expect(await errorFor(GC, { protocol: PROTOCOL + 1 })).toMatch(/protocol 2 and the other 1; install the same/);
    expect(await errorFor({ ...GC, argv: 'pm gc' })).toMatch(/not valid \(argv/);
    expect(await errorFor({ ...GC, onlyIfIdle: true })).toMatch(/not valid.*onlyIfIdle/);
    expect(await errorFor(null)).toMatch(/not valid/);
    expect([ignored.flatMap(peer.responses), jobsAt(alpha.root)]).toEqual([[], []]);
  });

  test('a letter that Redis brings back with its ticket runs once', async () => {
    const fleet = await fleetOn();
    const [alpha, peer] = await Promise.all([fleet.worker('alpha'), peerOn(fleet.redis, 'terminal.test')]);
    const { id } = await peer.exchange('host.alpha', GC);
    await until(() => jobsAt(alpha.root).includes('pm gc: done'));
    await peer.send('host.alpha', GC, { id });
    await peer.exchange('host.alpha', { ...GC, id: '0000bbbb', argv: ['jobs'] });
    expect(peer.responses(id)).toHaveLength(1);
  });

  test('a worker whose name another has taken refuses a call, even before its next beat', async () => {
    const fleet = await fleetOn();
    const alpha = await fleet.worker('alpha', undefined, { KEEPER_CHECK_INTERVAL: '1h' });
    const peer = await peerOn(fleet.redis, 'terminal.test');
    await until(async () => {
      await peer.link.client.del('keeper:claims');
      return (await new Claim(peer.link, 'host.alpha', 60_000).renew()) === 'held';
    });
    expect((await peer.exchange('host.alpha', GC)).error).toBe('two workers have its name');
    expect(jobsAt(alpha.root)).toEqual([]);
  });

  test('a gateway names a worker of another version, and posts nothing that is invalid or misnamed', async () => {
    const fleet = await fleetOn();
    const { chat, redis } = fleet;
    const [, peer, namesake] = await Promise.all([
      fleet.gateway(quietRoot()),
      peerOn(redis, 'host.newer'),
      peerOn(redis, 'host.hub'),
    ]);
    const beacon = { protocol: PROTOCOL + 1, version: '9.0.0', calls: [], somethingNew: true };
    await new Claim(peer.link, 'host.newer', 600_000, () => beacon).renew();
    await ask(chat, 'pm gc --host newer', /cannot be commanded: .*protocol 2 and the other 1.*not run/s);
    await ask(chat, 'hosts', /^newer: .*v9\.0\.0.*install the same/);

    const parts = [{ profile: 'default', homes: {}, blocks: [], verbs: ['on'] }];
    const alert = { host: 'hub', subject: 's', head: ['Low.'], parts, footer: [] };
    const event = { kind: 'alert', attemptId: 'a', alert };
    const before = chat.messages.length;
    expect((await peer.exchange('gateway', event, { protocol: PROTOCOL + 1 })).error).toContain('protocol 2');
    expect((await peer.exchange('gateway', { ...event, alert: {} })).error).toContain('not valid');
    expect((await namesake.exchange('gateway', event)).error).toContain('not a name that a worker may have');
    expect(chat.messages).toHaveLength(before);
    await peer.exchange('gateway', event);
    expect((await chat.next('Low.')).buttons[0].data).toBe('on:newer:default');
  });
});
