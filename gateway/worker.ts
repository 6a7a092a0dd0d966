/** A host in a fleet: it holds its name, takes requests from its queue, and has the gateway post for it. */
import type { Log } from '../adapters/adapter.js';
import type { Input } from '../commands/command.js';
import { repeat, within } from '../core/async.js';
import { UsageError } from '../core/errors.js';
import { enterRoot } from './enter-root.js';
import { throughGateway } from './fleet/alerts.js';
import { Claim, fieldOf } from './fleet/heartbeat.js';
import { PROTOCOL, timingFor } from './fleet/protocol.js';
import type { LocalHost } from './host.js';
import { HostQueue } from './jobs/bullmq.js';
import type { RedisLink } from './redis.js';
import { Service } from './service.js';
import { loadSettings } from './settings.js';
import { VERSION } from './version.js';

export async function run(input: Input): Promise<number> {
  const settings = loadSettings(input.values);
  const service = new Service(settings);
  await service.listen();
  enterRoot(settings);
  if (settings.redisUrl) await service.open(true);
  const { log, redis, host } = service;
  if (!redis || !host) throw new UsageError('A worker needs KEEPER_REDIS_URL. On a single host, run "serve" instead.');

  const stopping = new AbortController();
  const { joined, rejected, leave } = joinFleet(redis, host, log, stopping.signal);
  void joined.then(() =>
    log.info(`hermes-keeper ${VERSION} has joined the fleet as ${host.name}, for ${settings.root}.`),
  );
  const ended = Promise.race([service.signalled.then(() => undefined), rejected]);
  // Its schedule does not wait for a Redis that is down, but a namesake must post nothing.
  const { silenceMs, beatMs } = timingFor(settings.checkIntervalMs);
  const rejectedAtOnce = await within(redis.trouble ? 0 : silenceMs + beatMs, Promise.race([joined, ended])).catch(
    () => undefined,
  );
  if (!rejectedAtOnce) service.watch(throughGateway(service, redis, stopping.signal));

  const rejection = await ended;
  stopping.abort();
  await service.stop((jobsEnded) => jobsEnded.then(leave));
  if (rejection) throw rejection;
  return 0;
}

interface Membership {
  /** Resolves once the name is held. */
  joined: Promise<void>;
  /** Resolves if another live process holds the name. */
  rejected: Promise<UsageError>;
  leave(): Promise<void>;
}

export function joinFleet(redis: RedisLink, host: LocalHost, log: Log, stopping: AbortSignal): Membership {
  const timing = timingFor(host.settings.checkIntervalMs);
  const claim = new Claim(redis, fieldOf(host.name), timing.silenceMs, () => {
    const { version, disk, fullInMs } = host.status();
    return { protocol: PROTOCOL, version, disk, fullInMs };
  });
  const queue = new HostQueue(redis, host, timing, async () => {
    // A worker that was paused or cut off may have lost its name since its last beat.
    if (await claim.isAnothers()) return 'two workers have its name';
    return stopping.aborted ? 'its worker is stopping' : undefined;
  });
  let join: () => void;
  let reject: (error: UsageError) => void;
  const joined = new Promise<void>((resolve) => {
    join = resolve;
  });
  const rejected = new Promise<UsageError>((resolve) => {
    reject = resolve;
  });
  const beats = repeat(timing.beatMs, async () => {
    const state = await claim.renew();
    if (state === 'waiting') log.info(`Waiting for the name "${host.name}", which another process held last.`);
    if (state === 'taken')
      reject(
        new UsageError(
          `Another hermes-keeper already has the name "${host.name}". Give each host its own KEEPER_HOST.`,
        ),
      );
    if (state !== 'held') return;
    queue.open();
    join();
  });
  const leave = async (): Promise<void> => {
    await beats.stop();
    await Promise.all([queue.close(), claim.release()]);
  };
  return { joined, rejected, leave };
}
