import { setTimeout as sleep } from 'node:timers/promises';
import type { Log } from '../../adapters/adapter.js';
import type { Reply } from '../../commands/reply.js';
import { oneAtATime, pause, type Repeating, repeat } from '../../core/async.js';
import { messageOf, UsageError } from '../../core/errors.js';
import { DAY, SECOND } from '../../core/units.js';
import type { Progress } from '../../core/work.js';
import type { Asker, Call, Host } from '../host/call.js';
import type { Runtime } from '../host/runtime.js';
import { statusOf } from '../host/status.js';
import type { RedisLink } from '../redis.js';
import type { Alert, Outbox, Report } from '../watch/alert.js';
import { sendAlert } from './alerts.js';
import { Claim } from './claim.js';
import { Mailbox, type Unanswered } from './mailbox.js';
import { addressOf, type Beacon, call, type Event, GATEWAY, PROTOCOL, valid } from './protocol.js';
import type { Timing } from './timing.js';

const PROGRESS_EVERY_MS = SECOND / 2;
/** How long a worker keeps offering a receipt to a gateway that is away. */
const RECEIPT_PATIENCE_MS = DAY;

/** A worker's side of the fleet: it holds its name, takes calls, and has the gateway post for it. */
export class Member implements Outbox {
  readonly name = 'chat';
  /** Resolves once the name is held, and letters can come and go. */
  readonly joined: Promise<void>;
  /** Resolves if another live process holds the name. */
  readonly rejected: Promise<UsageError>;
  private readonly mailbox: Mailbox;
  private readonly claim: Claim;
  private readonly beats: Repeating;
  private readonly calls = new Map<string, Promise<void>>();
  private readonly stopping = new AbortController();

  constructor(
    redis: RedisLink,
    private readonly host: Host,
    private readonly runtime: Pick<Runtime, 'settings' | 'journal'>,
    private readonly timing: Timing,
    private readonly log: Log,
  ) {
    const address = addressOf(host.name);
    this.mailbox = new Mailbox(redis, address, timing, (body, from) => this.accept(valid(call, body), from));
    this.claim = new Claim(redis, address, timing.silenceMs, () => this.beacon());
    let join: () => void;
    let reject: (error: UsageError) => void;
    this.joined = new Promise((resolve) => {
      join = resolve;
    });
    this.rejected = new Promise((resolve) => {
      reject = resolve;
    });
    const taken = `Another hermes-keeper already has the name "${host.name}". Give each host its own KEEPER_HOST.`;
    this.beats = repeat(timing.beatMs, async () => {
      const state = await this.claim.renew().catch(() => undefined);
      if (state === 'held') {
        this.mailbox.open();
        join();
      } else if (state) await this.mailbox.close();
      if (state === 'waiting') log.info(`Waiting for the name "${host.name}", which another process held last.`);
      if (state === 'taken') reject(new UsageError(taken));
    });
  }

  deliver(alert: Alert): Promise<Report> {
    return sendAlert(alert, this.mailbox, this.runtime.journal, this.log);
  }

  async replyLate(callId: string, asker: Asker, reply: Reply): Promise<void> {
    await this.insist(GATEWAY, { kind: 'answer', callId, answer: { reply }, asker }, RECEIPT_PATIENCE_MS);
  }

  /** Lets the calls under way send their answers, then gives the name up. */
  async stop(): Promise<void> {
    this.stopping.abort();
    await Promise.all(this.calls.values());
    await this.beats.stop();
    await Promise.all([this.claim.release(), this.mailbox.close()]);
  }

  private beacon(): Beacon {
    const { version, disk, fullInMs } = statusOf(this.runtime);
    return { protocol: PROTOCOL, version, disk, fullInMs, calls: [...this.calls.keys()] };
  }

  private async accept(accepted: Call, from: string): Promise<void> {
    // A worker that was paused or cut off may have lost its name since its last beat, and this is then another's call.
    if (await this.claim.isAnothers()) throw new Error('two workers have its name');
    if (this.stopping.signal.aborted) throw new Error('its worker is stopping');
    this.calls.set(
      accepted.id,
      this.serve(accepted, from).finally(() => this.calls.delete(accepted.id)),
    );
  }

  private async serve(accepted: Call, from: string): Promise<void> {
    const { id: callId, asker } = accepted;
    const tell = oneAtATime((event: Event) => this.mailbox.ask(from, event).catch(() => {}));
    let noticed: Promise<unknown> = Promise.resolve();
    let unsent: Progress | undefined;
    const pace = oneAtATime(async () => {
      const progress = unsent;
      unsent = undefined;
      if (progress) await Promise.all([tell({ kind: 'progress', callId, progress }), sleep(PROGRESS_EVERY_MS)]);
    });
    const answer = await this.host.call(accepted, {
      progress(update) {
        if (!unsent) void pace();
        unsent = update;
      },
      notice(reply) {
        noticed = tell({ kind: 'notice', callId, reply });
      },
    });
    unsent = undefined;
    await noticed;
    const mustArrive = from === GATEWAY && answer.changed;
    const arrived = await this.insist(
      from,
      { kind: 'answer', callId, answer, asker: mustArrive ? asker : undefined },
      mustArrive ? RECEIPT_PATIENCE_MS : this.timing.silenceMs,
    );
    // A terminal that has gone cannot remove the queue that these letters made anew.
    if (!arrived && from !== GATEWAY) await this.mailbox.discard(from);
  }

  /** Says whether it arrived. */
  private async insist(to: string, event: Event, patienceMs: number): Promise<boolean> {
    const deadline = Date.now() + patienceMs;
    const { signal } = this.stopping;
    for (;;) {
      try {
        await this.mailbox.ask(to, event);
        return true;
      } catch (error) {
        if ((error as Unanswered).fate === 'refused' || signal.aborted || Date.now() > deadline) {
          this.log.warn(`An answer did not reach ${to}: ${messageOf(error)}`);
          return false;
        }
        await pause(this.timing.beatMs, signal);
      }
    }
  }
}
