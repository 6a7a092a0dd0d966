/** The `free` rule: the free space that the user wants kept. The store's jobs go by it, so it needs no other rule. */

import { attempt } from '../errors.js';
import { readEntries } from '../home/rules-file.js';
import type { Disk } from '../system/disk.js';
import { HOUR, parseSize } from '../units.js';
import type { Sample } from '../work.js';
import { forecast } from './forecast.js';

export interface Floor {
  share: number;
  bytes: number;
}

/** Undefined if the value is neither a share nor a size. */
export function parseFloor(value: string): Floor | undefined {
  const percent = /^(\d+(?:\.\d+)?) ?%$/.exec(value)?.[1];
  const [share, bytes] = percent ? [Number(percent) / 100, 0] : [0, /\d$/.test(value) ? 0 : parseSize(value, 'free')];
  return share < 1 && share + bytes > 0 ? { share, bytes } : undefined;
}

export function sizeOn({ totalBytes }: Disk, { bytes, share }: Floor): number {
  return bytes + share * totalBytes;
}

/** The floor that `rules.yaml` sets for a disk, or 0. As with any rule, a line that is there twice sets none. */
export function readFloorBytes(root: string, disk: Disk): number {
  const floor = attempt(() => {
    const [line, another] = readEntries(root).filter(({ name, profile }) => name === 'free' && !profile);
    return line && !another ? parseFloor(line.value) : undefined;
  });
  return floor ? sizeOn(disk, floor) : 0;
}

/** Whether the disk is under a floor, or will be within the hour. */
export function reachesFloor(floorBytes: number, disk: Disk, samples: Sample[], now: number): boolean {
  if (floorBytes === 0) return false;
  const { bytesFullInMs = Number.POSITIVE_INFINITY } = forecast(samples, now);
  return disk.freeBytes <= floorBytes || bytesFullInMs * (1 - floorBytes / disk.freeBytes) < HOUR;
}
