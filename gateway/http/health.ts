import { isLow } from '../../core/advisor/low-disk.js';
import { MINUTE } from '../../core/units.js';
import { disksOf, type Observed } from './observed.js';

/** Well above what one check may spend on its estimates and posts, each of which has a deadline. */
const SLOWEST_CHECK_MS = 15 * MINUTE;

export interface Health {
  /**
   * Only `stalled` calls for a restart. A restart mends no full disk, lost platform, lost Redis or missing root, and
   * would cancel the very job that is freeing space.
   */
  status: 'ok' | 'degraded' | 'stalled';
  problems: string[];
}

export function healthCheck(
  { station, connections = [] }: Observed,
  checkIntervalMs: number,
  now: () => number,
): () => Health {
  let excusedAt = now();
  return () => {
    const disks = disksOf(station);
    // With no root to read, no check can succeed.
    if (!disks?.length) excusedAt = now();
    const silentMs = now() - Math.max(excusedAt, station.watcher?.checkedAt ?? 0);
    const stalled = silentMs > 2 * checkIntervalMs + SLOWEST_CHECK_MS;
    const lost = connections.filter(({ adapter }) => ['down', 'connecting'].includes(adapter.link().state));
    const problems = [
      stalled && 'the disk checks have stopped',
      !disks && 'the data root cannot be read',
      disks?.some(({ disk }) => isLow(disk)) && 'the disk is low',
      station.redis?.trouble && 'Redis is not connected',
      ...lost.map(({ settings }) => `${settings.platform} is not connected`),
    ].flatMap((problem) => problem || []);
    return { status: stalled ? 'stalled' : problems.length > 0 ? 'degraded' : 'ok', problems };
  };
}
