import fc from 'fast-check';
import { parse } from 'yaml';
import { withKey } from '../../../core/home/config-splice.js';

const on = (text) => withKey(text, ['sessions', 'auto_prune'], true, 'config.yaml');
const read = (text) => parse(text, { version: '1.1', intAsBigInt: true }) ?? {};

test.each([
  ['an empty file', '', 'sessions:\n  auto_prune: true\n'],
  ['only comments', '# hello', '# hello\nsessions:\n  auto_prune: true'],
  ['only a document marker', '---\n', '---\nsessions:\n  auto_prune: true\n'],
  ['lone CR line ends', 'a: 1\rsessions:\r  b: 2\r', 'a: 1\rsessions:\r  auto_prune: true\r  b: 2\r'],
  ['no final newline', 'a: 1', 'a: 1\nsessions:\n  auto_prune: true'],
  ['CRLF and a BOM', '\uFEFFa: 1\r\n', '\uFEFFa: 1\r\nsessions:\r\n  auto_prune: true\r\n'],
  [
    'a commented-out block',
    '# sessions:\n#   auto_prune: false\na: 1\n',
    '# sessions:\n#   auto_prune: false\na: 1\nsessions:\n  auto_prune: true\n',
  ],
  [
    'a block without the key',
    'sessions:\n    retention_days: 30 # mine\nb: 2\n',
    'sessions:\n    auto_prune: true\n    retention_days: 30 # mine\nb: 2\n',
  ],
  ['a value with a comment', 'sessions:\n  auto_prune:   no   # why\n', 'sessions:\n  auto_prune:   true   # why\n'],
  ['a quoted value', 'sessions:\n  "auto_prune": "false"\n', 'sessions:\n  "auto_prune": true\n'],
  ['a tagged value', 'sessions:\n  auto_prune: !!str off\n', 'sessions:\n  auto_prune: true\n'],
  ['an empty value', 'sessions:\n  auto_prune: # why\n  b: 1\n', 'sessions:\n  auto_prune: true # why\n  b: 1\n'],
  ['an empty block', 'sessions: # none\nb: 1\n', 'sessions: # none\n  auto_prune: true\nb: 1\n'],
  ['a null block', 'sessions: ~ # none\nb: 1\n', 'sessions: {auto_prune: true} # none\nb: 1\n'],
  ['a list for a block', 'sessions:\n- a\nb: 1\n', 'sessions: {auto_prune: true}\nb: 1\n'],
  ['an empty flow block', 'sessions: {}\n', 'sessions: {auto_prune: true}\n'],
  ['a flow block', 'sessions: { retention_days: 5 }\n', 'sessions: {auto_prune: true,  retention_days: 5 }\n'],
  ['a flow document', '{}\n', '{sessions: {auto_prune: true}}\n'],
  ['an anchored block', 'sessions: &s\n  b: 1\n', 'sessions: &s\n  auto_prune: true\n  b: 1\n'],
  ['an aliased block', 'd: &d {b: 1}\nsessions: *d\n', 'd: &d {b: 1}\nsessions: {<<: *d , auto_prune: true}\n'],
  [
    'a merged value',
    'd: &d {auto_prune: no}\nsessions:\n  <<: *d\n',
    'd: &d {auto_prune: no}\nsessions:\n  auto_prune: true\n  <<: *d\n',
  ],
  ['an end marker', 'a: 1\n...\n', 'a: 1\nsessions:\n  auto_prune: true\n...\n'],
  [
    'the key under another section',
    'checkpoints:\n  auto_prune: false\n',
    'checkpoints:\n  auto_prune: false\nsessions:\n  auto_prune: true\n',
  ],
  ['a 19-digit id', 'id: 1234567890123456789\n', 'id: 1234567890123456789\nsessions:\n  auto_prune: true\n'],
])('sets the key in %s', (_, before, after) => {
  expect(on(before)).toBe(after);
});

test.each([
  ['a block that another key shares', 'sessions: &s\n  b: 1\ncheckpoints: *s\n', /other settings too/],
  ['a duplicate key', 'a: 1\nb: 2\na: 3\n', /duplicate key on line 3/],
  ['a second document', 'a: 1\n---\nb: 2\n', /multiple docs on line 2/],
  ['a tab for an indent', 'a:\n\tb: 1\n', /a tab for an indent on line 2/],
  ['a pasted code fence', '```yaml\na: 1\n```\n', /a Markdown code fence on line 1/],
  ['a non-breaking space', 'a: 1\nb:\u00a02\nc: 3\n', /a non-breaking space on line 2/],
  ['an alias with no anchor', 'a: 1\nb: *gone\n', /not valid YAML.* on line 2/],
  ['a list for a document', '- a\n', /keys and values expected on line 1/],
])('refuses %s', (_, text, message) => {
  expect(() => on(text)).toThrow(message);
});

test('an error never quotes the line, which may hold a token', () => {
  expect(() => on('token: "xoxb-secret\nb: [\n')).toThrow(/^(?!.*secret)/s);
});

const others = fc.shuffledSubarray([
  'model:\n  default: "x" # which',
  '# a comment',
  '',
  "ids: [1234567890123456789, 'y', 010]",
  'prompt: |\n  sessions:\n    auto_prune: false',
  'keep: |+\n  text\n',
  'checkpoints: {auto_prune: yes}',
  'note: >-\n  héllo 😀',
]);
const value = fc.constantFrom('true', 'no', 'Off', '"false"', "'on'", '${X}', '~', '', '[a]', '!!str y', '&v off');
const sessions = fc.oneof(
  fc.constantFrom('', 'sessions:', 'sessions: null', 'sessions: {}', 'sessions: 3', '#sessions:', 'sessions: {b: 1}'),
  fc
    .tuple(
      fc.constantFrom(' ', '  ', '    '),
      value,
      fc.constantFrom('', ' # c'),
      fc.shuffledSubarray([0, 1, 2], { minLength: 1 }),
    )
    .map(([indent, given, comment, picks]) =>
      [
        'sessions:',
        ...picks.map((pick) => indent + [`auto_prune: ${given}${comment}`, 'retention_days: 7', '# note'][pick]),
      ].join('\n'),
    ),
);

test('the edit changes one value, in one place, and nothing else', () => {
  const file = fc.tuple(others, sessions, fc.nat(8), fc.constantFrom('\n', '\r\n'), fc.boolean(), fc.boolean());
  fc.assert(
    fc.property(file, fc.boolean(), ([parts, block, at, eol, bom, finalNewline], wanted) => {
      const lines = parts.toSpliced(at, 0, block).join('\n') + (finalNewline ? '\n' : '');
      const before = (bom ? '\uFEFF' : '') + lines.replaceAll('\n', eol);
      const after = withKey(before, ['sessions', 'auto_prune'], wanted, 'config.yaml');

      const old = read(before);
      const kept = typeof old.sessions === 'object' ? old.sessions : {};
      expect(read(after)).toEqual({ ...old, sessions: { ...kept, auto_prune: wanted } });
      expect(after.startsWith('\uFEFF')).toBe(bom);
      if (before.includes('\r')) expect(after).not.toMatch(/(?<!\r)\n/);
      const untouched = (text) =>
        text
          .replace('\uFEFF', '')
          .split(/\r?\n/)
          .filter((line) => line && !/^sessions:|^ +auto_prune:/.test(line));
      expect(untouched(after)).toEqual(untouched(before));
      expect(after.split('#').length).toBe(before.split('#').length);
    }),
    { seed: 20261225, numRuns: 1500 },
  );
});
