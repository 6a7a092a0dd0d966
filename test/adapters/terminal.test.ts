import { once } from 'node:events';
import { stripVTControlCharacters } from 'node:util';
import { render } from '../../adapters/terminal/render.js';
import { terminalSpelling } from '../../adapters/text.js';
import { code, command, line, strong } from '../../commands/reply.js';
import { BIN, envFor, keeper } from '../support/cli.js';
import { describeWith } from '../support/needs.js';
import { start } from '../support/processes.js';
import { scratch } from '../support/root.js';

const ESCAPE = '\x1b';
const shown = (reply, output) => render(reply, terminalSpelling, { isTTY: true, ...output });
const wrapped = (block, columns) => shown({ blocks: [block], wrap: true }, { columns }).split('\n');

test('colour changes no character, and a title brings none of its own', () => {
  const reply = { blocks: [line`${strong('Low.')} Run ${command('disk')} on ${code('/a\x1b[31m')}.`, ['FAIL  ', 'x']] };
  const coloured = shown(reply, { hasColors: () => true });
  expect(coloured.split('\n')).toEqual([
    '\x1b[1mLow.\x1b[22m Run \x1b[32mhermes-keeper disk\x1b[39m on \x1b[36m/a\ufffd[31m\x1b[39m.',
    '\x1b[31mFAIL  \x1b[39mx',
  ]);
  expect(stripVTControlCharacters(coloured)).toBe(shown(reply, { hasColors: () => false }));
});

test('a second column goes on under itself, if there is room', () => {
  const row = line`  ${code('--a B')}  one two three four five`;
  expect(wrapped(row, 22)).toEqual(['  --a B  one two three', '         four five']);
  expect(wrapped(row, 16)).toEqual(['  --a B  one two', '      three four', '      five']);
});

test('a command is never broken, and keeps its colon', () => {
  expect(wrapped(line`Now ${command('pm gc')}: ${strong('it frees much')}`, 12)).toEqual([
    'Now',
    '  hermes-keeper pm gc:',
    '  it frees',
    '  much',
  ]);
});

test('a reply that does not ask for it is not wrapped, so a fix can be pasted', () => {
  expect(shown({ blocks: ['Fix: chmod 600 a'] }, { columns: 8 })).toBe('Fix: chmod 600 a');
});

test('a pipe gets neither colour nor wrapping', async () => {
  const env = { TERM: 'xterm-256color', COLUMNS: '30' };
  const { stdout } = await keeper(scratch(), ['help', 'sessions', 'prune'], { env });
  expect(stdout).not.toContain(ESCAPE);
  expect(stdout).toMatch(/--home DIR +The Hermes home, in place of HERMES_HOME\n/);
});

describeWith(['python3'], 'in a real terminal', () => {
  const PTY = 'import pty, sys; pty.spawn(sys.argv[1:])';

  async function helpIn(columns, env) {
    const script = `stty cols ${columns}; exec "$@"`;
    const run = start('python3', ['-c', PTY, 'sh', '-c', script, 'sh', process.execPath, BIN, '--help'], {
      env: envFor(scratch(), { TERM: 'xterm', ...env }),
    });
    await once(run.child, 'close');
    return run.output.replaceAll('\r', '');
  }

  test('help is in colour, and wraps at words', async () => {
    const output = await helpIn(50);
    const plain = stripVTControlCharacters(output);
    expect(output).toContain(`${ESCAPE}[1m`);
    expect(plain.split('\n').filter((text) => text.length > 50)).toEqual([]);
    expect(plain.split(/\s+/)).toEqual((await keeper(scratch(), ['--help'])).stdout.split(/\s+/));
  });

  test.each([{ NO_COLOR: '1' }, { TERM: 'dumb' }])('%j turns colour off', async (env) => {
    const output = await helpIn(80, env);
    expect(output).toContain('Start here');
    expect(output.replace(`${ESCAPE}[K`, '')).not.toContain(ESCAPE);
  });
});
