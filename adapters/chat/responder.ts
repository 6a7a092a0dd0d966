import type { Reply } from '../../commands/reply.js';
import { oneAtATime } from '../../core/async.js';
import { MINUTE } from '../../core/units.js';
import type { Delivery, Responder } from '../adapter.js';
import type { Courier } from './courier.js';
import type { Send, Sent, WayBack } from './service.js';

/** An edit makes no phone ring. After this long the asker has looked away, and gets a new message. */
const STILL_WATCHING_MS = MINUTE;

export function responderFor({ routes, whisper }: WayBack, direct: Send, courier: Courier): Responder {
  const everyRoute = [...routes, direct];
  let shown: (Sent & { at: number }) | undefined;

  async function showProgress(reply: Reply): Promise<void> {
    if (shown) {
      const { edit } = shown;
      // Progress is not worth waiting out a rate limit for. A refusal means the message or its handle is gone.
      if (!edit || (await courier.attempt(() => edit(reply), 0)).failure?.status !== 'refused') return;
    }
    const result = await courier.send(routes, reply);
    // A send that failed is not repeated: each try might leave one more message behind.
    shown = { ...(result.failure ? { id: undefined } : result.value), at: Date.now() };
  }

  async function answer(reply: Reply): Promise<Delivery> {
    const progress = shown;
    shown = undefined;
    if (!progress?.edit) return courier.deliver(everyRoute, reply);
    const { edit, remove } = progress;
    let replaced = false;
    const replace: Send = async () => {
      await edit(reply);
      replaced = true;
      return progress;
    };
    const watching = Date.now() - progress.at < STILL_WATCHING_MS;
    const delivery = await courier.deliver(watching ? [replace, ...everyRoute] : [...everyRoute, replace], reply);
    // An edit that timed out may have landed, so the old message goes only once a new one is certain.
    if (!replaced && remove && delivery.status === 'delivered') await courier.attempt(remove, 0);
    // Otherwise the progress would stand for good. An edit can be repeated without leaving a second message.
    if (!replaced && delivery.status === 'unknown') void courier.persist(() => edit(reply));
    return delivery;
  }

  // One call at a time, so that a slow progress edit cannot land on top of the receipt.
  const inTurn = oneAtATime((work: () => Promise<unknown>) => work()) as <T>(work: () => Promise<T>) => Promise<T>;

  return {
    progress: (reply) => inTurn(() => showProgress(reply)),
    reply: (reply) => inTurn(() => answer(reply)),
    whisper: (reply) =>
      inTurn(async () => {
        await courier.attempt(() => whisper(reply), 0);
      }),
  };
}
