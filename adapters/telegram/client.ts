import { Api, InputFile } from 'grammy';
import type { Reply } from '../../commands/reply.js';
import { CALL_DEADLINE_MS, withDeadline } from '../../core/async.js';
import { SECOND } from '../../core/units.js';
import type { AdapterOptions, Recipient } from '../adapter.js';
import { clip } from '../chat/fit.js';
import { type PlatformClient, type Send, type Sent, spellingFor } from '../chat/platform.js';
import { type Fetch, proxiedFetch } from '../chat/proxy.js';
import type { Spelling } from '../text.js';
import { spell } from './commands.js';
import { explain, isUnchanged, isUnknownTopic, movedTo } from './errors.js';
import { render } from './render.js';

const MAX_CAPTION_CHARS = 1024;

/** grammY aborts with a polyfill's signal, which Node's fetch refuses. */
function withOwnSignal(request: Fetch): Fetch {
  return (url, init) => {
    const own = new AbortController();
    init.signal?.addEventListener('abort', () => own.abort());
    return request(url, { ...init, signal: own.signal });
  };
}

export class Client implements PlatformClient {
  readonly name = 'Telegram';
  readonly explain = explain;
  readonly api: Api;
  readonly spelling: Spelling;
  private username?: string;
  /** The new ids of groups that became supergroups. */
  private readonly moved = new Map<string, string>();

  constructor(
    private readonly options: AdapterOptions,
    stopped: AbortSignal,
  ) {
    const proxied = proxiedFetch(options, stopped);
    const apiRoot = options.apiUrl?.replace(/\/+$/, '');
    // grammY's types name its polyfills, and it takes Node's fetch and AbortSignal just as well.
    this.api = new Api(options.botToken, { apiRoot, fetch: proxied && (withOwnSignal(proxied) as never) });
    this.api.config.use((call, method, payload) => {
      const pollMs = ((payload as { timeout?: number } | undefined)?.timeout ?? 0) * SECOND;
      return withDeadline(stopped, (signal) => call(method, payload, signal as never), pollMs + CALL_DEADLINE_MS);
    });
    this.spelling = spellingFor(options, (command) => spell(command, options.commands));
  }

  async identify(): Promise<{ name: string }> {
    return { name: `@${await this.whoAmI()}` };
  }

  async whoAmI(): Promise<string> {
    this.username = (await this.api.getMe()).username;
    return this.username;
  }

  to(target: Recipient): Send {
    const { id, threadId } = 'channel' in target ? target.channel : { id: target.userId, threadId: undefined };
    // Topic 1 is a forum's General, which Telegram takes only as no topic at all.
    const topic = threadId && threadId !== '1' ? Number(threadId) : undefined;
    const isPrivateChat = Number(id) > 0;
    return (reply) =>
      this.send(this.moved.get(id) ?? id, topic, reply).catch((error) => {
        // Each bot has a private chat of its own with a user, so a topic that Hermes's bot made is not in ours.
        if (topic && isPrivateChat && isUnknownTopic(error)) return this.send(id, undefined, reply);
        const newId = movedTo(error);
        if (!newId) throw error;
        this.moved.set(id, String(newId));
        this.options.log.warn(`Telegram chat ${id} is now ${newId}. Change the home channel to the new id.`);
        return this.send(String(newId), topic, reply);
      });
  }

  removeButtons(_: Recipient, messageId: string): Promise<unknown> {
    const [chat = '', id] = messageId.split(':');
    return this.api.editMessageReplyMarkup(chat, Number(id), { reply_markup: { inline_keyboard: [] } });
  }

  private async send(chat_id: string, message_thread_id: number | undefined, reply: Reply): Promise<Sent> {
    const { api, options } = this;
    const bot = options.receive && !(Number(chat_id) > 0) ? (this.username ?? (await this.whoAmI())) : undefined;
    const spelling = spellingFor(options, (command) => spell(command, options.commands, bot));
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
}
