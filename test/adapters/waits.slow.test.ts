import { PLATFORMS } from '../../commands/command.js';
import { botOn, words } from '../support/platforms/bot.js';

test('a post that hangs ends as unknown on every platform, after one request', async () => {
  const bots = await Promise.all(PLATFORMS.map((platform) => botOn(platform)));
  for (const { chat } of bots) chat.failPosts('hang');
  const timedOut = { status: 'unknown', reason: expect.stringContaining('timed out') };
  expect(await Promise.all(bots.map(({ post }) => post(words('Low.'))))).toEqual([timedOut, timedOut, timedOut]);
  // Before a post to a group, Telegram is asked for the bot's name.
  expect(bots.map(({ chat }) => chat.calls.filter(({ path }) => !path.endsWith('/getMe')).length)).toEqual([1, 1, 1]);
});

test('Discord tries again when a socket never says hello', async () => {
  const { chat, start, linkIs } = await botOn('discord');
  chat.state.silent = true;
  start();
  expect((await linkIs('down')).reason).toContain('timed out');
  chat.state.silent = false;
  await linkIs('up');
  expect(chat.sockets.size).toBe(1);
});
