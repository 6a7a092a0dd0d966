import type { HostStatus } from '../../commands/service.js';
import type { Hosts } from '../desk/desk.js';
import type { Host } from '../host/call.js';
import type { Journal } from '../journal/journal.js';
import type { RedisLink } from '../redis/redis.js';
import { type Repeating, repeat } from '../repeat.js';
import { RemoteCalls } from './calls.js';
import { Mailbox } from './mailbox.js';
import { type Event, event, valid } from './protocol.js';
import { Roster } from './roster.js';
import type { Timing } from './timing.js';

/** What differs between the gateway and a terminal that commands the fleet. */
export interface Post {
  address: string;
  keepsRoster: boolean;
  /** After each reading of the roster. It opens the mailbox when it may. */
  onBeat(fleet: Fleet, reachable: boolean): Promise<void>;
  /** For an alert, or an answer that nobody is waiting for. What it gives is the response. */
  onUnasked(event: Event): unknown;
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
      const received = valid(event, body);
      return received.kind === 'alert' || this.calls.receive(received, from) ? post.onUnasked(received) : undefined;
    });
    this.calls = new RemoteCalls(this.mailbox, this.roster);
    this.beats = repeat(timing.beatMs, async () => {
      const reachable = await this.roster.refresh();
      this.calls.sweep(timing.silenceMs);
      await post.onBeat(this, reachable);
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
    // Closed first: a receipt that is not taken now is offered again to the next gateway.
    await this.beats.stop();
    await this.mailbox.close();
    this.calls.abandonAll();
    await this.post.onStop(this);
  }
}
