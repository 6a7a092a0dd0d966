import { commandText } from '../../../adapters/telegram/commands.js';
import { command } from '../../../commands/reply.js';
import { botOn, COMMANDS, runningBotOn, words } from '../../support/platforms/bot.js';
import { until } from '../../support/processes.js';

test.each([
  // Message, in a private chat, in a group.
  ['/autoprune on', 'autoprune on', 'autoprune on'],
  ['/AutoPrune@keeper_BOT  ON', 'autoprune ON', 'autoprune ON'],
  ['/autoprune_on', 'autoprune on', 'autoprune on'],
  ['/sessions prune', 'sessions prune', 'sessions prune'],
  ['/Sessions_Prune\n—older-than 30d', 'sessions prune —older-than 30d', 'sessions prune —older-than 30d'],
  ['/sessions_optimize_storage', 'sessions optimize-storage', 'sessions optimize-storage'],
  ['/start payload', 'help', undefined],
  ['/start@Keeper_Bot', 'help', 'help'],
  ['/weather', 'weather', undefined],
  ['/weather@Keeper_Bot', 'weather', 'weather'],
  ['/disk@other_bot', undefined, undefined],
  ['disk', 'disk', undefined],
  ['/disk/full is the path', '/disk/full is the path', undefined],
])('reads %j', (message, inPrivate, inGroup) => {
  const bot = { username: 'Keeper_Bot', commands: COMMANDS };
  expect([true, false].map((isPrivate) => commandText(message, isPrivate, bot))).toEqual([inPrivate, inGroup]);
});

test('ignores forwarded and anonymous commands, and keeps the topic of a real one', async () => {
  const { chat, nextRequest } = await runningBotOn('telegram');
  chat.type('/pm_gc', { fields: { forward_origin: { type: 'hidden_user' } } });
  chat.type('/pm_gc', { fields: { sender_chat: { id: -1 } } });
  chat.type('/disk', { fields: { is_topic_message: true, message_thread_id: 9 } });
  const { request, responder } = await nextRequest();
  await responder.reply(words('Fine.'));
  expect(request.input).toEqual({ text: 'disk' });
  expect(chat.messages).toMatchObject([{ threadId: '9' }]);
});

test('whatever waited while the bot was down is dated in the past, however long the backlog', async () => {
  const { chat, start, received } = await botOn('telegram');
  const hourAgo = Date.now() - 3_600_000;
  chat.say('pm gc', { sentAt: hourAgo });
  for (let n = 0; n < 150; n++) chat.press({ data: 'old' });
  start();
  await chat.connected();
  chat.press({ data: 'new' });
  await until(() => received.length === 152);
  expect(received.pop().request.sentAt).toBeUndefined();
  for (const { request } of received) expect(request.sentAt).toBeLessThanOrEqual(hourAgo);
});

test('a press during a brief outage is dated from when the bot last heard Telegram', async () => {
  const began = Date.now();
  const { chat, linkIs, nextRequest } = await runningBotOn('telegram');
  chat.drop();
  await linkIs('down');
  chat.press({ data: 'a' });
  expect((await nextRequest()).request.sentAt).toBeGreaterThanOrEqual(began);
});

test('sets the menu', async () => {
  const { chat } = await runningBotOn('telegram');
  const menu = await until(() => chat.state.menu);
  expect(menu).toContainEqual({ command: 'disk', description: 'Does disk' });
});

test.each([
  ['Conflict: terminated by other getUpdates request', 'polling'],
  ["Conflict: can't use getUpdates method while webhook is active", 'webhook'],
])("on %j it leaves the other program's webhook and menu alone", async (conflict, cause) => {
  const { chat, start, linkIs, post } = await botOn('telegram');
  chat.state.conflict = conflict;
  start();
  const link = await linkIs('down');
  expect(link).toMatchObject({ reason: expect.stringContaining(cause), fix: expect.stringContaining('RECEIVE=false') });
  // Longer than the wait after any other first failure.
  await new Promise((resolve) => setTimeout(resolve, 1500));
  expect(await post(words('Low.'))).toMatchObject({ status: 'delivered' });
  expect(chat.calls.map(({ path }) => path.split('/').at(-1))).toEqual(['getMe', 'getUpdates', 'sendMessage']);
});

test('only a whole command of ours can be tapped', async () => {
  const { chat, post } = await botOn('telegram');
  await post({ blocks: [[command('pm gc'), ' ', command('pm gc --dry-run')], 'No /pm_gc for @all in a/b'] });
  expect(chat.messages[0].raw.text).toBe(
    '/pm_gc@Keeper_Bot <code>/pm_gc@Keeper_Bot --dry-run</code>\nNo <code>/pm_gc</code> for <code>@all</code> in a/b',
  );
});

test("posts to a private chat without another bot's topic, but keeps its own topics and a group's", async () => {
  const { chat, adapter } = await botOn('telegram');
  chat.state.foreignTopics = [7];
  const alert = { blocks: ['Low.'], image: { pngBase64: 'iVBORw0KGgo=', alt: 'Chart' } };
  const post = (id, threadId, reply = words('Low.')) => adapter.post({ channel: { id, threadId } }, reply);
  expect(await post(chat.admin, '7', alert)).toMatchObject({ status: 'delivered' });
  await post(chat.admin, '8');
  expect(await post(chat.channel, '7')).toMatchObject({ status: 'refused', fix: expect.stringContaining('topic') });
  expect(chat.messages.map(({ threadId }) => threadId)).toEqual([undefined, undefined, '8']);
});

test('follows a group that became a supergroup', async () => {
  const { chat, post, logged } = await botOn('telegram');
  chat.state.moved[chat.channel] = -1009;
  await post(words('One'));
  await post(words('Two'));
  expect(chat.messages).toMatchObject([{ channel: '-1009' }, { channel: '-1009' }]);
  expect(logged).toEqual([expect.stringContaining('is now -1009')]);
});

test('a suggested command names the bot in a group, and not in a private chat', async () => {
  const { chat, adapter, post } = await runningBotOn('telegram');
  const reply = { blocks: [[command('sessions prune --dry-run')], [command('disk')]] };
  await post(reply);
  await adapter.post({ userId: chat.admin }, reply);
  expect(chat.messages.map(({ raw }) => raw.text)).toEqual([
    '<code>/sessions_prune@Keeper_Bot --dry-run</code>\n/disk@Keeper_Bot',
    '<code>/sessions_prune --dry-run</code>\n/disk',
  ]);
});
