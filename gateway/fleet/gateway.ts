/** The gateway's part in a fleet: it holds that role, posts the workers' alerts, and reports their silence. */
import { command, line, type Reply, strong } from '../../commands/reply.js';
import { repeat } from '../../core/async.js';
import { messageOf } from '../../core/errors.js';
import { count, HOUR } from '../../core/units.js';
import type { Channels } from '../alerts/channels.js';
import { alertOf, Notifier } from '../alerts/notifier.js';
import { HostQueue } from '../jobs/bullmq.js';
import type { QueueWorker, RedisLink } from '../redis.js';
import type { Service } from '../service.js';
import { ALERTS, gathering, receiveAlerts } from './alerts.js';
import { Fleet } from './fleet.js';
import { Claim, type ClaimState, fieldOf, GATEWAY, Roster } from './heartbeat.js';
import { timingFor } from './protocol.js';

const RIVAL = 'Another "hermes-keeper serve" is the gateway on this Redis. This one serves its own host only.';
const NAMESAKE = "A worker has this host's name, and is ignored. Give each host its own KEEPER_HOST.";
const NOT_THE_GATEWAY = 'another hermes-keeper is the gateway, or crashed moments ago';
const LINK = 'silent: Redis';

export async function openGateway(
  service: Service,
  redis: RedisLink,
  channels: Channels,
): Promise<{ fleet: Fleet; stop(): Promise<void> }> {
  const { settings, log, journal, host } = service;
  const timing = timingFor(settings.checkIntervalMs);
  const roster = new Roster(redis, journal, true);
  const fleet = new Fleet(redis, roster, timing, host?.name);
  const role = new Claim(redis, GATEWAY, timing.silenceMs);
  // Held so that no worker can take this host's name.
  const name = host && new Claim(redis, fieldOf(host.name), timing.silenceMs);
  const queue =
    host && new HostQueue(redis, host, timing, async () => "the gateway's own root takes no command through Redis");
  const together = gathering(channels, settings.checkIntervalMs);
  const complaints = new Set<string>();
  const complain = (text: string): void => {
    if (!complaints.has(text)) log.warn(text);
    complaints.add(text);
  };

  /** Undefined while Redis takes no write. A Redis that can only be read is as lost as one that is down. */
  let state: ClaimState | undefined;
  let alerts: QueueWorker | undefined;
  const beat = async (): Promise<void> => {
    const [roleState, nameState] = await Promise.all([role.renew(), name?.renew(), roster.refresh()]);
    state = roleState;
    fleet.objection = state && state !== 'held' ? NOT_THE_GATEWAY : undefined;
    if (nameState === 'held') queue?.open();
    if (state === 'held') alerts ??= redis.consume(ALERTS, timing.silenceMs, receiveAlerts(service, redis, together));
    if (state === 'taken') complain(RIVAL);
    if (nameState === 'taken') complain(NAMESAKE);
    if (!fleet.objection) return;
    await alerts?.stop();
    alerts = undefined;
  };
  await beat();
  const beats = repeat(timing.beatMs, beat);
  const tidying = setInterval(() => redis.tidy(ALERTS), HOUR).unref();

  const notifier = new Notifier(journal, { name: 'chat', deliver: together.deliver });
  /** Long enough for a restart to pass unremarked. */
  const graceMs = Math.max(timing.silenceMs, Math.min(2 * settings.checkIntervalMs, HOUR));
  const silentSince = new Map<string, number>();
  /** Announces, once each, a host that has gone silent and a lost link to Redis. Their return is not announced. */
  const announceSilence = async (): Promise<void> => {
    const workers = fleet.workers();
    const reachable = state !== undefined && !roster.trouble;
    // Without Redis nothing is known of any one host. A single host has nothing to announce: its jobs run locally.
    const silent = new Map<string, [host: string, Reply]>(
      reachable
        ? workers
            .filter(({ stale }) => stale)
            .map((worker) => [`silent host: ${worker.name}`, [worker.name, silentHost(worker.name)]])
        : workers.slice(0, 1).map(() => [LINK, [settings.host, lostLink(workers.length)]]),
    );
    for (const subject of silentSince.keys()) if (!silent.has(subject)) silentSince.delete(subject);
    for (const subject of reachable ? journal.all('told').keys() : [])
      if (subject.startsWith('silent') && !silent.has(subject)) await notifier.withdraw(subject);
    await Promise.all(
      [...silent].map(async ([subject, [about, reply]]) => {
        const since = silentSince.get(subject) ?? performance.now();
        silentSince.set(subject, since);
        if (performance.now() - since >= graceMs)
          await notifier.once(subject, 'announced', () => ({ ...alertOf(settings, subject, reply), host: about }));
      }),
    );
  };
  // Apart from the beat: a platform that is slow to answer must not cost the gateway its role.
  const announcements = repeat(timing.beatMs, async () => {
    if (!fleet.objection) await announceSilence().catch((error) => complain(messageOf(error)));
  });

  return {
    fleet,
    async stop() {
      fleet.stop();
      clearInterval(tidying);
      await Promise.all([beats.stop(), together.flush(), announcements.stop()]);
      await Promise.all([alerts?.stop(), queue?.close()]);
      await Promise.all([together.flush(), role.release(), name?.release()]);
    },
  };
}

function silentHost(name: string): Reply {
  return {
    blocks: [[strong(`${name} has gone silent.`)]],
    footer: [
      line`No disk alert can come from there. Check its worker or, if it is gone for good, use ${command(`hosts forget ${name}`)}.`,
    ],
  };
}

function lostLink(workers: number): Reply {
  const effect = `Until it is back, ${count(workers, 'worker')} can neither be commanded nor send disk alerts.`;
  return { blocks: [line`${strong('The link to Redis is lost.')} ${effect}`] };
}
