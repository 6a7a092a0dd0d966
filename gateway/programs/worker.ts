import type { Input } from '../../commands/command.js';
import { within } from '../../core/async.js';
import { UsageError } from '../../core/errors.js';
import { enterRoot } from '../enter-root.js';
import { Member } from '../fleet/member.js';
import { timingFor } from '../fleet/timing.js';
import { LocalHost } from '../host/local-host.js';
import { openMonitor } from '../http/monitor.js';
import { stopInTime, stopSignal } from '../lifetime.js';
import { createLog } from '../log.js';
import { loadSettings } from '../settings.js';
import { openStation } from '../station.js';
import { VERSION } from '../version.js';

export async function run(input: Input): Promise<number> {
  const settings = loadSettings(input.values);
  const log = createLog(settings);
  const signalled = stopSignal(log);
  const monitor = await openMonitor(settings);
  enterRoot(settings);
  const station = settings.redisUrl ? await openStation(settings, log, true) : undefined;
  if (!station?.redis || !station.runtime)
    throw new UsageError('A worker needs KEEPER_REDIS_URL. On a single host, run "serve" instead.');

  monitor?.observe({ station });
  const { redis, runtime } = station;
  const { host, root } = settings;
  const timing = timingFor(settings.checkIntervalMs);
  const member = new Member(redis, new LocalHost(settings, runtime), runtime, timing, log);
  void member.joined.then(() => log.info(`hermes-keeper ${VERSION} has joined the fleet as ${host}, for ${root}.`));
  const ended = Promise.race([signalled.then(() => undefined), member.rejected]);
  // Its schedule does not wait for a Redis that is down, but a first alert would be wasted before it can hear back.
  const patienceMs = redis.trouble ? 0 : timing.silenceMs + timing.beatMs;
  const rejectedAtOnce = await within(patienceMs, Promise.race([member.joined, ended])).catch(() => undefined);
  if (!rejectedAtOnce) station.watch(member);

  const rejection = await ended;
  await stopInTime(log, async () => {
    await station.windDown();
    await member.stop();
    station.close();
  });
  if (rejection) throw rejection;
  return 0;
}
