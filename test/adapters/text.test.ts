import { plainText, terminalSpelling } from '../../adapters/text.js';
import { code, command, line, strong } from '../../commands/reply.js';

const plain = (blocks, footer) => plainText({ blocks, footer }, terminalSpelling);

test('spells commands for the surface, and puts the footer last', () => {
  expect(plain([line`${strong('Low.')} Run ${command('pm gc')} on ${code('/a_b')}.`, ''], ['host a'])).toBe(
    'Low. Run hermes-keeper pm gc on /a_b.\n\nhost a',
  );
});

test('aligns a table, with sizes to the right', () => {
  const rows = [['logs', '5 MiB', 'cut'], ['sessions', '120 MiB'], ['a']];
  expect(plain([{ rows, right: [1] }, { rows: [] }])).toBe('logs        5 MiB  cut\nsessions  120 MiB\na');
});

test('a title cannot forge a line or steer the terminal', () => {
  const title = 'a\r\nDone.\u001b[2J\u009b\u202e';
  const safe = 'a Done.\ufffd[2J\ufffd\ufffd';
  expect(plain([title, [code(title)], { rows: [[title]] }]).split('\n')).toEqual([safe, safe, safe]);
});
