import { setTimeout as sleep } from 'node:timers/promises';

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
