import { slackManifest } from '../../../adapters/slack/manifest.js';
import { command } from '../../../commands/reply.js';
import { botOn, COMMANDS, runningBotOn, words } from '../../support/platforms/bot.js';
import { until } from '../../support/processes.js';

test('answers whichever slash command arrives, and spells commands with that name', async () => {
  const { chat, ask, post } = await runningBotOn('slack');
  const hint = { blocks: [[command('autoprune on')]] };
  await post(hint);
  const { request, responder } = await ask('config get <a&b>', { slashCommand: '/keeper' });
  await responder.reply(hint);
  await post(hint);
  expect(request.input).toEqual({ text: 'config get <a&b>' });
  expect(chat.messages.map(({ text }) => text)).toEqual([
    '/hermes autoprune on',
    '/keeper autoprune on',
    '/keeper autoprune on',
  ]);
  await until(() => chat.acks.length === 1);
});

test('where the bot is not a member, progress leaves enough uses of the response URL for the receipt', async () => {
  const { chat, ask } = await runningBotOn('slack');
  chat.failPosts('refused');
  const { responder } = await ask('pm gc');
  for (let step = 1; step <= 8; step++) await responder.progress(words(`Step ${step}`));
  expect(await responder.reply(words('Freed.'), 'job-1')).toMatchObject({ status: 'delivered' });
  expect(chat.messages).toMatchObject([{ text: 'Step 1' }, { text: 'Freed.', channel: chat.channel }]);
});

test('the text of a notification can mention nobody', async () => {
  const { chat, adapter } = await botOn('slack');
  await adapter.post({ channel: { id: chat.channel, threadId: '1.2' } }, words('<!channel> <@U1>'));
  expect(chat.messages[0].raw).toMatchObject({
    text: '&lt;!channel&gt; &lt;@U1&gt;',
    mrkdwn: 'false',
    thread_ts: '1.2',
  });
});

test.each(['xapp-wrong', undefined])('an app token of %s is blamed, not the bot token', async (appToken) => {
  const { adapter, start, linkIs } = await botOn('slack', { appToken });
  start();
  for (const { fix } of [await linkIs('down'), await adapter.check()]) expect(fix).toContain('KEEPER_SLACK_APP_TOKEN');
});

test('opens a new socket when Slack asks for one', async () => {
  const { chat, ask } = await runningBotOn('slack');
  const first = chat.socket();
  first.send(JSON.stringify({ type: 'disconnect', reason: 'refresh_requested' }));
  await until(() => chat.socket() !== first);
  expect((await ask('disk')).request.input).toEqual({ text: 'disk' });
});

const WARNING = JSON.stringify({ type: 'disconnect', reason: 'warning' });

test('at a refresh warning the old socket takes commands until Slack ends it, beside one new socket', async () => {
  const { chat, ask, adapter, logged } = await runningBotOn('slack');
  const old = chat.socket();
  old.send(WARNING);
  old.send(WARNING);
  await until(() => chat.socket() !== old);
  expect(old.readyState).toBe(old.OPEN);
  await ask('disk', { on: old });
  await until(() => chat.acks.length === 1);

  old.send(JSON.stringify({ type: 'disconnect', reason: 'refresh_requested' }));
  await until(() => old.readyState === old.CLOSED);
  await ask('disk');
  expect(chat.sockets.size).toBe(1);
  expect(adapter.link().state).toBe('up');
  expect(logged).toEqual(['Slack is connected.']);
});

test('a renewal that fails keeps the old socket, and the bot connects again once that is gone', async () => {
  const { chat, ask, logged } = await runningBotOn('slack');
  const old = chat.socket();
  chat.state.opensSockets = false;
  old.send(WARNING);
  await until(() => logged.some((text) => text.includes('Could not renew')));
  await ask('disk');
  chat.state.opensSockets = true;
  old.close();
  await until(() => chat.socket() !== old);
  expect((await ask('pm gc')).request.input).toEqual({ text: 'pm gc' });
});

test('the manifest declares the one command, and no scope that reads', () => {
  expect(slackManifest('/keeper', COMMANDS)).toMatchObject({
    features: {
      slash_commands: [
        { command: '/keeper', usage_hint: expect.stringContaining('autoprune | config | sessions | pm') },
      ],
    },
    oauth_config: { scopes: { bot: ['commands', 'chat:write', 'files:write'] } },
    settings: { socket_mode_enabled: true, interactivity: { is_enabled: true } },
  });
});
