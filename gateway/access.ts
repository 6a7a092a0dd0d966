/** The one gate before every command and button in chat. Nobody is let in by default. */
import { LRUCache } from 'lru-cache';
import type { Incoming } from '../adapters/adapter.js';
import { type Command, isChange } from '../commands/command.js';
import type { Invocation } from '../commands/input/parse.js';
import { code, line, type Reply } from '../commands/reply.js';
import { Refusal } from '../core/errors.js';
import { HOUR, MINUTE, SECOND } from '../core/units.js';
import { type PlatformSettings, variableOf } from './settings.js';

const MAX_COMMANDS_A_MINUTE = 600;
const MAX_STRANGERS_A_MINUTE = 5;
const STALE_AFTER_MS = 2 * MINUTE;
/** Platforms give times in whole seconds, by their own clock. */
const CLOCK_SLACK_MS = 2 * SECOND;
const MAX_REMEMBERED = 10_000;

/** `refusal` is absent when the sender has had theirs already, or the event is a repeat. */
export type Admission = { admitted: true } | { admitted: false; refusal?: Reply };

const remembering = <V extends object | true>(ttl: number): LRUCache<string, V> =>
  new LRUCache({ ttl, maxSize: MAX_REMEMBERED, sizeCalculation: () => 1 });

export class Access {
  private readonly openedAt = performance.now();
  private readonly seen = remembering<true>(HOUR);
  private readonly strangers = remembering<true>(MINUTE);
  private readonly rates = remembering<{ count: number }>(MINUTE);
  private readonly turnedAway = remembering<true>(10 * SECOND);
  /** How far this machine's clock is ahead of the platform's. */
  private aheadMs = 0;
  private lastStale: { ageMs: number; at: number } | undefined;

  constructor(private readonly settings: PlatformSettings) {}

  isAdmin(userId: string): boolean {
    return this.settings.admins.includes(userId);
  }

  knows(userId: string): boolean {
    return this.isAdmin(userId) || this.settings.viewers.includes(userId);
  }

  /** `crowded` says that too many earlier commands are still unanswered. */
  admit({ id, userId }: Incoming, crowded: boolean): Admission {
    if (!this.knows(userId)) return { admitted: false, refusal: this.forStranger(userId) };
    if (this.seen.has(id)) return { admitted: false };
    this.seen.set(id, true);

    const rate = this.rates.get(userId) ?? { count: 0 };
    if (rate.count++ === 0) this.rates.set(userId, rate);
    if (!crowded && rate.count <= MAX_COMMANDS_A_MINUTE) return { admitted: true };
    if (this.turnedAway.has(userId)) return { admitted: false };
    this.turnedAway.set(userId, true);
    const text = 'Too many commands at once. Those that get no answer were not run. Try again in a minute.';
    return { admitted: false, refusal: { blocks: [text], outcome: 'failed' } };
  }

  /** Throws unless this sender may do this, now. */
  permit({ userId, sentAt }: Incoming, { command, input }: Invocation<Command>): void {
    const changes = isChange(command, input);
    if ((changes || command.role === 'admin') && !this.isAdmin(userId)) {
      const setting = variableOf(this.settings.platform, 'ADMINS');
      throw new Refusal(`That takes an admin. Your id, ${userId}, is not in ${setting}.`);
    }
    const harmless = !changes || (command.kind === 'inline' && command.stops?.(input));
    if (!harmless && sentAt !== undefined && this.isStale(Date.now() - sentAt))
      throw new Refusal('That is stale: it arrived late, so it was not run. Send it again if you still want it.');
  }

  /**
   * A backlog arrives all at once. So when a command that is sent after a refusal seems just as old as the refused one,
   * it is not late: this machine's clock is wrong.
   */
  private isStale(ageMs: number): boolean {
    const now = performance.now();
    const last = this.lastStale;
    const sentAgain = last && now - last.at > 2 * CLOCK_SLACK_MS && Math.abs(ageMs - last.ageMs) < 2 * CLOCK_SLACK_MS;
    this.aheadMs = Math.max(0, sentAgain ? ageMs : Math.min(this.aheadMs, ageMs));
    const stale = ageMs - this.aheadMs > Math.min(STALE_AFTER_MS, now - this.openedAt + CLOCK_SLACK_MS);
    if (!stale) this.lastStale = undefined;
    else if (!last || Math.abs(ageMs - last.ageMs) >= 2 * CLOCK_SLACK_MS) this.lastStale = { ageMs, at: now };
    return stale;
  }

  private forStranger(userId: string): Reply | undefined {
    this.strangers.purgeStale();
    if (this.strangers.has(userId) || this.strangers.size >= MAX_STRANGERS_A_MINUTE) return undefined;
    this.strangers.set(userId, true);
    const setting = variableOf(this.settings.platform, 'ADMINS');
    return {
      blocks: [line`You are not allowed to use this bot. Your id is ${code(userId)}; ${code(setting)} would admit it.`],
    };
  }
}
