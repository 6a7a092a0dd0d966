import { forecast } from '../../../core/advisor/forecast.js';
import { HOUR, MINUTE } from '../../../core/units.js';
import { jitter, ramp, replay } from './series.js';

const noise = (hour) => 0.02 * jitter(hour);

/** A backup of `size` GiB each night: written over `hours`, and the one before removed `heldHours` after the start. */
const nightly = (size, hours, heldHours) => (hour) => {
  const clock = (hour % 24) - 14 - jitter(Math.floor(hour / 24) + 1) / 2;
  return clock < heldHours ? size * ramp(clock, 0, hours) : 0;
};

function hoursLeft({ samples, now }) {
  return forecast(samples, now).bytesFullInMs / HOUR;
}

describe('warns of', () => {
  test('steady growth: a day ahead, and again four hours ahead', () => {
    const { notices, levels } = replay(144, (hour) => 300 - (300 * hour) / 144 + noise(hour));
    expect(levels).toEqual(['warning', 'critical']);
    expect(Math.abs(notices[0].hour - 120)).toBeLessThan(1);
    expect(144 - notices[1].hour).toBeCloseTo(4, 0);
  });

  test('a sudden runaway, with most of the room still left', () => {
    const { notices, levels } = replay(58, (hour) => 200 - 200 * ramp(hour, 48, 58) + noise(hour));
    expect(levels).toEqual(['warning', 'critical']);
    expect(notices[0].hour).toBeLessThan(49.1);
  });

  test('a runaway that takes an hour, just after the service has started', () => {
    const { notices } = replay(1, (hour) => 200 - 200 * hour, { stepMs: MINUTE });
    expect(notices).toMatchObject([{ level: 'critical' }]);
    expect(notices[0].hour).toBeLessThan(0.3);
  });

  test('a runaway on a disk that also has nightly backups', () => {
    const backup = nightly(20, 1, 3);
    const { notices } = replay(84, (hour) => 150 - backup(hour) - 150 * ramp(hour, 74, 84));
    expect(notices[0].hour).toBeGreaterThan(74);
    expect(notices[0].hour).toBeLessThan(76.5);
  });

  test('growth that goes on after a cleanup', () => {
    const played = replay(75, (hour) => 180 - 2 * hour + (hour > 72 ? 10 : 0));
    expect(hoursLeft(played)).toBeCloseTo(20, 0);
  });
});

describe('says nothing of', () => {
  test.each([
    ['kept for minutes', 0.3, 0.5],
    ['kept for hours', 1, 6],
    ['written slowly', 4, 8],
  ])('a nightly backup %s, from its first night on', (_, hours, heldHours) => {
    const backup = nightly(20, hours, heldHours);
    expect(replay(120, (hour) => 90 - hour / 50 - backup(hour) + noise(hour)).levels).toEqual([]);
  });

  test('a backup that takes most of the room, once it has been seen', () => {
    const backup = nightly(60, 1, 3);
    const { notices } = replay(120, (hour) => 90 - backup(hour));
    expect(notices.filter((notice) => notice.hour > 24)).toEqual([]);
  });

  test('a sawtooth that falls all day and is reset at night', () => {
    expect(replay(120, (hour) => 90 - (hour % 24)).levels).toEqual([]);
  });

  test('a large flat disk that is 95% full', () => {
    const played = replay(120, (hour) => 200 + jitter(hour), { totalGiB: 4000 });
    expect(played.levels).toEqual([]);
    expect(forecast(played.samples, played.now)).toEqual({});
  });

  test('one large download', () => {
    expect(replay(96, (hour) => 100 - hour / 50 - 15 * ramp(hour, 50, 50.3)).levels).toEqual([]);
  });
});

test('sees slow growth through a nightly backup', () => {
  const backup = nightly(20, 1, 3);
  const played = replay(120, (hour) => 100 - hour / 6 - backup(hour));
  expect(Math.abs(hoursLeft(played) / 480 - 1)).toBeLessThan(0.15);
});

test('forecasts inodes apart from bytes', () => {
  const { samples, now } = replay(4, (hour) => ({ freeInodes: 8e5 - 1e5 * hour }));
  expect(forecast(samples, now)).toEqual({ inodesFullInMs: 4 * HOUR });
});

test('gives no forecast from too few readings, or old ones', () => {
  const { samples, now } = replay(4, (hour) => 100 - 20 * hour);
  expect(forecast(samples, now + 30 * MINUTE)).toEqual({ bytesFullInMs: 30 * MINUTE });
  expect(forecast(samples, now + 2 * HOUR)).toEqual({});
  expect(forecast([samples[0], samples.at(-1)], now)).toEqual({});
  expect(forecast([], now)).toEqual({});
});
