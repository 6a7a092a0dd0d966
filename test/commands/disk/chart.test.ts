import { Resvg } from '@resvg/resvg-wasm';
import { COLOURS, drawChart } from '../../../commands/disk/chart.js';
import { sampleDisk } from './sample.js';

/** How many pixels of each colour the PNG has in a band of rows. */
function coloursIn({ pngBase64 }, top, bottom) {
  const png = Buffer.from(pngBase64, 'base64');
  const size = `width="${png.readUInt32BE(16)}" height="${png.readUInt32BE(20)}"`;
  const svg = `<svg xmlns="http://www.w3.org/2000/svg" ${size}><image ${size} href="data:image/png;base64,${pngBase64}"/></svg>`;
  const { pixels, width } = new Resvg(svg).render();
  const band = Buffer.from(pixels).subarray(4 * width * top, 4 * width * bottom);
  const all = band.toString('hex').match(/.{8}/g);
  return Object.fromEntries(
    Object.entries(COLOURS).map(([name, hex]) => [name, all.filter((pixel) => pixel === `${hex.slice(1)}ff`).length]),
  );
}

test('draws the text, the history, its projection and what can be freed', async () => {
  const { usage, samples } = sampleDisk();
  const image = await drawChart(usage, samples);
  const trend = coloursIn(image, 220, 460);
  expect(coloursIn(image, 0, 80).ink).toBeGreaterThan(2000);
  expect(trend.blue).toBeGreaterThan(1000);
  expect(trend.red).toBeGreaterThan(50);
  expect(coloursIn(image, 570, 620).orange).toBeGreaterThan(5000);
  // The path of the first row, under its bar.
  expect(coloursIn(image, 610, 636).faint).toBeGreaterThan(200);
});

test('projects nothing for a disk that is not filling', async () => {
  const { usage, samples } = sampleDisk({ bytesFullInMs: undefined });
  expect(coloursIn(await drawChart(usage, samples), 0, 500).red).toBe(0);
});
