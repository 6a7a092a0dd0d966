import { decodeContent, slimContent } from '../../../../core/history/store/content.js';
import { KiB } from '../../../../core/units.js';
import { output, parts, picture } from '../../../support/bulk.js';

const slim = (role, content, tool = 'terminal') => slimContent({ role, tool, content });
const text = (words) => ({ type: 'text', text: words });

test('long tool output becomes a note of its size and its start, and is not slimmed twice', () => {
  const { content, outputs } = slim('tool', `npm ERR! ${output(1, 50 * KiB)}`);
  expect(content).toMatch(
    /^\[Removed by hermes-keeper to save space: 50 KiB of tool output\. It began: "npm ERR! .{191}"\]$/,
  );
  expect(outputs).toBe(1);
  expect(slim('tool', content)).toBeUndefined();
});

test.each(['\n\nUser guidance: stop, use staging', '[OUT-OF-BAND USER MESSAGE — from the user]\nstop, use staging'])(
  'what the user typed during the turn stays, however long: %j',
  (typed) => {
    const said = `${typed} ${output(2, 8 * KiB)}`;
    const { content } = slim('tool', output(1, 50 * KiB) + said);
    expect(content.endsWith(said)).toBe(true);
    expect(content.length).toBeLessThan(9 * KiB);
    expect(slim('tool', content)).toBeUndefined();
  },
);

test('a picture becomes a note among the words around it, as plain text', () => {
  const { content, pictures } = slim('user', parts(text('Été?'), picture(1, 40 * KiB), text('And this')));
  expect(content).toBe('Été?\n[Removed by hermes-keeper to save space: a picture (image/png, 30 KiB).]\nAnd this');
  expect(pictures).toBe(1);
});

test('a link to a picture, and a part of another kind, stay in the list', () => {
  const kept = [
    { type: 'image_url', image_url: { url: 'https://example.com/a.png' } },
    { type: 'input_audio', data: 'AA' },
  ];
  const { content } = slim('user', parts(...kept, { type: 'image', source: { data: output(1, 9 * KiB) } }));
  expect(decodeContent(content)).toEqual([...kept, text(expect.stringContaining('a picture'))]);
});

test("a tool's screenshot goes with its output", () => {
  expect(slim('tool', parts(text('Clicked'), picture(1, 9 * KiB)))).toMatchObject({
    content: expect.stringContaining('with 1 picture. It began: "Clicked"'),
    pictures: 1,
  });
});

test('a note holds no NUL and no half of a character', () => {
  const { content } = slim('tool', `\0a${'😀'.repeat(5000)}`);
  expect(content).not.toContain('\0');
  expect(Buffer.from(content).toString()).toBe(content);
});

test.each([
  ['output of just the limit', 'tool', output(1, 4 * KiB)],
  ['a long message from the user', 'user', output(1, 50 * KiB)],
  ['a picture that the assistant wrote into its text', 'assistant', picture(1, 50 * KiB).image_url.url],
  ['parts that are all text', 'user', parts(text(output(1, 50 * KiB)))],
  ['parts that do not parse', 'user', parts(picture(1, 50 * KiB)).slice(0, -1)],
  ['structured output that is not a list', 'tool', `\0json:${JSON.stringify({ a: output(1, 9 * KiB) })}`],
  ['a blob', 'tool', Buffer.alloc(9 * KiB)],
  ["the user's answer to a question", 'tool', output(1, 9 * KiB), 'clarify'],
  ["Hermes's to-do list", 'tool', output(1, 9 * KiB), 'todo'],
])('%s stays', (_name, role, content, tool = undefined) => {
  expect(slim(role, content, tool)).toBeUndefined();
});
