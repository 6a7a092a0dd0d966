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
const anchorsOf = (page) =>
  [...read(page).matchAll(/^#+ (.*)/gm)].map(([, title]) =>
    title
      .toLowerCase()
      .replace(/[^\w -]/g, '')
      .replaceAll(' ', '-'),
  );
const expand = (name) => ['SLACK', 'DISCORD', 'TELEGRAM'].map((platform) => name.replace(/<P(LATFORM)?>/, platform));

/** The page that explains each command, by its first word or by its whole name. */
const PAGES = {
  autoprune: 'question',
  disk: 'disk',
  reclaim: 'reclaim',
  pm: 'reclaim',
  rules: 'rules',
  clock: 'rules',
  sessions: 'history',
  'sessions prune': 'sessions',
  'sessions optimize': 'sessions',
  'sessions restore': 'trash',
  'sessions search': 'find',
  'sessions show': 'find',
  'sessions backups': 'find',
  mcp: 'hermes',
  uninstall: 'deployment',
  worktree: 'worktrees',
  hosts: 'fleet',
  worker: 'fleet',
  setup: 'deployment',
  serve: 'deployment',
};

test.each([...COMMANDS, ...PROGRAMS])("$name and each of its options are on that command's page", (command) => {
  const { name, kind, options = [] } = command;
  const page = read(
    `docs/${PAGES[name] ?? PAGES[name.split(' ')[0]] ?? (kind === 'program' ? 'terminal' : 'commands')}.md`,
  );
  // These are explained once, for all the commands that take them.
  const common = /## Options that many commands take.*?\n## /s.exec(read('docs/commands.md'))[0];
  const filters = /## Filters.*?\n## /s.exec(read('docs/history.md'))[0];
  const texts = [page, common, name.startsWith('sessions') ? filters : ''];
  const flags = [...options, ...TERMINAL_OPTIONS].map((option) => `--${option.name}`);
  expect(flags.filter((flag) => !texts.some((text) => new RegExp(`${flag}(?![\\w-])`).test(text)))).toEqual([]);
  expect(new RegExp(`(\`|hermes-keeper )${name}\\b`).test(page)).toBe(true);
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

test.each(pages)('%s names only real settings, and links only to files and headings that exist', (page) => {
  const named = (read(page).match(/KEEPER_[A-Z<][A-Z_<>]+/g) ?? []).flatMap(expand);
  const known = [...settingNames(), ...(page === 'CHANGELOG.md' ? ['KEEPER_SOURCE_RETENTION'] : [])];
  expect(named.filter((name) => !known.includes(name))).toEqual([]);
  const links = [...read(page).matchAll(/(?:\]\(|src=")(?!https?:)([^)"]+)/g)].map(([, link]) => link);
  const leadsNowhere = (link) => {
    const [file, anchor] = link.split('#');
    const path = file ? join(dirname(page), file) : page;
    return !existsSync(path) || (anchor && !anchorsOf(path).includes(anchor));
  };
  expect(links.filter(leadsNowhere)).toEqual([]);
});
