import { entriesOf, spell, typedInput } from '../../../adapters/discord/commands.js';
import { loadAdapter } from '../../../adapters/load.js';
import { onCleanup } from '../../support/cleanup.js';
import { botOn, COMMANDS, runningBotOn, words } from '../../support/platforms/bot.js';
import { serve } from '../../support/platforms/server.js';
import { until } from '../../support/processes.js';

const entries = entriesOf(COMMANDS);

test.each([
  ['autoprune on --profile work', '/autoprune on profile:work'],
  ['disk', '/disk'],
  ['disk mute 3d', '/disk-mute age:3d'],
  ['sessions prune --older-than 30d --dry-run', '/sessions prune older-than:30d dry-run:True'],
  ['reclaim --include logs --include=dumps', '/reclaim include:logs dumps'],
  [`reclaim --include 'a b' --include 'bob'\\''s'`, `/reclaim include:"a b" bob's`],
  ['help sessions prune', '/help command:sessions prune'],
])('spells %s as %s', (text, spelled) => expect(spell(text, entries)).toBe(spelled));

test.each([
  [{ name: 'include', value: 'logs, dumps “a b”' }, ['--include=logs', '--include=dumps', '--include=a b']],
  [{ name: 'dry-run', value: false }, []],
  [{ name: 'more', value: '—model “a b” --x' }, ['—model', 'a b', '--x']],
  [{ name: 'retired', value: '--yes' }, ['--retired=--yes']],
])('reads the field %j', (field, expected) => {
  expect(typedInput({ name: 'reclaim', options: [field] }, entries)).toEqual({ argv: ['reclaim', ...expected] });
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

test('a reconnect that Discord asks for is no fault, however often it comes', async () => {
  const { chat, logged, adapter } = await runningBotOn('discord');
  for (const resumes of [1, 2, 3]) {
    chat.socket().send(JSON.stringify({ op: 7 }));
    await until(() => chat.state.resumes === resumes);
  }
  expect([logged, adapter.link().state, chat.state.logins]).toEqual([['Discord is connected.'], 'up', 1]);
});

test('resumes on one socket without a new login when the socket drops', async () => {
  const { chat, linkIs } = await runningBotOn('discord');
  chat.drop();
  await linkIs('down');
  await linkIs('up');
  expect(chat.state).toMatchObject({ logins: 1, resumes: 1 });
  expect(chat.sockets.size).toBe(1);
});

test('goes back to the first address when the resume address fails', async () => {
  const { chat, start, linkIs, ask } = await botOn('discord');
  const resumeServer = await serve();
  resumeServer.sockets.options.verifyClient = (_, answer) => answer(false, 503);
  chat.state.resumeUrl = resumeServer.socketUrl;
  start();
  await linkIs('up');
  chat.drop();
  await until(() => chat.state.logins === 2);
  expect(resumeServer.peers).toHaveLength(1);
  expect((await ask('disk')).request.input).toEqual({ argv: ['disk'] });
});

test('resumes at the first address if it was given no other', async () => {
  const { chat, start, linkIs } = await botOn('discord');
  chat.state.resumeUrl = undefined;
  start();
  await linkIs('up');
  chat.drop();
  await until(() => chat.state.resumes === 1);
  expect(chat.state.logins).toBe(1);
});

test.each([
  ['the session is invalid', (socket) => socket.send(JSON.stringify({ op: 9, d: false }))],
  ['the session has timed out', (socket) => socket.close(4009)],
])('logs in anew when %s', async (_, cut) => {
  const { chat } = await runningBotOn('discord');
  cut(chat.socket());
  await until(() => chat.state.logins === 2);
  expect(chat.state.resumes).toBe(0);
});

test('beats with the last sequence number, and resumes when a beat gets no answer', async () => {
  const { chat, start, linkIs } = await botOn('discord');
  chat.state.heartbeatMs = 1000;
  start();
  await linkIs('up');
  await until(() => chat.state.beats.filter((sequence) => sequence === 1).length >= 2);
  chat.state.acksBeats = false;
  expect((await linkIs('down')).reason).toContain('heartbeat');
  await until(() => chat.state.resumes > 0);
  expect(chat.state.logins).toBe(1);
});

test('beats at once when asked, and survives a frame that it cannot read', async () => {
  const { chat } = await runningBotOn('discord');
  chat.socket().send(JSON.stringify({ op: 1 }));
  await until(() => chat.state.beats.length > 0, 10_000);
  chat.socket().send('<html>');
  await until(() => chat.state.resumes === 1);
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
