import { setTimeout as sleep } from 'node:timers/promises';
import { DAY, HOUR } from '../../core/units.js';
import { keeper } from '../support/cli.js';
import { wrongClock } from '../support/clock.js';
import { quietRoot, timesSaid } from '../support/fleet.js';
import { standIn } from '../support/platforms/index.js';
import { until } from '../support/processes.js';
import { writeFiles } from '../support/root.js';
import { ask, checks, configOf, serveOn } from '../support/service.js';
import { sessionIds } from '../support/store.js';

const YEAR = 365 * DAY;
const PAUSED = 'Automatic deletion is paused';

async function pruning(aheadMs) {
  const [chat, { root, store }, clock] = [await standIn('telegram'), quietRoot(), wrongClock(aheadMs)];
  writeFiles(root, { 'config.yaml': 'sessions: {auto_prune: true}\n' });
  const start = () => serveOn(chat, root, { ...clock.env, KEEPER_DISK_WARNINGS: 'off' });
  return { chat, root, clock, start, service: await start(), left: () => sessionIds(store) };
}

test('a clock that jumps a year ahead deletes nothing, asks once across a restart, and is forgiven when put right', async () => {
  const { chat, root, clock, start, service, left } = await pruning(0);
  await until(() => service.output.includes('Scheduled rules run auto-prune --profile default: done'));
  clock.set(YEAR);
  await chat.next(PAUSED);
  await service.stop('SIGTERM');
  await start();
  await checks(root, 5);
  await ask(chat, 'autoprune status', 'clock');
  expect(left()).toEqual(['new-0']);
  expect(timesSaid(chat, PAUSED)).toBe(1);

  clock.set(0);
  await checks(root, 2);
  expect((await ask(chat, 'autoprune status', 'Last run')).text).not.toContain('paused');
});

test('a first start under a wrong clock waits too, and its button shows what would go before it does', async () => {
  const { chat, left } = await pruning(YEAR);
  await chat.next(PAUSED);
  chat.press('The date is right');
  await chat.next('remove 4 of 4 conversations');
  expect(left()).toHaveLength(4);
  chat.press('Confirm');
  await until(() => left().length === 0);
});

test('a wrong clock does not block autoprune off, and any other change works when it is sent again', async () => {
  const [chat, { root }] = [await standIn('telegram'), quietRoot()];
  writeFiles(root, { 'config.yaml': 'model: test\n' });
  await serveOn(chat, root, { ...wrongClock(HOUR).env, KEEPER_DISK_WARNINGS: 'off' });
  await ask(chat, 'autoprune off', 'Auto-prune is off');
  expect(configOf(root)).toContain('auto_prune: false');
  await ask(chat, 'pm gc', 'stale');
  await sleep(4500);
  await ask(chat, 'pm gc', 'Removed 1 install');
});

test('a snooze that was written under a wrong clock does not last a year', async () => {
  const { root } = quietRoot();
  writeFiles(root, { 'config.yaml': 'model: test\n' });
  const snoozedUntil = async (env) => (await keeper(root, ['autoprune', '--json'], { env })).json().snoozedUntil;
  const { env } = wrongClock(YEAR);
  await keeper(root, ['autoprune', 'later'], { env });
  expect(await snoozedUntil(env)).toBeGreaterThan(Date.now() + YEAR);
  expect(await snoozedUntil({})).toBeNull();
});
