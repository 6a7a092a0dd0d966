import { remember } from '../../../core/advisor/history.js';
import { assess, QUIET } from '../../../core/advisor/warning.js';
import { GiB, HOUR, MINUTE } from '../../../core/units.js';

export const START = Date.UTC(2026, 2, 1, 9, 7);

/** Repeatable jitter between -1 and 1. */
export const jitter = (seed) => (Math.abs(Math.sin(seed * 12.9898) * 43758.5453) % 1) * 2 - 1;

/** 0 before `from`, 1 after `to`, and a straight line between. */
export const ramp = (hour, from, to) => Math.min(1, Math.max(0, (hour - from) / (to - from)));

/**
 * Plays a disk to the rules as the watcher would, storing the state as JSON. `freeAt` gives, for an hour, the free GiB
 * or the fields of the disk to override.
 */
export function replay(hours, freeAt, { totalGiB = 300, stepMs = 5 * MINUTE, mutedHours = 0 } = {}) {
  let [samples, state] = [[], QUIET];
  const notices = [];
  for (let now = START; now <= START + hours * HOUR; now += stepMs) {
    const hour = (now - START) / HOUR;
    const free = freeAt(hour);
    const disk = {
      totalBytes: totalGiB * GiB,
      freeBytes: (totalGiB / 2) * GiB,
      totalInodes: 1e6,
      freeInodes: 8e5,
      ...(typeof free === 'number' ? { freeBytes: Math.max(0, Math.round(free * GiB)) } : free),
    };
    samples = remember(samples, { at: now, freeBytes: disk.freeBytes, freeInodes: disk.freeInodes });
    const result = assess(state, { disk, samples, now, mutedUntil: START + mutedHours * HOUR });
    state = JSON.parse(JSON.stringify(result.state));
    if (result.notice) notices.push({ ...result.notice, hour });
  }
  return { samples, notices, levels: notices.map((notice) => notice.level), now: samples.at(-1).at };
}
