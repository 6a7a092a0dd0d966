import { KiB } from '../units.js';
import { measure } from './measure.js';

/** What an alert blamed. The path is absolute. */
export interface Culprit {
  path: string;
  bytes: number;
}

const RECHECK_MS = 250;
/** A log in ordinary use changes by less than this between two checks. */
const SETTLED_BYTES = 64 * KiB;

/** Sizes a culprit again. It has settled once two looks in a row agree, so one that was just cut has not yet. */
export async function recheck(before: Culprit): Promise<{ culprit: Culprit; settled: boolean }> {
  const bytes = await measure([before.path], AbortSignal.timeout(RECHECK_MS)).then(
    ({ together }) => together.bytes,
    () => before.bytes,
  );
  return { culprit: { path: before.path, bytes }, settled: Math.abs(bytes - before.bytes) < SETTLED_BYTES };
}
