import { Counter, Gauge, Registry } from 'prom-client';
import { forecast } from '../../core/advisor/forecast.js';
import { isLow } from '../../core/advisor/low-disk.js';
import type { Disk } from '../../core/system/disk.js';
import { SECOND } from '../../core/units.js';
import type { Runtime } from '../host/runtime.js';
import { VERSION } from '../version.js';
import { disksOf, type Observed } from './observed.js';

/** A value that is not known leaves its series out, rather than showing an old one or a zero. */
type Reading = [value: number | boolean | undefined, labels?: Record<string, string>];

export function registryFor(observed: Observed): Registry {
  const { station, connections = [] } = observed;
  const { runtime, redis, journal } = station;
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
      (disksOf(station) ?? []).map(({ profile, disk }) => [read(disk, profile), { profile }]),
    );

  gauge('keeper_build_info', 'Always 1.', ['version'], () => [[1, { version: VERSION }]]);
  gauge('keeper_root_readable', 'Whether the data root can be read.', [], () => [[runtime && !!disksOf(station)]]);
  perDisk('keeper_disk_free_bytes', 'Free space, as df shows it.', (disk) => disk.freeBytes);
  perDisk('keeper_disk_size_bytes', 'Size of the filesystem.', (disk) => disk.totalBytes);
  perDisk('keeper_disk_low', 'Whether the disk counts as low.', isLow);
  perDisk('keeper_disk_full_in_seconds', 'Time until space or inodes run out, while they fall.', (_, profile) => {
    const forecasts = Object.values(forecast(journal.get('samples', profile) ?? [], Date.now()));
    return forecasts.length > 0 ? Math.min(...forecasts) / SECOND : undefined;
  });
  gauge('keeper_last_check_timestamp_seconds', 'When the disk was last checked.', [], () => [
    [(station.watcher?.checkedAt ?? 0) / SECOND || undefined],
  ]);
  gauge('keeper_redis_up', 'Whether Redis is connected.', [], () => [[redis && !redis.trouble]]);
  gauge('keeper_platform_up', 'Whether commands can arrive from a platform.', ['platform'], () =>
    connections.map(({ adapter, settings: { platform } }) => {
      const { state } = adapter.link();
      return [state === 'send-only' ? undefined : state === 'up', { platform }];
    }),
  );
  if (runtime) countJobs(registry, runtime);
  countDeliveries(registry, observed);
  return registry;
}

function countJobs(registry: Registry, { queue }: Runtime): void {
  const registers = [registry];
  const jobs = new Counter({ name: 'keeper_jobs_total', help: 'Jobs that ended.', labelNames: ['state'], registers });
  const freed = new Counter({ name: 'keeper_freed_bytes_total', help: 'Space that jobs freed.', registers });
  // Prometheus sees no increase in a series that first appears at 1.
  for (const state of ['done', 'partial', 'failed', 'cancelled']) jobs.inc({ state }, 0);
  queue.onEnd(({ state, freedBytes = 0 }) => {
    jobs.inc({ state });
    // Hermes may write more during a job than the job frees, and a counter throws rather than fall.
    freed.inc(Math.max(0, freedBytes));
  });
}

function countDeliveries(registry: Registry, { connections = [], poster }: Observed): void {
  if (!poster) return;
  const deliveries = new Counter({
    name: 'keeper_deliveries_total',
    help: 'Alerts and other unasked posts, by how they ended.',
    labelNames: ['platform', 'status'],
    registers: [registry],
  });
  for (const { settings } of connections)
    for (const status of ['delivered', 'refused', 'unknown'])
      deliveries.inc({ platform: settings.platform, status }, 0);
  poster.onDelivery = (platform, { status }) => deliveries.inc({ platform, status });
}
