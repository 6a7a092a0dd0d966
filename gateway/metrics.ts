import { Counter, Gauge, Registry } from 'prom-client';
import { readFloorBytes } from '../core/advisor/floor.js';
import { forecast } from '../core/advisor/forecast.js';
import { isLow } from '../core/advisor/warning.js';
import type { ServiceRecord } from '../core/health/findings.js';
import type { Disk } from '../core/system/disk.js';
import { SECOND } from '../core/units.js';
import type { Channels } from './alerts/channels.js';
import type { LocalHost } from './host.js';
import type { Journal } from './journal.js';
import type { RedisLink } from './redis.js';
import type { Settings } from './settings.js';
import { VERSION } from './version.js';

/** The parts of a running service that are watched from outside. */
export interface Watched {
  settings: Settings;
  journal: Journal;
  host?: LocalHost;
  redis?: RedisLink;
  channels?: Channels;
  watcher?: { checkedAt: number };
  record(): ServiceRecord;
  disks(): { profile: string; disk: Disk }[] | undefined;
}

/** A value that is not known leaves its series out, rather than showing an old one or a zero. */
type Reading = [value: number | boolean | undefined, labels?: Record<string, string>];

export function registryFor(service: Watched): Registry {
  const { host, redis, journal, channels } = service;
  const registry = new Registry();
  const gauge = (name: string, help: string, labelNames: string[], read: () => Reading[]): void => {
    const metric: Gauge = new Gauge({
      name,
      help,
      labelNames,
      registers: [registry],
      collect() {
        metric.reset();
        // Without labels, a reset leaves a zero behind.
        metric.remove({});
        for (const [value, labels = {}] of read()) if (value !== undefined) metric.set(labels, Number(value));
      },
    });
  };
  const perDisk = (name: string, help: string, read: (disk: Disk, profile: string) => Reading[0]): void =>
    gauge(name, help, ['profile'], () =>
      (service.disks() ?? []).map(({ profile, disk }) => [read(disk, profile), { profile }]),
    );

  gauge('keeper_build_info', 'Always 1.', ['version'], () => [[1, { version: VERSION }]]);
  gauge('keeper_root_readable', 'Whether the data root can be read.', [], () => [[host && !!service.disks()]]);
  perDisk('keeper_disk_free_bytes', 'Free space, as df shows it.', (disk) => disk.freeBytes);
  perDisk('keeper_disk_size_bytes', 'Size of the filesystem.', (disk) => disk.totalBytes);
  perDisk('keeper_disk_low', 'Whether the disk counts as low.', (disk, profile) => {
    const floor = profile === 'default' ? readFloorBytes(service.settings.root, disk) : 0;
    return isLow({ disk, samples: journal.get('samples', profile) ?? [], now: Date.now(), floorBytes: floor });
  });
  perDisk('keeper_disk_full_in_seconds', 'Time until space or inodes run out, while they fall.', (_, profile) => {
    const forecasts = Object.values(forecast(journal.get('samples', profile) ?? [], Date.now()));
    return forecasts.length > 0 ? Math.min(...forecasts) / SECOND : undefined;
  });
  gauge('keeper_last_check_timestamp_seconds', 'When the disk was last checked.', [], () => [
    [(service.watcher?.checkedAt ?? 0) / SECOND || undefined],
  ]);
  gauge('keeper_redis_up', 'Whether Redis is connected.', [], () => [[redis && !redis.trouble]]);
  gauge('keeper_platform_up', 'Whether commands can arrive from a platform.', ['platform'], () =>
    (channels?.connections ?? []).map(({ adapter, settings: { platform } }) => {
      const { state } = adapter.link();
      return [state === 'send-only' ? undefined : state === 'up', { platform }];
    }),
  );
  if (host) countJobs(registry, host);
  if (channels) countDeliveries(registry, channels);
  return registry;
}

function countJobs(registry: Registry, host: LocalHost): void {
  const registers = [registry];
  const jobs = new Counter({ name: 'keeper_jobs_total', help: 'Jobs that ended.', labelNames: ['state'], registers });
  const freed = new Counter({ name: 'keeper_freed_bytes_total', help: 'Space that jobs freed.', registers });
  // Prometheus sees no increase in a series that first appears at 1.
  for (const state of ['done', 'partial', 'failed', 'cancelled']) jobs.inc({ state }, 0);
  host.state.jobs.onEnd(({ state, freedBytes = 0, releasedBytes = freedBytes }) => {
    jobs.inc({ state });
    // Hermes may write more during a job than the job frees, and a counter throws rather than fall.
    freed.inc(Math.max(0, releasedBytes));
  });
}

function countDeliveries(registry: Registry, channels: Channels): void {
  const deliveries = new Counter({
    name: 'keeper_deliveries_total',
    help: 'Alerts and other unasked posts, by how they ended.',
    labelNames: ['platform', 'status'],
    registers: [registry],
  });
  for (const { settings } of channels.connections)
    for (const status of ['delivered', 'refused', 'unknown'])
      deliveries.inc({ platform: settings.platform, status }, 0);
  channels.onDelivery = (platform, { status }) => deliveries.inc({ platform, status });
}
