/** What `serve` and `worker` have in common: the journal, this host and its watcher, HTTP, and a clean stop. */

import { once } from 'node:events';
import { mkdirSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import type { Log } from '../adapters/adapter.js';
import { desktopNotifier } from '../adapters/desktop/notify.js';
import { type Repeating, repeat, within } from '../core/async.js';
import { codeOf, messageOf, Refusal } from '../core/errors.js';
import type { Outage, ServiceRecord } from '../core/health/findings.js';
import { listProfiles } from '../core/home/profiles.js';
import { type Disk, readDisk } from '../core/system/disk.js';
import { type Lock, tryLock } from '../core/system/flock.js';
import { SECOND } from '../core/units.js';
import type { Channels } from './alerts/channels.js';
import { type Audience, replyOf, screenAudience } from './alerts/notifier.js';
import { Watcher } from './alerts/watcher.js';
import { LocalHost } from './host.js';
import { Journal } from './journal.js';
import { createLog } from './log.js';
import type { RedisLink } from './redis.js';
import type { Settings } from './settings.js';

/** Under the 30 s that the shipped unit and compose file allow before they kill. */
const STOP_WITHIN_MS = 25 * SECOND;
const PULSE_MS = 5 * SECOND;

export class Service {
  readonly log: Log;
  readonly journal: Journal;
  /** Resolves at SIGTERM or SIGINT, also one that comes during start-up. */
  readonly signalled: Promise<unknown>;
  /** Absent on a gateway that has no data root. */
  host?: LocalHost;
  redis?: RedisLink;
  /** Absent on a worker. */
  channels?: Channels;
  watcher?: Watcher;
  private lock?: Lock;
  private pulse?: Repeating;
  private showHealth?: (service: Service) => void;

  constructor(readonly settings: Settings) {
    this.log = createLog(settings);
    this.journal = new Journal(settings.stateDir);
    this.signalled = Promise.race([once(process, 'SIGTERM'), once(process, 'SIGINT')]);
    // An SDK's stray rejection must not take the other platforms, or a job's receipt, down with it.
    process.on('unhandledRejection', (error) => this.log.warn(`Unexpected error: ${messageOf(error)}`));
  }

  /** Call it before anything is posted or run, so that a port in use stops nothing halfway. */
  async listen(): Promise<void> {
    const { httpPort } = this.settings;
    if (httpPort) this.showHealth = await (await import('./http.js')).listen(httpPort);
  }

  /** Call it as the data root's owner. */
  async open(withRoot: boolean): Promise<void> {
    const { settings, log, journal } = this;
    for (const warning of settings.warnings) log.warn(warning);
    this.lock = await lockStateDir(settings.stateDir, log);
    if (settings.redisUrl) this.redis = new (await import('./redis.js')).RedisLink(settings.redisUrl, log);
    await this.redis?.connected();
    if (withRoot) this.host = new LocalHost(settings, journal);
    if (this.host) this.host.state.ownService = () => this.record();
    this.host?.state.jobs.recover();
    this.showHealth?.(this);
  }

  watch(chat: Audience): void {
    const { host, settings, log } = this;
    if (host) this.watcher = new Watcher(host, chat, settings.desktop ? desktop(log) : undefined, log);
    // For `status` and `doctor` in other processes.
    const note = async (): Promise<void> => this.journal.update('service', '', this.record());
    if (host) this.pulse = repeat(Math.min(settings.checkIntervalMs, PULSE_MS), note);
  }

  record(): ServiceRecord {
    const lost = (this.channels?.connections ?? []).filter(({ adapter }) =>
      ['down', 'connecting'].includes(adapter.link().state),
    );
    const outages: Outage[] = lost.map(({ settings: { platform } }) => ({ kind: 'platform-down', platform }));
    if (this.redis?.trouble) outages.unshift({ kind: 'redis-down' });
    return { intervalMs: this.settings.checkIntervalMs, outages };
  }

  /** Each profile's filesystem, as it is now. Undefined if the root cannot be read, and empty without one. */
  disks(): { profile: string; disk: Disk }[] | undefined {
    try {
      return (this.host ? listProfiles(this.settings.root) : []).map(({ name, home }) => ({
        profile: name,
        disk: readDisk(home),
      }));
    } catch {
      return undefined;
    }
  }

  /**
   * Cancels the jobs and ends the checks. `finish` is given the promise of that, and closes the rest around it.
   * A job that outlasts the deadline stops by itself at its next safe point, once its parent has gone.
   */
  async stop(finish: (jobsEnded: Promise<unknown>) => Promise<void>): Promise<void> {
    this.log.info('Stopping.');
    await within(
      STOP_WITHIN_MS,
      finish(Promise.all([this.watcher?.stop(), this.pulse?.stop(), this.host?.state.stop()])),
    ).catch((error) => this.log.warn(`Stopped without waiting further: ${messageOf(error)}`));
    this.redis?.close();
    this.lock?.release();
  }
}

function desktop(log: Log): Audience {
  const { show, withdraw } = desktopNotifier(log);
  return screenAudience('desktop', async (alert) =>
    alert.profiles.length > 0 ? show(alert.subject, replyOf(alert)) : Boolean(await withdraw(alert.subject)),
  );
}

/** Two services on one root would each post every alert. A disk too full for the folder must not stop the first. */
async function lockStateDir(stateDir: string, log: Log): Promise<Lock | undefined> {
  let lock: Lock | undefined;
  try {
    mkdirSync(stateDir, { recursive: true, mode: 0o700 });
    // `status` takes the lock for an instant, to see whether a service has it.
    lock = tryLock(stateDir, 'directory') ?? (await sleep(SECOND / 4).then(() => tryLock(stateDir, 'directory')));
  } catch (error) {
    log.warn(`${stateDir} cannot be used (${codeOf(error)}). The journal is kept in memory until it can.`);
    return undefined;
  }
  if (!lock) throw new Refusal(`Another hermes-keeper is already running with ${stateDir}.`);
  return lock;
}
