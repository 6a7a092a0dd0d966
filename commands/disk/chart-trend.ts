import type { Sample } from '../../core/advisor/history.js';
import { formatBytes, formatDuration, HOUR, KiB } from '../../core/units.js';
import type { Usage } from '../../core/usage/survey.js';
import { COLOURS, element, MARGIN, polyline, rect, text, WIDTH } from './svg.js';

export const TREND_HEIGHT = 370;
const [LEFT, RIGHT, TOP, BOTTOM] = [150, WIDTH - MARGIN, 64, 310];
const AXIS = { 'font-size': 24, fill: COLOURS.faint };

/** Free space over time, and its projection. It needs two readings. */
export function trendPanel({ at: now, disk, watchedMs, bytesFullInMs }: Usage, samples: Sample[]): string[] {
  // A week of history would squeeze the next hour's runaway into a few pixels, and a far projection the history.
  const pastMs = bytesFullInMs ? Math.min(watchedMs, Math.max(8 * bytesFullInMs, 6 * HOUR)) : watchedMs;
  const aheadMs = Math.min(bytesFullInMs ?? 0, pastMs);
  const shown = samples.slice(
    Math.max(
      0,
      samples.findLastIndex((sample) => sample.at <= now - pastMs),
    ),
  );
  const start = shown[0]?.at ?? now;
  const ceiling = roundUp(Math.max(KiB, ...shown.map((sample) => sample.freeBytes)));
  const x = (at: number): number => LEFT + ((RIGHT - LEFT) * (at - start)) / (now + aheadMs - start);
  const y = (bytes: number): number => BOTTOM - ((BOTTOM - TOP) * bytes) / ceiling;
  const curve = shown.map((sample): [number, number] => [x(sample.at), y(sample.freeBytes)]);

  const parts = [
    text('Free space', MARGIN, 24, { 'font-weight': 'bold' }),
    polyline([[LEFT, BOTTOM], ...curve, [x(now), BOTTOM]], { fill: COLOURS.paleBlue }),
    ...[0, ceiling / 2, ceiling].flatMap((bytes) => [
      rect(LEFT, y(bytes) - 1, RIGHT - LEFT, 2, COLOURS.grid),
      text(bytes ? formatBytes(bytes) : '0', LEFT - 12, y(bytes) + 8, { ...AXIS, 'text-anchor': 'end' }),
    ]),
    polyline(curve, { stroke: COLOURS.blue, 'stroke-width': 4 }),
    text(`${formatDuration(now - start)} ago`, LEFT, BOTTOM + 34, AXIS),
    text('now', Math.min(x(now), RIGHT - 20), BOTTOM + 34, { ...AXIS, 'text-anchor': 'middle' }),
  ];
  if (bytesFullInMs) {
    const end: [number, number] = [RIGHT, y(disk.freeBytes * (1 - aheadMs / bytesFullInMs))];
    const dashed = { stroke: COLOURS.red, 'stroke-width': 4, 'stroke-dasharray': '10 7' };
    parts.push(
      polyline([...curve.slice(-1), end], dashed),
      text(`- - - next ${formatDuration(aheadMs)}`, RIGHT, 24, { ...AXIS, fill: COLOURS.red, 'text-anchor': 'end' }),
    );
  }
  return [...parts, element('circle', { cx: x(now), cy: y(disk.freeBytes), r: 8, fill: COLOURS.blue })];
}

/** The next round figure in its own unit, whose half is round too. */
function roundUp(bytes: number): number {
  const unit = KiB ** Math.floor(Math.log2(bytes) / 10);
  const step = 2 * unit * 10 ** Math.floor(Math.log10(bytes / unit / 2));
  return Math.ceil(bytes / step) * step;
}
