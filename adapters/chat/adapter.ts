import { setMaxListeners } from 'node:events';
import { pause } from '../../core/async.js';
import { MINUTE, SECOND } from '../../core/units.js';
import type { Adapter, AdapterOptions, Inbox, Link } from '../adapter.js';
import { Failed, type Failure, networkDetail, unavailable } from './failure.js';
import { responderFor, Sender } from './responder.js';
import type { Service, Session } from './service.js';

/** At this pace a connection that keeps dropping stays far below Discord's 1,000 logins a day. */
const MAX_BACKOFF_MS = 5 * MINUTE;

/** Everything that is the same on every platform: reconnecting, the three outcomes of a post, and secrecy. */
export function chatAdapter(
  options: AdapterOptions,
  openService: (options: AdapterOptions, stopped: AbortSignal) => Service,
): Adapter {
  const { log } = options;
  const stopper = new AbortController();
  const { signal } = stopper;
  setMaxListeners(0, signal);
  const service = openService(options, signal);
  const sender = new Sender(explain, signal, log);
  let link: Link = { state: options.receive ? 'connecting' : 'send-only' };
  let listening: Promise<void> | undefined;

  function explain(error: unknown): Failure {
    const known = error instanceof Failed ? error.failure : service.explain(error);
    const failure = known ?? unavailable(service.name, networkDetail(error));
    // A proxy's error page may quote the request.
    const tokens = [options.botToken, options.appToken].filter((token): token is string => Boolean(token));
    return { ...failure, reason: tokens.reduce((text, token) => text.replaceAll(token, '[token]'), failure.reason) };
  }

  function sessionFor(inbox: Inbox): Session {
    const warn = (doing: string, error: unknown): void => {
      if (!signal.aborted) log.warn(`Could not ${doing}. ${explain(error).reason}`);
    };
    return {
      signal,
      warn,
      up() {
        if (link.state !== 'up') log.info(`${service.name} is connected.`);
        link = { state: 'up' };
      },
      admits: (userId) => inbox.admits(userId),
      receive(request, wayBack) {
        if (signal.aborted) return;
        inbox.receive(request, responderFor(wayBack, service.to({ userId: request.userId }), sender));
      },
    };
  }

  async function stayConnected(session: Session): Promise<void> {
    let backoffMs = SECOND;
    while (!signal.aborted) {
      const began = Date.now();
      const failure = await service.listen(session).then(() => unavailable(service.name, 'connection closed'), explain);
      if (signal.aborted) return;
      // Platforms renew a healthy connection every few hours. That is no fault, and needs no wait.
      if (Date.now() - began > MAX_BACKOFF_MS && failure.status === 'unknown' && !failure.retryAfterMs) {
        backoffMs = SECOND;
        continue;
      }
      if (link.state !== 'down' || link.reason !== failure.reason) log.warn(`${failure.reason} ${failure.fix}`);
      link = { state: 'down', reason: failure.reason, fix: failure.fix };
      await pause(Math.max(backoffMs, failure.retryAfterMs ?? 0), signal);
      backoffMs = Math.min(2 * backoffMs, MAX_BACKOFF_MS);
    }
  }

  return {
    start(inbox) {
      if (options.receive) listening ??= stayConnected(sessionFor(inbox));
    },
    link: () => link,
    // Nobody would hear a send-only bot's buttons, or else the token's other user would.
    post: (target, reply, key) =>
      sender.deliver([service.to(target)], options.receive ? reply : { ...reply, buttons: [] }, key),
    removeButtons: (target, id) => sender.removeButtons(id, async () => service.removeButtons?.(target, id)),
    async check() {
      const result = await sender.attempt(() => service.identify());
      if (result.failure) return { ok: false, reason: result.failure.reason, fix: result.failure.fix };
      return { ok: true, ...result.value };
    },
    async stop() {
      stopper.abort();
      await listening;
    },
  };
}
