import { existsSync } from 'node:fs';
import { fleetOn, timesSaid } from '../../support/fleet.js';
import { describeWith } from '../../support/needs.js';
import { until } from '../../support/processes.js';
import { configOf, lowRoot, snoozeFile } from '../../support/service.js';

const QUESTION = 'The disk is low';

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
    const workers = await Promise.all(['alpha', 'beta', 'gamma'].map((name) => fleet.worker(name, low())));
    await until(() => workers.every(snoozed));
    expect(timesSaid(chat, QUESTION)).toBe(3);
    const question = chat.messages.find(({ text }) => text.includes(`beta · ${workers[1].root}`));
    expect(question.text).toContain('Answer /autoprune on --host beta, /autoprune off --host beta or');
    expect(question.text).toContain('/reclaim --host beta');
    chat.press(question.buttons[0]);
    await chat.next(/Pruned 2 sessions.*beta · /s);
    expect(workers.map(({ root }) => configOf(root).includes('auto_prune: true'))).toEqual([false, true, false]);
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
    await fleet.worker('alpha', { root }, { KEEPER_DISK_WARNINGS: 'on' });
    await chat.next('/reclaim --host alpha');
    chat.press('Reclaim space');
    await chat.next(`alpha · ${root} · all profiles`);
  });
});
