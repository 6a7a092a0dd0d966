import { createHash, randomUUID } from 'node:crypto';
import {
  type APIApplication,
  type APIMessage,
  DefaultRestOptions,
  PermissionFlagsBits as Permission,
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
import type { AdapterOptions, Recipient } from '../adapter.js';
import { clip } from '../chat/fit.js';
import {
  ApiError,
  type Image,
  type PlatformClient,
  refused,
  type Send,
  type Sent,
  spellingFor,
} from '../chat/platform.js';
import { proxiedFetch } from '../chat/proxy.js';
import { entriesOf, type MenuItem, spell } from './commands.js';
import { explain } from './errors.js';
import { render } from './render.js';

const MAX_NONCE_CHARS = 25;
const MAX_ALT_CHARS = 1024;

function upload({ pngBase64, alt }: Image): RequestData {
  return {
    files: [{ name: 'chart.png', contentType: 'image/png', data: Buffer.from(pngBase64, 'base64') }],
    body: { attachments: [{ id: 0, filename: 'chart.png', description: clip(alt, MAX_ALT_CHARS) }] },
  };
}

/** Enough to post a warning and its chart. Answers to commands need none. */
const PERMISSIONS =
  Permission.ViewChannel | Permission.SendMessages | Permission.SendMessagesInThreads | Permission.AttachFiles;

/** The SDK's own HTTP client is the faster, but cannot upload once a newer undici has made itself the dispatcher. */
const directRequest: RESTOptions['makeRequest'] = (url, init) =>
  (init.body instanceof FormData ? (fetch as RESTOptions['makeRequest']) : DefaultRestOptions.makeRequest)(url, init);

export class Client implements PlatformClient {
  readonly name = 'Discord';
  readonly explain = explain;
  readonly entries: MenuItem[];
  readonly token: string;
  private readonly rest: REST;
  /** Changes after each post that is known to have arrived. */
  private nonceSalt = randomUUID();

  constructor(
    readonly options: AdapterOptions,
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
      makeRequest: (proxiedFetch(options, stopped) as RESTOptions['makeRequest'] | undefined) ?? directRequest,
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

  async identify(): Promise<{ name: string; inviteUrl: string }> {
    const { id, name, interactions_endpoint_url } = await this.call<APIApplication>('get', Routes.currentApplication());
    if (this.options.receive && interactions_endpoint_url) {
      const fix = "Clear Interactions Endpoint URL on the application's General Information page.";
      throw new ApiError(refused("Discord sends this application's commands to a web address instead.", fix));
    }
    const query = `client_id=${id}&scope=bot+applications.commands&permissions=${PERMISSIONS}`;
    return { name, inviteUrl: `https://discord.com/oauth2/authorize?${query}` };
  }

  render(reply: Reply): RESTPostAPIChannelMessageJSONBody {
    return render(
      reply,
      spellingFor(this.options, (command) => spell(command, this.entries)),
    );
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

  to(target: Recipient): Send {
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

  async removeButtons(target: Recipient, id: string): Promise<unknown> {
    return this.call('patch', Routes.channelMessage(await this.channelOf(target), id), { body: { components: [] } });
  }

  private async channelOf(target: Recipient): Promise<string> {
    // A thread is a channel of its own.
    if ('channel' in target) return target.channel.threadId ?? target.channel.id;
    const body = { recipient_id: target.userId };
    return (await this.call<{ id: string }>('post', Routes.userChannels(), { body })).id;
  }
}
