import { readFileSync } from 'node:fs';
import fc from 'fast-check';
import { readTrashRule, rulesPath, saveRule } from '../../../core/home/rules-file.js';
import { readRules } from '../../../core/rules/rules.js';
import { DAY, MiB } from '../../../core/units.js';
import { scratch, writeFiles } from '../../support/root.js';

const rootWith = (text) => writeFiles(scratch(), { 'keeper/rules.yaml': text });
const valuesIn = (root) => Object.fromEntries(readRules(root).rules.map(({ name, value }) => [name, value]));
const textOf = (root) => readFileSync(rulesPath(root), 'utf8');

const FORMAT_1 = `# mine
version: 1
logs: 100MB # the MCP server is chatty
dumps: 3d
media: on
sessions:
  # nightly jobs
  cron: 7d
slim: 30d
trash: 2w
free: 15%
summary: weekly
`;

test.each([
  ['as written', (text) => text],
  ['with CRLF and a BOM', (text) => `\ufeff${text.replaceAll('\n', '\r\n')}`],
  ['in capitals', (text) => text.toUpperCase()],
  ["with a phone's quotes", (text) => text.replace('3d', '“3d”')],
  ['with sessions as it is typed', (text) => text.replace(/sessions:\n.*\n.*/, 'sessions: cron = 7d')],
])('a file of format 1 opens whole, %s', (_, spoil) => {
  expect(readRules(rootWith(spoil(FORMAT_1)))).toMatchObject({
    problems: [],
    rules: [
      { type: 'logs', bytes: 100 * MiB },
      { name: 'dumps', ageMs: 3 * DAY },
      { name: 'media', ageMs: undefined },
      { type: 'sessions', source: 'cron', ageMs: 7 * DAY },
      { type: 'slim', ageMs: 30 * DAY },
      { type: 'trash', ageMs: 14 * DAY },
      { type: 'free', share: 0.15 },
      { type: 'summary', everyMs: 7 * DAY },
    ],
  });
});

test.each([
  ['dumps: soon', 'takes an age'],
  ['dumps: 0', 'above zero'],
  ['dumps:', 'takes an age'],
  ['dumps: [1d]', 'takes an age'],
  ['dupms: 3d', 'no rule "dupms"'],
  ['slim: 6M', '6mo or 6min'],
  ['slim: 20260101', 'takes an age'],
  ['sessions: {trash: 30d}', 'rule of its own'],
  ['sessions cli: 30d', 'no rule'],
  ['free: 15', 'such as 15%'],
  ['packs: 1s', 'on or off'],
  ['sessions: 7d', 'one source'],
  ['sessions: {all: 7d}', 'one source'],
  ['dumps: 3d\nDumps: 30d', 'more than once'],
])('the line "%s" is named, and only the others hold', (bad, cause) => {
  const root = rootWith(`logs: 1MB\n${bad}\n`);
  expect(readRules(root).problems[0]).toMatch(new RegExp(`^Line 2 .*${cause}`));
  expect(valuesIn(root)).toEqual({ logs: '1mb' });
});

test.each([
  'trash: 1 yaer',
  'trsah: 365d',
  'trash: 1d\nTrash: 365d',
  'trash: 0',
  'trash: off\ntrashcan: 365d',
  'trash: 6m',
  'sessions: {trash: 365d}',
  'a: [',
])('with %j a copy is kept, and none expires', (text) => {
  expect(readTrashRule(rootWith(text))).toEqual({ copies: true, keptForMs: Number.POSITIVE_INFINITY });
});

test.each(['logs: 1MB\n  dumps: [', 'version: 3\nlogs: 1MB', '- logs', 'sessions: {cron: 7d}\nsessions: {cli: 9d}'])(
  '%j holds no rule, and is not overwritten',
  (text) => {
    const root = rootWith(text);
    expect(readRules(root)).toEqual({ rules: [], problems: [expect.stringContaining('No rule runs')] });
    expect(() => saveRule(root, 'media', 'on')).toThrow('rules.yaml');
    expect(textOf(root)).toBe(text);
  },
);

test('any run of edits gives just the rules that were set, and keeps every comment and the line endings', () => {
  const edit = fc.tuple(
    fc.constantFrom('dumps', 'media', 'slim', 'sessions cron', 'sessions cli'),
    fc.constantFrom('1d', '2w', undefined),
  );
  const starts = [
    '# top\nDUMPS: 3d # one\n# two\nSessions:\n  # three\n  cron: 7d # four\n# end\n',
    '# top\r\nsessions: cron=7d, cli=9d # one\r\n',
    'sessions: # one\n',
    '# only a comment\n',
  ];
  const root = scratch();
  fc.assert(
    fc.property(fc.constantFrom(...starts), fc.array(edit, { maxLength: 6 }), (start, edits) => {
      const wanted = valuesIn(writeFiles(root, { 'keeper/rules.yaml': start }));
      for (const [name, value] of edits) {
        saveRule(root, name, value);
        wanted[name] = value;
      }
      expect(readRules(root).problems).toEqual([]);
      expect(valuesIn(root)).toEqual(wanted);
      for (const comment of start.match(/# [a-z ]+/g)) expect(textOf(root)).toContain(comment);
      expect(/(?<!\r)\n/.test(textOf(root))).toBe(!start.includes('\r'));
    }),
    { seed: 15, numRuns: 200 },
  );
});
