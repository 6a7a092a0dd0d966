/** Free space over time above a bar for each row, as a PNG. It is made in memory, so it works on a full disk. */
import { readFileSync } from 'node:fs';
import { createRequire } from 'node:module';
import { initWasm, Resvg } from '@resvg/resvg-wasm';
import { formatBytes, formatDuration, HOUR, KiB } from '../../core/units.js';
import { OUTSIDE } from '../../core/usage/rows.js';
import type { Usage } from '../../core/usage/survey.js';
import type { Sample } from '../../core/work.js';
import type { Reply } from '../reply.js';
import { type Bar, barsOf, freeSpace, inAbout, percentFull, shorten } from './words.js';

/** Twice a phone's width, so no text may be smaller than about 22. */
const WIDTH = 720;
const MARGIN = 32;
const [HEADER_HEIGHT, TREND_HEIGHT, BAR_HEIGHT, CAPTION_HEIGHT] = [150, 370, 48, 26];
const [BAR_LEFT, BAR_WIDTH, MAX_BARS] = [268, 285, 6];
const [LEFT, RIGHT, TOP, BOTTOM] = [150, WIDTH - MARGIN, 64, 310];

/** Blue, orange and grey stay apart for colour-blind readers. */
export const COLOURS = {
  ink: '#1c2430',
  faint: '#5b6573',
  grid: '#dfe3e8',
  blue: '#1f66b3',
  paleBlue: '#dce9f7',
  orange: '#ee9a1c',
  red: '#c22a2a',
  grey: '#9aa3ae',
};
const AXIS = { 'font-size': 24, fill: COLOURS.faint };

const asset = (name: string): Buffer => readFileSync(createRequire(import.meta.url).resolve(name));
let ready: Promise<void> | undefined;

export async function drawChart(usage: Usage, samples: Sample[]): Promise<NonNullable<Reply['image']>> {
  ready ??= initWasm(asset('@resvg/resvg-wasm/index_bg.wasm'));
  await ready;
  const fontBuffers = ['DejaVuSans', 'DejaVuSans-Bold'].map((font) => asset(`dejavu-fonts-ttf/ttf/${font}.ttf`));
  const picture = new Resvg(chartSvg(usage, samples), { background: 'white', font: { fontBuffers } }).render();
  return {
    pngBase64: Buffer.from(picture.asPng()).toString('base64'),
    alt: `Chart of disk use: ${freeSpace(usage.disk)}`,
  };
}

function chartSvg(usage: Usage, samples: Sample[]): string {
  const bars = barsOf(usage, MAX_BARS);
  const hasTrend = samples.length > 1;
  const barsTop = HEADER_HEIGHT + (hasTrend ? TREND_HEIGHT : 0);
  const at = (top: number, parts: string[]): string =>
    element('g', { transform: `translate(0 ${top})` }, parts.join(''));
  const height = barsTop + topOf(bars, bars.length) + MARGIN / 2;
  return element(
    'svg',
    { xmlns: 'http://www.w3.org/2000/svg', width: WIDTH, height, 'font-family': 'DejaVu Sans' },
    at(0, header(usage)) + at(HEADER_HEIGHT, hasTrend ? trendPanel(usage, samples) : []) + at(barsTop, barsPanel(bars)),
  );
}

function header({ disk, bytesFullInMs }: Usage): string[] {
  const title = `${formatBytes(disk.freeBytes)} free of ${formatBytes(disk.totalBytes)}`;
  const outlook = bytesFullInMs ? `, full ${inAbout(bytesFullInMs)}` : '';
  return [
    text(title, MARGIN, 66, { 'font-size': 42, 'font-weight': 'bold' }),
    text(`${percentFull(disk)}% used${outlook}`, MARGIN, 112, {
      'font-size': 30,
      fill: outlook ? COLOURS.red : COLOURS.faint,
    }),
  ];
}

/** The thing itself, under its row's bar, unless the row's name already says it. */
function captionOf({ name, bytes, main }: Bar): string | undefined {
  const what = main?.path ?? main?.advice?.name;
  if (!main || !what || main.bytes < bytes / 10) return undefined;
  const count = main.count ? ` (${main.count.toLocaleString('en-US')})` : '';
  const share = main.bytes < 0.9 * bytes ? `: ${formatBytes(main.bytes)}` : '';
  if (what === name.replace(/\/$/, '') && !count && name.length <= 15) return undefined;
  return shorten(what, 52 - count.length - share.length) + count + share;
}

function topOf(bars: Bar[], index: number): number {
  return (index + 1) * BAR_HEIGHT + 8 + CAPTION_HEIGHT * bars.slice(0, index).filter(captionOf).length;
}

function barsPanel(bars: Bar[]): string[] {
  const scale = BAR_WIDTH / Math.max(1, ...bars.map((bar) => bar.bytes));
  const legend = [rect(536, 8, 24, 24, COLOURS.orange), text('can free', 572, 30, { fill: COLOURS.faint })];
  return [
    text('What fills it', MARGIN, 30, { 'font-weight': 'bold' }),
    ...(bars.some((bar) => bar.freeableBytes) ? legend : []),
    ...bars.flatMap((bar, index) => {
      const { name, bytes, freeableBytes = 0 } = bar;
      const top = topOf(bars, index);
      return [
        // An inner viewport clips a name of wide letters short of its bar.
        element('svg', { y: top, width: BAR_LEFT - 8, height: BAR_HEIGHT }, text(shorten(name, 15), MARGIN, 24)),
        rect(BAR_LEFT, top, Math.max(2, bytes * scale), 30, name === OUTSIDE ? COLOURS.grey : COLOURS.blue),
        rect(BAR_LEFT + (bytes - freeableBytes) * scale, top, freeableBytes * scale, 30, COLOURS.orange),
        text(formatBytes(bytes), RIGHT, top + 24, { 'text-anchor': 'end' }),
        text(captionOf(bar) ?? '', MARGIN, top + 54, { 'font-size': 22, fill: COLOURS.faint }),
      ];
    }),
  ];
}

/** Free space over time, and its projection. It needs two readings. */
function trendPanel({ at: now, disk, watchedMs, bytesFullInMs }: Usage, samples: Sample[]): string[] {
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

type Attributes = Record<string, string | number>;

/** Attribute values are our own. Only `text` carries a user's words. */
function element(name: string, attributes: Attributes, content = ''): string {
  const pairs = Object.entries(attributes).map(([key, value]) => `${key}="${value}"`);
  return `<${name} ${pairs.join(' ')}>${content}</${name}>`;
}

function text(words: string, x: number, y: number, attributes: Attributes = {}): string {
  const escaped = words.replaceAll('&', '&amp;').replaceAll('<', '&lt;').replaceAll('>', '&gt;');
  return element('text', { x, y, 'font-size': 26, fill: COLOURS.ink, ...attributes }, escaped);
}

function rect(x: number, y: number, width: number, height: number, fill: string): string {
  return element('rect', { x, y, width, height, fill });
}

function polyline(points: [number, number][], attributes: Attributes): string {
  return element('polyline', { points: points.join(' '), fill: 'none', 'stroke-linejoin': 'round', ...attributes });
}
