import { mkdirSync } from 'node:fs';
import type { Log } from '../adapters/adapter.js';
import { code, line, origin } from '../commands/reply.js';
import { codeOf, Refusal } from '../core/errors.js';
import { type Lock, tryLock } from '../core/system/flock.js';
import { Runtime } from './host/runtime.js';
import { embeddedQueue } from './jobs/queue.js';
import { JobRecords } from './jobs/records.js';
import { Journal } from './journal.js';
import type { RedisLink } from './redis.js';
import type { Settings } from './settings.js';
import type { Outbox } from './watch/alert.js';
import { desktopAudience } from './watch/desktop.js';
import { Watcher } from './watch/watcher.js';

/** What `serve` and `worker` have in common. */
export interface Station {
  journal: Journal;
  redis?: RedisLink;
  /** Absent on a gateway that has no data root. */
  runtime?: Runtime;
  watcher?: Watcher;
  /** Starts the checks, and tells askers of the jobs that died with the last run. */
  watch(outbox: Outbox): void;
  /** Cancels the jobs, and waits for them and for the check under way. */
  windDown(): Promise<void>;
  close(): void;
}

export async function openStation(settings: Settings, log: Log, withRoot: boolean): Promise<Station> {
  for (const warning of settings.warnings) log.warn(warning);
  const lock = lockStateDir(settings.stateDir, log);
  const journal = new Journal(settings.stateDir);
  const { redisUrl } = settings;
  const redis = redisUrl ? new (await import('./redis.js')).RedisLink(redisUrl, log) : undefined;
  await redis?.connected();
  const openQueue = redis ? (await import('./redis/job-queue.js')).redisQueue(redis, settings.host) : embeddedQueue;
  const runtime = withRoot ? new Runtime(settings, journal, openQueue) : undefined;
  const interrupted = runtime ? new JobRecords(journal).recover() : [];

  const station: Station = {
    journal,
    redis,
    runtime,
    watch(outbox) {
      if (!runtime) return;
      for (const { id, title, asker } of interrupted) {
        const blocks = [
          line`Job ${code(id)} ${code(title)} was interrupted when hermes-keeper stopped.`,
          'Nothing that was to be kept is lost. Send the command again to finish it.',
        ];
        if (asker) void outbox.replyLate(id, asker, { blocks, footer: [origin(settings)], outcome: 'failed' });
      }
      station.watcher = new Watcher(
        runtime,
        settings,
        outbox,
        settings.desktop ? desktopAudience(log) : undefined,
        log,
      );
    },
    windDown: async () => void (await Promise.all([station.watcher?.stop(), runtime?.stop()])),
    close() {
      redis?.close();
      lock?.release();
    },
  };
  return station;
}

/** Two services on one root would each post every alert. A disk too full for the folder must not stop the first. */
function lockStateDir(stateDir: string, log: Log): Lock | undefined {
  let lock: Lock | undefined;
  try {
    mkdirSync(stateDir, { recursive: true, mode: 0o700 });
    lock = tryLock(stateDir, 'directory');
  } catch (error) {
    log.warn(`${stateDir} cannot be used (${codeOf(error)}). The journal is kept in memory until it can.`);
    return undefined;
  }
  if (!lock) throw new Refusal(`Another hermes-keeper is already running with ${stateDir}.`);
  return lock;
}
