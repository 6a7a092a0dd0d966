import { failure } from '../../commands/failure.js';
import { messageOf, Refusal } from '../../core/errors.js';
import { DAY } from '../../core/units.js';
import { Expiring } from '../expiring.js';
import type { Answer, Call, Listener } from '../host/call.js';
import { type Mailbox, Unanswered } from './mailbox.js';
import { addressOf, type Event, mismatch, PROTOCOL } from './protocol.js';
import type { Roster } from './roster.js';

const MAX_REMEMBERED = 10_000;

interface Open {
  host: string;
  listener: Listener;
  heardAt: number;
  settle(answer: Answer): void;
}

/** The calls that this process has out with workers. */
export class RemoteCalls {
  private readonly open = new Map<string, Open>();
  /** A worker repeats an answer until it hears back. */
  private readonly answered = new Expiring<true>(DAY, MAX_REMEMBERED);

  constructor(
    private readonly mailbox: Mailbox,
    private readonly roster: Roster,
  ) {}

  async send(host: string, call: Call, listener: Listener): Promise<Answer> {
    if (!this.roster.beaconOf(host)) await this.roster.refresh();
    const beacon = this.roster.beaconOf(host);
    if (!beacon)
      return refused(host, `${host} is offline, so the command has expired. It was not run, and will not be.`);
    if (beacon.protocol !== PROTOCOL)
      return refused(host, `${host} cannot be commanded: ${mismatch(beacon.protocol)}.`);

    return new Promise((settle) => {
      // Not yet heard from: until it is picked up, the mailbox's deadline is the one that counts.
      const open = { host, listener, settle, heardAt: Number.POSITIVE_INFINITY };
      this.open.set(call.id, open);
      this.mailbox.ask(addressOf(host), call).then(
        () => {
          open.heardAt = Date.now();
        },
        (error) => {
          const expired = `The command for ${host} has expired: ${messageOf(error)}. It was not run, and will not be.`;
          if (error instanceof Unanswered && error.certain) this.end(call.id, refused(host, expired));
          else open.heardAt = Date.now();
        },
      );
    });
  }

  /** Passes a worker's event on to whoever is waiting. Says whether it is an answer that nobody here is waiting for. */
  receive(event: Exclude<Event, { kind: 'alert' }>, from: string): boolean {
    const found = this.open.get(event.callId);
    const open = found && addressOf(found.host) === from ? found : undefined;
    if (event.kind === 'progress') open?.listener.progress(event.progress);
    if (event.kind === 'notice') open?.listener.notice(event.reply);
    if (event.kind !== 'answer' || this.answered.get(`${from} ${event.callId}`)) return false;
    if (event.asker) this.answered.set(`${from} ${event.callId}`, true);
    if (open) this.end(event.callId, event.answer);
    return !open;
  }

  /** Ends the calls that their worker has not owned to for `silenceMs`: it died, restarted or was cut off. */
  sweep(silenceMs: number): void {
    for (const [id, open] of this.open) {
      if (this.roster.beaconOf(open.host)?.calls.includes(id)) open.heardAt = Date.now();
      else if (Date.now() - open.heardAt > silenceMs) this.abandon(id, open, `Contact with ${open.host} was lost.`);
    }
  }

  abandonAll(): void {
    for (const [id, open] of this.open)
      this.abandon(id, open, `No longer waiting for ${open.host}: hermes-keeper is stopping here.`);
  }

  private abandon(id: string, { host }: Open, cause: string): void {
    this.end(
      id,
      refused(host, `${cause} A job that had started may still finish there: "jobs history --host ${host}" will tell.`),
    );
  }

  private end(id: string, answer: Answer): void {
    this.open.get(id)?.settle(answer);
    this.open.delete(id);
  }
}

function refused(host: string, message: string): Answer {
  return { reply: { ...failure(new Refusal(message)), data: { host, error: message } } };
}
