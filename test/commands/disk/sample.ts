import { forecast } from '../../../core/advisor/forecast.js';
import { remember } from '../../../core/advisor/history.js';
import { DAY, GiB, HOUR, MINUTE } from '../../../core/units.js';

const NOW = Date.UTC(2026, 2, 5, 2, 0);

const row = (name, size, files, freeable, grew, main) => ({
  name,
  bytes: size * GiB,
  files,
  freeableBytes: freeable * GiB,
  grewBytes: grew * GiB,
  main,
});

/** An invented 80 GiB server with a nightly backup, where a log began to run away 16 hours ago. */
export function sampleDisk(overrides = {}) {
  let samples = [];
  for (let at = NOW - 4 * DAY; at <= NOW; at += 5 * MINUTE) {
    const hours = (NOW - at) / HOUR;
    const backup = hours % 24 > 20 && hours % 24 < 23 ? 4 : 0;
    const freeBytes = (12 + Math.min(hours, 16) * 1.25 + hours / 40 - backup) * GiB;
    samples = remember(samples, { at, freeBytes, freeInodes: 4e6 });
  }
  const usage = {
    at: NOW,
    disk: { freeBytes: 12 * GiB, usedBytes: 68 * GiB, totalBytes: 80 * GiB, freeInodes: 4e6, totalInodes: 5e6 },
    mountPoint: '/',
    watchedMs: NOW - samples[0].at,
    ...forecast(samples, NOW),
    hermesBytes: 54.5 * GiB,
    consumers: [
      row('logs', 21.4, 12, 21.3, 20, { path: 'logs/mcp-stderr.log', bytes: 21.3 * GiB }),
      row('chat history', 12.6, 4, 2.9, 0.4, { path: 'profiles/work/state.db', bytes: 9.8 * GiB }),
      row('installs', 8.2, 700_000, 5.6, 0),
      row('request dumps', 5.1, 9000, 4.8, 0.2, {
        path: 'sessions/request_dump_*.json',
        count: 9000,
        bytes: 5.1 * GiB,
      }),
      row('backups', 4, 5, 3.2, 0),
      row('workspace/', 2.3, 40_000, 0, 0, { path: 'workspace/site/node_modules', bytes: 2.1 * GiB }),
    ],
    outside: row('outside Hermes', 13.5, 250_000, 0, 0),
    reclaim: { safeBytes: 8.5 * GiB, optionalBytes: 29.3 * GiB, unknown: [] },
    comparedWith: NOW - DAY,
    unreadable: 0,
    detours: [],
    deleted: [],
    beyond: { spots: [{ advice: { name: "Docker's data" }, bytes: 9.2 * GiB }] },
    ...overrides,
  };
  return { usage, samples };
}
