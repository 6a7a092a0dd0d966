import { randomUUID } from 'node:crypto';
import { within } from '../../core/async.js';
import { messageOf } from '../../core/errors.js';
import { HOUR } from '../../core/units.js';
import { Expiring } from '../expiring.js';
import type { Consumer, RedisLink } from '../redis.js';
import { type Envelope, envelope, mismatch, PROTOCOL } from './protocol.js';
import type { Timing } from './timing.js';

const LETTERS_AT_ONCE = 16;
const MAX_REMEMBERED = 10_000;

/** A letter that is `expired` or `refused` was not acted on, and never will be. Of an `unknown` one, nobody can say. */
export class Unanswered extends Error {
  constructor(
    message: string,
    readonly fate: 'expired' | 'refused' | 'unknown',
  ) {
    super(message);
  }
}

/**
 * Request and response between processes, each with a BullMQ queue of its own.
 *
 * A letter comes with a ticket, a key that expires. The receiver acts only if it is the one to delete the ticket, and a
 * sender that tires of waiting deletes it too. So a letter is acted on at most once, and never late, whatever the two
 * machines' clocks say.
 */
export class Mailbox {
  private readonly awaited = new Map<string, (response: Envelope) => void>();
  /** A Redis that restarts from a snapshot may bring back a letter with its ticket. */
  private readonly taken = new Expiring<true>(HOUR, MAX_REMEMBERED);
  private readonly inHand = new Set<Promise<void>>();
  private consumer: Consumer | undefined;

  constructor(
    private readonly redis: RedisLink,
    private readonly address: string,
    private readonly timing: Timing,
    /** What it returns or throws is the response. */
    private readonly handle: (body: unknown, from: string) => unknown,
  ) {}

  open(): void {
    // A letter leaves the queue as soon as it is handed on, so that a slow post holds up no other.
    this.consumer ??= this.redis.consume(queueOf(this.address), LETTERS_AT_ONCE, async (data) => {
      const receiving = this.receive(data).finally(() => this.inHand.delete(receiving));
      this.inHand.add(receiving);
    });
  }

  /** Letters that were taken still get their responses. */
  async close(): Promise<void> {
    const { consumer } = this;
    this.consumer = undefined;
    await consumer?.stop();
    await Promise.all(this.inHand);
  }

  /** Removes the queue of an address that will not be used again. */
  async discard(address: string): Promise<void> {
    await this.redis.obliterate(queueOf(address)).catch(() => {});
  }

  /** Gives the response, or throws Unanswered. */
  async ask(to: string, body: object): Promise<unknown> {
    if (!this.consumer)
      throw new Unanswered(
        this.redis.trouble ?? `another hermes-keeper is running as "${this.address}", or crashed moments ago`,
        'expired',
      );
    const id = randomUUID();
    const response = new Promise<Envelope>((resolve) => this.awaited.set(id, resolve));
    try {
      await this.post({ id, to, body });
      const answer = await within(this.timing.pickUpMs, response).catch(() => this.giveUp(id, to, response));
      if (answer.error !== undefined) throw new Unanswered(answer.error, 'refused');
      if (answer.protocol !== PROTOCOL) throw new Unanswered(mismatch(answer.protocol), 'unknown');
      return answer.body;
    } finally {
      this.awaited.delete(id);
    }
  }

  private async post(letter: Pick<Envelope, 'id' | 'to' | 'body'>): Promise<void> {
    let ticketed = false;
    try {
      await this.redis.client.set(this.ticket(letter.id), letter.to, 'PX', 2 * this.timing.pickUpMs);
      ticketed = true;
      await this.send(letter);
    } catch (error) {
      const fate = !ticketed || (await this.takeTicket(letter.id)) ? 'expired' : 'unknown';
      throw new Unanswered(`Redis cannot be used (${this.redis.explain(error)})`, fate);
    }
  }

  private async giveUp(id: string, to: string, response: Promise<Envelope>): Promise<Envelope> {
    if (await this.takeTicket(id)) {
      await this.redis.remove(queueOf(to), id).catch(() => {});
      throw new Unanswered('it was not picked up in time', 'expired');
    }
    // It may have been taken only a moment ago.
    return within(this.timing.beatMs, response).catch(() => {
      throw new Unanswered('no answer came', 'unknown');
    });
  }

  private async receive(data: unknown): Promise<void> {
    const { data: letter } = envelope.safeParse(data);
    if (letter?.to !== this.address) return;
    if (letter.response) return this.awaited.get(letter.id)?.(letter);
    // After an outage, the connection that brought the letter may be back a moment before the one for the ticket.
    await this.redis.connected();
    if (!(await this.takeTicket(letter.id)) || this.taken.get(letter.id)) return;
    this.taken.set(letter.id, true);

    let outcome: Pick<Envelope, 'body' | 'error'>;
    try {
      if (letter.protocol !== PROTOCOL) throw new Error(mismatch(letter.protocol));
      outcome = { body: await this.handle(letter.body, letter.from) };
    } catch (error) {
      outcome = { error: messageOf(error) };
    }
    // If this fails too, the sender's own deadline covers it.
    await this.send({ id: letter.id, to: letter.from, response: true, ...outcome }).catch(() => {});
  }

  private send(letter: Omit<Envelope, 'protocol' | 'from'>): Promise<void> {
    return this.redis.add(queueOf(letter.to), letter.id, { ...letter, protocol: PROTOCOL, from: this.address });
  }

  private async takeTicket(id: string): Promise<boolean> {
    return (await this.redis.client.del(this.ticket(id)).catch(() => 0)) === 1;
  }

  private ticket(id: string): string {
    return this.redis.key(`ticket:${id}`);
  }
}

function queueOf(address: string): string {
  return `mail.${address}`;
}
