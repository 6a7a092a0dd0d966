import type { CallbackQuery, MaybeInaccessibleMessage, Message } from 'grammy/types';
import type { Declaration } from '../../commands/command.js';
import { pause } from '../../core/async.js';
import { DAY, SECOND } from '../../core/units.js';
import type { Channel } from '../adapter.js';
import type { Receiver, Send } from '../chat/platform.js';
import { plainText } from '../text.js';
import type { Client } from './client.js';
import { type BotIdentity, commandText, menu } from './commands.js';

const POLL_SECONDS = 30;
const POLL_UPDATES = 100;
const MAX_POPUP_CHARS = 200;
/** A press can be answered once, and that answer is the only private way to refuse it in a group. */
const POPUP_WAIT_MS = 300;

function channelOf(message: MaybeInaccessibleMessage): Channel {
  const id = String(message.chat.id);
  return message.is_topic_message ? { id, threadId: String(message.message_thread_id) } : { id };
}

function onMessage(message: Message, bot: BotIdentity, client: Client, receiver: Receiver): void {
  // A forwarded command is someone else's words, and everyone who posts as a group or channel shares one user id.
  if (!message.text || !message.from || message.forward_origin || message.sender_chat) return;
  const text = commandText(message.text, message.chat.type === 'private', bot);
  if (text === undefined) return;
  const channel = channelOf(message);
  const userId = String(message.from.id);
  const id = `${channel.id}:${message.message_id}`;
  receiver.receive(
    {
      id,
      platform: 'telegram',
      userId,
      channel,
      private: message.chat.type === 'private',
      sentAt: message.date * SECOND,
      input: { text },
    },
    { routes: [client.to({ channel })], whisper: client.to({ userId }) },
  );
}

function onPress(press: CallbackQuery, sentAt: number | undefined, client: Client, receiver: Receiver): void {
  if (!press.message || press.data === undefined) return;
  const { chat, message_id } = press.message;
  const channel = channelOf(press.message);
  const userId = String(press.from.id);
  let answered = false;
  async function answer(text?: string): Promise<boolean> {
    if (answered) return false;
    answered = true;
    clearTimeout(timer);
    // This fails for a press that waited too long, and its sender then gets a direct message.
    return client.api.answerCallbackQuery(press.id, { text, show_alert: Boolean(text) }).catch(() => false);
  }
  const timer = setTimeout(answer, POPUP_WAIT_MS);
  const inChat: Send = (reply) => {
    void answer();
    return client.to({ channel })(reply);
  };
  receiver.receive(
    {
      id: press.id,
      platform: 'telegram',
      userId,
      channel,
      private: chat.type === 'private',
      sentAt,
      input: { button: press.data },
    },
    {
      routes: [inChat],
      removeButtons: () => client.removeButtons({ channel }, `${chat.id}:${message_id}`),
      async whisper(reply) {
        const text = plainText(reply, client.spelling);
        if (text.length > MAX_POPUP_CHARS || !(await answer(text))) await client.to({ userId })(reply);
      },
    },
  );
}

/** Long polling. grammY's own loop would delete another program's webhook, and hides its network errors. */
export function poller(client: Client, commands: Declaration[]): (receiver: Receiver) => Promise<void> {
  const { api } = client;
  let offset: number | undefined;
  // A press carries no time. One that was waiting is dated as early as it could be, and Telegram keeps them a day.
  let lastHeardAt = Date.now() - DAY;

  return async (receiver) => {
    const bot = { username: await client.whoAmI(), commands };
    let backlog = true;
    let hasMenu = false;
    while (!receiver.signal.aborted) {
      const began = Date.now();
      const timeout: number = backlog ? 0 : POLL_SECONDS;
      const updates = await api.getUpdates({
        offset,
        timeout,
        limit: POLL_UPDATES,
        allowed_updates: ['message', 'callback_query'],
      });
      receiver.up();
      // An offset is sent only until it is confirmed: after a quiet week, ids start again from a random number.
      offset = updates.map((update) => update.update_id + 1).at(-1);
      for (const { message, callback_query: press } of updates) {
        if (message) onMessage(message, bot, client, receiver);
        if (press) onPress(press, backlog ? lastHeardAt : undefined, client, receiver);
      }
      backlog &&= updates.length === POLL_UPDATES;
      if (!backlog) lastHeardAt = Date.now();

      // The menu is replaced whole, so it waits for a poll to show that no webhook owns the bot.
      if (!hasMenu) api.setMyCommands(menu(commands)).catch((error) => receiver.warn('set the command menu', error));
      hasMenu = true;
      // A proxy that answers a long poll at once must not make this a busy loop.
      if (timeout > 0 && updates.length === 0) await pause(Math.max(0, began + SECOND - Date.now()), receiver.signal);
    }
  };
}
