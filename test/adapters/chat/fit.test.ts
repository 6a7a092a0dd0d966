import fc from 'fast-check';
import { fit } from '../../../adapters/chat/fit.js';
import { plainMarkup, renderBlocks } from '../../../adapters/text.js';
import { PLATFORMS } from '../../../commands/command.js';
import { code, command } from '../../../commands/reply.js';
import { botOn } from '../../support/platforms/bot.js';

const markup = plainMarkup((text) => `/${text}`);
const fitted = (reply) => renderBlocks(fit(reply, markup, 2000), markup);

test('cuts a table by rows', () => {
  const rows = Array.from({ length: 20_000 }, (_, n) => [`row ${n}`]);
  const lines = fitted({ blocks: ['Title', { rows }] }).split('\n');
  expect(lines.at(-2)).toBe(`row ${lines.length - 3}`);
  expect(lines.at(-1)).toContain(`${(20_002 - lines.length).toLocaleString('en-US')} more lines`);
});

test('one endless line does not push out the lines after it', () => {
  expect(fitted({ blocks: [[code('x'.repeat(9000))], 'Next'] })).toMatch(/^x+…\nNext$/);
});

test('never shows part of a command', () => {
  expect(fitted({ blocks: [['x'.repeat(590), command('sessions prune --dry-run')], 'y'.repeat(3000)] })).not.toContain(
    '/',
  );
});

const text = fc
  .tuple(
    fc.string({ unit: fc.constantFrom(...'a `*_<>&\\\n@/😀', '\ud83d'), maxLength: 8 }),
    fc.constantFrom(1, 1, 40, 900),
  )
  .map(([piece, times]) => piece.repeat(times));
const span = fc.oneof(text, fc.record({ strong: text }), fc.record({ code: text }), fc.record({ command: text }));
const line = fc.oneof(text, fc.array(span, { maxLength: 4 }));
const table = fc.record({ rows: fc.array(fc.array(text, { maxLength: 3 }), { maxLength: 4 }) });
const reply = fc.record({ blocks: fc.array(fc.oneof(line, table)), footer: fc.array(line) });

test.each(PLATFORMS)('%s accepts any reply', async (platform) => {
  const { post } = await botOn(platform);
  const accepted = async (any) => expect(await post(any)).toMatchObject({ status: 'delivered' });
  await fc.assert(fc.asyncProperty(reply, accepted), { seed: 7, numRuns: 100, examples: [[{ blocks: [] }]] });
});
