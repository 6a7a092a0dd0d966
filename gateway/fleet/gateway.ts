import type { Log } from '../../adapters/adapter.js';
import type { Reply } from '../../commands/reply.js';
import { HOUR } from '../../core/units.js';
import type { Poster } from '../chat/poster.js';
import type { Hosts } from '../desk/desk.js';
import { Expiring } from '../expiring.js';
import type { Journal } from '../journal/journal.js';
import type { RedisLink } from '../redis/redis.js';
import type { Homes, Report } from '../watch/alert.js';
import { Claim } from './claim.js';
import { Fleet, type Post } from './fleet.js';
import { addressOf, type Event, GATEWAY } from './protocol.js';
import { SilenceWatch } from './silence.js';
import { timingFor } from './timing.js';

const MAX_REMEMBERED_ALERTS = 1000;

export interface GatewayParts {
  own: Hosts;
  redis: RedisLink;
  journal: Journal;
  poster: Poster;
  homes(): Homes;
  checkIntervalMs: number;
  log: Log;
}

/** The fleet as its gateway sees it: it also posts the workers' alerts and receipts, and reports their silence. */
export function openGateway({ own, redis, journal, poster, homes, checkIntervalMs, log }: GatewayParts): Fleet {
  const timing = timingFor(checkIntervalMs);
  const role = new Claim(redis, GATEWAY, timing.silenceMs);
  // Held only so that no worker can take this host's name. Nobody commands the gateway's root through Redis.
  const name = own.local && new Claim(redis, addressOf(own.local.name), timing.silenceMs);
  const announce = (reply: Reply): Promise<boolean> => poster.announce(reply, homes());
  const silence = new SilenceWatch(journal, announce, Math.max(timing.silenceMs, Math.min(2 * checkIntervalMs, HOUR)));
  const posted = new Expiring<Promise<Report>>(2 * HOUR, MAX_REMEMBERED_ALERTS);
  const complaints = new Set<string>();
  const complain = (text: string): void => {
    if (!complaints.has(text)) log.warn(text);
    complaints.add(text);
  };

  const onBeat: Post['onBeat'] = async (fleet, reachable) => {
    const [roleState, nameState] = await Promise.all(
      [role, name].map((claim) => claim?.renew().catch(() => undefined)),
    );
    if (roleState === 'held') fleet.mailbox.open();
    else if (roleState) await fleet.mailbox.close();
    if (roleState === 'taken')
      complain('Another "hermes-keeper serve" is the gateway on this Redis. This one serves its own host only.');
    if (nameState === 'taken')
      complain("A worker has this host's name, and is ignored. Give each host its own KEEPER_HOST.");
    await silence.check(fleet.workers(), reachable, Date.now());
  };

  const onUnasked = async (event: Event): Promise<Report | undefined> => {
    if (event.kind === 'answer' && event.asker) await poster.replyLate(event.callId, event.asker, event.answer.reply);
    if (event.kind !== 'alert') return undefined;
    const key = `${event.alert.host} ${event.attemptId}`;
    const earlier = await posted.get(key);
    if (earlier?.delivered.length) return earlier;
    const report = poster.deliver(event.alert);
    posted.set(key, report);
    return report;
  };

  const onStop = (): Promise<unknown> => Promise.all([role.release(), name?.release()]);
  return new Fleet(own, redis, journal, timing, { address: GATEWAY, keepsRoster: true, onBeat, onUnasked, onStop });
}
