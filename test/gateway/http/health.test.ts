import { mkdirSync } from 'node:fs';
import { join } from 'node:path';
import { HOUR, MINUTE } from '../../../core/units.js';
import { healthCheck } from '../../../gateway/http/health.js';
import { scratch, settingsAt } from '../../support/root.js';

function service(root, intervalMs = MINUTE) {
  let now = 0;
  const watcher = { checkedAt: 0 };
  const health = healthCheck(
    { station: { watcher, runtime: root && { settings: settingsAt(root) } } },
    intervalMs,
    () => now,
  );
  const stalledAt = (time) => {
    now = time;
    return health().status === 'stalled';
  };
  return { watcher, stalledAt };
}

test('is stalled once the checks have stopped, and well again when they resume', () => {
  const { watcher, stalledAt } = service(scratch());
  expect([stalledAt(10 * MINUTE), stalledAt(HOUR)]).toEqual([false, true]);
  watcher.checkedAt = HOUR;
  expect(stalledAt(HOUR + MINUTE)).toBe(false);
});

test('a long interval is no stall', () => {
  expect(service(scratch(), 6 * HOUR).stalledAt(7 * HOUR)).toBe(false);
});

test('a missing root is no stall, nor is the moment of its return', () => {
  const root = join(scratch(), 'hermes');
  const { stalledAt } = service(root);
  expect(stalledAt(HOUR)).toBe(false);
  mkdirSync(root);
  expect([stalledAt(HOUR + MINUTE), stalledAt(2 * HOUR)]).toEqual([false, true]);
});

test('a gateway without a root has no checks to miss', () => {
  expect(service(undefined).stalledAt(HOUR)).toBe(false);
});
