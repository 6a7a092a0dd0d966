import { until } from '../processes.js';
import { NEVER } from './server.js';

const TOKEN = '7000000001:stand-in-bot-secret';

const ok = (result) => [200, { ok: true, result }];
const no = (error_code, description, parameters) => [error_code, { ok: false, error_code, description, parameters }];
const placeOf = (id) => (Number(id) > 0 ? { user: String(id) } : { channel: String(id) });
const chatOf = (id) => ({ id: Number(id), type: Number(id) > 0 ? 'private' : 'supergroup' });

/** Undefined for a message that Telegram would refuse. Only `raw` has the bot's name after each command in a group. */
export function read(raw) {
  const bare = raw.text.replace(/<(b|code|pre)>([^<>]*)<\/\1>/g, '$2');
  const text = bare
    .replace(/(?<=\/\w+)@Keeper_Bot/g, '')
    .replaceAll('&lt;', '<')
    .replaceAll('&gt;', '>')
    .replaceAll('&amp;', '&');
  const buttons = (raw.reply_markup?.inline_keyboard.flat() ?? []).map((b) => ({
    label: b.text,
    data: b.callback_data,
  }));
  if (/[<>]|&(?!lt;|gt;|amp;)/.test(bare) || !text.trim() || text.length > 4096 || !text.isWellFormed()) return;
  return buttons.some(({ data }) => Buffer.byteLength(data) > 64) ? undefined : { text, buttons, raw };
}

export function telegram(server, chat) {
  let updates = [];
  let lastUpdate = 0;
  let poll;
  const presses = new Map();
  const messageIds = new Map();
  /** Set `conflict` to a 409's description, or `moved[old]` to a chat's new id. `foreignTopics` are another bot's. */
  const state = { menu: undefined, conflict: undefined, moved: {}, foreignTopics: [] };

  const methods = {
    getMe: () => ok({ id: 7000000001, is_bot: true, first_name: 'Keeper', username: 'Keeper_Bot' }),
    async getUpdates({ offset = 0, timeout, limit = 100 }, response) {
      if (state.conflict) return no(409, state.conflict);
      updates = updates.filter(({ update_id }) => update_id >= offset);
      if (timeout && updates.length === 0) {
        await new Promise((wake) => {
          poll = { wake, response };
          const timer = setTimeout(wake, timeout * 1000);
          response.on('close', () => clearTimeout(timer));
        });
      }
      return ok(updates.slice(0, limit));
    },
    setMyCommands({ commands }) {
      const valid = ({ command, description }) => /^[a-z0-9_]{1,32}$/.test(command) && /^.{1,256}$/.test(description);
      if (commands.length > 100 || !commands.every(valid)) return no(400, 'Bad Request: BOT_COMMAND_INVALID');
      state.menu = commands;
      return ok(true);
    },
    sendMessage(body) {
      const migrate_to_chat_id = state.moved[body.chat_id];
      if (migrate_to_chat_id) return no(400, 'Bad Request: group chat was upgraded', { migrate_to_chat_id });
      if (state.foreignTopics.includes(body.message_thread_id)) return no(400, 'Bad Request: message thread not found');
      const fault = chat.faultFor(Number(body.chat_id) > 0);
      if (fault === 'refused') return no(403, 'Forbidden: bot is not a member of the supergroup chat');
      if (fault === 'rate-limited') return no(429, 'Too Many Requests: retry after 1', { retry_after: 1 });
      if (fault) return { hang: NEVER, 'no-id': ok({ message_id: 0 }), error: no(502, 'Bad Gateway') }[fault];
      if (!read(body)) return no(400, "Bad Request: can't parse entities");
      const { id } = chat.add({
        ...read(body),
        ...placeOf(body.chat_id),
        threadId: body.message_thread_id?.toString(),
      });
      return ok({ message_id: Number(id) });
    },
    editMessageText(body) {
      const message = chat.find(body.message_id);
      if (!message) return no(400, 'Bad Request: message to edit not found');
      if (!read(body)) return no(400, "Bad Request: can't parse entities");
      if (message.raw.text === body.text && !body.reply_markup) return no(400, 'Bad Request: message is not modified');
      chat.edit(message, read(body));
      return ok({ message_id: body.message_id });
    },
    editMessageReplyMarkup({ chat_id, message_id, reply_markup }) {
      const message = chat.find(message_id);
      if (!message || (message.channel ?? message.user) !== String(chat_id))
        return no(400, 'Bad Request: message to edit not found');
      if (message.buttons.length === 0) return no(400, 'Bad Request: message is not modified');
      chat.edit(message, read({ ...message.raw, reply_markup }));
      return ok({ message_id });
    },
    deleteMessage({ message_id }) {
      chat.find(message_id).deleted = true;
      return ok(true);
    },
    sendPhoto(body) {
      const image = body[body.photo.replace('attach://', '')];
      return ok({
        message_id: Number(chat.add({ image, ...placeOf(body.chat_id), threadId: body.message_thread_id }).id),
      });
    },
    answerCallbackQuery({ callback_query_id, text }) {
      const press = presses.get(callback_query_id);
      presses.delete(callback_query_id);
      if (!press || press.expired()) return no(400, 'Bad Request: query is too old');
      if (text?.length > 200) return no(400, 'Bad Request: MESSAGE_TOO_LONG');
      press.acknowledge();
      if (text) chat.add({ text, user: press.user, popup: true });
      return ok(true);
    },
  };

  server.answer = ({ path, body }, response) => {
    const [, bot, name] = path.split('/');
    if (bot !== `bot${TOKEN}`) return no(401, 'Unauthorized');
    return methods[name]?.(body, response) ?? no(404, 'Not Found');
  };

  function push(update) {
    updates.push({ update_id: ++lastUpdate, ...update });
    poll?.wake();
  }

  /** Sends a message exactly as typed. `fields` adds to Telegram's Message. */
  function type(
    text,
    { id = Symbol(), user = '5550001', channel = '-1001234567890', sentAt = Date.now(), fields } = {},
  ) {
    if (!messageIds.has(id)) messageIds.set(id, messageIds.size + 1);
    const from = { id: Number(user), is_bot: false, first_name: 'User' };
    const date = Math.floor(sentAt / 1000);
    push({ message: { message_id: messageIds.get(id), from, chat: chatOf(channel), date, text, ...fields } });
  }

  return {
    options: { botToken: TOKEN, apiUrl: server.url },
    admin: '5550001',
    stranger: '5559999',
    channel: '-1001234567890',
    directChannel: (user) => user,
    state,
    type,
    connected: () => until(() => poll && !poll.response.closed && !poll.response.writableEnded),
    // Addressed to the bot, as Telegram's menu does in a group.
    say: (text, event) => type(`/${text || 'start'}`.replace(/^\S+/, '$&@Keeper_Bot'), event),
    press(data, event) {
      const id = String(event.id);
      presses.set(id, { ...event, expired: chat.newHandle() });
      const message = { message_id: Number(event.message?.id ?? 1), date: 1, chat: chatOf(event.channel) };
      push({ callback_query: { id, from: { id: Number(event.user) }, message, chat_instance: '1', data } });
    },
  };
}
