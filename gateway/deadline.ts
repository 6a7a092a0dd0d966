import { withDeadline } from '../adapters/chat/deadline.js';

/** Waits for a promise, but no longer than `ms`. The work itself is not stopped. */
export function within<T>(ms: number, promise: Promise<T>): Promise<T> {
  return withDeadline(new AbortController().signal, () => promise, ms);
}
