import type { Inbox, Log, Request, Responder } from '../../adapters/adapter.js';
import { parse } from '../../commands/input/parse.js';
import { splitWords } from '../../commands/input/words.js';
import { COMMANDS } from '../../commands/registry.js';
import { failure } from '../../commands/reply.js';
import { UsageError } from '../../core/errors.js';
import type { Desk, Order, Outcome } from '../desk/desk.js';
import type { Listener } from '../host/call.js';
import type { PlatformSettings } from '../settings/platforms.js';
import { Buttons, type Press } from './buttons.js';
import { Gate } from './gate.js';
import { relayTo } from './relay.js';

/** More than the queue and the slow reads can hold, so that those never crowd out `autoprune off`. */
const MAX_UNANSWERED = 64;

/** From a platform's Request, through the gate and the desk, and back to the asker. */
export class Chat {
  private readonly buttons = new Buttons();
  private readonly unanswered = new Set<Promise<void>>();

  constructor(
    private readonly desk: Desk,
    private readonly log: Log,
  ) {}

  inboxFor(settings: PlatformSettings): Inbox {
    const gate = new Gate(settings);
    return {
      admits: (userId) => gate.knows(userId),
      receive: (request, responder) => {
        const admission = gate.admit(request, this.unanswered.size >= MAX_UNANSWERED);
        if (!admission.admitted) {
          if (admission.refusal) void responder.whisper(admission.refusal);
          return;
        }
        const answering = this.answer(request, responder, gate).finally(() => this.unanswered.delete(answering));
        this.unanswered.add(answering);
      },
    };
  }

  /** Resolves when every command received so far has had its reply. */
  async drain(): Promise<void> {
    await Promise.all(this.unanswered);
  }

  private async answer(request: Request, responder: Responder, gate: Gate): Promise<void> {
    let order: Order;
    let act: (listener: Listener) => Promise<Outcome>;
    try {
      const wish = this.read(request);
      order = 'order' in wish ? wish.order : orderOf(wish.argv, request);
      gate.permit(request, order.command, order.input);
      act = 'order' in wish ? (wish.confirm ?? dismiss) : (listener) => this.desk.run(order, listener);
    } catch (error) {
      // A private word may not reach its reader on Telegram, and a typo is no secret.
      await (error instanceof UsageError ? responder.reply(failure(error)) : responder.whisper(failure(error)));
      return;
    }

    const relay = relayTo(responder);
    const outcome = await act(relay);
    const delivery = await relay.finish(this.buttons.attach(order, outcome));
    // Only the command's name is logged. What was typed after it may be a title or a path.
    const what = `${order.command.name} for ${request.platform}:${request.userId}`;
    if (delivery.status === 'delivered') this.log.debug(`${what}: ${outcome.reply.outcome ?? 'done'}`);
    else this.log.warn(`The reply to ${what} was not delivered: ${delivery.reason}`);
  }

  private read(request: Request): Press {
    const { input } = request;
    if ('button' in input) return this.buttons.read(input.button, request);
    return { argv: 'text' in input ? splitWords(input.text) : input.argv };
  }
}

function orderOf(argv: string[], { platform, userId, channel }: Request): Order {
  return { ...parse(argv, COMMANDS, platform), argv, asker: { surface: platform, userId, channel } };
}

async function dismiss(): Promise<Outcome> {
  return { reply: { blocks: ['Cancelled. Nothing was changed.'] } };
}
