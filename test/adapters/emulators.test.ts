/** Delivery against emulators that others wrote, so that the stand-ins here are not the only witness. */
import { once } from 'node:events';
import { createRequire } from 'node:module';
import { createServer } from 'node:net';
import { WebClient } from '@slack/web-api';
import { createEmulator } from 'emulate';
import { code, line } from '../../commands/reply.js';
import { onCleanup } from '../support/cleanup.js';
import { botOn, words } from '../support/platforms/bot.js';
import { until } from '../support/processes.js';

const TelegramServer = createRequire(import.meta.url)('telegram-test-api');

const ALERT = { blocks: [line`Low on ${code('/opt/data')}.`], buttons: [[{ label: 'Later', data: 'later' }]] };

/** Neither emulator can report a port that it picked itself. */
async function freePort() {
  const probe = createServer().listen(0, '127.0.0.1');
  await once(probe, 'listening');
  const { port } = probe.address();
  await new Promise((resolve) => probe.close(resolve));
  return port;
}

describe('emulate, for Slack', () => {
  async function workspace() {
    const port = await freePort();
    const baseUrl = `http://127.0.0.1:${port}`;
    const emulator = await createEmulator({ service: 'slack', hostname: '127.0.0.1', port, baseUrl });
    onCleanup(() => emulator.close());
    const [botToken, apiUrl] = ['test_token_admin', `${baseUrl}/api/`];
    const slack = new WebClient(botToken, { slackApiUrl: apiUrl, retryConfig: { retries: 0 } });
    const { channel } = await slack.conversations.create({ name: 'ops' });
    return { slack, id: channel.id, ...(await botOn('slack', { botToken, apiUrl })) };
  }

  test('a delivered alert is in the history under its id, and its chart after it', async () => {
    const { slack, id, adapter } = await workspace();
    const delivery = await adapter.post(
      { channel: { id } },
      { ...ALERT, image: { pngBase64: 'iVBORw0KGgo=', alt: 'Chart' } },
    );
    const { messages } = await slack.conversations.history({ channel: id });
    expect(messages.find(({ ts }) => ts === delivery.messageId)).toMatchObject({
      text: 'Low on /opt/data.',
      blocks: [{ type: 'rich_text' }, { elements: [{ value: 'later' }] }],
    });
    expect(messages.flatMap(({ files }) => files ?? [])).toMatchObject([{ name: 'chart.png' }]);
  });

  test('a missing or archived channel is a refusal with its fix', async () => {
    const { slack, id, adapter } = await workspace();
    await slack.conversations.archive({ channel: id });
    const refusal = (fix) => ({ status: 'refused', fix: expect.stringContaining(fix) });
    expect(await adapter.post({ channel: { id } }, ALERT)).toMatchObject(refusal('Unarchive'));
    expect(await adapter.post({ channel: { id: 'C0MISSING' } }, ALERT)).toMatchObject(refusal('HOME_CHANNEL'));
  });
});

test('telegram-test-api carries a command, an edited answer, an alert and a press', async () => {
  const port = await freePort();
  const server = new TelegramServer({ host: '127.0.0.1', port });
  await server.start();
  onCleanup(() => server.stop());
  const botToken = '1:emulated';
  const { adapter, start, nextRequest } = await botOn('telegram', { botToken, apiUrl: `http://127.0.0.1:${port}` });
  const user = server.getClient(botToken, { userId: 5, chatId: 5 });
  const sent = () => server.storage.botMessages.map(({ message }) => message.text);
  start();

  await user.sendCommand(user.makeCommand('/pm_gc'));
  const { request, responder } = await nextRequest();
  expect(request).toMatchObject({ userId: '5', input: { text: 'pm gc' } });
  await responder.progress(words('Half way.'));
  await responder.reply(words('Freed.'));
  expect(await adapter.post({ channel: { id: '5' } }, ALERT)).toMatchObject({ status: 'delivered' });
  await until(() => sent().length === 2);
  expect(sent()).toEqual(['Freed.', 'Low on <code>/opt/data</code>.']);

  await user.sendCallback(user.makeCallbackQuery('later'));
  expect((await nextRequest()).request.input).toEqual({ button: 'later' });
});
