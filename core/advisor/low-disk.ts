import type { Disk } from '../system/disk.js';
import { GiB } from '../units.js';

/** Hermes's own rule: under 2 GiB free, or under both 10% and 20 GiB. This is the free space that ends it. */
export function lowZoneBytes(totalBytes: number): number {
  return Math.max(2 * GiB, Math.min(totalBytes / 10, 20 * GiB));
}

/** When Hermes would ask about pruning. What we tell people is low goes by `isLow` in `warning.ts`. */
export function isLowForHermes({ freeBytes, totalBytes }: Pick<Disk, 'freeBytes' | 'totalBytes'>): boolean {
  return freeBytes < lowZoneBytes(totalBytes);
}
