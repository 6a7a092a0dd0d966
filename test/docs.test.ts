import { existsSync, readdirSync, readFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { TERMINAL_OPTIONS } from '../commands/input/options.js';
import { PROGRAMS } from '../commands/programs.js';
import { COMMANDS } from '../commands/registry.js';
import { SETTING_NAMES } from '../gateway/settings/catalogue.js';

const read = (path) => readFileSync(path, 'utf8');
const pages = ['README.md', ...readdirSync('docs').flatMap((name) => (name.endsWith('.md') ? `docs/${name}` : []))];
const expand = (name) => ['SLACK', 'DISCORD', 'TELEGRAM'].map((platform) => name.replace(/<P(LATFORM)?>/, platform));
const sorted = (names) => [...new Set(names)].sort();

/** For each row of the tables under a heading, the `code` spans in each of its cells. */
function rows(page, heading = '') {
  const text = heading ? read(page).split(`\n## ${heading}\n`)[1].split('\n## ')[0] : read(page);
  const lines = text.split('\n').filter((line) => line.startsWith('| `'));
  return lines.map((line) =>
    line
      .split('|')
      .slice(1)
      .map((cell) => [...cell.matchAll(/`([^`]+)`/g)].map(([, span]) => span)),
  );
}

const manual = pages.map(read).join('\n');

test.each([...COMMANDS, ...PROGRAMS])('the manual names $name and each of its options', ({ name, options = [] }) => {
  const words = [`\`${name}`, ...[...options, ...TERMINAL_OPTIONS].map((option) => `--${option.name}`)];
  expect(words.filter((word) => !manual.includes(word))).toEqual([]);
});

test('the settings page lists just the settings there are, and the code reads no other', () => {
  const documented = rows('docs/settings.md').flatMap(([[name]]) => expand(name));
  expect(sorted(documented.filter((name) => name.startsWith('KEEPER_')))).toEqual(sorted(SETTING_NAMES));
  expect(SETTING_NAMES).toEqual(expect.arrayContaining(read('gateway/settings.ts').match(/KEEPER_[A-Z_]+/g)));
});

test.each(pages)('%s names only real settings, and links only to files that exist', (page) => {
  const named = (read(page).match(/KEEPER_[A-Z<][A-Z_<>]+/g) ?? []).flatMap(expand);
  const deployment = read('docker-compose.yml');
  expect(named.filter((name) => !SETTING_NAMES.includes(name) && !deployment.includes(name))).toEqual([]);
  const links = [...read(page).matchAll(/(?:\]\(|src=")(?!https?:|#)([^)#"]+)/g)].map(([, link]) => link);
  expect(links.filter((link) => !existsSync(join(dirname(page), link)))).toEqual([]);
});
