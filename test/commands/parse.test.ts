import fc from 'fast-check';
import { parse, titleOf } from '../../commands/input/parse.js';
import { splitWords } from '../../commands/input/words.js';
import { COMMANDS } from '../../commands/registry.js';
import { parseDuration, parseMoment, parseSize } from '../../core/units.js';

function typed(text, surface = 'telegram') {
  const { command, input } = parse(splitWords(text), COMMANDS, surface);
  return titleOf(command, input);
}

test.each([
  'sessions prune --older-than 30d --dry-run',
  '  Sessions   PRUNE\u00a0--Older-Than=30d\n--DRY-RUN ',
  'sessions prune —older-than 30d –dry–run',
  'sessions prune older-than “30d” dry_run',
  "\uFEFFsessions prune --older-than='30d' -n",
  '--dry-run sessions prune --older-than 30d --older-than 30d',
])('%j means the same as the clean command', (text) => {
  expect(typed(text)).toBe('sessions prune --dry-run --older-than 30d');
});

test.each([
  ['--title ‘bob’s plan’', { title: 'bob’s plan' }],
  ["--title bob's", { title: "bob's" }],
  ['--title "a — b"', { title: 'a — b' }],
  ['--title dry-run', { title: 'dry-run' }],
  ['--older-than 12 hours', { 'older-than': '12 hours' }],
  ['--older-than 6 Months', { 'older-than': '6 Months' }],
  ['--before 2026–03–31', { before: '2026-03-31' }],
  ['-p Work', { profile: 'Work' }],
])('the value in %j arrives whole', (text, values) => {
  expect(parse(splitWords(`sessions prune ${text}`), COMMANDS, 'slack').input).toMatchObject({
    values,
    flags: [],
    args: [],
  });
});

test.each([
  ['autoprnue on', 'Did you mean "autoprune"?'],
  ['sessions serch', 'Did you mean "sessions search"?'],
  ['sesions', 'Did you mean "sessions"?'],
  ['sessions', 'Try: sessions search'],
  ['jobs cancle', 'Did you mean "jobs cancel"?'],
  ['sessions prune --older 3d', 'Did you mean "--older-than"?'],
  ['sessions prune --m 3', 'See "help sessions prune"'],
  ['sessions prune --dryrun', 'Did you mean "--dry-run"?'],
  ['sessions archive 30d', 'does not take "30d"'],
  ['sessions prune --older-than', 'needs a value'],
  ['sessions prune --title --dry-run', 'needs a value'],
  ['sessions prune --title ""', 'needs a value'],
  ['sessions prune --older-than 1 --older-than 2', 'given twice'],
  ['sessions prune --dry-run=false', 'takes no value'],
  ['sessions prune --title "open', 'never closed'],
  ['sessions prune --yes', 'only in a terminal'],
  ['pm gc --unused-for 14d', 'only in a terminal'],
  ['pm gc --profile work', 'covers every profile'],
  ['config get', 'needs KEY'],
  ['serve', 'no command "serve"'],
  ['auto-prune', 'no command'],
  [`help ${'x'.repeat(2000)}`, 'at most 2000 characters'],
])('%s is refused, with the cause', (text, message) => {
  expect(() => typed(text)).toThrow(message);
});

test.each([
  ['', 'help'],
  ['--help', 'help'],
  ['sessions prune --older-than 3 -h', 'help sessions prune'],
  ['disk —help', 'help disk'],
])('%j asks for help, and runs nothing', (text, title) => {
  expect(typed(text)).toBe(title);
});

test('any text is either refused as bad usage, or is a command that was named in it', () => {
  const names = COMMANDS.flatMap(({ name, options }) => [name, ...options.map((option) => `--${option.name}`)]);
  const piece = fc.oneof(
    fc.constantFrom(...names),
    fc.constantFrom('"', '“', "'", '—', '--', '-', '=', '-h', '-p', '__proto__', '--constructor', '\n', '\0', '5', 'd'),
    fc.string({ unit: 'binary', maxLength: 6 }),
  );
  let accepted = 0;
  fc.assert(
    fc.property(fc.array(fc.tuple(piece, fc.constantFrom(' ', ' ', '')), { maxLength: 6 }), (pieces) => {
      const text = pieces.flat().join('');
      let command;
      try {
        ({ command } = parse(splitWords(text), COMMANDS, 'slack'));
      } catch (error) {
        return error.name === 'UsageError';
      }
      accepted++;
      return command.name === 'help' || command.name.split(' ').every((word) => text.toLowerCase().includes(word));
    }),
    { seed: 8, numRuns: 20_000 },
  );
  expect(accepted).toBeGreaterThan(500);
});

test('ages, dates and sizes are read as Hermes and df spell them', () => {
  const day = 86_400_000;
  expect(['90', '1.5D', '2 Weeks', '36 hrs', '90m'].map((text) => parseDuration(text, 'x'))).toEqual([
    90 * day,
    1.5 * day,
    14 * day,
    1.5 * day,
    day / 16,
  ]);
  expect(parseMoment('2026-03-31t10:00+02:00', 'x', 0)).toBe(Date.UTC(2026, 2, 31, 8));
  expect(parseMoment('2026-03-31', 'x', 0)).toBe(new Date(2026, 2, 31).getTime());
  expect(['2GB', '1.5 gib', '500M'].map((text) => parseSize(text, 'x'))).toEqual([
    2 ** 31,
    1.5 * 2 ** 30,
    500 * 2 ** 20,
  ]);
  for (const text of ['-1', '20260101', '2026', '1767225600', '2026-02-30', '01/02/2026', '1,5d', '1e3']) {
    expect(() => parseMoment(text, '--older-than', 0)).toThrow('--older-than takes');
  }
  expect(() => parseSize('500', '--target')).toThrow('with a unit');
});

test('months, years and minutes can be written out', () => {
  const days = (text) => parseDuration(text, 'x') / 86_400_000;
  expect(['6mo', '6 Months', '1y', '2 years', '144min'].map(days)).toEqual([180, 180, 365, 730, 0.1]);
  expect(() => days('20260101')).toThrow('takes an age');
});

test('every job refuses an age in m, which could be months or minutes', () => {
  const uses = COMMANDS.filter(({ kind }) => kind === 'job').flatMap(({ name, options = [] }) =>
    options.filter(({ value }) => value === 'AGE').map((option) => `${name} --${option.name}`),
  );
  expect(uses).toEqual(
    expect.arrayContaining(['reclaim --older-than', 'pm gc --unused-for', 'sessions slim --before']),
  );
  for (const use of uses) {
    for (const age of ['6m', '6M', '6 m', '“6M”'])
      expect(() => typed(`${use} ${age}`, 'terminal')).toThrow('6mo or 6min');
    expect(typed(`${use} 6min`, 'terminal')).toBe(`${use} 6min`);
  }
  expect(typed('sessions list --newer-than 45m')).toBe('sessions list --newer-than 45m');
});

test.each(['why is my disk full?', 'disk is full again', 'hello?'])('in chat, "%s" gets the help', (text) => {
  expect(parse(text.split(' '), COMMANDS, 'telegram').command.name).toBe('help');
});

test.each(['sessions prun', 'sessions purge', 'sessions slin', 'reclam', 'pm g', 'worktree prue', 'rules rn'])(
  'the typo "%s" is not pointed to a command that deletes',
  (text) => {
    const said = (() => {
      try {
        return parse(text.split(' '), COMMANDS, 'telegram').command.name;
      } catch (error) {
        return error.message.replace(`"${text}"`, '');
      }
    })();
    expect(COMMANDS.filter(({ deletes, name }) => deletes && said.includes(name))).toEqual([]);
  },
);
