import type { HostStatus } from '../../commands/service.js';
import { type Repeating, repeat } from '../../core/async.js';
import type { Hosts } from '../desk/desk.js';
import type { Host } from '../host/call.js';
import type { Journal } from '../journal.js';
import type { RedisLink } from '../redis.js';
import { RemoteCalls } from './calls.js';
import { Mailbox } from './mailbox.js';
import { type Event, event, hostAt, valid } from './protocol.js';
import { Roster } from './roster.js';
import type { Timing } from './timing.js';

/** What differs between the gateway and a terminal that commands the fleet. */
export interface Post {
  address: string;
  keepsRoster: boolean;
  /** For an alert, or an answer that nobody is waiting for. What it gives is the response. */
  onUnasked(event: Event, host: string): unknown;
  /** Closes the mailbox. */
  onStop(fleet: Fleet): Promise<unknown>;
}

/** The commanding side of the fleet: this host, if there is one, and every worker. */
export class Fleet implements Hosts {
  readonly local?: Host;
  readonly roster: Roster;
  readonly mailbox: Mailbox;
  private readonly calls: RemoteCalls;
  private readonly beats: Repeating;

  constructor(
    private readonly own: Hosts,
    redis: RedisLink,
    journal: Journal,
    timing: Timing,
    private readonly post: Post,
  ) {
    this.local = own.local;
    this.roster = new Roster(redis, journal, post.keepsRoster);
    this.mailbox = new Mailbox(redis, post.address, timing, (body, from) => {
      const host = hostAt(from);
      // The buttons under a namesake's alert would act on this host.
      if (!host || host === own.local?.name) throw new Error(`"${host ?? from}" is not a name that a worker may have`);
      const received = valid(event, body);
      const unasked = received.kind === 'alert' || this.calls.receive(received, host);
      return unasked ? post.onUnasked(received, host) : undefined;
    });
    this.calls = new RemoteCalls(this.mailbox, this.roster);
    this.beats = repeat(timing.beatMs, async () => {
      await this.roster.refresh();
      this.calls.sweep();
    });
  }

  all(): Host[] {
    const remote = this.workers().map(
      ({ name }): Host => ({ name, call: (call, listener) => this.calls.send(name, call, listener) }),
    );
    return [...this.own.all(), ...remote];
  }

  async statuses(): Promise<HostStatus[]> {
    await this.roster.refresh();
    return [...(await this.own.statuses()), ...this.workers()];
  }

  forget(name: string): Promise<void> {
    return this.roster.forget(name);
  }

  workers(): HostStatus[] {
    return this.roster.statuses().filter(({ name }) => name !== this.local?.name);
  }

  async stop(): Promise<void> {
    await Promise.all([this.beats.stop(), this.post.onStop(this)]);
    // After the mailbox has closed: a receipt that was not taken is offered again to the next gateway.
    this.calls.abandonAll();
  }
}
