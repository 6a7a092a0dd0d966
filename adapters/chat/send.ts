import { LRUCache } from 'lru-cache';
import pLimit from 'p-limit';
import type { Reply } from '../../commands/reply.js';
import { pause } from '../../core/async.js';
import { MINUTE, SECOND } from '../../core/units.js';
import type { Delivery, Log, Responder } from '../adapter.js';
import type { ApiProblem, ReplyRoutes, Send, Sent } from './platform.js';

const MAX_RATE_LIMIT_WAIT_MS = 10 * SECOND;
const MIN_RATE_LIMIT_WAIT_MS = SECOND / 2;
/** An edit makes no phone ring. After this long the asker has looked away, and gets a new message. */
const STILL_WATCHING_MS = MINUTE;
const MAX_REMEMBERED = 200;

type Attempt<T> = { value: T; problem?: undefined } | { problem: ApiProblem };

const mayHaveArrived = ({ status, retryAfterMs }: ApiProblem): boolean => status === 'unknown' && !retryAfterMs;

/** Makes calls to one platform, and turns whatever they throw into a ApiProblem. */
export class Sender {
  /** Recent messages that have buttons, by id. */
  private readonly withButtons = new LRUCache<string, Sent>({ max: MAX_REMEMBERED });
  /** Progress messages whose receipt has not arrived yet, by the receipt's key. */
  private readonly staleProgress = new LRUCache<string, Sent>({ max: MAX_REMEMBERED });

  constructor(
    private readonly explain: (error: unknown) => ApiProblem,
    private readonly stopped: AbortSignal,
    private readonly log: Log,
  ) {}

  /** Only a rate limit is retried: after any other error the message may have been posted. */
  async attempt<T>(call: () => Promise<T>, patienceMs = MAX_RATE_LIMIT_WAIT_MS): Promise<Attempt<T>> {
    try {
      return { value: await call() };
    } catch (error) {
      const problem = this.explain(error);
      const waitMs = Math.max(problem.retryAfterMs ?? Number.POSITIVE_INFINITY, MIN_RATE_LIMIT_WAIT_MS);
      if (waitMs > patienceMs) {
        this.log.debug(problem.reason);
        return { problem };
      }
      await pause(waitMs, this.stopped);
      return this.attempt(call, patienceMs - waitMs);
    }
  }

  /** Sends by the first route that accepts it. If none does, a route that may have worked outranks a refusal. */
  async send(routes: Send[], reply: Reply, key?: string): Promise<Attempt<Sent>> {
    const problems: ApiProblem[] = [];
    for (const route of routes) {
      const result = await this.attempt(() => route(reply, key));
      if (!result.problem) return result;
      problems.push(result.problem);
      // A caller with a key tries again by itself, so another route could only make a second copy.
      if (key && mayHaveArrived(result.problem)) break;
    }
    return { problem: problems.find(({ status }) => status === 'unknown') ?? (problems[0] as ApiProblem) };
  }

  async deliver(routes: Send[], reply: Reply, key?: string): Promise<Delivery> {
    const result = await this.send(routes, reply, key);
    if (!result.problem) return this.finish(result.value, reply, key);
    const { status, reason, fix } = result.problem;
    return status === 'refused' ? { status, reason, fix } : { status, reason };
  }

  /** What follows a text that was accepted. The image goes after it, so that a failed upload cannot lose the words. */
  async finish(sent: Sent, { image, buttons }: Reply, key?: string): Promise<Delivery> {
    const { id, followWith } = sent;
    if (image && followWith) {
      const { problem } = await this.attempt(() => followWith(image));
      if (problem) this.log.warn(`A chart was not posted. ${problem.reason} ${problem.fix}`);
    }
    if (!id) return { status: 'unknown', reason: 'The message was accepted, but no message id came back.' };
    if (buttons?.length) this.withButtons.set(id, sent);
    if (key) {
      await this.remove(this.staleProgress.get(key));
      this.staleProgress.delete(key);
    }
    return { status: 'delivered', messageId: id };
  }

  async remove(message: Sent | undefined): Promise<void> {
    if (message?.remove) await this.attempt(message.remove, 0);
  }

  removeOnceDelivered(progress: Sent, key: string): void {
    this.staleProgress.set(key, progress);
  }

  /** A message that is remembered is changed by the route that sent it, and any other by its id alone. */
  async removeButtons(id: string, byId: () => Promise<unknown>): Promise<void> {
    const remembered = this.withButtons.get(id)?.removeButtons;
    this.withButtons.delete(id);
    if (!remembered || (await this.attempt(remembered)).problem) await this.attempt(byId);
  }
}

/** `direct` is a direct message to the asker, which is the last route for an answer. */
export function responderFor({ routes, whisper, removeButtons }: ReplyRoutes, direct: Send, sender: Sender): Responder {
  const everyRoute = [...routes, direct];
  let shown: (Sent & { at: number }) | undefined;

  async function showProgress(reply: Reply): Promise<void> {
    if (shown) {
      const { edit } = shown;
      // Progress is not worth waiting out a rate limit for. A refusal means the message or its handle is gone.
      if (!edit || (await sender.attempt(() => edit(reply), 0)).problem?.status !== 'refused') return;
    }
    const result = await sender.send(routes, reply);
    // A send that failed is not repeated: each try might leave one more message behind.
    shown = { ...(result.problem ? { id: undefined } : result.value), at: Date.now() };
  }

  async function answer(reply: Reply, key?: string): Promise<Delivery> {
    const progress = shown;
    shown = undefined;
    if (!progress?.edit) return sender.deliver(everyRoute, reply, key);
    const { edit } = progress;
    const replaced = async (): Promise<boolean> => !(await sender.attempt(() => edit(reply))).problem;

    const watching = Date.now() - progress.at < STILL_WATCHING_MS;
    if (watching && (await replaced())) return sender.finish(progress, reply);
    const delivery = await sender.deliver(everyRoute, reply, key);
    if (!watching && delivery.status === 'refused' && (await replaced())) return sender.finish(progress, reply);
    // An edit that timed out may have landed, so the old message goes only once a new one is certain.
    if (delivery.status === 'delivered') await sender.remove(progress);
    else if (key) sender.removeOnceDelivered(progress, key);
    return delivery;
  }

  // One call at a time, so that a slow progress edit cannot land on top of the receipt.
  const inTurn = pLimit(1);

  return {
    progress: (reply) => inTurn(() => showProgress(reply)),
    reply: (reply, key) => inTurn(() => answer(reply, key)),
    whisper: (reply) =>
      inTurn(async () => {
        await sender.attempt(() => whisper(reply), 0);
      }),
    async removeButtons() {
      if (removeButtons) await sender.attempt(removeButtons);
    },
  };
}
