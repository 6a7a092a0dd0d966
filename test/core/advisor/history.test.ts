import { remember } from '../../../core/advisor/history.js';
import { DAY, GiB, HOUR, MINUTE } from '../../../core/units.js';
import { jitter, START } from './series.js';

const noisy = (at) => ({ at, freeBytes: 100 * GiB + GiB * jitter(at), freeInodes: 1e6 + 1e3 * jitter(at + 1) });

function record(samples, from, to, stepMs, read = noisy) {
  let kept = samples;
  for (let at = from; at < to; at += stepMs) kept = remember(kept, read(at));
  return kept;
}

test('holds over a week in a few hundred readings, however often they come', () => {
  const end = START + 10 * DAY;
  const slow = record([], START, end - 20 * MINUTE, 3 * MINUTE);
  const samples = record(record(slow, end - 20 * MINUTE, end - MINUTE, 1000), end - MINUTE, end + 1, 50);
  expect(samples.length).toBeLessThan(450);
  expect(end - samples[0].at).toBeGreaterThan(7 * DAY);
  expect(end - samples[0].at).toBeLessThanOrEqual(8 * DAY);
  expect(samples.at(-1).at).toBe(end);
  expect(samples).toEqual(samples.toSorted((a, b) => a.at - b.at));
});

test('a short dip and a short peak survive thinning', () => {
  const free = { [START + 4 * HOUR]: 10, [START + 5 * HOUR]: 90 };
  const samples = record([], START, START + 4 * DAY, 5 * MINUTE, (at) => ({
    at,
    freeBytes: free[at] ?? 50,
    freeInodes: 1,
  }));
  expect(samples.map((sample) => sample.freeBytes)).toEqual(expect.arrayContaining([10, 90]));
});

test('a clock that is set back drops the readings from the future', () => {
  const samples = record([], START, START + 5 * MINUTE, MINUTE);
  expect(remember(samples, noisy(START + MINUTE)).map((sample) => sample.at)).toEqual([START, START + MINUTE]);
});
