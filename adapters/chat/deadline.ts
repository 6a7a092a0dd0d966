import { setTimeout as sleep } from 'node:timers/promises';
import { SECOND } from '../../core/units.js';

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

/** Waits, but no longer than the adapter runs. */
export async function pause(ms: number, stopped: AbortSignal): Promise<void> {
  await sleep(ms, undefined, { signal: stopped }).catch(() => {});
}
