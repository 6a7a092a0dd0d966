import { once } from 'node:events';
import type { Log } from '../adapters/adapter.js';
import { within } from '../core/async.js';
import { messageOf } from '../core/errors.js';
import { SECOND } from '../core/units.js';

/** Under the 30 s that the shipped unit and compose file allow before they kill. */
const STOP_WITHIN_MS = 25 * SECOND;

/** Resolves at SIGTERM or SIGINT. Call it first, so that a signal during start-up also stops cleanly. */
export function stopSignal(log: Log): Promise<unknown> {
  // An SDK's stray rejection must not take the other platforms, or a job's receipt, down with it.
  process.on('unhandledRejection', (error) => log.warn(`Unexpected error: ${messageOf(error)}`));
  return Promise.race([once(process, 'SIGTERM'), once(process, 'SIGINT')]);
}

/** A job that outlasts the deadline stops by itself at its next safe point, once its parent has gone. */
export async function stopInTime(log: Log, stop: () => Promise<void>): Promise<void> {
  log.info('Stopping.');
  await within(STOP_WITHIN_MS, stop()).catch((error) =>
    log.warn(`Stopped without waiting further: ${messageOf(error)}`),
  );
}
