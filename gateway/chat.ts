/** From what a platform received, through access and the router, and back to the asker. */
import type { Inbox, Incoming, Log, Responder } from '../adapters/adapter.js';
import { type Asker, type Command, newRequest } from '../commands/command.js';
import { splitWords } from '../commands/input/words.js';
import { commandOf } from '../commands/registry.js';
import { failure, type Reply } from '../commands/reply.js';
import { throttle } from '../core/async.js';
import { Refusal, UsageError } from '../core/errors.js';
import { SECOND } from '../core/units.js';
import type { Progress } from '../core/work.js';
import { Access } from './access.js';
import type { Channels } from './alerts/channels.js';
import { Buttons, type Press, USED } from './buttons.js';
import type { Connection } from './platforms.js';
import type { Router } from './router.js';

/** More than the queue and the slow reads can hold, so that those never crowd out `autoprune off`. */
const MAX_UNANSWERED = 64;
/** Something quick needs no progress message, and something slow shows one within a second. */
const FIRST_PROGRESS_MS = 600;
/** Inside every platform's rate for edits in a group. */
const PROGRESS_EVERY_MS = 4 * SECOND;

const NOT_CONFIRMED: Reply = { blocks: ['Cancelled. Nothing was changed.'] };
const SENT_DIRECTLY: Reply = { blocks: ['I sent you the answer in a direct message, since it shows what was said.'] };
const NOT_SENT_DIRECTLY: Reply = {
  blocks: [
    'The answer shows what was said, and I could not send you a direct message. Open a chat with me, and ask there.',
  ],
  outcome: 'failed',
};

export class Chat {
  private readonly buttons = new Buttons();
  private readonly unanswered = new Set<Promise<void>>();

  constructor(
    private readonly router: Router,
    private readonly channels: Channels,
    private readonly log: Log,
  ) {}

  inboxFor(connection: Connection): Inbox {
    const access = new Access(connection.settings);
    return {
      admits: (userId) => access.knows(userId),
      receive: (incoming, responder) => {
        const admission = access.admit(incoming, this.unanswered.size >= MAX_UNANSWERED);
        if (!admission.admitted) {
          if (admission.refusal) void responder.whisper(admission.refusal);
          return;
        }
        const answering = this.answer(incoming, responder, access, connection).finally(() =>
          this.unanswered.delete(answering),
        );
        this.unanswered.add(answering);
      },
    };
  }

  /** Resolves when every command received so far has had its reply. */
  async drain(): Promise<void> {
    await Promise.all(this.unanswered);
  }

  private async answer(
    incoming: Incoming,
    responder: Responder,
    access: Access,
    { adapter }: Connection,
  ): Promise<void> {
    let press: Press;
    let command: Command;
    try {
      press = this.read(incoming, access, responder);
      const invocation = commandOf(press.request);
      access.permit(incoming, invocation);
      command = invocation.command;
    } catch (error) {
      // A private word may not reach its reader on Telegram, and a typo is no secret.
      await (error instanceof UsageError ? responder.reply(failure(error)) : responder.whisper(failure(error)));
      return;
    }
    const { cancels, answers } = press;
    const { asker } = press.request;
    // Only an admin gets this far with a secret, and the answer then goes to them alone.
    const direct = command.secret && asker && !asker.private;
    const request = direct ? { ...press.request, asker: { ...asker, private: true } } : press.request;
    const send: Responder['reply'] = direct
      ? (reply) => adapter.post({ userId: incoming.userId }, reply)
      : responder.reply;
    press.useUp?.();
    if (answers) void responder.removeButtons();

    const settle = this.channels.holdReceipts(request.id);
    const progress = throttle(showOn(responder), PROGRESS_EVERY_MS, FIRST_PROGRESS_MS);
    const notice = (reply: Reply): void => void send(reply);
    const reply = cancels ? NOT_CONFIRMED : await this.router.run(request, { progress: progress.push, notice });
    progress.stop();
    const { receiptFrom = [] } = reply;
    const delivery = await send(this.buttons.attach(request, reply), receiptFrom.length > 0 ? request.id : undefined);
    if (direct) await responder.reply(delivery.status === 'delivered' ? SENT_DIRECTLY : NOT_SENT_DIRECTLY);
    settle(delivery.status === 'delivered' ? receiptFrom : []);

    // Only the command's name is logged. What was typed after it may be a title or a path.
    const what = `${command.name} for ${incoming.platform}:${incoming.userId}`;
    if (delivery.status !== 'delivered')
      return this.log.warn(`The reply to ${what} was not delivered: ${delivery.reason}`);
    this.log.debug(`${what}: ${reply.outcome ?? 'done'}`);
    this.buttons.whenExpired(
      request.id,
      () => void adapter.removeButtons({ channel: incoming.channel }, delivery.messageId),
    );
  }

  private read(
    { input, platform, userId, channel, ...incoming }: Incoming,
    access: Access,
    responder: Responder,
  ): Press {
    const asker: Asker = { surface: platform, userId, channel, private: incoming.private && access.isAdmin(userId) };
    if (!('button' in input))
      return { request: newRequest('text' in input ? splitWords(input.text) : input.argv, asker) };
    const press = this.buttons.read(input.button, asker);
    if (press) return press;
    void responder.removeButtons();
    throw new Refusal(USED);
  }
}

/** An update that comes while the platform still has the last one is dropped, so that none piles up before the reply. */
function showOn(responder: Responder): (progress: Progress) => Promise<void> {
  let busy = false;
  return async ({ step, done, total }) => {
    if (busy) return;
    busy = true;
    const share = done !== undefined && total ? ` (${Math.min(100, Math.floor((100 * done) / total))}%)` : '';
    await responder.progress({ blocks: [`${step}${share}…`] });
    busy = false;
  };
}
