import { setTimeout as sleep } from 'node:timers/promises';
import type { Log } from '../../adapters/adapter.js';
import type { Reply } from '../../commands/reply.js';
import type { HostStatus } from '../../commands/service.js';
import { messageOf, UsageError } from '../../core/errors.js';
import type { Progress } from '../../core/site.js';
import { DAY, MINUTE, SECOND } from '../../core/units.js';
import { type Asker, type Call, type Host, newId } from '../host/call.js';
import { oneAtATime } from '../jobs/queue.js';
import type { RedisLink } from '../redis/redis.js';
import { type Repeating, repeat } from '../repeat.js';
import type { Alert, Outbox, Report } from '../watch/alert.js';
import { Claim } from './claim.js';
import { Mailbox } from './mailbox.js';
import { addressOf, type Beacon, call, type Event, GATEWAY, PROTOCOL, report, valid } from './protocol.js';
import { rosterKey } from './roster.js';
import type { Timing } from './timing.js';

const POST_WITHIN_MS = MINUTE;
const PROGRESS_EVERY_MS = SECOND / 2;
/** How long a worker keeps offering a receipt to a gateway that is away. */
const RECEIPT_PATIENCE_MS = DAY;

/** A worker's side of the fleet: it holds its name, takes calls, and has the gateway post for it. */
export class Member implements Outbox {
  readonly name = 'chat';
  /** Resolves once the name is held, and letters can come and go. */
  readonly joined: Promise<void>;
  /** Resolves if another live worker holds the name. */
  readonly rejected: Promise<UsageError>;
  private readonly mailbox: Mailbox;
  private readonly claim: Claim;
  private readonly beats: Repeating;
  private readonly calls = new Map<string, Promise<void>>();
  /** By subject. */
  private readonly attempts = new Map<string, string>();
  private stopping = false;

  constructor(
    private readonly redis: RedisLink,
    private readonly host: Host,
    private readonly status: () => HostStatus,
    private readonly timing: Timing,
    private readonly log: Log,
  ) {
    const address = addressOf(host.name);
    this.mailbox = new Mailbox(redis, address, timing, (body, from) => this.accept(valid(call, body), from));
    this.claim = new Claim(redis, address, timing.silenceMs);
    let join: () => void;
    let reject: (error: UsageError) => void;
    this.joined = new Promise((resolve) => {
      join = resolve;
    });
    this.rejected = new Promise((resolve) => {
      reject = resolve;
    });
    this.beats = repeat(timing.beatMs, async () => {
      const state = await this.beat().catch(() => undefined);
      if (state === 'held') join();
      if (state === 'taken')
        reject(
          new UsageError(
            `Another hermes-keeper already has the name "${host.name}". Give each host its own KEEPER_HOST.`,
          ),
        );
    });
  }

  async deliver(alert: Alert): Promise<Report> {
    const attemptId = this.attempts.get(alert.subject) ?? newId();
    this.attempts.set(alert.subject, attemptId);
    try {
      const answer = valid(report, await this.tell(GATEWAY, { kind: 'alert', attemptId, alert }, POST_WITHIN_MS));
      this.attempts.delete(alert.subject);
      return answer;
    } catch (error) {
      const problem = {
        where: 'the gateway',
        reason: `${messageOf(error)}.`,
        fix: 'Check that "hermes-keeper serve" and Redis are running.',
      };
      this.log.warn(`An alert did not reach the gateway: ${problem.reason}`);
      return { delivered: [], problems: [problem] };
    }
  }

  replyLate(callId: string, asker: Asker, reply: Reply): Promise<void> {
    return this.insist(GATEWAY, { kind: 'answer', callId, answer: { reply }, asker }, RECEIPT_PATIENCE_MS);
  }

  /** Lets the calls under way send their answers, then gives the name up. */
  async stop(): Promise<void> {
    this.stopping = true;
    await Promise.all(this.calls.values());
    await this.beats.stop();
    await Promise.all([this.claim.release(), this.mailbox.close()]);
  }

  private async beat(): Promise<string> {
    const { version, disk, fullInMs } = this.status();
    const beacon: Beacon = { protocol: PROTOCOL, version, disk, fullInMs, calls: [...this.calls.keys()] };
    const state = await this.claim.renew(beacon);
    // Only the holder of a name reads its letters, so a command can never run on a namesake.
    if (state === 'held') {
      this.mailbox.open();
      await this.redis.client.sadd(rosterKey(this.redis), this.host.name);
    } else await this.mailbox.close();
    return state;
  }

  private accept(accepted: Call, from: string): void {
    if (this.stopping) throw new Error('its worker is stopping');
    this.calls.set(
      accepted.id,
      this.serve(accepted, from).finally(() => this.calls.delete(accepted.id)),
    );
  }

  private async serve(accepted: Call, from: string): Promise<void> {
    const { id: callId, asker } = accepted;
    const inOrder = oneAtATime((event: Event) => this.tell(from, event).catch(() => {}));
    let sent: Promise<unknown> = Promise.resolve();
    let nextProgressAt = 0;
    const progress = (update: Progress): void => {
      if (Date.now() < nextProgressAt) return;
      nextProgressAt = Number.POSITIVE_INFINITY;
      void inOrder({ kind: 'progress', callId, progress: update }).then(() => {
        nextProgressAt = Date.now() + PROGRESS_EVERY_MS;
      });
    };
    const notice = (reply: Reply): void => {
      sent = inOrder({ kind: 'notice', callId, reply });
    };
    const answer = await this.host.call(accepted, { progress, notice });
    await sent;
    const mustArrive = from === GATEWAY && answer.changed;
    await this.insist(
      from,
      { kind: 'answer', callId, answer, asker: mustArrive ? asker : undefined },
      mustArrive ? RECEIPT_PATIENCE_MS : this.timing.silenceMs,
    );
  }

  private async insist(to: string, event: Event, patienceMs: number): Promise<void> {
    const deadline = Date.now() + patienceMs;
    for (;;) {
      try {
        await this.tell(to, event);
        return;
      } catch (error) {
        if (this.stopping || Date.now() > deadline)
          return this.log.warn(`An answer did not reach ${to}: ${messageOf(error)}`);
        await sleep(this.timing.beatMs);
      }
    }
  }

  private tell(to: string, event: Event, workMs?: number): Promise<unknown> {
    return this.mailbox.ask(to, event, workMs);
  }
}
