import type { Reply } from '../../commands/reply.js';
import { pause } from '../../core/async.js';
import { MINUTE, SECOND } from '../../core/units.js';
import type { Delivery, Log } from '../adapter.js';
import type { Explain, Failure } from './failure.js';
import type { Send, Sent } from './service.js';

const MAX_RATE_LIMIT_WAIT_MS = 10 * SECOND;
const MIN_RATE_LIMIT_WAIT_MS = SECOND / 2;
const MAX_OUTAGE_WAIT_MS = 10 * MINUTE;

export type Attempt<T> = { value: T; failure?: undefined } | { failure: Failure };

/** Makes calls to one platform, and turns whatever they throw into a Failure. */
export class Courier {
  constructor(
    private readonly explain: Explain,
    private readonly stopped: AbortSignal,
    private readonly log: Log,
  ) {}

  /** Only a rate limit is retried: after any other error the message may have been posted. */
  async attempt<T>(call: () => Promise<T>, patienceMs = MAX_RATE_LIMIT_WAIT_MS): Promise<Attempt<T>> {
    try {
      return { value: await call() };
    } catch (error) {
      const failure = this.explain(error);
      const waitMs = Math.max(failure.retryAfterMs ?? Number.POSITIVE_INFINITY, MIN_RATE_LIMIT_WAIT_MS);
      if (waitMs > patienceMs) {
        this.log.debug(failure.reason);
        return { failure };
      }
      await pause(waitMs, this.stopped);
      return this.attempt(call, patienceMs - waitMs);
    }
  }

  /** For a call that is safe to repeat: tries it through an outage, at gaps that double, for about 17 minutes. */
  async persist(call: () => Promise<unknown>): Promise<void> {
    for (let waitMs = SECOND; waitMs <= MAX_OUTAGE_WAIT_MS; waitMs *= 2) {
      await pause(waitMs, this.stopped);
      if (this.stopped.aborted || (await this.attempt(call, 0)).failure?.status !== 'unknown') return;
    }
  }

  /** Sends by the first route that accepts it. If none does, a route that may have worked outranks a refusal. */
  async send(routes: Send[], reply: Reply): Promise<Attempt<Sent>> {
    const failures: Failure[] = [];
    for (const route of routes) {
      const result = await this.attempt(() => route(reply));
      if (!result.failure) return result;
      failures.push(result.failure);
    }
    return { failure: failures.find(({ status }) => status === 'unknown') ?? (failures[0] as Failure) };
  }

  /** The image goes after the text, so that a failed upload cannot lose the words. */
  async deliver(routes: Send[], reply: Reply): Promise<Delivery> {
    const result = await this.send(routes, reply);
    if (result.failure) {
      const { status, reason, fix } = result.failure;
      return status === 'refused' ? { status, reason, fix } : { status, reason };
    }
    const { id, followWith } = result.value;
    const { image } = reply;
    if (image && followWith) {
      const { failure } = await this.attempt(() => followWith(image));
      if (failure) this.log.warn(`A chart was not posted. ${failure.reason} ${failure.fix}`);
    }
    if (!id) return { status: 'unknown', reason: 'The message was accepted, but no message id came back.' };
    return { status: 'delivered', messageId: id };
  }
}
