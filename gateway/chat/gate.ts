import type { Request } from '../../adapters/adapter.js';
import { type Command, type Input, isChange } from '../../commands/command.js';
import { code, line, type Reply } from '../../commands/reply.js';
import { Refusal } from '../../core/errors.js';
import { HOUR, MINUTE, SECOND } from '../../core/units.js';
import { Expiring } from '../expiring.js';
import { type PlatformSettings, variableOf } from '../settings/platforms.js';

const MAX_COMMANDS_A_MINUTE = 600;
const MAX_STRANGERS_A_MINUTE = 5;
const STALE_AFTER_MS = 2 * MINUTE;
/** Platforms give times in whole seconds, by their own clock. */
const CLOCK_SLACK_MS = 2 * SECOND;
const MAX_REMEMBERED = 10_000;

/** `refusal` is absent when the sender has had theirs already, or the request is a repeat. */
export type Admission = { admitted: true } | { admitted: false; refusal?: Reply };

/** Stands before every command and button on one platform. Nobody is let in by default. */
export class Gate {
  private readonly openedAt = Date.now();
  private readonly seen = new Expiring<true>(HOUR, MAX_REMEMBERED);
  private readonly strangers = new Expiring<true>(MINUTE, MAX_STRANGERS_A_MINUTE);
  private readonly rates = new Expiring<{ count: number }>(MINUTE, MAX_REMEMBERED);
  private readonly turnedAway = new Expiring<true>(10 * SECOND, MAX_REMEMBERED);

  constructor(private readonly settings: PlatformSettings) {}

  knows(userId: string): boolean {
    return this.settings.admins.includes(userId) || this.settings.viewers.includes(userId);
  }

  /** `crowded` says that too many earlier commands are still unanswered. */
  admit({ id, userId }: Request, crowded: boolean): Admission {
    if (!this.knows(userId)) return { admitted: false, refusal: this.forStranger(userId) };
    if (this.seen.get(id)) return { admitted: false };
    this.seen.set(id, true);

    const rate = this.rates.get(userId) ?? { count: 0 };
    if (rate.count++ === 0) this.rates.set(userId, rate);
    if (!crowded && rate.count <= MAX_COMMANDS_A_MINUTE) return { admitted: true };
    if (this.turnedAway.get(userId)) return { admitted: false };
    this.turnedAway.set(userId, true);
    const text =
      'Too many commands at once. This one was not run, and others that get no answer were not either. Try again in a minute.';
    return { admitted: false, refusal: { blocks: [text], outcome: 'failed' } };
  }

  /** Throws unless this sender may do this, now. */
  permit({ userId, sentAt }: Request, command: Command, input: Input): void {
    const changes = isChange(command, input);
    if ((changes || command.role === 'admin') && !this.settings.admins.includes(userId)) {
      throw new Refusal(
        `That takes an admin. Your id, ${userId}, is not in ${variableOf(this.settings.platform, 'ADMINS')}.`,
      );
    }
    if (
      changes &&
      sentAt !== undefined &&
      sentAt < Math.max(this.openedAt - CLOCK_SLACK_MS, Date.now() - STALE_AFTER_MS)
    ) {
      throw new Refusal(
        'That is stale: it was sent while the bot was away, so it was not run. Send it again if you still want it.',
      );
    }
  }

  private forStranger(userId: string): Reply | undefined {
    if (this.strangers.get(userId) || this.strangers.size >= MAX_STRANGERS_A_MINUTE) return undefined;
    this.strangers.set(userId, true);
    const setting = variableOf(this.settings.platform, 'ADMINS');
    return {
      blocks: [line`You are not allowed to use this bot. Your id is ${code(userId)}; ${code(setting)} would admit it.`],
    };
  }
}
