import { discord } from './discord.js';
import { serve } from './server.js';
import { slack } from './slack.js';
import { telegram } from './telegram.js';
import { transcript } from './transcript.js';

/**
 * A chat platform on loopback, for its real SDK. It enforces the documented limits, and closes when the test ends.
 *
 * - `env`, or `options` for `loadAdapter`, points at it. `admin`, `stranger` and `channel` are ids.
 *   `directChannel(user)` is the channel in which that user is alone with the bot.
 * - `say(text, { user, channel, sentAt, id })` sends a command. The same id twice is a redelivery.
 *   Slack gives a command no time, so it ignores `sentAt`. Discord can send only what was registered.
 * - `press(button or label, { user, id })` presses a button; a label means the newest button that has it.
 * - `messages` holds `{ text, buttons, channel or user, private, edits, image, deleted }`, where `text` is what a
 *   reader sees, `private` means one reader, and `edits` lists the earlier texts.
 *   A message whose buttons were taken off has them in `removedButtons`. `press(button)` still works, as on a stale screen.
 * - `next(pattern)` awaits the next message or edit that matches, and skips those before it.
 * - `acks` holds `{ id, ms }` for each acknowledgement. Telegram acknowledges only presses.
 * - `failPosts(how, { times, direct })` makes posts to channels (with `direct`, to users too) 'refused', 'hang',
 *   'no-id', 'error' or 'rate-limited'; `failPosts()` ends that. On Slack and Telegram, replies are posts too.
 * - `holdAnswers(text)` shows posts that hold the text, but keeps the API's answer back until what it gives is called.
 * - `expireHandles()` ends the reply handles given out so far.
 * - `outage(true)` resets every request, `drop()` cuts the connections, and `calls` lists the API calls.
 */
export async function standIn(platform, { tls } = {}) {
  const chat = transcript();
  const server = await serve(tls);
  const { options, say, press, ...own } = { slack, discord, telegram }[platform](server, chat);
  const prefix = `KEEPER_${platform.toUpperCase()}`;
  const env = { [`${prefix}_BOT_TOKEN`]: options.botToken, [`${prefix}_API_URL`]: options.apiUrl };
  if (options.appToken) env.KEEPER_SLACK_APP_TOKEN = options.appToken;
  let events = 0;

  function event(given) {
    const filled = { user: own.admin, channel: own.channel, id: `event-${++events}`, ...given };
    const began = performance.now();
    return { ...filled, acknowledge: () => chat.acks.push({ id: filled.id, ms: performance.now() - began }) };
  }

  return {
    ...own,
    platform,
    env,
    options,
    messages: chat.messages,
    acks: chat.acks,
    next: chat.next,
    failPosts: chat.failPosts,
    expireHandles: chat.expireHandles,
    holdAnswers: server.holdAnswers,
    calls: server.calls,
    peers: server.peers,
    outage: server.outage,
    drop: server.drop,
    say: (text, given) => say(text, event(given)),
    press(wanted, given) {
      const matches = (button) => (wanted.data ? button.data === wanted.data : button.label === wanted);
      const message = chat.messages.findLast(({ buttons, removedButtons = [] }) =>
        [...buttons, ...(wanted.data ? removedButtons : [])].some(matches),
      );
      const data = wanted.data ?? message?.buttons.find(matches).data;
      if (!data) throw new Error(`No message has a button "${wanted}"`);
      press(
        data,
        event({
          message,
          channel: message?.channel ?? (message?.user ? own.directChannel(message.user) : own.channel),
          ...given,
        }),
      );
    },
  };
}
