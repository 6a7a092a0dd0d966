import { randomUUID } from 'node:crypto';
import { type Logger, LogLevel, WebClient, type WebClientOptions } from '@slack/web-api';
import type { Reply } from '../../commands/reply.js';
import { withDeadline } from '../../core/async.js';
import type { AdapterOptions, Recipient } from '../adapter.js';
import { clip } from '../chat/fit.js';
import { ApiError, type PlatformClient, refused, type Send, spellingFor, unavailable } from '../chat/platform.js';
import { type Fetch, proxiedFetch } from '../chat/proxy.js';
import type { Spelling } from '../text.js';
import { blameAppToken, explain, requireAppToken } from './errors.js';
import { render } from './render.js';

const MAX_ALT_CHARS = 1000;

const ignore = (): void => {};

/** The SDK's log lines quote whole payloads, and every error that matters is also thrown. */
const SILENT: Logger = {
  debug: ignore,
  info: ignore,
  warn: ignore,
  error: ignore,
  setLevel: ignore,
  setName: ignore,
  getLevel: () => LogLevel.ERROR,
};

/** Nothing in a message becomes a mention, markup or a preview. */
const LITERAL = { mrkdwn: false, parse: 'none', unfurl_links: false, unfurl_media: false } as const;

export class Client implements PlatformClient {
  readonly name = 'Slack';
  readonly explain = explain;
  readonly web: WebClient;
  /** The name that the last command came under. */
  slashCommand: string;
  private readonly request: Fetch;
  private readonly spelling: Spelling;

  constructor(
    readonly options: AdapterOptions,
    private readonly stopped: AbortSignal,
  ) {
    this.request = proxiedFetch(options, stopped) ?? fetch;
    this.web = new WebClient(options.botToken, this.webOptions());
    this.slashCommand = options.slashCommand;
    this.spelling = spellingFor(options, (command) => `${this.slashCommand} ${command}`);
  }

  /** One request for each call: by default the SDK retries for half an hour, and may post each time. */
  webOptions(): WebClientOptions {
    return {
      slackApiUrl: this.options.apiUrl,
      logger: SILENT,
      retryConfig: { retries: 0 },
      rejectRateLimitedCalls: true,
      fetch: (url, init) => this.fetch(url, init as RequestInit),
    };
  }

  async identify(): Promise<{ name: string }> {
    const { user, team } = await this.web.auth.test();
    if (this.options.receive) {
      // This only hands out an address. Slack sends nothing to it unless it is opened.
      const web = new WebClient(requireAppToken(this.options.appToken), this.webOptions());
      await web.apps.connections.open().catch(blameAppToken);
    }
    return { name: `@${user} in ${team}` };
  }

  to(target: Recipient): Send {
    const { id, threadId: thread_ts } =
      'channel' in target ? target.channel : { id: target.userId, threadId: undefined };
    const spell = this.spelling;
    return async (reply) => {
      // A post to a user lands in a channel that only the answer names.
      const message = { channel: id, thread_ts, ...LITERAL, ...render(reply, spell) };
      const { ts, channel = id } = await this.web.chat.postMessage(message);
      if (!ts) return { id: undefined };
      let shown = reply;
      const edit = (next: Reply): Promise<unknown> => {
        shown = next;
        return this.web.chat.update({ channel, ts, parse: 'none', ...render(next, spell) });
      };
      return {
        id: ts,
        edit,
        removeButtons: () => edit({ ...shown, buttons: [] }),
        remove: () => this.web.chat.delete({ channel, ts }),
        followWith: ({ pngBase64, alt }) => {
          const file = {
            file: Buffer.from(pngBase64, 'base64'),
            filename: 'chart.png',
            alt_text: clip(alt, MAX_ALT_CHARS),
          };
          return this.web.filesUploadV2(
            thread_ts ? { ...file, channel_id: channel, thread_ts } : { ...file, channel_id: channel },
          );
        },
      };
    };
  }

  /** A response URL works where the bot is not a member, five times in 30 minutes, and returns no message id. */
  toResponseUrl(url: string, response_type: 'in_channel' | 'ephemeral'): Send {
    return async (reply) => {
      const message = render(reply, this.spelling);
      await this.respond(url, { response_type, replace_original: false, ...message });
      // Slack has confirmed it, so it must not be sent again. This id names nothing that can be edited.
      return { id: `response-${randomUUID()}` };
    };
  }

  async respond(url: string, message: object): Promise<void> {
    const { ok, status } = await this.fetch(url, {
      method: 'POST',
      headers: { 'content-type': 'application/json' },
      body: JSON.stringify({ ...LITERAL, ...message }),
    });
    if (ok) return;
    const expired = refused('The reply handle has expired.', 'Invite the bot to the channel.');
    throw new ApiError(status < 500 ? expired : unavailable('Slack', `HTTP ${status}`));
  }

  /** The body is read here, so that the deadline covers it. */
  private fetch(url: string | URL, init: RequestInit): Promise<Response> {
    return withDeadline(this.stopped, async (signal) => {
      const response = await this.request(url, { ...init, signal });
      return new Response(await response.arrayBuffer(), response);
    });
  }
}
