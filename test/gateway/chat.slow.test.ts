import { existsSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { Channels } from '../../gateway/alerts/channels.js';
import { Journal } from '../../gateway/journal.js';
import { jobsAt, timesSaid } from '../support/fleet.js';
import { addInstall } from '../support/installs.js';
import { botOn } from '../support/platforms/bot.js';
import { standIn } from '../support/platforms/index.js';
import { holdLock, until } from '../support/processes.js';
import { scratch, writeFiles } from '../support/root.js';
import { ask, checks, launch, serveOn, settingsFor } from '../support/service.js';
import { buildStore, oldAndNew, sessionIds } from '../support/store.js';
import { startOwner } from '../support/store-owner.js';

const QUIET = { KEEPER_DISK_WARNINGS: 'off' };
const BOTH = ['new-0', 'old-0'];

function decidedRoot() {
  const root = writeFiles(scratch(), { 'config.yaml': 'sessions: {auto_prune: false}\n' });
  buildStore(root, { sessions: oldAndNew(1, 1, 3) });
  return root;
}
const left = (root) => sessionIds(join(root, 'state.db'));

describe.each(['slack', 'discord', 'telegram'])('on %s', (platform) => {
  const variable = (suffix) => `KEEPER_${platform.toUpperCase()}_${suffix}`;

  test('a stranger learns only their id and the setting, once', async () => {
    const [chat, root] = [await standIn(platform), decidedRoot()];
    await serveOn(chat, root, QUIET);
    const { text } = await ask(chat, 'autoprune on', 'not allowed', { user: chat.stranger });
    expect(text).toBe(
      `You are not allowed to use this bot. Your id is ${chat.stranger}; ${variable('ADMINS')} would admit it.`,
    );
    for (let sent = 0; sent < 30; sent++) chat.say('autoprune on', { user: chat.stranger });
    await ask(chat, 'autoprune status', 'Auto-prune: off');
    expect(chat.messages.filter((message) => message.text)).toHaveLength(2);
    expect(left(root)).toEqual(BOTH);
  });

  test("a plan's button is its asker's, and works once", async () => {
    const [chat, root] = [await standIn(platform), decidedRoot()];
    await serveOn(chat, root, { ...QUIET, [variable('ADMINS')]: `${chat.admin}, ${chat.stranger}` });
    const [confirm] = (await ask(chat, 'sessions prune', /1 of 2/)).buttons;
    chat.press(confirm, { user: chat.stranger });
    await chat.next('Only the person who sent');
    expect(left(root)).toEqual(BOTH);
    chat.press(confirm);
    chat.press(confirm);
    await until(() =>
      ['has been used', 'Pruned 1 conversation'].every((said) => chat.messages.some(({ text }) => text.includes(said))),
    );
    const history = await ask(chat, 'jobs history', `${platform}:${chat.admin}`);
    expect(history.text.match(/sessions prune/g)).toEqual(['sessions prune']);
    expect(history.text).toContain('--trash');
    expect(left(root)).toEqual(['new-0']);
    expect(chat.messages.filter(({ buttons }) => buttons.some(({ data }) => data === confirm.data))).toEqual([]);
  });

  test('a waiting job shows progress, and its receipt outlives the reply handle', async () => {
    const [chat, root] = [await standIn(platform), decidedRoot()];
    addInstall(root, join(root, 'gone'));
    const holder = await holdLock(root);
    await serveOn(chat, root, QUIET);
    await ask(chat, 'pm gc', 'Waiting for another job');
    await ask(chat, 'pm gc', 'already running');
    await ask(chat, 'sessions stats', '2 conversations');
    chat.expireHandles();
    await holder.stop();
    await chat.next('Removed 1 install');
  });

  test.each([
    ['', async () => {}],
    [', and a restart,', (service, start) => service.stop().then(start)],
  ])('a receipt outlives an outage for the length of its job%s and arrives once', async (_, meanwhile) => {
    const [chat, root] = [await standIn(platform), decidedRoot()];
    const orphan = addInstall(root, join(root, 'gone'));
    const holder = await holdLock(root);
    const service = await serveOn(chat, root, QUIET);
    chat.say('pm gc');
    await until(() => jobsAt(root).includes('pm gc: running'));
    chat.outage(true);
    await holder.stop();
    await until(() => !existsSync(orphan) && service.output.includes('has not reached'));
    await meanwhile(service, () => launch('serve', root, { ...settingsFor(chat), ...QUIET }));
    chat.outage(false);
    await chat.next('Removed 1 install');
    await until(() => new Journal(join(root, 'keeper')).all('receipt').size === 0);
    expect(timesSaid(chat, 'Removed 1 install')).toBe(1);
  });
});

describe('on any platform', () => {
  let chat;
  beforeEach(async () => {
    chat = await standIn('telegram');
  });

  test('a viewer may look, but neither change anything nor press an alert button', async () => {
    const root = decidedRoot();
    await serveOn(chat, root, { ...QUIET, KEEPER_TELEGRAM_VIEWERS: chat.stranger });
    const user = chat.stranger;
    await ask(chat, 'autoprune status', 'Auto-prune: off', { user });
    for (const text of ['autoprune on', 'pm gc', 'disk mute', 'jobs cancel'])
      await ask(chat, text, 'takes an admin', { user });
    chat.press({ data: 'on:testhost:default' }, { user });
    await chat.next('takes an admin');
    expect(left(root)).toEqual(BOTH);
  });

  test('a typo is answered where it was typed, since a private message may not be possible', async () => {
    await serveOn(chat, decidedRoot(), QUIET);
    expect(await ask(chat, 'autoprune of', 'Did you mean')).toMatchObject({ channel: chat.channel, private: false });
  });

  test("a viewer's burst of dry runs starts only a few processes", async () => {
    const root = writeFiles(scratch(), { 'config.yaml': 'model: test\n' });
    const owner = await startOwner(buildStore(root, { journal: 'delete' }));
    await owner.sql('BEGIN EXCLUSIVE');
    const { pid } = (await serveOn(chat, root, { ...QUIET, KEEPER_TELEGRAM_VIEWERS: chat.stranger })).child;
    for (let sent = 0; sent < 12; sent++) chat.say('autoprune on --dry-run', { user: chat.stranger });
    await ask(chat, 'jobs', 'No job is running');
    const children = readFileSync(`/proc/${pid}/task/${pid}/children`, 'utf8').match(/\d+/g) ?? [];
    expect(children.length).toBeLessThanOrEqual(4);
    await until(() => chat.messages.some(({ text }) => /no estimate.*already running/.test(text)));
  });

  test('a cancelled auto-prune is not started again by the next check, and one cut short by a stop is', async () => {
    const root = writeFiles(decidedRoot(), { 'config.yaml': 'sessions: {auto_prune: true}\n' });
    const holder = await holdLock(root);
    const running = () => until(() => jobsAt(root).includes('rules run auto-prune --profile default: running'));
    const first = await serveOn(chat, root, QUIET);
    await running();
    await first.stop('SIGTERM');
    const second = await serveOn(chat, root, QUIET);
    await running();
    await ask(chat, 'jobs cancel', 'Cancelling');
    await until(() => second.output.includes('Scheduled rules run auto-prune'));
    await holder.stop();
    await checks(root, 5);
    const { text } = await ask(chat, 'autoprune status', 'Last run');
    expect(text).toContain('did not finish: It was cancelled.');
    expect(left(root)).toEqual(BOTH);
  });

  test('the second way to confirm a prune deletes for good, and the first can be undone', async () => {
    const root = decidedRoot();
    await serveOn(chat, root, QUIET);
    const { buttons } = await ask(chat, 'sessions prune', /1 of 2/);
    expect(buttons.map(({ label }) => label).slice(0, 3)).toEqual(['Move to trash', 'Delete for good', 'Cancel']);
    chat.press('Move to trash');
    await chat.next('Pruned 1 conversation');
    chat.press('Undo');
    await chat.next(/Restored/);
    expect(left(root)).toEqual(BOTH);

    await ask(chat, 'sessions prune --older-than 0', 'Prune 1 of 2');
    chat.press('Delete for good');
    expect((await chat.next('Pruned 1 conversation')).buttons.map(({ label }) => label)).not.toContain('Undo');
  });

  test('a title goes only to an admin who alone sees the reply', async () => {
    const root = writeFiles(scratch(), { 'config.yaml': 'sessions: {auto_prune: false}' });
    buildStore(root, { sessions: [{ id: 'old', title: 'Tax return' }] });
    await serveOn(chat, root, QUIET);
    expect((await ask(chat, 'sessions prune', '1 of 1')).text).not.toContain('Tax return');
    const channel = chat.directChannel(chat.admin);
    expect((await ask(chat, 'sessions prune --title "Tax return"', '1 of 1', { channel })).text).toMatch(
      /Largest.*Tax return/,
    );
    chat.press('Move to trash', { channel });
    await chat.next('Pruned 1');
    await ask(chat, 'jobs history', /--title … by/);
    await ask(chat, 'jobs history', /--title 'Tax return' by/, { channel });
  });

  test('a cancelled plan cannot be confirmed', async () => {
    const root = decidedRoot();
    await serveOn(chat, root, QUIET);
    const [confirm, , cancel] = (await ask(chat, 'sessions prune', /1 of 2/)).buttons;
    chat.press(cancel);
    await chat.next('Nothing was changed');
    chat.press(confirm);
    await chat.next('has been used');
    expect(left(root)).toEqual(BOTH);
  });

  test('a change that waited while the bot was down is stale, and a read is answered', async () => {
    const root = decidedRoot();
    for (const text of ['autoprune on', 'autoprune status']) chat.say(text, { sentAt: Date.now() - 20_000 });
    await launch('serve', root, { ...settingsFor(chat), ...QUIET });
    await until(() => chat.messages.length === 2);
    expect(chat.messages.map(({ text }) => text).sort()).toEqual([
      expect.stringContaining('Auto-prune: off'),
      expect.stringContaining('stale'),
    ]);
    expect(left(root)).toEqual(BOTH);
  });

  test('SIGTERM cancels a job, tells its asker, and exits cleanly', async () => {
    const root = decidedRoot();
    const orphan = addInstall(root, join(root, 'gone'));
    await holdLock(root);
    const service = await serveOn(chat, root, QUIET);
    await ask(chat, 'pm gc', 'Waiting for another job');
    expect(await service.stop('SIGTERM')).toEqual([0, null]);
    await chat.next(/Cancelled.*told to stop/s);
    expect(existsSync(orphan)).toBe(true);
  });

  test('pm gc runs at start, unless that is turned off, and one service runs per root', async () => {
    const root = decidedRoot();
    const orphan = addInstall(root, join(root, 'gone'));
    const without = await serveOn(chat, root, QUIET);
    await ask(chat, 'jobs history', 'No job has run');
    await expect(launch('serve', root)).rejects.toThrow('already running');
    await without.stop('SIGTERM');
    await launch('serve', root, { KEEPER_AUTO_GC: '' });
    await until(() => !existsSync(orphan));
  });
});

test('a press that is refused as stale does not use the button up', async () => {
  const [chat, root] = [await standIn('slack'), decidedRoot()];
  await serveOn(chat, root, QUIET);
  const [confirm] = (await ask(chat, 'sessions prune', /1 of 2/)).buttons;
  chat.press(confirm, { sentAt: Date.now() - 600_000 });
  await chat.next('stale');
  expect(left(root)).toEqual(BOTH);
  chat.press(confirm);
  await chat.next('Pruned 1 conversation');
});

test('a redelivered event runs once', async () => {
  const [chat, root] = [await standIn('slack'), decidedRoot()];
  await serveOn(chat, root, QUIET);
  await ask(chat, 'pm gc', 'Removed 0', { id: 'twice' });
  chat.say('pm gc', { id: 'twice' });
  expect((await ask(chat, 'jobs', /job/)).text).toContain('No job is running');
  expect((await ask(chat, 'jobs history', 'pm gc')).text.match(/pm gc/g)).toHaveLength(1);
});

test("a refusal that many workers' alerts meet at once is told to the admin once", async () => {
  const { chat, adapter, options } = await botOn('telegram');
  const settings = { platform: 'telegram', admins: [chat.admin], home: { id: chat.channel } };
  const channels = new Channels([{ settings, adapter }], new Journal(scratch()), options.log, 'hub');
  const alert = {
    subject: 'question',
    reply: { blocks: ['Low.'] },
    profiles: [{ name: 'default', homes: {}, blocks: [] }],
    question: {},
  };
  chat.failPosts('refused');
  await Promise.all([...'abcdefgh'].map((host) => channels.deliver({ ...alert, host })));
  expect(chat.messages).toMatchObject([{ user: chat.admin, text: expect.stringContaining('could not be posted') }]);
});
