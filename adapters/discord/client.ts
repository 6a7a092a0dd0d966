import { createHash, randomUUID } from 'node:crypto';
import {
  type APIMessage,
  DefaultRestOptions,
  REST,
  type RESTOptions,
  type RESTPostAPIChannelMessageJSONBody,
  type RequestData,
  type RouteLike,
  Routes,
} from 'discord.js';
import type { Reply } from '../../commands/reply.js';
import { withDeadline } from '../../core/async.js';
import { MINUTE } from '../../core/units.js';
import type { AdapterOptions, Target } from '../adapter.js';
import { clip } from '../chat/fit.js';
import type { Image, Send, Sent } from '../chat/service.js';
import { terminalSpelling } from '../text.js';
import { type Entry, entriesOf, spell } from './commands.js';
import { render } from './render.js';

const MAX_NONCE_CHARS = 25;
const MAX_ALT_CHARS = 1024;

function upload({ pngBase64, alt }: Image): RequestData {
  return {
    files: [{ name: 'chart.png', contentType: 'image/png', data: Buffer.from(pngBase64, 'base64') }],
    body: { attachments: [{ id: 0, filename: 'chart.png', description: clip(alt, MAX_ALT_CHARS) }] },
  };
}

/** The SDK's own HTTP client is the faster, but cannot upload once Bolt has made a newer undici the dispatcher. */
const makeRequest: RESTOptions['makeRequest'] = (url, init) =>
  (init.body instanceof FormData ? (fetch as RESTOptions['makeRequest']) : DefaultRestOptions.makeRequest)(url, init);

export class Client {
  readonly entries: Entry[];
  readonly token: string;
  private readonly rest: REST;
  /** Changes after each post that is known to have arrived. */
  private nonceSalt = randomUUID();

  constructor(
    private readonly options: AdapterOptions,
    private readonly stopped: AbortSignal,
  ) {
    this.entries = entriesOf(options.commands);
    this.token = options.botToken.replace(/^Bot\s+/i, '');
    this.rest = new REST({
      api: options.apiUrl?.replace(/\/+$/, '') ?? DefaultRestOptions.api,
      // The SDK's own retries could post twice, and its waits cannot be cut short.
      retries: 0,
      rejectOnRateLimit: () => true,
      // It keeps a queue for every interaction until the next sweep.
      handlerSweepInterval: 5 * MINUTE,
      // It counts answers to commands towards Discord's 50 calls a second, from which they are exempt.
      globalRequestsPerSecond: Number.POSITIVE_INFINITY,
      makeRequest,
    });
    stopped.addEventListener('abort', () => {
      this.rest.clearHashSweeper();
      this.rest.clearHandlerSweeper();
    });
  }

  call<T>(method: 'get' | 'post' | 'patch' | 'delete', route: RouteLike, data: RequestData = {}): Promise<T> {
    // One 401 makes the SDK forget its token, and every later error would then hide the cause.
    this.rest.setToken(this.token);
    return withDeadline(this.stopped, (signal) => this.rest[method](route, { ...data, signal }) as Promise<T>);
  }

  render(reply: Reply): RESTPostAPIChannelMessageJSONBody {
    return render(reply, this.options.receive ? (command) => spell(command, this.entries) : terminalSpelling);
  }

  /** What can be done with a message, given the routes of its channel or interaction. */
  sent(message: Partial<APIMessage>, create: RouteLike, routeOf: (id: string) => RouteLike, auth: boolean): Sent {
    const { id } = message;
    if (!id) return { id: undefined };
    return {
      id,
      edit: (next) => this.call('patch', routeOf(id), { body: this.render(next), auth }),
      removeButtons: () => this.call('patch', routeOf(id), { body: { components: [] }, auth }),
      remove: () => this.call('delete', routeOf(id), { auth }),
      followWith: (image) => this.call('post', create, { ...upload(image), auth }),
    };
  }

  to(target: Target): Send {
    return async (reply, key) => {
      const channel = await this.channelOf(target);
      const content = this.render(reply);
      // Sent again after an unknown outcome, the same key or text has the same nonce, and Discord drops the copy.
      const nonce = createHash('sha256')
        .update(`${channel} ${key ?? this.nonceSalt + JSON.stringify(content)}`)
        .digest('hex');
      const body = { ...content, nonce: nonce.slice(0, MAX_NONCE_CHARS), enforce_nonce: true };
      const create = Routes.channelMessages(channel);
      const message = await this.call<APIMessage>('post', create, { body });
      this.nonceSalt = randomUUID();
      return this.sent(message, create, (id) => Routes.channelMessage(channel, id), true);
    };
  }

  async removeButtons(target: Target, id: string): Promise<unknown> {
    return this.call('patch', Routes.channelMessage(await this.channelOf(target), id), { body: { components: [] } });
  }

  private async channelOf(target: Target): Promise<string> {
    // A thread is a channel of its own.
    if ('channel' in target) return target.channel.threadId ?? target.channel.id;
    const body = { recipient_id: target.userId };
    return (await this.call<{ id: string }>('post', Routes.userChannels(), { body })).id;
  }
}
