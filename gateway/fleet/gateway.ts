import type { Log } from '../../adapters/adapter.js';
import { onHost } from '../../commands/on-host.js';
import type { Reply } from '../../commands/reply.js';
import { repeat } from '../../core/async.js';
import { messageOf } from '../../core/errors.js';
import { HOUR } from '../../core/units.js';
import type { Poster } from '../chat/poster.js';
import type { Hosts } from '../desk/desk.js';
import type { Journal } from '../journal.js';
import type { RedisLink } from '../redis.js';
import type { Homes } from '../watch/alert.js';
import { AlertRelay } from './alerts.js';
import { Claim, type ClaimState } from './claim.js';
import { Fleet } from './fleet.js';
import { addressOf, GATEWAY } from './protocol.js';
import { SilenceWatch } from './silence.js';
import { timingFor } from './timing.js';

const RIVAL = 'Another "hermes-keeper serve" is the gateway on this Redis. This one serves its own host only.';
const NAMESAKE = "A worker has this host's name, and is ignored. Give each host its own KEEPER_HOST.";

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
export async function openGateway(parts: GatewayParts): Promise<Fleet> {
  const { own, redis, journal, poster, homes, checkIntervalMs, log } = parts;
  const timing = timingFor(checkIntervalMs);
  const role = new Claim(redis, GATEWAY, timing.silenceMs);
  // Held only so that no worker can take this host's name. Nobody commands the gateway's root through Redis.
  const name = own.local && new Claim(redis, addressOf(own.local.name), timing.silenceMs);
  const alerts = new AlertRelay(poster, journal);
  const announce = (reply: Reply): Promise<boolean> => poster.announce(reply, homes());
  const silence = new SilenceWatch(journal, announce, Math.max(timing.silenceMs, Math.min(2 * checkIntervalMs, HOUR)));
  const complaints = new Set<string>();
  const complain = (text: string): void => {
    if (!complaints.has(text)) log.warn(text);
    complaints.add(text);
  };

  const fleet = new Fleet(own, redis, journal, timing, {
    address: GATEWAY,
    keepsRoster: true,
    async onUnasked(event, host) {
      if (event.kind === 'alert') return alerts.post(host, event.attemptId, event.alert);
      if (event.kind === 'answer' && event.asker)
        await poster.replyLate(event.callId, event.asker, onHost(event.answer.reply, host));
    },
    async onStop({ mailbox }) {
      await Promise.all([beats.stop(), announcements.stop()]);
      await mailbox.close();
      await Promise.all([role.release(), name?.release()]);
    },
  });

  /** Undefined while Redis takes no write. A Redis that can only be read is as lost as one that is down. */
  let state: ClaimState | undefined;
  const beat = async (): Promise<void> => {
    const states = await Promise.all([role.renew(), name?.renew()]).catch(() => []);
    [state] = states;
    if (state === 'held') fleet.mailbox.open();
    else if (state) await fleet.mailbox.close();
    if (state === 'taken') complain(RIVAL);
    if (states[1] === 'taken') complain(NAMESAKE);
  };
  await Promise.all([beat(), fleet.roster.refresh()]);
  const beats = repeat(timing.beatMs, beat);
  // Apart from the beat: a platform that is slow to answer must not cost the gateway its role.
  const announcements = repeat(timing.beatMs, async () => {
    if (state && state !== 'held') return;
    const reachable = state !== undefined && !fleet.roster.trouble;
    await silence.check(fleet.workers(), reachable, Date.now()).catch((error) => complain(messageOf(error)));
  });
  return fleet;
}
