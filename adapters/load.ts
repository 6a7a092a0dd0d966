import { setMaxListeners } from 'node:events';
import type { Platform } from '../commands/command.js';
import { pause } from '../core/async.js';
import { codeOf } from '../core/errors.js';
import { MINUTE, SECOND } from '../core/units.js';
import type { Adapter, AdapterOptions, ConnectionState, Inbox } from './adapter.js';
import { ApiError, type ApiProblem, type PlatformClient, type Receiver, unavailable } from './chat/platform.js';
import { responderFor, Sender } from './chat/send.js';

/** Receives until the connection ends, and leaves nothing open. */
type Listen = (receiver: Receiver) => Promise<void>;

const CLIENTS: Record<Platform, (options: AdapterOptions, stopped: AbortSignal) => Promise<[PlatformClient, Listen]>> =
  {
    async slack(options, stopped) {
      const client = new (await import('./slack/client.js')).Client(options, stopped);
      // Bolt is needed only to receive.
      return [client, async (receiver) => (await import('./slack/receive.js')).listen(client, receiver)];
    },
    async discord(options, stopped) {
      const client = new (await import('./discord/client.js')).Client(options, stopped);
      return [client, (await import('./discord/receive.js')).connector(client)];
    },
    async telegram(options, stopped) {
      const client = new (await import('./telegram/client.js')).Client(options, stopped);
      return [client, (await import('./telegram/receive.js')).poller(client, options.commands)];
    },
  };

/** At this pace a connection that keeps dropping stays far below Discord's 1,000 logins a day. */
const MAX_BACKOFF_MS = 5 * MINUTE;

/** Imports this platform's SDK and no other: each one costs tens of megabytes. */
export async function loadAdapter(platform: Platform, options: AdapterOptions): Promise<Adapter> {
  const stopper = new AbortController();
  setMaxListeners(0, stopper.signal);
  const [client, listen] = await CLIENTS[platform](options, stopper.signal);
  return adapterFor(client, listen, options, stopper);
}

/** Each SDK wraps a network error in one of its own. */
function rootCause(error: unknown): unknown {
  const { cause, original, error: nested } = (error ?? {}) as Record<string, unknown>;
  const inner = original ?? nested ?? cause;
  return inner ? rootCause(inner) : error;
}

/** Names a network error by its code alone, because its message may quote a URL or header that holds the token. */
function networkDetail(error: unknown): string {
  const { name, message = '' } = (error ?? {}) as Partial<Error>;
  const [, status] = /^Proxy response \((\d+)\)/.exec(message) ?? [];
  if (status) return `the proxy answered ${status}`;
  return name === 'TimeoutError' ? 'timed out' : (codeOf(error) ?? name ?? 'connection closed');
}

/** Everything that is the same on every platform: reconnecting, the three outcomes of a post, and secrecy. */
function adapterFor(
  client: PlatformClient,
  listen: Listen,
  options: AdapterOptions,
  stopper: AbortController,
): Adapter {
  const { log } = options;
  const { signal } = stopper;
  const sender = new Sender(explain, signal, log);
  let link: ConnectionState = { state: options.receive ? 'connecting' : 'send-only' };
  let listening: Promise<void> | undefined;

  function explain(error: unknown): ApiProblem {
    const cause = rootCause(error);
    const known = cause instanceof ApiError ? cause.problem : client.explain(error);
    const problem = known ?? unavailable(client.name, networkDetail(cause));
    // A proxy's error page may quote the request.
    const tokens = [options.botToken, options.appToken].filter((token): token is string => Boolean(token));
    return { ...problem, reason: tokens.reduce((text, token) => text.replaceAll(token, '[token]'), problem.reason) };
  }

  function receiverFor(inbox: Inbox): Receiver {
    const warn = (doing: string, error: unknown): void => {
      if (!signal.aborted) log.warn(`Could not ${doing}. ${explain(error).reason}`);
    };
    return {
      signal,
      warn,
      up() {
        if (link.state !== 'up') log.info(`${client.name} is connected.`);
        link = { state: 'up' };
      },
      admits: (userId) => inbox.admits(userId),
      receive(incoming, replyRoutes) {
        if (signal.aborted) return;
        inbox.receive(incoming, responderFor(replyRoutes, client.to({ userId: incoming.userId }), sender));
      },
    };
  }

  async function stayConnected(receiver: Receiver): Promise<void> {
    let backoffMs = SECOND;
    while (!signal.aborted) {
      const began = Date.now();
      const problem = await listen(receiver).then(() => unavailable(client.name, 'connection closed'), explain);
      if (signal.aborted) return;
      // Platforms renew a healthy connection every few hours. That is no fault, and needs no wait.
      if (Date.now() - began > MAX_BACKOFF_MS && problem.status === 'unknown' && !problem.retryAfterMs) {
        backoffMs = SECOND;
        continue;
      }
      if (problem.routine) {
        await pause(SECOND, signal);
        continue;
      }
      if (link.state !== 'down' || link.reason !== problem.reason) log.warn(`${problem.reason} ${problem.fix}`);
      link = { state: 'down', reason: problem.reason, fix: problem.fix };
      await pause(Math.max(backoffMs, problem.retryAfterMs ?? 0), signal);
      backoffMs = Math.min(2 * backoffMs, MAX_BACKOFF_MS);
    }
  }

  return {
    start(inbox) {
      if (options.receive) listening ??= stayConnected(receiverFor(inbox));
    },
    link: () => link,
    // Nobody would hear a send-only bot's buttons, or else the token's other user would.
    post: (target, reply, key) =>
      sender.deliver([client.to(target)], options.receive ? reply : { ...reply, buttons: [] }, key),
    removeButtons: (target, id) => sender.removeButtons(id, async () => client.removeButtons?.(target, id)),
    async check() {
      const result = await sender.attempt(() => client.identify());
      if (result.problem) return { ok: false, reason: result.problem.reason, fix: result.problem.fix };
      return { ok: true, ...result.value };
    },
    async stop() {
      stopper.abort();
      await listening;
    },
  };
}
