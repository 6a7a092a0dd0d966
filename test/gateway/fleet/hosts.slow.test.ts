import { execFileSync } from 'node:child_process';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { keeper } from '../../support/cli.js';
import { fleetOn, jobsAt, quietRoot, timesSaid } from '../../support/fleet.js';
import { describeWith } from '../../support/needs.js';
import { until } from '../../support/processes.js';
import { startRedis } from '../../support/redis.js';
import { scratch } from '../../support/root.js';
import { ask } from '../../support/service.js';

/** Longer than a silence takes to be announced. A busy machine can only make a repeat less likely to be seen. */
const longEnough = () => sleep(5000);

describeWith(['redis-server'], 'the roster', () => {
  test('a silent host is announced once, stays stale across restarts, and can be forgotten', async () => {
    const fleet = await fleetOn();
    const { chat, redis, eventually } = fleet;
    const [gateway, alpha] = await Promise.all([fleet.gateway(), fleet.worker('alpha'), fleet.worker('beta')]);
    await ask(chat, 'hosts forget alpha', 'still in contact');
    await alpha.stop();
    expect((await chat.next('alpha has gone silent')).channel).toBe(chat.channel);

    await gateway.stop('SIGTERM');
    await redis.restart();
    await gateway.start();
    await eventually('hosts', /^alpha: STALE .*\nbeta: .* free/);
    await longEnough();
    expect(timesSaid(chat, 'alpha has gone silent')).toBe(1);

    await ask(chat, 'hosts forget ALPHA', 'Forgot alpha');
    await ask(chat, 'jobs --host alpha', 'no host "alpha"');
    await alpha.start();
    await eventually('hosts', /alpha: .* free/);
    await alpha.stop('SIGTERM');
    await until(() => timesSaid(chat, 'alpha has gone silent') === 2);
    expect((await fleet.cli('hosts forget alpha')).code).toBe(0);
    await eventually('hosts', /^beta: [^\n]*$/);
  });

  test('a lost link to Redis is announced once, and not as silent hosts', async () => {
    const fleet = await fleetOn();
    const { chat, redis, eventually } = fleet;
    const [hub] = await Promise.all([fleet.gateway(quietRoot()), fleet.worker('alpha')]);
    await ask(chat, 'jobs --host alpha', 'Host alpha');
    await redis.kill();
    await chat.next('The link to Redis is lost');
    await ask(chat, 'hosts', /alpha: STALE.*no link to Redis\nhub: .* free/);
    await ask(chat, 'hosts forget alpha', 'was not forgotten');
    await ask(chat, 'pm gc --host hub', /ran locally/);
    await hub.stop('SIGTERM');
    await hub.start();
    await longEnough();
    await redis.restart();
    await eventually('hosts', /alpha: .* free/);
    expect([timesSaid(chat, 'Redis is lost'), timesSaid(chat, 'gone silent')]).toEqual([1, 0]);
  });

  test('the gateway keeps beating while an announcement hangs', async () => {
    const fleet = await fleetOn();
    const [, alpha] = await Promise.all([fleet.gateway(), fleet.worker('alpha')]);
    const answer = fleet.chat.holdAnswers('gone silent');
    await alpha.stop('SIGTERM');
    await fleet.chat.next('gone silent');
    const beats = new Set();
    await until(() => beats.add(fleet.redis.cli('hget', 'keeper:claims', 'gateway')).size > 2);
    // A post that had timed out would have been followed by one to the admins.
    expect(timesSaid(fleet.chat, 'gone silent')).toBe(1);
    answer();
  });
});

describeWith(['redis-server'], 'a name', () => {
  test('that a worker or the gateway has is refused to another worker', async () => {
    const fleet = await fleetOn();
    const [, _alpha] = await Promise.all([fleet.gateway(quietRoot()), fleet.worker('alpha')]);
    const start = (name) => keeper(quietRoot().root, ['worker'], { env: { ...fleet.env, KEEPER_HOST: name } });
    for (const { code, stderr } of await Promise.all([start('ALPHA'), start('hub')])) {
      expect([code, stderr]).toEqual([2, expect.stringContaining('Give each host its own KEEPER_HOST')]);
    }
    await ask(fleet.chat, 'jobs --host alpha', 'Host alpha');
  });

  test('that passed to another while its worker was paused is not acted under again', async () => {
    const fleet = await fleetOn();
    const [, old] = await Promise.all([fleet.gateway(), fleet.worker('alpha')]);
    old.process.child.kill('SIGSTOP');
    const heir = await fleet.worker('alpha');
    fleet.chat.say('pm gc --host alpha');
    await until(() => jobsAt(heir.root).length > 0 || fleet.redis.cli('keys', 'keeper:jobs.alpha:id-*'));
    old.process.child.kill('SIGCONT');
    expect((await old.process.exited)[0]).toBe(2);
    expect([jobsAt(old.root), old.hasOrphan()]).toEqual([[], true]);
  });

  test('a second gateway leaves the fleet to the first', async () => {
    const fleet = await fleetOn();
    const other = await fleetOn('telegram', fleet.redis);
    const [, alpha] = await Promise.all([fleet.gateway(), fleet.worker('alpha')]);
    const second = await other.gateway();
    await until(() => second.process.output.includes('is the gateway on this Redis'));
    await ask(other.chat, 'pm gc --host alpha', /another hermes-keeper.*not run/s);
    await ask(fleet.chat, 'jobs --host alpha', 'Host alpha');
    expect(jobsAt(alpha.root)).toEqual([]);
  });
});

describeWith(['redis-server', 'openssl'], 'a Redis with a password and TLS', () => {
  test('is joined through the URL, and a wrong password or an unknown certificate is named', async () => {
    const [key, cert] = ['key', 'cert'].map((name) => join(scratch(), name));
    const request = 'req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test -addext';
    const names = 'subjectAltName=IP:127.0.0.1,DNS:localhost';
    execFileSync('openssl', [...request.split(' '), names, '-keyout', key, '-out', cert], { stdio: 'ignore' });
    const password = 'p@ss/w:rd#1';
    const redis = await startRedis((port) => [
      ...['--port', '0', '--tls-port', `${port}`, '--tls-auth-clients', 'no', '--requirepass', password],
      ...['--tls-cert-file', cert, '--tls-key-file', key],
    ]);
    const urlWith = (secret, host = '127.0.0.1') => `rediss://:${encodeURIComponent(secret)}@${host}:${redis.port}/2`;
    const fleet = await fleetOn('telegram', { url: urlWith(password) }, { NODE_EXTRA_CA_CERTS: cert });
    const byName = { KEEPER_REDIS_URL: urlWith(password, 'localhost') };
    const both = await Promise.all([fleet.gateway(), fleet.worker('alpha', undefined, byName)]);
    expect((await ask(fleet.chat, 'pm gc --host alpha', 'Removed 1 install')).text).not.toContain('Redis');
    expect(both.map(({ process }) => process.output).join()).not.toMatch(/p@ss|p%40ss/);

    const wrong = await fleet.cli('hosts', { KEEPER_REDIS_URL: urlWith('not-the-password') });
    expect([wrong.code, wrong.stderr]).toEqual([1, expect.stringContaining('WRONGPASS')]);
    expect((await fleet.cli('hosts', { NODE_EXTRA_CA_CERTS: undefined })).stderr).toMatch(/self.signed certificate/);
  });
});
