import { existsSync } from 'node:fs';
import { dirname } from 'node:path';
import { fleetOn, timesSaid } from '../../support/fleet.js';
import { fill } from '../../support/mount.js';
import { describeWith } from '../../support/needs.js';
import { until } from '../../support/processes.js';
import { configOf, lowRoot, snoozeFile } from '../../support/service.js';

const QUESTION = 'Turn on auto-prune';

const low = () => ({ root: lowRoot({ old: 2, recent: 1 }) });
const snoozed = ({ root }) => existsSync(snoozeFile(root));
const failedTries = ({ process }) => process.output.match(/An alert did not reach the gateway/g)?.length ?? 0;

/** The platform has the question, and has not yet answered the gateway. `answer()` lets it. */
async function midAlert() {
  const fleet = await fleetOn();
  const gateway = await fleet.gateway();
  const answer = fleet.chat.holdAnswers(QUESTION);
  const alpha = await fleet.worker('alpha', low());
  await fleet.chat.next(QUESTION);
  return { ...fleet, gateway, alpha, answer };
}

describeWith(['redis-server', 'mount'], 'a worker’s question', () => {
  test('is posted by the gateway, and is answered on its own host', async () => {
    const fleet = await fleetOn();
    const { chat } = fleet;
    await fleet.gateway();
    const [alpha, beta] = await Promise.all([fleet.worker('alpha'), fleet.worker('beta', low())]);
    const question = await chat.next(QUESTION);
    expect(question.text).toMatch(/Answer \/autoprune on --host beta, \/autoprune off --host beta or.*Host beta/s);
    chat.press('On');
    await chat.next('Turn auto-prune on?');
    chat.press('Confirm');
    await chat.next(/Pruned 2 conversations.*Host beta/s);
    expect(configOf(beta.root)).toContain('auto_prune: true');
    expect(configOf(alpha.root)).toContain('auto_prune: false');
  });

  test('shares one post with those of other hosts that arrive together', async () => {
    const fleet = await fleetOn('telegram', undefined, { KEEPER_CHECK_INTERVAL: '5s' });
    const { chat, redis } = fleet;
    const gateway = await fleet.gateway();
    const names = ['alpha', 'beta', 'gamma'];
    // Paused, so that all three are waiting when it looks.
    gateway.process.child.kill('SIGSTOP');
    const workers = await Promise.all(names.map((name) => fleet.worker(name, low())));
    await until(() => redis.cli('llen', 'keeper:alerts:wait') === '3');
    gateway.process.child.kill('SIGCONT');
    await until(() => workers.every(snoozed));
    const { text, buttons } = chat.messages[0];
    expect(text).toMatch(/^[23] hosts are low on disk.*Answer \/autoprune on --host/s);
    expect(text).toMatch(/(alpha|beta): .*Turn on auto-prune.*remove 2 of 3/);
    expect(buttons.length).toBeGreaterThan(1);
    for (const { label, data } of buttons) expect(data).toBe(`on:${label.split(':')[0]}:default`);
  });

  test('is not snoozed while Redis, the gateway or the platform fails, and is then posted once', async () => {
    const fleet = await fleetOn();
    const { chat, redis } = fleet;
    const alpha = await fleet.worker('alpha', low());
    await until(() => failedTries(alpha) > 0);
    await redis.kill();
    await until(() => /gateway: Redis cannot be used/.test(alpha.process.output));
    await redis.restart();
    chat.failPosts('no-id');
    const gateway = await fleet.gateway();
    await until(() => gateway.process.output.includes('An alert did not reach telegram'));
    expect(snoozed(alpha)).toBe(false);
    chat.failPosts();
    await until(() => snoozed(alpha));
    expect(timesSaid(chat, QUESTION)).toBe(1);
  });

  test('is not posted again when the worker is killed before the report', async () => {
    const { chat, alpha, answer } = await midAlert();
    await alpha.stop();
    answer();
    expect(snoozed(alpha)).toBe(false);
    await alpha.start();
    await until(() => snoozed(alpha));
    expect(timesSaid(chat, QUESTION)).toBe(1);
  });

  test('is not posted again when Redis is killed before the report, and then the gateway', async () => {
    const { chat, redis, gateway, alpha, answer } = await midAlert();
    await redis.kill();
    answer();
    await gateway.stop('SIGTERM');
    await until(() => failedTries(alpha) > 0);
    expect(snoozed(alpha)).toBe(false);
    await redis.restart();
    await gateway.start();
    await until(() => snoozed(alpha));
    expect(timesSaid(chat, QUESTION)).toBe(1);
  });

  test('is asked again, rather than snoozed, when the gateway is killed before the platform answers', async () => {
    const { chat, gateway, alpha, answer } = await midAlert();
    await gateway.stop();
    answer();
    await until(() => failedTries(alpha) > 0);
    expect(snoozed(alpha)).toBe(false);
    await gateway.start();
    await until(() => snoozed(alpha));
    expect(timesSaid(chat, QUESTION)).toBe(2);
  });

  test('a warning goes the same way, and its button plans on its host', async () => {
    const fleet = await fleetOn();
    const { chat } = fleet;
    await fleet.gateway();
    const root = lowRoot({ old: 2, config: 'sessions:\n  auto_prune: false\n' });
    fill(dirname(root), 4 << 20);
    await fleet.worker('alpha', { root }, { KEEPER_DISK_WARNINGS: 'on' });
    const { buttons } = await chat.next(/disk \d+% full.*Host alpha/is);
    expect(buttons.map(({ data }) => data.split(':')[1])).toEqual(buttons.map(() => 'alpha'));
    chat.press(buttons[0]);
    await chat.next('Host alpha');
  });
});
