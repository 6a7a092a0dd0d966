import { jest } from '@jest/globals';
import { loadAdapter } from '../../adapters/load.js';
import { PLATFORMS } from '../../commands/command.js';
import { code, command, line, strong } from '../../commands/reply.js';
import { onCleanup } from '../support/cleanup.js';
import { botOn, runningBotOn, words } from '../support/platforms/bot.js';
import { until } from '../support/processes.js';

const BUTTONS = [[{ label: 'Turn on', data: 'on:a', style: 'primary' }], [{ label: 'Later', data: 'later:a' }]];
const PNG = Buffer.from('89504e470d0a1a0a00ff0d0a', 'hex');
const IMAGE = { pngBase64: PNG.toString('base64'), alt: 'Free space' };

const typed = ({ input }) => input.text ?? input.argv.join(' ').replaceAll('=', ' ');
const visible = (chat) => chat.messages.filter(({ deleted }) => !deleted).map(({ text }) => text);

describe.each(PLATFORMS)('%s', (platform) => {
  describe('receiving', () => {
    test('hands over each shape of command, with its sender and place', async () => {
      const { chat, ask } = await runningBotOn(platform);
      const texts = [
        'autoprune on',
        'disk',
        'disk mute 3d',
        'sessions prune --older-than 30d --dry-run',
        'config get a.b',
      ];
      for (const text of texts) {
        const { request } = await ask(text);
        expect(typed(request)).toBe(text);
        expect(request).toMatchObject({ platform, userId: chat.admin, channel: { id: chat.channel } });
      }
    });

    test('a redelivery never looks like a new request', async () => {
      const { chat, ask, received } = await runningBotOn(platform);
      await ask('disk', { id: 'same' });
      chat.say('disk', { id: 'same' });
      chat.say('pm gc');
      await until(() => received.some(({ request }) => typed(request) === 'pm gc'));
      expect(new Set(received.map(({ request }) => request.id)).size).toBe(2);
    });

    test('a button comes back with its data, and is acknowledged unasked', async () => {
      const { chat, post, nextRequest } = await runningBotOn(platform);
      await post({ blocks: ['Prune?'], buttons: BUTTONS });
      chat.press('Later');
      const { request, responder } = await nextRequest();
      expect(request).toMatchObject({
        userId: chat.admin,
        channel: { id: chat.channel },
        input: { button: 'later:a' },
      });
      await until(() => chat.acks.length === 1);
      await responder.reply(words('Snoozed.'));
      expect(visible(chat)).toEqual(['Prune?', 'Snoozed.']);
    });

    test('takes a burst of commands, each once', async () => {
      const { chat, received } = await runningBotOn(platform);
      for (let n = 0; n < 250; n++) chat.say('disk');
      await until(() => received.length >= 250);
      expect(new Set(received.map(({ request }) => request.id)).size).toBe(received.length);
    });
  });

  describe('answering', () => {
    test('progress edits one message, and the receipt takes its place', async () => {
      const { chat, ask } = await runningBotOn(platform);
      const { responder } = await ask('pm gc');
      for (const step of ['10%', '60%', '60%']) await responder.progress(words(step));
      expect(await responder.reply({ blocks: ['Freed.'], buttons: BUTTONS })).toMatchObject({ status: 'delivered' });
      await responder.reply(words('And more.'));
      expect(visible(chat)).toEqual(['Freed.', 'And more.']);
      expect(chat.messages[0]).toMatchObject({ channel: chat.channel, private: false, buttons: [{}, {}] });
      expect(chat.messages[0].edits.slice(0, 2)).toEqual(['10%', '60%']);
    });

    test("a long job's receipt is a new message, so that the phone rings", async () => {
      const { chat, ask } = await runningBotOn(platform);
      const { responder } = await ask('pm gc');
      await responder.progress(words('10%'));
      const clock = jest.spyOn(Date, 'now').mockReturnValue(Date.now() + 120_000);
      onCleanup(() => clock.mockRestore());
      await responder.reply(words('Freed.'));
      expect(chat.messages).toMatchObject([{ deleted: true }, { text: 'Freed.', edits: [] }]);
    });

    test('progress and the receipt outlive the reply handle', async () => {
      const { chat, ask } = await runningBotOn(platform);
      const { responder } = await ask('pm gc');
      await responder.progress(words('10%'));
      chat.expireHandles();
      await responder.progress(words('60%'));
      expect(visible(chat).at(-1)).toBe('60%');
      expect(await responder.reply(words('Freed.'))).toMatchObject({ status: 'delivered' });
      expect(chat.messages.at(-1)).toMatchObject({ text: 'Freed.', channel: chat.channel });
    });

    test('a receipt that the channel will not take goes to the asker', async () => {
      const { chat, ask } = await runningBotOn(platform);
      const { responder } = await ask('pm gc');
      chat.expireHandles();
      chat.failPosts('refused');
      expect(await responder.reply(words('Freed.'))).toMatchObject({ status: 'delivered' });
      expect(chat.messages).toMatchObject([{ text: 'Freed.', user: chat.admin }]);
    });

    test.each(['stranger', 'admin'])('a whisper reaches only the %s who asked or pressed', async (who) => {
      const { chat, ask, nextRequest } = await runningBotOn(platform);
      await (await ask('disk', { user: chat[who] })).responder.whisper(words('Secret one.'));
      chat.press(BUTTONS[0][0], { user: chat[who] });
      await (await nextRequest()).responder.whisper(words('Secret two.'));
      const toThem = { private: true, user: chat[who] };
      expect(chat.messages.filter(({ text }) => text.includes('Secret'))).toMatchObject([toThem, toThem]);
      if (who === 'stranger') expect(chat.messages).toHaveLength(2);
    });

    test('a whisper that cannot be private is dropped', async () => {
      const { chat, ask } = await runningBotOn(platform);
      const { responder } = await ask('disk', { user: chat.stranger });
      chat.expireHandles();
      chat.failPosts('refused', { direct: true, times: 1 });
      await responder.whisper(words('Your id is 1.'));
      expect(chat.messages).toEqual([]);
      expect(chat.calls.filter(({ body }) => JSON.stringify(body).includes('Your id'))).toHaveLength(1);
    });

    test('an image follows the text, in a reply, a post and a direct message', async () => {
      const { chat, adapter, ask, post } = await runningBotOn(platform);
      const reply = { blocks: ['Disk.'], image: IMAGE };
      await (await ask('disk')).responder.reply(reply);
      await post(reply);
      await adapter.post({ userId: chat.admin }, reply);
      const pair = (place) => [
        { text: 'Disk.', ...place },
        { image: PNG, ...place },
      ];
      const inChannel = pair({ channel: chat.channel });
      expect(chat.messages).toMatchObject([...inChannel, ...inChannel, ...pair({ user: chat.admin })]);
    });
  });

  describe('privacy', () => {
    test('only what comes from a direct message is private, typed or pressed', async () => {
      const { chat, ask, nextRequest } = await runningBotOn(platform);
      expect((await ask('disk')).request.private).toBe(false);
      chat.press(BUTTONS[0][0]);
      expect((await nextRequest()).request.private).toBe(false);

      const { request, responder } = await ask('disk', { channel: chat.directChannel(chat.admin) });
      expect(request.private).toBe(true);
      await responder.reply({ blocks: ['A title.'], buttons: BUTTONS });
      expect(chat.messages).toMatchObject([{ private: true, user: chat.admin }]);
      chat.press('Later');
      expect((await nextRequest()).request.private).toBe(true);
    });

    test('a private answer stays private when its first route fails', async () => {
      const { chat, ask } = await runningBotOn(platform);
      const { responder } = await ask('disk', { channel: chat.directChannel(chat.admin) });
      if (platform === 'discord') chat.expireHandles();
      chat.failPosts('refused', { direct: true, times: 1 });
      expect(await responder.reply(words('A title.'))).toMatchObject({ status: 'delivered' });
      expect(chat.messages).toMatchObject([{ private: true, user: chat.admin }]);
    });
  });

  describe('taking buttons off', () => {
    const PLAN = { blocks: [line`Prune ${code('<a&b>')}?`], buttons: BUTTONS };
    const BARE = { text: 'Prune <a&b>?', buttons: [] };

    test('of the message that was pressed, and of no other, even from before a restart', async () => {
      const { chat, options, nextRequest, ask } = await runningBotOn(platform);
      const earlier = await loadAdapter(platform, options);
      for (let n = 0; n < 2; n++) await earlier.post({ channel: { id: chat.channel } }, PLAN);
      await earlier.stop();
      await (await ask('disk')).responder.removeButtons();
      chat.press('Later');
      const { responder } = await nextRequest();
      await responder.removeButtons();
      expect(chat.messages).toMatchObject([{ buttons: [{}, {}] }, BARE]);
      await expect(responder.removeButtons()).resolves.toBeUndefined();
    });

    test('of a post, of a reply that took the place of progress, and of one that went to the asker', async () => {
      const { chat, adapter, post, ask } = await runningBotOn(platform);
      const deliveries = [await post(PLAN)];
      const { responder } = await ask('pm gc');
      await responder.progress(words('10%'));
      deliveries.push(await responder.reply(PLAN));
      chat.expireHandles();
      chat.failPosts('refused');
      deliveries.push(await responder.reply(PLAN));
      for (const { messageId } of deliveries) await adapter.removeButtons({ channel: { id: chat.channel } }, messageId);
      expect(chat.messages).toMatchObject([BARE, BARE, { ...BARE, user: chat.admin }]);
    });

    test('never throws', async () => {
      const { chat, adapter, post } = await botOn(platform);
      const { messageId } = await post(PLAN);
      await expect(adapter.removeButtons({ userId: chat.admin }, 'unknown')).resolves.toBeUndefined();
      chat.outage(true);
      await expect(adapter.removeButtons({ channel: { id: chat.channel } }, messageId)).resolves.toBeUndefined();
    });
  });

  describe('a receipt with a key', () => {
    test('takes no other route after one that may have worked', async () => {
      const { chat, ask } = await runningBotOn(platform);
      const { responder } = await ask('pm gc');
      if (platform === 'discord') chat.expireHandles();
      chat.failPosts('error', { times: 1 });
      expect(await responder.reply(words('Freed.'), 'job-1')).toMatchObject({ status: 'unknown' });
      expect(chat.messages).toEqual([]);
    });

    test('is posted after an outage, and the progress message then goes', async () => {
      const { chat, adapter, ask } = await runningBotOn(platform);
      const { responder } = await ask('pm gc');
      await responder.progress(words('10%'));
      chat.outage(true);
      expect(await responder.reply(words('Freed.'), 'job-1')).toMatchObject({ status: 'unknown' });
      chat.outage(false);
      await adapter.post({ channel: { id: chat.channel } }, words('Freed.'), 'job-1');
      expect(visible(chat)).toEqual(['Freed.']);
    });
  });

  describe('posting', () => {
    test('needs no start, and is delivered with the id of the message', async () => {
      const { chat, post } = await botOn(platform);
      const table = {
        rows: [
          ['logs', '5 MiB'],
          ['db', '120 MiB'],
        ],
        right: [1],
      };
      const delivery = await post({
        blocks: [line`${strong('Low:')} ${code('/a')}`, '', 'Top:', table],
        footer: ['host a'],
      });
      expect(delivery).toEqual({ status: 'delivered', messageId: expect.stringContaining(chat.messages[0].id) });
      expect(visible(chat)).toEqual(['Low: /a\n\nTop:\nlogs    5 MiB\ndb    120 MiB\nhost a']);
    });

    test('a refusal comes with its fix', async () => {
      const { chat, post } = await botOn(platform);
      chat.failPosts('refused');
      expect(await post(words('Low.'))).toMatchObject({
        status: 'refused',
        fix: expect.stringMatching(/^(Invite|Add) the bot/),
      });
    });

    test.each(['no-id', 'error'])('%s is unknown, and is not sent twice', async (how) => {
      const { chat, post } = await botOn(platform);
      chat.failPosts(how);
      expect(await post(words('Low.'))).toMatchObject({ status: 'unknown' });
      expect(chat.calls.filter(({ path }) => !path.endsWith('getMe'))).toHaveLength(1);
    });

    test('waits out a short rate limit', async () => {
      const { chat, post } = await botOn(platform);
      chat.failPosts('rate-limited', { times: 1 });
      expect(await post(words('Low.'))).toMatchObject({ status: 'delivered' });
      expect(visible(chat)).toEqual(['Low.']);
    });

    test('a failed upload does not undo the delivery', async () => {
      const { chat, post, logged } = await botOn(platform);
      const posting = post({
        blocks: ['Low.'],
        image: {
          ...IMAGE,
          get pngBase64() {
            chat.outage(true);
            return IMAGE.pngBase64;
          },
        },
      });
      expect(await posting).toMatchObject({ status: 'delivered' });
      expect(logged.join()).toContain('A chart was not posted');
    });

    test('cuts a long reply, counts the rest, and keeps the footer and buttons', async () => {
      const { chat, post } = await botOn(platform);
      const blocks = Array.from({ length: 900 }, (_, n) => line`${code(`/a/${n}`)} <kept> *_`);
      await post({ blocks, footer: ['Total: 900'], buttons: BUTTONS });
      const lines = chat.messages[0].text.split('\n');
      expect(lines.length).toBeGreaterThan(50);
      expect(lines.slice(-2)).toEqual([
        `… and ${902 - lines.length} more lines. A terminal shows them all.`,
        'Total: 900',
      ]);
      expect(chat.messages[0].buttons).toHaveLength(2);
    });

    test('shows hostile titles as they are', async () => {
      const { chat, post } = await botOn(platform);
      const title = '@everyone <!channel> <@1> `a` ``` *b* _c_ [d](http://e) </code> &amp; \\ /pm_gc';
      await post({ blocks: [title, [strong(title)], [code(title)], { rows: [[title]] }, [code('a\n# b')]] });
      expect(chat.messages[0].text.split('\n')).toEqual([title, title, title, title, 'a # b']);
    });

    test('send-only opens nothing, drops buttons, and spells commands for a terminal', async () => {
      const { chat, adapter, start, post } = await botOn(platform, { receive: false, appToken: undefined });
      start();
      await post({ blocks: [[command('autoprune on')]], buttons: BUTTONS });
      expect(adapter.link()).toEqual({ state: 'send-only' });
      expect(chat.messages).toMatchObject([{ text: 'hermes-keeper autoprune on', buttons: [] }]);
      expect(chat.calls).toHaveLength(1);
      expect(await adapter.check()).toMatchObject({ ok: true });
    });
  });

  describe('the link', () => {
    test('check names the bot, and changes nothing', async () => {
      const { chat, adapter } = await botOn(platform);
      expect(await adapter.check()).toMatchObject({ ok: true, name: expect.stringMatching(/keeper/i) });
      for (const { path } of chat.calls) expect(path).toMatch(/(auth.test|connections.open|@me|getMe)$/);
    });

    test('a bad token shows everywhere with its fix, and is never quoted', async () => {
      const { adapter, start, linkIs, post, logged } = await botOn(platform, { botToken: '1:wrong-secret' });
      start();
      const answers = [await linkIs('down'), await adapter.check(), await post(words('a')), await post(words('b'))];
      for (const { fix } of answers) expect(fix).toContain(`KEEPER_${platform.toUpperCase()}_BOT_TOKEN`);
      expect(JSON.stringify([answers, logged])).not.toContain('secret');
    });

    test('a token that no request can carry is never quoted', async () => {
      const { adapter, post, logged } = await botOn(platform, { botToken: '1:bad\nsecret\u2026' });
      const answers = [await adapter.check(), await post(words('a'))];
      expect(answers[0].ok).toBe(false);
      expect(JSON.stringify([answers, logged])).not.toContain('secret');
    });

    test('comes up after an outage at start, and again after a dropped connection', async () => {
      const { chat, start, linkIs, ask, post, logged } = await botOn(platform);
      chat.outage(true);
      start();
      const answers = [await linkIs('down'), await post(words('a'))];
      expect(answers).toMatchObject([{ fix: expect.stringContaining('network') }, { status: 'unknown' }]);
      chat.outage(false);
      await linkIs('up');
      await chat.connected();
      chat.drop();
      await linkIs('down');
      await linkIs('up');
      expect(typed((await ask('disk')).request)).toBe('disk');
      expect(JSON.stringify([answers, logged])).not.toContain('secret');
    });
  });
});
