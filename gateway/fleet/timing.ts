import { SECOND } from '../../core/units.js';

export interface Timing {
  /** How often a name is claimed anew, and the roster read. */
  beatMs: number;
  /** After this long without a beat, a name is free and its host is stale. */
  silenceMs: number;
  /** How long a letter may wait to be picked up. After that it never runs. */
  pickUpMs: number;
}

/** 5 s, 17 s and 8 s, unless the check interval is shorter than that beat. */
export function timingFor(checkIntervalMs: number): Timing {
  const beatMs = Math.max(200, Math.min(checkIntervalMs, 5 * SECOND));
  return { beatMs, silenceMs: 3 * beatMs + 2 * SECOND, pickUpMs: beatMs + 3 * SECOND };
}
