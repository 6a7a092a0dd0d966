import { argvOf, definitions, entriesOf, spell } from '../../../adapters/discord/commands.js';
import { loadAdapter } from '../../../adapters/load.js';
import { COMMANDS as REGISTRY } from '../../../commands/registry.js';
import { onCleanup } from '../../support/cleanup.js';
import { botOn, COMMANDS, runningBotOn, words } from '../../support/platforms/bot.js';
import { isValid } from '../../support/platforms/discord-commands.js';
import { until } from '../../support/processes.js';

const entries = entriesOf(COMMANDS);

test.each([
  ['autoprune on --profile work', '/autoprune on profile:work'],
  ['disk', '/disk'],
  ['disk mute 3d', '/disk-mute age:3d'],
  ['sessions prune --older-than 30d --dry-run', '/sessions prune older-than:30d dry-run:True'],
  ['reclaim --include logs --include=dumps', '/reclaim include:logs dumps'],
  ['help sessions prune', '/help command:sessions prune'],
])('spells %s as %s', (text, spelled) => expect(spell(text, entries)).toBe(spelled));

test.each([
  [{ name: 'include', value: 'logs, dumps “a b”' }, ['--include=logs', '--include=dumps', '--include=a b']],
  [{ name: 'dry-run', value: false }, []],
  [{ name: 'retired', value: '--yes' }, ['--retired=--yes']],
])('reads the field %j', (field, expected) => {
  expect(argvOf({ name: 'reclaim', options: [field] }, entries)).toEqual(['reclaim', ...expected]);
});

test("registers only what has changed, and leaves another program's command alone", async () => {
  const { chat, options, start, linkIs, adapter, ask, received } = await botOn('discord');
  chat.state.registered.set('theirs', { name: 'theirs', description: 'Not ours' });
  start();
  await linkIs('up');
  const names = ['theirs', 'autoprune', 'config', 'sessions', 'pm', 'disk', 'disk-mute', 'reclaim', 'help'];
  expect([...chat.state.registered.keys()]).toEqual(names);
  expect(JSON.stringify(chat.state.registered.get('pm'))).not.toContain('unused-for');
  chat.say('theirs');
  await ask('disk');
  expect(received).toMatchObject([{ request: { input: { argv: ['disk'] } }, acks: 1 }]);

  await adapter.stop();
  chat.calls.length = 0;
  chat.state.registered.get('disk').description = 'Older words';
  const restarted = await loadAdapter('discord', options);
  onCleanup(() => restarted.stop());
  restarted.start({});
  await until(() => restarted.link().state === 'up');
  expect(chat.calls.filter(({ method }) => method !== 'GET')).toMatchObject([
    { method: 'POST', body: { name: 'disk' } },
  ]);
});

test('a command in a thread names its parent channel, and the time it was sent', async () => {
  const { chat, ask } = await runningBotOn('discord');
  const sentAt = Date.now() - 600_000;
  const { request } = await ask('disk', {
    sentAt,
    channel: '77',
    channelFields: { type: 11, parent_id: chat.channel },
  });
  expect(request).toMatchObject({ sentAt, channel: { id: chat.channel, threadId: '77' } });
});

test('a post allows no mention, heading, quote or link', async () => {
  const { chat, post } = await botOn('discord');
  await post({ blocks: ['# <@1> @here', '> https://a.b [c](d)'] });
  const content = '\\# \\<@1> @\u200bhere\n\\> https\\://a.b \\[c\\](d)';
  expect(chat.messages[0].raw).toMatchObject({ content, allowed_mentions: { parse: [] } });
});

test('a chat between two people is not private', async () => {
  const { ask } = await runningBotOn('discord');
  expect((await ask('disk', { context: 2, channelFields: { type: 1 } })).request.private).toBe(false);
});

test('a key arrives once in each channel, also across a restart', async () => {
  const { chat, adapter, options } = await botOn('discord');
  const restarted = await loadAdapter('discord', options);
  onCleanup(() => restarted.stop());
  const target = { channel: { id: chat.channel } };
  const first = await adapter.post(target, words('Freed.'), 'job-1');
  expect(await restarted.post(target, words('Freed, a while ago.'), 'job-1')).toEqual(first);
  await restarted.post({ userId: chat.admin }, words('Freed.'), 'job-1');
  expect(chat.messages).toMatchObject([{ channel: chat.channel }, { user: chat.admin }]);
});

test('a post keeps its nonce until it is known to have arrived', async () => {
  const { chat, post } = await botOn('discord');
  chat.failPosts('error', { times: 1 });
  for (let n = 0; n < 3; n++) await post(words('Low.'));
  const [lost, retried, later] = chat.calls.map(({ body }) => body);
  expect(retried).toMatchObject({ nonce: lost.nonce, enforce_nonce: true });
  expect(later.nonce).not.toBe(lost.nonce);
});

test.each([
  ['the socket drops', (chat) => chat.drop()],
  ['Discord asks it to', (chat) => chat.socket().send(JSON.stringify({ op: 7 }))],
])('resumes on one socket without a new login when %s', async (_, cut) => {
  const { chat, linkIs } = await runningBotOn('discord');
  cut(chat);
  await linkIs('down');
  await linkIs('up');
  // The SDK's own reconnection, which has no back-off, would come up sooner and skip this call.
  expect(chat.calls.filter(({ path }) => path.endsWith('/gateway/bot'))).toHaveLength(2);
  expect(chat.state).toMatchObject({ logins: 1, resumes: 1 });
  expect(chat.sockets.size).toBe(1);
});

test('a token revoked on an open socket shows with its fix', async () => {
  const { chat, linkIs } = await runningBotOn('discord');
  chat.socket().close(4004);
  expect((await linkIs('down')).fix).toContain('KEEPER_DISCORD_BOT_TOKEN');
});

test('does not spend the last logins of the day', async () => {
  const { chat, start, linkIs } = await botOn('discord');
  chat.state.loginsLeft = 20;
  start();
  expect((await linkIs('down')).reason).toContain('logins');
  expect(chat.state.logins).toBe(0);
});

test('the invite link asks only to view, send, send in threads and attach', async () => {
  const { adapter } = await botOn('discord');
  const query = new URL((await adapter.check()).inviteUrl).searchParams;
  expect(query.get('scope')).toBe('bot applications.commands');
  expect(Number(query.get('permissions'))).toBe(2 ** 10 + 2 ** 11 + 2 ** 38 + 2 ** 15);
});

test("every command in the registry is within Discord's rules", () => {
  expect(definitions(entriesOf(REGISTRY)).filter((definition) => !isValid(definition))).toEqual([]);
});
