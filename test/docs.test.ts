import { existsSync, readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { TERMINAL_OPTIONS } from '../commands/input/options.js';
import { PROGRAMS } from '../commands/programs.js';
import { COMMANDS } from '../commands/registry.js';
import { schemaIn, settingNames } from '../gateway/settings.js';

const read = (path) => readFileSync(path, 'utf8');
const pages = [
  'README.md',
  'CHANGELOG.md',
  ...readdirSync('docs').flatMap((name) => (name.endsWith('.md') ? `docs/${name}` : [])),
];
const expand = (name) => ['SLACK', 'DISCORD', 'TELEGRAM'].map((platform) => name.replace(/<P(LATFORM)?>/, platform));

const manual = pages.map(read).join('\n');

test.each([...COMMANDS, ...PROGRAMS])('the manual names $name and each of its options', ({ name, options = [] }) => {
  const words = [`\`${name}`, ...[...options, ...TERMINAL_OPTIONS].map((option) => `--${option.name}`)];
  expect(words.filter((word) => !manual.includes(word))).toEqual([]);
});

/** Run with UPDATE_DOCS=1 to write the tables, and then `npm run format`. */
test('the tables of the settings page are those of the schema', () => {
  const { root, chat, slack, service } = schemaIn({});
  const rows = ({ shape }, prefix = '') =>
    Object.entries(shape).map(([name, { description }]) => {
      const [meaning, byDefault] = description.split('\n');
      return `| \`${prefix}${name}\` | ${byDefault} | ${meaning} |\n`;
    });
  const tables = [rows(root), [...rows(chat('slack'), 'KEEPER_<P>_'), ...rows(slack)], rows(service)];
  const page = read('docs/settings.md').replace(
    /^\| Setting .*\n(\|.*\n)+/gm,
    () => `| Setting | Default | Meaning |\n| --- | --- | --- |\n${tables.shift().join('')}`,
  );
  if (process.env.UPDATE_DOCS) writeFileSync('docs/settings.md', page);
  expect(tables).toEqual([]);
  const unpadded = (text) => text.replace(/ +/g, ' ').replace(/-{3,}/g, '---');
  expect(unpadded(read('docs/settings.md'))).toBe(unpadded(page));
});

test.each(pages)('%s names only real settings, and links only to files that exist', (page) => {
  const named = (read(page).match(/KEEPER_[A-Z<][A-Z_<>]+/g) ?? []).flatMap(expand);
  const known = settingNames();
  expect(named.filter((name) => !known.includes(name))).toEqual([]);
  const links = [...read(page).matchAll(/(?:\]\(|src=")(?!https?:|#)([^)#"]+)/g)].map(([, link]) => link);
  expect(links.filter((link) => !existsSync(join(dirname(page), link)))).toEqual([]);
});
