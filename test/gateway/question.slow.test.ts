import { existsSync, mkdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { keeper } from '../support/cli.js';
import { fill } from '../support/mount.js';
import { describeWith } from '../support/needs.js';
import { standIn } from '../support/platforms/index.js';
import { holdLock, until } from '../support/processes.js';
import { writeFiles } from '../support/root.js';
import { ask, checks, configOf, launch, lowRoot, serveOn, settingsFor, snoozeFile } from '../support/service.js';
import { buildStore, execute, oldAndNew, sessionIds } from '../support/store.js';
import { startOwner } from '../support/store-owner.js';

const QUIET = { KEEPER_DISK_WARNINGS: 'off' };
const SNOOZE = JSON.stringify({ snoozed_until: Date.now() / 1000 + 3600.5 });
const snoozed = (home) =>
  existsSync(snoozeFile(home)) && readFileSync(snoozeFile(home), 'utf8').includes('snoozed_until');
const questions = (chat) => chat.messages.filter(({ text }) => text.includes('Turn on auto-prune'));
const stored = (root) => sessionIds(join(root, 'state.db')).length;

describeWith(['mount'], 'the low-disk question', () => {
  let chat;
  beforeEach(async () => {
    chat = await standIn('telegram');
  });

  test.each([
    ['the disk is not low', { megabytes: 4096 }, {}],
    ['auto_prune is false', { config: 'sessions: {auto_prune: false}' }, {}],
    ['auto_prune is a quoted true', { config: 'sessions: {auto_prune: "true"}' }, {}],
    ['the config is broken', { config: 'a: [' }, {}],
    ['a snooze is active', {}, { '.auto_prune_prompt.json': SNOOZE }],
  ])('is not asked, and nothing is pruned, when %s', async (when, options, files) => {
    const root = writeFiles(lowRoot(options), files);
    await serveOn(chat, root, { ...QUIET, KEEPER_CHECK_INTERVAL: '1d' });
    // Hermes reads a quoted true as on, so there its pruner is copied ahead of.
    await ask(chat, 'jobs', when.includes('quoted') ? /No job|^\w+ rules run copy-ahead/ : 'No job');
    await checks(root, 1);
    expect(questions(chat)).toEqual([]);
    expect(stored(root)).toBe(25);
  });

  test('is not asked when auto_prune is already true: the store is pruned, once a day', async () => {
    const root = lowRoot({ config: 'sessions: {auto_prune: yes}' });
    const first = await serveOn(chat, root, QUIET);
    await until(() => first.output.includes('Scheduled rules run auto-prune --profile default: done'));
    await first.stop('SIGTERM');
    const second = await serveOn(chat, root, QUIET);
    await checks(root, 5);
    expect([chat.messages, stored(root), second.output.includes('auto-prune')]).toEqual([[], 5, false]);
  });

  test('a store whose structure has changed pauses pruning, which is posted once and shows in status', async () => {
    const root = lowRoot({ config: 'sessions: {auto_prune: true}' });
    execute(join(root, 'state.db'), 'CREATE TABLE notes (message_id REFERENCES messages (id))');
    const first = await serveOn(chat, root, QUIET);
    await chat.next('Auto-prune is paused');
    await first.stop('SIGTERM');
    await serveOn(chat, root, QUIET);
    await checks(root, 5);
    await ask(chat, 'autoprune status', /PAUSED.*notes/);
    expect([chat.messages.length, stored(root)]).toEqual([2, 25]);
  });

  test('leads with it when pruning will not fix the disk, and says when nothing is old enough', async () => {
    const root = lowRoot({ old: 0 });
    await serveOn(chat, root);
    expect((await chat.next('Nothing is old enough')).text).toMatch(/^Pruning will not fix this disk/);
    await checks(root, 8);
    expect(chat.messages).toHaveLength(1);
  });

  test('does not call pruning futile when it would end the low state', async () => {
    const root = lowRoot({ megabytes: 2052, old: 60 });
    await serveOn(chat, root);
    expect((await chat.next('Turn on auto-prune')).text).not.toContain('will not fix');
  });

  test('is asked without an estimate, and says why, if the store is damaged or stays locked', async () => {
    const root = writeFiles(lowRoot(), { 'profiles/damaged/state.db': 'rubbish'.repeat(999) });
    const locked = await startOwner(buildStore(join(root, 'profiles/locked'), { journal: 'delete' }));
    await locked.sql('BEGIN EXCLUSIVE');
    await serveOn(chat, root);
    const { text } = await chat.next('Turn on auto-prune');
    expect(text).toMatch(/damaged: There is no estimate.*damaged/);
    expect(text).toMatch(/locked: There is no estimate.*(took over 10 seconds|lock|busy)/);
  });

  test("goes once to each of Hermes's home channels, and its buttons outlive a restart", async () => {
    const root = writeFiles(lowRoot(), {
      '.env': `TELEGRAM_HOME_CHANNEL=${chat.channel}`,
      'profiles/twin/config.yaml': `platforms: {telegram: {home_channel: {chat_id: ${chat.channel}}}}`,
      [`profiles/${'long'.repeat(16)}/.env`]: 'TELEGRAM_HOME_CHANNEL=-100777',
    });
    const [twin, long] = ['twin', 'long'.repeat(16)].map((name) => join(root, 'profiles', name));
    for (const home of [twin, long]) buildStore(home, { sessions: oldAndNew(1, 1) });
    const settings = { ...settingsFor(chat, { home: false }), ...QUIET, KEEPER_HOST: 'h'.repeat(63) };
    const first = await launch('serve', root, settings);
    await until(() => [root, twin, long].every(snoozed));
    expect(
      questions(chat)
        .map(({ channel, buttons }) => [channel, buttons.length])
        .sort(),
    ).toEqual(
      [
        [chat.channel, 3],
        ['-100777', 3],
      ].sort(),
    );
    await first.stop('SIGTERM');

    await launch('serve', root, settings);
    await chat.connected();
    const [on, off] = questions(chat).find(({ channel }) => channel === '-100777').buttons;
    chat.press(off);
    await chat.next('Auto-prune is off');
    chat.press(on);
    await chat.next('already answered');
    expect([configOf(long), stored(long)]).toEqual(['sessions:\n  auto_prune: false\n', 2]);

    await ask(chat, 'autoprune off', 'Which profile?');
    chat.press('twin');
    await chat.next(/Auto-prune is off.*twin/s);
    await ask(chat, 'autoprune', /Auto-prune: off.*Profile long/s, { channel: '-100777' });
    await ask(chat, 'autoprune', /Profile default.*Profile long.*Profile twin/s);
    expect(configOf(root)).not.toContain('auto_prune');
  });

  test.each(['error', 'no-id', 'hang'])(
    'records no snooze after a post that ends in %s, and tries again',
    async (how) => {
      const root = lowRoot();
      chat.failPosts(how);
      const service = await serveOn(chat, root, QUIET);
      await until(() => service.output.includes('An alert did not reach'));
      expect(snoozed(root)).toBe(false);
      chat.failPosts();
      await until(() => snoozed(root));
    },
  );

  test('a refusal backs off, shows in status with its fix, and is told to the admin once', async () => {
    const root = lowRoot();
    chat.failPosts('refused');
    const service = await serveOn(chat, root, QUIET);
    const tries = () => service.output.split('An alert did not reach').length - 1;
    await until(() => tries() === 5);
    await checks(root, 6);
    expect([tries(), snoozed(root)]).toEqual([5, false]);
    expect(chat.messages).toMatchObject([{ user: chat.admin, text: expect.stringContaining('could not be posted') }]);
    const [problem] = (await keeper(root, ['autoprune', 'status', '--json'])).json().deliveryProblems;
    expect(problem).toMatchObject({ where: `telegram channel ${chat.channel}`, fix: expect.stringMatching(/\w/) });
  });

  test('with no home channel nothing is recorded, and status says what to set', async () => {
    const root = lowRoot();
    await launch('serve', root, settingsFor(chat, { home: false }));
    await until(async () => (await keeper(root, ['autoprune'])).stdout.includes('KEEPER_TELEGRAM_HOME_CHANNEL'));
    expect([chat.messages, snoozed(root)]).toEqual([[], false]);
  });

  test('one platform that delivers is enough, though another is down', async () => {
    const [root, other] = [lowRoot(), await standIn('slack')];
    other.outage(true);
    await serveOn(chat, root, settingsFor(other));
    await until(() => snoozed(root));
    await ask(chat, 'autoprune status', /Snooze: until.*not delivered to slack/s);
  });

  test("leaves two checks to Hermes's own gateway, and stays silent if that asks", async () => {
    const state = { 'gateway_state.json': JSON.stringify({ updated_at: new Date().toISOString() }) };
    const root = writeFiles(lowRoot(), state);
    await holdLock(join(root, 'gateway.lock'));
    const first = await serveOn(chat, root, { KEEPER_CHECK_INTERVAL: '3s' });
    writeFileSync(snoozeFile(root), SNOOZE);
    await checks(root, 3);
    expect(chat.messages).toEqual([]);
    await first.stop('SIGTERM');

    rmSync(snoozeFile(root));
    await serveOn(chat, root);
    await chat.next('Turn on auto-prune');
  });

  test('its On button shows the plan first, and the question loses its buttons once it is answered', async () => {
    const root = lowRoot();
    await serveOn(chat, root, QUIET);
    await chat.next('Turn on auto-prune');
    chat.press('On');
    await chat.next(/Turn auto-prune on\?.*remove 20 of 25.*in the trash for 30 days.*Hermes will also prune/s);
    expect(configOf(root)).not.toContain('auto_prune');
    expect(stored(root)).toBe(25);
    chat.press('Confirm');
    await chat.next('Pruned 20 conversations');
    await until(() => questions(chat)[0].buttons.length === 0);
  });

  test('several profiles get a line each, and one set of buttons that answers for them all', async () => {
    const root = lowRoot();
    const work = join(root, 'profiles/work');
    buildStore(work, { sessions: oldAndNew(2, 1) });
    await serveOn(chat, root, QUIET);
    const { text, buttons } = await chat.next('Turn on auto-prune');
    expect(text).toMatch(/default: 20 conversations.*\nwork: 2 conversations.*on --profile default,work/s);
    expect(buttons).toHaveLength(3);
    chat.press('Off');
    await chat.next(/Auto-prune is off.*Auto-prune is off/s);
    for (const home of [root, work]) expect(configOf(home)).toContain('auto_prune: false');
  });

  test('on a token shared with Hermes it only sends, with terminal commands and no buttons', async () => {
    const root = writeFiles(lowRoot(), { '.env': `TELEGRAM_BOT_TOKEN=${chat.options.botToken}` });
    await launch('serve', root, settingsFor(chat));
    const { text, buttons } = await chat.next('Turn on auto-prune');
    expect([text.includes('hermes-keeper autoprune on'), buttons]).toEqual([true, []]);
    expect(JSON.stringify(chat.calls)).not.toMatch(/getUpdates|setMyCommands/);
  });

  test('with no byte free the snooze is held in memory, and written once there is room', async () => {
    const root = lowRoot({ megabytes: 16 });
    mkdirSync(join(root, 'keeper'));
    const filler = fill(dirname(root));
    await serveOn(chat, root);
    await chat.next('Turn on auto-prune');
    await ask(chat, 'autoprune status', /Snooze: until/);
    expect(snoozed(root)).toBe(false);
    rmSync(filler);
    await until(() => snoozed(root));
    expect(questions(chat)).toHaveLength(1);
  });
});
