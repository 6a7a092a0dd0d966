import { afterRun, isDue, settled } from '../../../core/rules/due.js';
import { DAY, HOUR, MINUTE } from '../../../core/units.js';

const rule = (type, value = 'on') => ({ type, name: type, value });

/** The minutes at which a rule runs, with a check each minute, if every run ends alike. */
function minutesOf(its, outcome, minutes, releasedBytes = 0) {
  const ran = [];
  let last;
  for (let now = 0; now < minutes * MINUTE; now += MINUTE) {
    if (!isDue(its, last, { now, startedAt: 0, checkIntervalMs: MINUTE })) continue;
    ran.push(now / MINUTE);
    last = afterRun(last, { rule: its, outcome, summary: '', releasedBytes }, now);
  }
  return ran;
}

test.each([
  ['auto-prune', [0, 1440]],
  ['sessions', [0, 1440]],
  ['trash', [0, 1440]],
  ['pm-gc', [0, 360, 720, 1080, 1440]],
])('%s keeps its period while it succeeds', (type, minutes) => {
  expect(minutesOf(rule(type), 'done', 1500)).toEqual(minutes);
});

test.each([
  ['auto-prune', 'failed'],
  ['sessions', 'paused'],
  ['pm-gc', 'failed'],
  ['free', 'done'],
  ['logs', 'done'],
])('%s has the one back-off after a run that is %s and frees nothing', (type, outcome) => {
  expect(minutesOf(rule(type), outcome, 200)).toEqual([0, 1, 3, 7, 15, 31, 63, 123, 183]);
});

test('a log that is cut each time is cut at every check, and a cancelled prune waits an hour', () => {
  expect(minutesOf(rule('logs'), 'done', 4, 1)).toEqual([0, 1, 2, 3]);
  expect(minutesOf(rule('auto-prune'), 'cancelled', 130)).toEqual([0, 60, 120]);
});

test('a new value, a cause that came back and a run in the future are each due at once', () => {
  const times = { now: DAY, startedAt: 0, checkIntervalMs: MINUTE };
  const failing = { at: DAY, value: '7d', outcome: 'failed', tries: 9 };
  expect(isDue(rule('slim', '7d'), failing, times)).toBe(false);
  expect(isDue(rule('slim', '8d'), failing, times)).toBe(true);
  expect(isDue(rule('free', '7d'), settled(failing), times)).toBe(true);
  expect(isDue(rule('slim', '7d'), { at: 3 * DAY, value: '7d' }, times)).toBe(true);
});

test('a run in only one profile leaves a general rule due', () => {
  const run = afterRun(undefined, { rule: rule('slim'), outcome: 'done', releasedBytes: 5, inPart: true }, 2 * DAY);
  expect(isDue(rule('slim'), run, { now: 2 * DAY + HOUR, startedAt: 0, checkIntervalMs: MINUTE })).toBe(true);
  expect(run.lastFreed).toEqual({ at: 2 * DAY, bytes: 5 });
});
