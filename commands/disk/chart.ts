import { readFileSync } from 'node:fs';
import { createRequire } from 'node:module';
import { initWasm, Resvg } from '@resvg/resvg-wasm';
import type { Sample } from '../../core/advisor/history.js';
import { formatBytes } from '../../core/units.js';
import { OUTSIDE } from '../../core/usage/kinds.js';
import type { Row, Usage } from '../../core/usage/survey.js';
import type { Reply } from '../reply.js';
import { TREND_HEIGHT, trendPanel } from './chart-trend.js';
import { COLOURS, element, MARGIN, rect, text, WIDTH } from './svg.js';
import { breakdown, freeSpace, percentFull, within } from './words.js';

const [HEADER_HEIGHT, ROW_HEIGHT] = [150, 48];
const [BAR_LEFT, BAR_WIDTH] = [268, 285];

const asset = (name: string): Buffer => readFileSync(createRequire(import.meta.url).resolve(name));
let ready: Promise<void> | undefined;

/** Free space over time above the breakdown, as a PNG. It is made in memory, so it works on a full disk. */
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
  const rows = breakdown(usage);
  const hasTrend = samples.length > 1;
  const barsTop = HEADER_HEIGHT + (hasTrend ? TREND_HEIGHT : 0);
  const at = (top: number, parts: string[]): string =>
    element('g', { transform: `translate(0 ${top})` }, parts.join(''));
  const height = barsTop + (rows.length + 1) * ROW_HEIGHT + MARGIN;
  return element(
    'svg',
    { xmlns: 'http://www.w3.org/2000/svg', width: WIDTH, height, 'font-family': 'DejaVu Sans' },
    at(0, header(usage)) + at(HEADER_HEIGHT, hasTrend ? trendPanel(usage, samples) : []) + at(barsTop, barsPanel(rows)),
  );
}

function header({ disk, bytesFullInMs }: Usage): string[] {
  const title = `${formatBytes(disk.freeBytes)} free of ${formatBytes(disk.totalBytes)}`;
  const outlook = bytesFullInMs ? `, full ${within(bytesFullInMs)}` : '';
  return [
    text(title, MARGIN, 66, { 'font-size': 42, 'font-weight': 'bold' }),
    text(`${percentFull(disk)}% used${outlook}`, MARGIN, 112, {
      'font-size': 30,
      fill: outlook ? COLOURS.red : COLOURS.faint,
    }),
  ];
}

function barsPanel(rows: Row[]): string[] {
  const scale = BAR_WIDTH / Math.max(1, ...rows.map((row) => row.bytes));
  const legend = [rect(536, 8, 24, 24, COLOURS.orange), text('can free', 572, 30, { fill: COLOURS.faint })];
  return [
    text('What fills it', MARGIN, 30, { 'font-weight': 'bold' }),
    ...(rows.some((row) => row.freeableBytes) ? legend : []),
    ...rows.flatMap(({ name, bytes, freeableBytes = 0 }, index) => {
      const top = (index + 1) * ROW_HEIGHT + 8;
      return [
        // An inner viewport clips a name of wide letters short of its bar.
        element('svg', { y: top, width: BAR_LEFT - 8, height: ROW_HEIGHT }, text(name, MARGIN, 24)),
        rect(BAR_LEFT, top, Math.max(2, bytes * scale), 30, name === OUTSIDE ? COLOURS.grey : COLOURS.blue),
        rect(BAR_LEFT + (bytes - freeableBytes) * scale, top, freeableBytes * scale, 30, COLOURS.orange),
        text(formatBytes(bytes), WIDTH - MARGIN, top + 24, { 'text-anchor': 'end' }),
      ];
    }),
  ];
}
