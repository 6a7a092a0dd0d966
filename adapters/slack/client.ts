import { randomUUID } from 'node:crypto';
import { type Logger, LogLevel, WebClient, type WebClientOptions } from '@slack/web-api';
import type { Reply } from '../../commands/reply.js';
import { withDeadline } from '../../core/async.js';
import type { AdapterOptions, Target } from '../adapter.js';
import { Failed, refused, unavailable } from '../chat/failure.js';
import { clip } from '../chat/fit.js';
import type { Send } from '../chat/service.js';
import { type Spelling, terminalSpelling } from '../text.js';
import { render } from './render.js';

const MAX_ALT_CHARS = 1000;

const ignore = (): void => {};

/** The SDK's log lines quote whole payloads, and every error that matters is also thrown. */
export const SILENT: Logger = {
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

export class Client {
  readonly web: WebClient;
  /** The name that the last command came under. */
  slashCommand: string;

  constructor(
    readonly options: AdapterOptions,
    private readonly stopped: AbortSignal,
  ) {
    this.web = new WebClient(options.botToken, this.webOptions());
    this.slashCommand = options.slashCommand;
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

  to(target: Target, slashCommand = this.slashCommand): Send {
    const { id, threadId: thread_ts } =
      'channel' in target ? target.channel : { id: target.userId, threadId: undefined };
    const spell = this.spelling(slashCommand);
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
  toResponseUrl(url: string, response_type: 'in_channel' | 'ephemeral', slashCommand = this.slashCommand): Send {
    return async (reply) => {
      const message = render(reply, this.spelling(slashCommand));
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
    throw new Failed(status < 500 ? expired : unavailable('Slack', `HTTP ${status}`));
  }

  private spelling(slashCommand: string): Spelling {
    return this.options.receive ? (command) => `${slashCommand} ${command}` : terminalSpelling;
  }

  /** The body is read here, so that the deadline covers it. */
  private fetch(url: string | URL, init: RequestInit): Promise<Response> {
    return withDeadline(this.stopped, async (signal) => {
      const response = await fetch(url, { ...init, signal });
      return new Response(await response.arrayBuffer(), response);
    });
  }
}
