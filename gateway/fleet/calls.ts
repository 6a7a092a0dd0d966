import { command, type Line, line } from '../../commands/reply.js';
import { DAY } from '../../core/units.js';
import { Expiring } from '../expiring.js';
import type { Answer, Call, Listener } from '../host/call.js';
import type { Mailbox, Unanswered } from './mailbox.js';
import { addressOf, type Event } from './protocol.js';
import type { Roster } from './roster.js';

const MAX_REMEMBERED = 10_000;
const NEVER_RUNS = 'It was not run, and will not be.';

interface Open {
  host: string;
  listener: Listener;
  /** When its worker last owned to it. */
  heardAt: number;
  /** The worker's own, since it may beat more slowly than this process. */
  silenceMs: number;
  settle(answer: Answer): void;
}

/** The calls that this process has out with workers. */
export class RemoteCalls {
  private readonly open = new Map<string, Open>();
  /** A worker repeats a receipt until it hears back. */
  private readonly answered = new Expiring<true>(DAY, MAX_REMEMBERED);

  constructor(
    private readonly mailbox: Mailbox,
    private readonly roster: Roster,
  ) {}

  async send(host: string, call: Call, listener: Listener): Promise<Answer> {
    const { roster } = this;
    if (!roster.contactWith(host)) await roster.refresh();
    const contact = roster.contactWith(host);
    if (roster.trouble) return failed(host, `${host} cannot be reached: no link to Redis (${roster.trouble}).`);
    if (!contact) return failed(host, `${host} is offline, so the command has expired.`);
    if (contact.status.problem) return failed(host, `${host} cannot be commanded: ${contact.status.problem}.`);

    return new Promise((settle) => {
      // Until it is picked up, the mailbox's deadline is the one that counts.
      const open = { host, listener, settle, heardAt: Number.POSITIVE_INFINITY, silenceMs: contact.lifeMs };
      this.open.set(call.id, open);
      void this.mailbox
        .ask(addressOf(host), call)
        .catch(({ fate, message }: Unanswered) => {
          if (fate === 'refused') this.end(call.id, failed(host, `${host} refused the command: ${message}.`));
          if (fate === 'expired') this.end(call.id, failed(host, `The command for ${host} has expired: ${message}.`));
        })
        .then(() => {
          open.heardAt = Date.now();
        });
    });
  }

  /** Passes a worker's event on to whoever is waiting. Says whether it is an answer that nobody here is waiting for. */
  receive(event: Exclude<Event, { kind: 'alert' }>, host: string): boolean {
    const found = this.open.get(event.callId);
    const open = found?.host === host ? found : undefined;
    if (event.kind === 'progress') open?.listener.progress(event.progress);
    if (event.kind === 'notice') open?.listener.notice(event.reply);
    if (event.kind !== 'answer' || this.answered.get(`${host} ${event.callId}`)) return false;
    if (event.asker) this.answered.set(`${host} ${event.callId}`, true);
    if (open) this.end(event.callId, event.answer);
    return !open;
  }

  /** Ends the calls that their worker no longer owns to: it died, restarted or was cut off. */
  sweep(): void {
    for (const [id, open] of this.open) {
      const { host, heardAt, silenceMs } = open;
      const contact = this.roster.contactWith(host);
      if (contact?.calls.includes(id)) open.heardAt = contact.status.lastContact;
      else if (Date.now() - heardAt > silenceMs) this.abandon(id, host, `Contact with ${host} was lost.`);
    }
  }

  abandonAll(): void {
    for (const [id, { host }] of this.open) this.abandon(id, host, `hermes-keeper has stopped waiting for ${host}.`);
  }

  private abandon(id: string, host: string, cause: string): void {
    const next = line`A job that had started may still finish there. ${command('jobs history')} will tell.`;
    this.end(id, failed(host, cause, next));
  }

  private end(id: string, answer: Answer): void {
    this.open.get(id)?.settle(answer);
    this.open.delete(id);
  }
}

function failed(host: string, error: string, next: Line = NEVER_RUNS): Answer {
  return { reply: { blocks: [error, next], outcome: 'failed', data: { host, error } } };
}
