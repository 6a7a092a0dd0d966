import { PLATFORMS } from '../../commands/command.js';
import { adaptersAlone } from '../support/platforms/alone.js';
import { standIn } from '../support/platforms/index.js';
import { until } from '../support/processes.js';

const everyStandIn = () => Promise.all(PLATFORMS.map((platform) => standIn(platform)));

/** The process is never told to exit, so it ends only if nothing is left open. An unhandled rejection gives 1. */
async function expectCleanStop({ child }) {
  child.stdin.end();
  await until(() => child.exitCode !== null, 8000);
  expect(child.exitCode).toBe(0);
}

test('all three work in one process, print nothing, and stop with a post in flight', async () => {
  const chats = await everyStandIn();
  const bot = adaptersAlone(chats);
  for (const chat of chats) {
    await chat.connected();
    chat.say('disk');
    await until(() => chat.messages[1]?.image);
  }
  for (const chat of chats) {
    const before = chat.calls.length;
    chat.failPosts('hang');
    chat.say('pm gc');
    chat.expireHandles();
    await until(() => chat.calls.slice(before).some(({ path }) => /(Message|messages)$/.test(path)));
  }
  await expectCleanStop(bot);
  expect(bot.output).toBe('');
});

test('bad tokens on two platforms leave the third up', async () => {
  const [slack, discord, telegram] = await everyStandIn();
  const spoil = (chat) => ({ ...chat, options: { ...chat.options, botToken: '1:wrong-secret' } });
  const bot = adaptersAlone([spoil(slack), spoil(discord), telegram]);
  await until(() => bot.output.includes('SLACK_BOT_TOKEN') && bot.output.includes('DISCORD_BOT_TOKEN'));
  telegram.say('pm gc');
  await telegram.next('Heard.');
  await expectCleanStop(bot);
  expect(bot.output).not.toContain('secret');
});

test('stops while it is reconnecting', async () => {
  const chats = await everyStandIn();
  const bot = adaptersAlone(chats);
  for (const chat of chats) await chat.connected();
  for (const chat of chats) chat.outage(true);
  await until(() => ['Slack', 'Discord', 'Telegram'].every((name) => bot.output.includes(`${name} is not answering`)));
  await expectCleanStop(bot);
  expect(bot.output).not.toContain('secret');
});

test('stops when its sockets have gone deaf', async () => {
  const chats = await Promise.all([standIn('slack'), standIn('discord')]);
  const bot = adaptersAlone(chats);
  for (const chat of chats) await chat.connected();
  for (const chat of chats) chat.socket().pause();
  await expectCleanStop(bot);
});

test('stops while Discord has yet to say hello', async () => {
  const chat = await standIn('discord');
  chat.state.silent = true;
  const bot = adaptersAlone([chat]);
  await until(() => chat.sockets.size === 1);
  await expectCleanStop(bot);
});
