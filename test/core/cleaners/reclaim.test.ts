import fc from 'fast-check';
import { removals, totalBytes } from '../../../core/cleaner.js';
import { applyReclaim, planReclaim, stopAt } from '../../../core/cleaners/reclaim.js';
import { contextAt, scratch } from '../../support/root.js';

function planOf(sizes) {
  const candidates = sizes.map((bytes, n) => ({ name: `/${n}`, reason: '', bytes, verdict: 'remove' }));
  return { candidates, estimatedBytes: totalBytes(candidates) };
}

function cleaner(name, tier, sizes, overrides = {}) {
  const apply = async (plan) => ({
    done: removals(plan),
    skipped: [],
    failed: [],
    freedBytes: -5,
    releasedBytes: plan.estimatedBytes,
  });
  const plan = async () => planOf(sizes);
  return { name, summary: name, tier, plan, outline: plan, apply, ...overrides };
}

async function run(cleaners, options = {}, work = contextAt(scratch())) {
  const plan = await planReclaim(cleaners, { include: ['all'], limits: {}, ...options }, work);
  return { plan, ...(await applyReclaim(cleaners, plan, work)) };
}

test('a target takes enough, and nothing that it could do without', () => {
  const sizes = fc.array(fc.integer({ min: 1, max: 100 }));
  const property = fc.property(sizes, fc.integer({ min: -10, max: 500 }), (all, wanted) => {
    const plan = stopAt(planOf(all), wanted);
    expect(plan.estimatedBytes).toBe(totalBytes(removals(plan)));
    expect(plan.estimatedBytes).toBeGreaterThanOrEqual(Math.min(wanted, planOf(all).estimatedBytes));
    for (const { bytes } of removals(plan)) expect(plan.estimatedBytes - bytes).toBeLessThan(wanted);
  });
  fc.assert(property, { seed: 1 });
});

test('a target is not met by bytes that hard links would keep', () => {
  const plan = planOf([100, 30, 20]);
  plan.candidates[0].freeableBytes = 0;
  expect(removals(stopAt({ ...plan, estimatedBytes: 50 }, 40)).map(({ bytes }) => bytes)).toEqual([30, 20]);
});

test('what loses nothing counts towards the target first, and the order of running stays', async () => {
  const cleaners = [cleaner('logs', 2, [50, 40]), cleaner('database', 1, [30])];
  expect((await run(cleaners, { targetBytes: 30 })).done.map(({ bytes }) => bytes)).toEqual([30]);
  expect((await run(cleaners, { targetBytes: 31 })).done.map(({ bytes }) => bytes)).toEqual([50, 30]);
});

test('a cleaner that cannot plan, or cannot apply, stops no other', async () => {
  const broken = () => Promise.reject(new Error('broken'));
  const result = await run([
    cleaner('a', 1, [1], { plan: broken }),
    cleaner('b', 1, [2], { apply: broken }),
    cleaner('c', 1, [3]),
  ]);
  expect(result).toMatchObject({ done: [{ bytes: 3 }], failed: [{ bytes: 2, reason: 'broken' }] });
  expect(result.plan.steps[0].problem).toBe('broken');
});

test('no cleaner starts after a cancellation', async () => {
  const controller = new AbortController();
  const cancelling = cleaner('a', 1, [1], {
    apply: async () => {
      controller.abort();
      controller.signal.throwIfAborted();
    },
  });
  const result = await run([cancelling, cleaner('b', 1, [2])], {}, contextAt(scratch(), { signal: controller.signal }));
  expect(result).toMatchObject({ done: [], failed: [], skipped: [{ reason: 'cancelled' }, { reason: 'cancelled' }] });
});

test('a kind is taken by default, by all, or only by its name', async () => {
  const kinds = [cleaner('safe', 1, [1]), cleaner('usual', 2, [2]), cleaner('mine', 2, [4], { onlyByName: true })];
  expect(await run(kinds, { include: [] })).toMatchObject({ cleared: ['safe'], releasedBytes: 1 });
  expect(await run(kinds)).toMatchObject({ cleared: ['usual', 'safe'], releasedBytes: 3 });
  expect(await run(kinds, { include: ['mine'] })).toMatchObject({ cleared: ['mine', 'safe'] });
  expect(await run(kinds, { include: [], only: ['usual'] })).toMatchObject({
    cleared: ['usual'],
    plan: { others: [] },
  });
});

test('each kind can have an age of its own', async () => {
  const byAge = { plan: async (_, { olderThanMs }) => planOf([olderThanMs]) };
  const kinds = [cleaner('a', 2, [], byAge), cleaner('b', 2, [], byAge)];
  const { steps } = await run(kinds, { limits: { olderThanMs: 7 }, ages: { b: 3 } });
  expect(steps).toMatchObject([
    { name: 'a', releasedBytes: 7 },
    { name: 'b', releasedBytes: 3 },
  ]);
});

test('a path spares whatever is not at or under it', async () => {
  const { done, plan } = await run([cleaner('a', 1, Array(12).fill(5))], { limits: { within: '/1' } });
  expect(done).toMatchObject([{ name: '/1' }]);
  expect(plan.estimatedBytes).toBe(5);
});
