/** The ways in which Hermes shows that it is using something. Each check gives the reason to keep it, if any. */
import { mkdirSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { codeOf, isDiskFull, isMissing } from '../errors.js';
import { childrenOf, isPresent } from '../reclaim/listing.js';
import { keep, type Verdict } from '../reclaim/sweep.js';
import { type Lock, tryLock } from '../system/flock.js';

/** Creates nothing and unlinks nothing, so a survey leaves no trace. */
export function lockHold(path: string, what = 'lock'): string | undefined {
  try {
    const lock = tryLock(path, 'existing');
    lock?.release();
    return lock ? undefined : `Hermes holds its ${what}`;
  } catch (error) {
    return isMissing(error) ? undefined : `its ${what} cannot be opened (${codeOf(error)})`;
  }
}

export function leaseHold(generation: string): string | undefined {
  return childrenOf(join(generation, '.leases'))
    .map((lease) => lockHold(lease, 'lease'))
    .find(Boolean);
}

export function publicationHold(install: string): string | undefined {
  return isPresent(join(install, 'publication.json')) ? 'Hermes has an unfinished change in it' : undefined;
}

type Act = () => Promise<Verdict>;

/**
 * Runs `act` under one of Hermes's locks, which is tried once. A lock file that is missing and that a full disk
 * refuses to create has no holder, and can get none: `whenFull` then runs without it.
 */
export async function underLock(path: string, act: Act, whenFull: Act = act): Promise<Verdict> {
  let lock: Lock | undefined;
  try {
    mkdirSync(dirname(path), { recursive: true });
    lock = tryLock(path, 'create');
  } catch (error) {
    if (isDiskFull(error) && !isPresent(path)) return whenFull();
    return keep(`its lock cannot be opened (${codeOf(error)})`);
  }
  if (!lock) return keep('Hermes holds its lock');
  try {
    return await act();
  } finally {
    lock.release();
  }
}
