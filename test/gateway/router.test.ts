import fc from 'fast-check';
import { fit } from '../../adapters/chat/fit.js';
import { plainMarkup, renderBlocks, terminalSpelling } from '../../adapters/text.js';
import { overview } from '../../gateway/router.js';

const markup = plainMarkup(terminalSpelling);
const asPosted = (reply) => renderBlocks(fit(reply, markup, 2000), markup);

function answer(name, lines, planned = true) {
  const blocks = [...Array(lines).fill('A line of the plan, of the usual length.'), `The warning of ${name}.`];
  const reply = { blocks, outcome: planned ? 'done' : 'failed', totals: planned ? { estimatedBytes: 1024 } : {} };
  return { name, reply: { ...reply, confirm: planned ? { planId: 'plan', hosts: [name], choices: [] } : undefined } };
}

test('in chat, a confirmation covers no host whose plan was cut, and counts those it leaves out', () => {
  const hosts = fc.array(fc.tuple(fc.nat(30), fc.boolean()), { minLength: 2, maxLength: 120, size: 'max' });
  fc.assert(
    fc.property(hosts, (shapes) => {
      const answers = shapes.map((shape, n) => answer(`host-${n}`, ...shape));
      const { pages, reply } = overview(answers, true);
      const planned = reply.confirm?.hosts ?? [];
      const seen = [...pages, reply].map(asPosted).join('\n');
      for (const name of planned) expect(seen).toContain(`The warning of ${name}.`);
      const leftOut = answers.filter(({ reply }) => reply.confirm).length - planned.length;
      expect(Number(/leaves out (\d+)/.exec(asPosted(reply))?.[1] ?? 0)).toBe(leftOut);
      if (planned.length > 0) expect(asPosted(reply)).toContain(`covers ${planned.length} host`);
      expect(pages.length).toBeLessThanOrEqual(10);
    }),
    { seed: 7, numRuns: 60 },
  );
});

test('a terminal gets every plan in one reply', () => {
  const answers = Array.from({ length: 200 }, (_, n) => answer(`host-${n}`, 20));
  expect(overview(answers, false)).toMatchObject({
    pages: [],
    reply: { confirm: { hosts: answers.map(({ name }) => name) }, data: { estimatedBytes: 204_800 } },
  });
});

test('a long reply names the host that failed, however much is cut', () => {
  const done = Array.from({ length: 50 }, (_, n) => ({
    name: `host-${n}`,
    reply: { blocks: answer('', 20).reply.blocks },
  }));
  const text = asPosted(overview([...done, answer('last', 0, false)], true).reply);
  expect(text).toMatch(/^Host last\n.*on 1 host: last\./s);
});
