import type { Delivery, Responder } from '../../adapters/adapter.js';
import type { Reply } from '../../commands/reply.js';
import { SECOND } from '../../core/units.js';
import type { Progress } from '../../core/work.js';
import type { Listener } from '../host/call.js';

/** Something quick needs no progress message, and something slow shows one within a second. */
const FIRST_PROGRESS_MS = 600;
/** Inside every platform's rate for edits in a group. */
const PROGRESS_EVERY_MS = 4 * SECOND;

export interface Relay extends Listener {
  finish(reply: Reply): Promise<Delivery>;
}

/** Passes one command's progress and replies to its asker, at a pace that the platform allows. */
export function relayTo(responder: Responder): Relay {
  let dueAt = Date.now() + FIRST_PROGRESS_MS;
  let latest: Progress | undefined;
  let timer: NodeJS.Timeout | undefined;
  let finished = false;

  const show = async (): Promise<void> => {
    if (finished || !latest) return;
    const { step, done, total } = latest;
    const share = done !== undefined && total ? ` (${Math.min(100, Math.floor((100 * done) / total))}%)` : '';
    await responder.progress({ blocks: [`${step}${share}…`] });
    dueAt = Date.now() + PROGRESS_EVERY_MS;
    timer = undefined;
  };
  return {
    progress(progress) {
      latest = progress;
      if (!finished) timer ??= setTimeout(show, Math.max(0, dueAt - Date.now()));
    },
    notice: (reply) => void responder.reply(reply),
    finish(reply) {
      finished = true;
      clearTimeout(timer);
      return responder.reply(reply);
    },
  };
}
