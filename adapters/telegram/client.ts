import { Api, InputFile } from 'grammy';
import type { Reply } from '../../commands/reply.js';
import { CALL_DEADLINE_MS, withDeadline } from '../../core/async.js';
import { SECOND } from '../../core/units.js';
import type { AdapterOptions, Target } from '../adapter.js';
import { clip } from '../chat/fit.js';
import type { Send, Sent } from '../chat/service.js';
import { type Spelling, terminalSpelling } from '../text.js';
import { spell } from './commands.js';
import { isUnchanged, movedTo } from './errors.js';
import { render } from './render.js';

const MAX_CAPTION_CHARS = 1024;

export interface Client {
  api: Api;
  spelling: Spelling;
  to(target: Target): Send;
  removeButtons(messageId: string): Promise<unknown>;
}

export function openClient(options: AdapterOptions, stopped: AbortSignal): Client {
  const api = new Api(options.botToken, { apiRoot: options.apiUrl?.replace(/\/+$/, '') });
  api.config.use((call, method, payload) => {
    const pollMs = ((payload as { timeout?: number } | undefined)?.timeout ?? 0) * SECOND;
    // grammY's types name a polyfill's AbortSignal, and it takes Node's just as well.
    return withDeadline(stopped, (signal) => call(method, payload, signal as never), pollMs + CALL_DEADLINE_MS);
  });
  const spelling: Spelling = options.receive ? (command) => spell(command, options.commands) : terminalSpelling;
  const moved = new Map<string, string>();

  async function send(chat_id: string, message_thread_id: number | undefined, reply: Reply): Promise<Sent> {
    const sent = await api.raw.sendMessage({ chat_id, message_thread_id, ...render(reply, spelling) });
    const message_id = sent?.message_id;
    if (!(message_id > 0)) return { id: undefined };
    return {
      // Telegram numbers each chat's messages apart.
      id: `${chat_id}:${message_id}`,
      edit: (next) =>
        api.raw.editMessageText({ chat_id, message_id, ...render(next, spelling) }).catch((error) => {
          if (!isUnchanged(error)) throw error;
        }),
      remove: () => api.deleteMessage(chat_id, message_id),
      followWith: ({ pngBase64, alt }) =>
        api.sendPhoto(chat_id, new InputFile(Buffer.from(pngBase64, 'base64'), 'chart.png'), {
          message_thread_id,
          caption: clip(alt, MAX_CAPTION_CHARS),
          caption_entities: [{ type: 'code', offset: 0, length: clip(alt, MAX_CAPTION_CHARS).length }],
          disable_notification: true,
        }),
    };
  }

  function to(target: Target): Send {
    const { id, threadId } = 'channel' in target ? target.channel : { id: target.userId, threadId: undefined };
    // Topic 1 is a forum's General, which Telegram takes only as no topic at all.
    const topic = threadId && threadId !== '1' ? Number(threadId) : undefined;
    return (reply) =>
      send(moved.get(id) ?? id, topic, reply).catch((error) => {
        const newId = movedTo(error);
        if (!newId) throw error;
        moved.set(id, String(newId));
        options.log.warn(`Telegram chat ${id} is now ${newId}. Change the home channel to the new id.`);
        return send(String(newId), topic, reply);
      });
  }

  function removeButtons(messageId: string): Promise<unknown> {
    const [chat = '', id] = messageId.split(':');
    return api.editMessageReplyMarkup(chat, Number(id), { reply_markup: { inline_keyboard: [] } });
  }

  return { api, spelling, to, removeButtons };
}
