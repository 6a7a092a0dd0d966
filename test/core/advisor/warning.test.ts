import fc from 'fast-check';
import { GiB, MINUTE } from '../../../core/units.js';
import { jitter, ramp, replay } from './series.js';

// On this 300 GiB disk, low is under 20 GiB and critical under 1 GiB.

/** Holds each value for an hour. */
const steps = (values, options) => replay(values.length - 0.1, (hour) => values[Math.floor(hour)], options);

test('a disk that stays low is announced once', () => {
  expect(replay(72, () => 10).levels).toEqual(['warning']);
});

test('critical follows a warning once, and recovery is announced once', () => {
  expect(steps([19, 0.5, 0.5, 100, 100]).levels).toEqual(['warning', 'critical', 'recovered']);
});

test.each([
  ['warning', 20],
  ['critical', 1],
])('hovering at the %s threshold repeats nothing', (level, threshold) => {
  const { levels } = replay(48, (hour) => threshold * (1 + jitter(hour) / 10));
  expect(levels.filter((each) => each === level || each === 'recovered')).toEqual([level]);
});

test('a disk that dips every night is announced for two nights only', () => {
  const { levels } = replay(24 * 6, (hour) => (hour % 24 > 22 ? 15 : 60), { stepMs: 10 * MINUTE });
  expect(levels).toEqual(['warning', 'recovered', 'warning']);
});

test('turning critical after real relief is announced again', () => {
  expect(steps([0.5, 10, 10, 0.5]).levels).toEqual(['critical', 'critical']);
});

test('a runaway that pauses has not recovered, and one that has stopped has', () => {
  const { notices, levels } = replay(40, (hour) => 200 - 20 * ramp(hour, 30, 32) - 20 * ramp(hour, 32.7, 34.7));
  expect(levels).toEqual(['warning', 'recovered']);
  expect(notices[1].hour).toBeGreaterThan(35.7);
});

test('mute quiets all but critical', () => {
  expect(steps([10, 100, 10, 0.5, 100], { mutedHours: 10 }).levels).toEqual(['critical']);
});

test('a warning that still holds is given when the mute ends', () => {
  expect(replay(5, () => 10, { mutedHours: 3 }).notices).toMatchObject([{ level: 'warning', hour: 3 }]);
});

test('inodes count, even after a warning about bytes, and recovery waits for both', () => {
  const disks = [
    [10, 8e5],
    [10, 5e4],
    [10, 10],
    [100, 10],
    [100, 8e5],
  ];
  expect(steps(disks.map(([free, freeInodes]) => ({ freeBytes: free * GiB, freeInodes }))).notices).toMatchObject([
    { level: 'warning', resource: 'bytes' },
    { level: 'warning', resource: 'inodes' },
    { level: 'critical', resource: 'inodes' },
    { level: 'recovered', hour: 4 },
  ]);
});

test('bytes and inodes that run low together make one notice', () => {
  expect(steps([{ freeBytes: 10 * GiB, freeInodes: 5e4 }]).levels).toEqual(['warning']);
  expect(steps([{ freeBytes: 0, freeInodes: 0 }]).notices).toMatchObject([{ level: 'critical', resource: 'bytes' }]);
});

test('a filesystem with no fixed inodes is never short of them', () => {
  expect(steps([{ totalInodes: 0, freeInodes: 0 }]).levels).toEqual([]);
});

test('whatever the disk does, warnings and recoveries alternate, and a low disk is never left as recovered', () => {
  const disks = fc.array(fc.constantFrom(0, 0.9, 1.5, 10, 19, 22, 30, 200), { minLength: 1, maxLength: 30 });
  fc.assert(
    fc.property(disks, (values) => {
      const { levels } = steps(values, { stepMs: 30 * MINUTE });
      expect(levels.map((level) => level[0]).join('')).toMatch(/^((w|c)c*r)*((w|c)c*)?$/);
      if (values.at(-1) < 20) expect(['warning', 'critical']).toContain(levels.at(-1));
    }),
    { seed: 5, numRuns: 200 },
  );
});

test.each([
  [1, []],
  [79, []],
  [85, ['warning']],
  [96, ['critical']],
])('a 500 MiB volume that is %i%% full is told %j', (percent, levels) => {
  const totalGiB = 500 / 1024;
  expect(steps([totalGiB * (1 - percent / 100)], { totalGiB }).levels).toEqual(levels);
});

test('a small volume can recover', () => {
  expect(steps([0.01, 0.3], { totalGiB: 0.5 }).levels).toEqual(['critical', 'recovered']);
});
