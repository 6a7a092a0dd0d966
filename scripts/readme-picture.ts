/** Draws the demo's exchange as a chat on a phone, for the README: `npx tsx scripts/readme-picture.ts`, after a build. */
import { execFileSync } from 'node:child_process';
import { readFileSync, writeFileSync } from 'node:fs';
import { createRequire } from 'node:module';
import { initWasm, Resvg } from '@resvg/resvg-wasm';
import { entities } from '../adapters/text.js';

const [WIDTH, MARGIN, LINE, CHARACTER, COLUMNS] = [760, 24, 32, 12.7, 50];
const SCENES = /^(You answer|Later, you|You read|You bring)/;

/** Where a terminal spells out the next command, a chat has a button. */
function asInChat(text) {
  return text
    .replace(
      /^> sessions show.*|^ +hermes-keeper sessions show.*/m,
      (line) => `${line.startsWith('>') ? '> ' : ''}[Read 1]`,
    )
    .replace(/^> sessions restore.*|^Restore: .*/m, (line) => `${line.startsWith('>') ? '> ' : ''}[Restore]`)
    .replace(/^Earlier: .*/m, '[Earlier]')
    .replace(/ Undo: .*/, '\n[Undo]')
    .replace(/^Auto-prune .*?\n\n/s, '')
    .replaceAll('hermes-keeper ', '/');
}

const transcript = execFileSync(process.execPath, ['dist/gateway/main.js', 'demo'], { encoding: 'utf8' });
const messages = transcript
  .split('\n== ')
  .filter((scene) => SCENES.test(scene))
  .flatMap((scene) => scene.replace(/^.*\n/, '').split(/^(> .*)$/m))
  .map((text) => asInChat(text.trim()))
  .filter(Boolean);

let top = MARGIN;
const bubbles = messages.map((message) => {
  const typed = message.startsWith('> ');
  const text = message.replace(/^> (?=\[)/, '').replace(/^> /, '/');
  const lines = text.split('\n').flatMap((line) => line.match(new RegExp(`\\S.{0,${COLUMNS}}(?=\\s|$)`, 'g')) ?? []);
  const [width, height] = [
    Math.max(...lines.map(({ length }) => length)) * CHARACTER + 2 * MARGIN,
    lines.length * LINE + MARGIN,
  ];
  const [left, y] = [typed ? WIDTH - MARGIN - width : MARGIN, top];
  top += height + MARGIN / 2;
  const words = lines.map(
    (line, index) => `<text x="${left + MARGIN}" y="${y + (index + 1) * LINE + 4}">${entities(line)}</text>`,
  );
  return `<rect x="${left}" y="${y}" width="${width}" height="${height}" rx="18" fill="${typed ? '#d6ecff' : 'white'}"/>${words.join('')}`;
});

const asset = (name) => readFileSync(createRequire(import.meta.url).resolve(name));
await initWasm(asset('@resvg/resvg-wasm/index_bg.wasm'));
const svg = `<svg xmlns="http://www.w3.org/2000/svg" width="${WIDTH}" height="${top + MARGIN / 2}" font-family="DejaVu Sans" font-size="23">${bubbles.join('')}</svg>`;
const font = { fontBuffers: [asset('dejavu-fonts-ttf/ttf/DejaVuSans.ttf')] };
writeFileSync('docs/exchange.png', new Resvg(svg, { background: '#e6ebf0', font }).render().asPng());
