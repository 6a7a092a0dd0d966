import { readdirSync, readFileSync } from 'node:fs';
import { BIN, envFor, keeper } from '../../support/cli.js';
import { fleetOn, HELD, jobsAt, quietRoot } from '../../support/fleet.js';
import { describeWith } from '../../support/needs.js';
import { holdLock, start, until } from '../../support/processes.js';
import { dashboard } from '../../support/redis.js';
import { scratch, writeFiles } from '../../support/root.js';
import { ask } from '../../support/service.js';
import { sessionIds } from '../../support/store.js';

const threeWorkers = (fleet) =>
  Promise.all(['alpha', 'beta', 'gamma'].map((name, n) => fleet.worker(name, quietRoot(n + 2))));
const sessionCounts = (hosts) => hosts.map(({ store }) => sessionIds(store).length);

describeWith(['redis-server'], 'commands across a fleet', () => {
  test.each(['slack', 'discord', 'telegram'])('on %s, a command runs on the host named, and no other', async (on) => {
    const fleet = await fleetOn(on);
    const { chat } = fleet;
    const [, workers] = await Promise.all([fleet.gateway(), threeWorkers(fleet)]);
    const [, beta] = workers;

    const plan = await ask(chat, 'sessions prune --host Beta', 'Host beta');
    expect(plan.text).toContain('3 of 4 conversations');
    expect(sessionCounts(workers)).toEqual([3, 4, 5]);
    const lock = await holdLock(beta.root);
    chat.press('Delete for good');
    await chat.next(`beta: ${HELD}`);
    await lock.stop();
    expect((await chat.next('Pruned 3 conversations')).text).toContain('Host beta');
    expect(sessionCounts(workers)).toEqual([3, 1, 5]);
    expect(workers.map(({ root }) => jobsAt(root))).toEqual([[], ['sessions prune --for-good: done'], []]);
  });

  test('without --host, a read is for the gateway’s own host and a change asks which', async () => {
    const fleet = await fleetOn();
    const { chat } = fleet;
    const [hub, alpha] = await Promise.all([fleet.gateway(quietRoot()), fleet.worker('alpha')]);
    expect((await ask(chat, 'jobs --host alpha', 'Host alpha')).text).toContain('/jobs_history --host alpha');
    expect((await ask(chat, 'jobs', 'Host hub')).text).toContain('/jobs_history --host hub');
    await ask(chat, 'jobs --host alhpa', /no host "alhpa".*alpha/);

    const question = await ask(chat, 'pm gc', 'Which host?');
    expect(question.buttons.map(({ label }) => label)).toEqual(['alpha', 'hub', 'all']);
    chat.press('alpha');
    await chat.next('Removed 1 install state');
    expect([hub.hasOrphan(), alpha.hasOrphan()]).toEqual([true, false]);
  });

  test('a gateway with no root shows the hosts for a read, and makes no root', async () => {
    const fleet = await fleetOn();
    const { chat } = fleet;
    await fleet.gateway();
    await ask(chat, 'disk', 'No host has joined yet');
    await fleet.worker('alpha');
    expect((await ask(chat, 'autoprune status', 'Which host?')).text).toMatch(/alpha: .* free \(v\d.*seen .* ago\)/);
    chat.press('alpha');
    await chat.next(/Auto-prune: off.*Host alpha/s);
  });

  test('a gateway with no root says what it needs', async () => {
    const { chat, env } = await fleetOn();
    const { code, stderr } = await keeper(scratch(), ['serve'], {
      env: { ...env, ...chat.env, HERMES_HOME: undefined },
    });
    expect(code).toBe(2);
    expect(stderr).toMatch(/KEEPER_STATE_DIR.*KEEPER_TELEGRAM_RECEIVE/);
  });

  test('--host all gives one plan and one confirmation, and names the host that it could not reach', async () => {
    const fleet = await fleetOn();
    const { chat } = fleet;
    const [hub, workers] = await Promise.all([fleet.gateway(quietRoot()), threeWorkers(fleet)]);
    await workers[2].stop('SIGTERM');
    const orphans = () => [hub, ...workers].map(({ hasOrphan }) => hasOrphan());

    const plan = await ask(chat, 'pm gc --host all', 'covers 3 hosts: alpha, beta, hub.');
    expect(plan.text).toContain('Not done, or not in full, on 1 host: gamma.');
    expect(orphans()).toEqual([true, true, true, true]);
    await workers[2].start();
    chat.press('Confirm');
    expect((await chat.next('Freed in all')).text.match(/Removed 1 install/g)).toHaveLength(3);
    expect(orphans()).toEqual([false, false, false, true]);
  });

  test('--host all confirms nothing on a host that could not show its plan', async () => {
    const fleet = await fleetOn();
    const { chat } = fleet;
    const [, alpha, beta] = await Promise.all([fleet.gateway(), fleet.worker('alpha'), fleet.worker('beta')]);
    writeFiles(beta.root, { 'config.yaml': 'a: [' });
    await ask(chat, 'autoprune on --host all', 'covers 1 host: alpha.');
    writeFiles(beta.root, { 'config.yaml': 'sessions: {auto_prune: false, retention_days: 0}' });
    chat.press('Confirm');
    await chat.next('Pruned 3 conversations');
    expect(sessionCounts([alpha, beta])).toEqual([1, 4]);
  });

  test('a plan for all hosts that no message could hold is shown whole before its button', async () => {
    const fleet = await fleetOn('discord');
    const { chat } = fleet;
    const names = [...'abcdef'].map((name) => name.padEnd(60, '-'));
    const [, ...workers] = await Promise.all([fleet.gateway(), ...names.map((name) => fleet.worker(name))]);
    await ask(chat, 'reclaim --all --host all', 'in the messages above covers 6 hosts');
    const shown = chat.messages.map(({ text }) => text).join('\n');
    expect(shown.match(/Would free up to/g)).toHaveLength(6);
    expect(shown).not.toContain('more line');
    chat.press('Confirm');
    await chat.next('Freed in all');
    expect(workers.filter(({ hasOrphan }) => hasOrphan())).toEqual([]);
  });

  test('a dashboard sees a remote command as one job, with the Request as its data and the Reply as its result', async () => {
    const fleet = await fleetOn();
    await Promise.all([fleet.gateway(), fleet.worker('alpha')]);
    await ask(fleet.chat, 'reclaim --host alpha', 'Host alpha');
    fleet.chat.press('Confirm');
    await fleet.chat.next('Freed');
    const queue = dashboard(fleet.redis, 'jobs.alpha');
    const [receipt, plan, ...others] = await queue.getJobs();
    expect(others).toEqual([]);
    expect(plan).toMatchObject({
      name: 'reclaim',
      data: { argv: ['reclaim', '--host', 'alpha'], asker: { surface: 'telegram', userId: fleet.chat.admin } },
      returnvalue: { confirm: { planId: plan.data.id } },
      opts: { removeOnComplete: { age: 86_400, count: 20 } },
    });
    expect(receipt).toMatchObject({
      data: { confirms: { planId: plan.data.id } },
      returnvalue: { data: { host: 'alpha' } },
    });
  });

  test('a remote plan is cut to its largest items, and is applied whole; a local --json lists them all', async () => {
    const fleet = await fleetOn();
    const { root } = await fleet.worker('alpha');
    const names = Array.from({ length: 1500 }, (_, n) => `sessions/request_dump_s_${n}.json`);
    writeFiles(root, Object.fromEntries(names.map((name, n) => [name, 'x'.repeat(n === 700 ? 50_000 : 1)])));
    const words = 'reclaim --only dumps --older-than 0 --json';
    const candidates = (run) => run.json().steps[0].candidates;
    expect(candidates(await keeper(root, `${words} --dry-run`.split(' ')))).toHaveLength(1500);
    const remote = await fleet.cli(`${words} --dry-run --host alpha`);
    expect(remote.json()).toMatchObject({ truncated: true, steps: [{ items: 1500 }] });
    expect(candidates(remote)).toHaveLength(200);
    expect(candidates(remote)[0].name).toContain('dump_s_700');
    await fleet.cli(`${words} --yes --host alpha`);
    expect(readdirSync(`${root}/sessions`)).toEqual([]);
  });

  test('a terminal commands the fleet, with no gateway running', async () => {
    const fleet = await fleetOn();
    const workers = await threeWorkers(fleet);
    const unconfirmed = await fleet.cli('sessions prune --host alpha');
    expect([unconfirmed.code, sessionCounts(workers)]).toEqual([2, [3, 4, 5]]);
    const receipt = await fleet.cli('sessions prune --host alpha --yes --json');
    expect(receipt.json()).toMatchObject({ host: 'alpha', root: workers[0].root, freedBytes: expect.any(Number) });
    expect([receipt.code, sessionCounts(workers)]).toEqual([0, [1, 4, 5]]);

    await workers[1].stop('SIGTERM');
    const { hosts } = (await fleet.cli('hosts --json')).json();
    expect(hosts.filter(({ stale }) => stale).map(({ name }) => name)).toEqual(['beta']);
    const unnamed = await fleet.cli('disk');
    expect([unnamed.code, unnamed.stdout + unnamed.stderr]).toEqual([2, expect.stringContaining('beta: STALE')]);
    expect((await fleet.cli('sessions prune --host all --yes')).code).toBe(3);
    expect(sessionCounts(workers)).toEqual([1, 4, 1]);
  });

  test('after Ctrl-C in a terminal the remote job goes on', async () => {
    const fleet = await fleetOn();
    const alpha = await fleet.worker('alpha');
    const lock = await holdLock(alpha.root);
    const env = envFor(scratch(), { ...fleet.env, HERMES_HOME: undefined });
    const terminal = start(process.execPath, [BIN, 'pm', 'gc', '--host', 'alpha'], { env });
    await until(() => jobsAt(alpha.root).includes('pm gc: running'));
    await terminal.stop('SIGINT');
    await lock.stop();
    await until(() => jobsAt(alpha.root).includes('pm gc: done'));
    expect(alpha.hasOrphan()).toBe(false);
  });

  test('a terminal works on its own root while Redis is down, and says why it cannot reach another', async () => {
    const { env, redis } = await fleetOn();
    const { root } = quietRoot();
    await redis.kill();
    expect((await keeper(root, ['autoprune', 'later'], { env })).code).toBe(0);
    const remote = await keeper(root, ['autoprune', 'on', '--host', 'alpha'], { env });
    expect([remote.code, remote.stderr]).toEqual([1, expect.stringContaining('ECONNREFUSED')]);
    expect(readFileSync(`${root}/config.yaml`, 'utf8')).toContain('false');
  });
});
