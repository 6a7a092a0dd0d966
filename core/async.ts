/** Deadlines, repeats and throttles. */
import { setTimeout as sleep } from 'node:timers/promises';
import { SECOND } from './units.js';

export const CALL_DEADLINE_MS = 10 * SECOND;

/**
 * Runs one call under a signal of its own, and ends on time even if the call ignores it.
 * SDKs leave listeners on the signal they are given, so they never get the long-lived `stopped`.
 */
export async function withDeadline<T>(
  stopped: AbortSignal,
  call: (signal: AbortSignal) => Promise<T>,
  deadlineMs = CALL_DEADLINE_MS,
): Promise<T> {
  stopped.throwIfAborted();
  const own = new AbortController();
  const aborted = new Promise<never>((_, reject) => {
    own.signal.addEventListener('abort', () => reject(own.signal.reason));
  });
  const stop = (): void => own.abort(stopped.reason);
  const timer = setTimeout(
    () => own.abort(Object.assign(new Error(`no answer in ${deadlineMs / SECOND} s`), { name: 'TimeoutError' })),
    deadlineMs,
  );
  stopped.addEventListener('abort', stop);
  try {
    return await Promise.race([aborted, call(own.signal)]);
  } finally {
    clearTimeout(timer);
    stopped.removeEventListener('abort', stop);
  }
}

/** Waits, or returns early once `stopped` aborts. */
export async function pause(ms: number, stopped: AbortSignal): Promise<void> {
  await sleep(ms, undefined, { signal: stopped }).catch(() => {});
}

/** Waits for a promise, but no longer than `ms`. The work itself is not stopped. */
export function within<T>(ms: number, promise: Promise<T>): Promise<T> {
  return withDeadline(new AbortController().signal, () => promise, ms);
}

export interface Repeating {
  /** Resolves when the round under way has ended. */
  stop(): Promise<void>;
}

/** Runs `round` now, and again `intervalMs` after each one ends. `round` must not reject. */
export function repeat(intervalMs: number, round: () => Promise<void>): Repeating {
  const stopping = new AbortController();
  const running = (async () => {
    while (!stopping.signal.aborted) {
      await round();
      await sleep(intervalMs, undefined, { signal: stopping.signal }).catch(() => {});
    }
  })();
  return {
    stop() {
      stopping.abort();
      return running;
    },
  };
}

export interface Throttle<T> {
  push(value: T): void;
  /** Drops what has not been shown yet. */
  stop(): void;
}

/** Shows only the latest value: the first after `firstMs`, and each next one `everyMs` after the last was shown. */
export function throttle<T>(show: (value: T) => unknown, everyMs: number, firstMs = 0): Throttle<T> {
  let dueAt = performance.now() + firstMs;
  let timer: NodeJS.Timeout | undefined;
  const stop = (): void => clearTimeout(timer);
  const showNow = (value: T): void => {
    dueAt = performance.now() + everyMs;
    show(value);
  };
  return {
    stop,
    push(value) {
      stop();
      // Not always through a timer, which could not fire while its caller is busy.
      if (performance.now() >= dueAt) showNow(value);
      else timer = setTimeout(showNow, dueAt - performance.now(), value);
    },
  };
}
