/** From a phrase to a restored conversation, and keeping copies, as on a phone. */
import { readdirSync, readFileSync, statSync, utimesSync } from 'node:fs';
import { join } from 'node:path';
import { DAY } from '../../core/units.js';
import { keeper } from '../support/cli.js';
import { wrongClock } from '../support/clock.js';
import { fleetOn, timesSaid } from '../support/fleet.js';
import { describeWith } from '../support/needs.js';
import { standIn } from '../support/platforms/index.js';
import { start, until } from '../support/processes.js';
import { scratch, writeFiles } from '../support/root.js';
import { ask, checks, serveOn } from '../support/service.js';
import { buildStore, sessionIds } from '../support/store.js';
import { trashPaths } from '../support/trash.js';

const QUIET = { KEEPER_DISK_WARNINGS: 'off' };
const TEXT = 'nginx says upstream prematurely closed <b>@everyone</b> <!channel> `x` /autoprune on';

async function prunedRoot(source = 'telegram', daysAgo = 0) {
  const root = writeFiles(scratch(), { 'config.yaml': 'sessions: {auto_prune: false}\n' });
  const messages = [{ content: 'hello' }, { content: TEXT }, { role: 'assistant', content: 'Raise the timeout.' }];
  const store = buildStore(root, { sessions: [{ id: 'nginx', source, title: 'Server question', age: 400, messages }] });
  await keeper(root, ['sessions', 'prune', '--yes'], { env: wrongClock(-daysAgo * DAY).env });
  for (const path of trashPaths(root)) utimesSync(path, ...Array(2).fill((Date.now() - daysAgo * DAY) / 1000));
  await keeper(root, ['clock', 'confirm']);
  return { root, store };
}

/** All that the service keeps beside the trash. */
const journalOf = (root) =>
  readdirSync(join(root, 'keeper'))
    .map((name) => join(root, 'keeper', name))
    .flatMap((path) => (statSync(path).isFile() ? readFileSync(path, 'latin1') : []))
    .join();

test.each(['telegram', 'slack', 'discord'])(
  'on %s it is one message and two taps, and only the admin sees it',
  async (platform) => {
    const [chat, { root, store }] = [await standIn(platform), await prunedRoot()];
    const service = await serveOn(chat, root, QUIET);
    if (platform === 'discord') await until(() => chat.state.registered.has('sessions'));
    await ask(chat, 'sessions search prematurely closed', /1 conversation mentions.*Server question.*in the trash/s);
    chat.press('Read 1');
    expect((await chat.next('Raise the timeout')).text).toContain('<!channel>');
    chat.press('Restore');
    await chat.next(/Restored .*Server question/);
    expect(sessionIds(store)).toEqual(['nginx']);
    const seenByAll = chat.messages.filter((message) => !message.private && !message.user);
    expect(JSON.stringify(seenByAll) + service.output).not.toMatch(/prematurely|Server question/);
    expect(/prematurely|the timeout/.test(journalOf(root))).toBe(false);
  },
);

test('a viewer may neither search nor read', async () => {
  const [chat, { root }] = [await standIn('telegram'), await prunedRoot()];
  await serveOn(chat, root, { ...QUIET, KEEPER_TELEGRAM_VIEWERS: chat.stranger });
  for (const words of ['sessions search nginx', 'sessions show nginx'])
    await ask(chat, words, /admin/, { user: chat.stranger, channel: chat.stranger });
  expect(timesSaid(chat, 'upstream')).toBe(0);
});

describeWith(['redis-server'], 'across a fleet', () => {
  test('neither the words nor the text pass through Redis in the clear', async () => {
    const fleet = await fleetOn();
    const [data] = [await prunedRoot(), await fleet.gateway()];
    const worker = await fleet.worker('alpha', data);
    await fleet.worker('beta');
    const monitor = start('redis-cli', ['-u', fleet.redis.url, 'monitor']);
    await until(() => monitor.output.includes('OK'));
    await fleet.eventually('hosts', /alpha.*beta/s);
    const { chat } = fleet;
    await ask(chat, 'sessions search prematurely --host all', /alpha.*Server question/s, { channel: chat.admin });
    chat.press('Read 1 (alpha)');
    await chat.next('Raise the timeout');
    expect(monitor.output).toContain('alpha');
    expect(monitor.output + worker.process.output + journalOf(data.root)).not.toMatch(
      /prematurely|timeout\.|Server question/,
    );
    chat.press('Restore');
    await chat.next('Restored');
    expect(sessionIds(data.store)).toEqual(['nginx']);
  });
});

describe('before a copy expires', () => {
  test('the bot asks once, and its button keeps the copies for ever', async () => {
    const [chat, { root }] = [await standIn('telegram'), await prunedRoot('telegram', 28)];
    const first = await serveOn(chat, root, QUIET);
    await chat.next(/Keep old conversations for ever\?.*1 conversation/s);
    await first.stop('SIGTERM');
    await serveOn(chat, root, QUIET);
    await checks(root, 3);
    expect(timesSaid(chat, 'for ever?')).toBe(1);
    chat.press('Keep for ever');
    await chat.next('for ever');
    chat.press('Confirm');
    await chat.next('Rule set');
    expect(
      (await keeper(root, ['sessions', 'list', '--trash', '--json'])).json().conversations[0].expiresAt,
    ).toBeNull();
  });

  test("it does not ask for cron's", async () => {
    const [chat, { root }] = [await standIn('telegram'), await prunedRoot('cron', 28)];
    await serveOn(chat, root, QUIET);
    await checks(root, 8);
    expect(timesSaid(chat, 'for ever?')).toBe(0);
  });
});
