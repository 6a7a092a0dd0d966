/** The ways in which Hermes shows that it is using something. Each check gives the reason to keep it, if any. */
import { mkdirSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { codeOf, isDiskFull, isMissing } from '../../errors.js';
import { type Lock, tryLock } from '../../system/flock.js';
import { childrenOf, isPresent } from '../listing.js';
import { keep, orKeep, type Verdict } from '../sweep.js';

/** Creates nothing and unlinks nothing, so a survey leaves no trace. */
export function lockHold(path: string, what = 'lock', holder = 'Hermes'): string | undefined {
  try {
    if (!isPresent(path)) return undefined;
    const lock = tryLock(path, 'existing');
    lock?.release();
    return lock ? undefined : `${holder} holds its ${what}`;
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

export interface Removal {
  lock: string;
  /** Who else takes the lock, if not Hermes. */
  holder?: string;
  judge(): Verdict;
  remove(): Promise<void>;
  /** Removes only a part. Needed where `remove` is not safe without the lock even on a full disk. */
  removePart?(): Promise<void>;
}

/** Judges again under one of Hermes's locks, which is tried once, and removes if the verdict stands. */
export async function removeUnderLock(removal: Removal, madeRoom = false): Promise<Verdict> {
  // Taking a lock that is missing creates a file, and nothing is created for what stays.
  const early = isPresent(removal.lock) ? undefined : orKeep(removal.judge);
  if (early?.verdict === 'keep') return early;
  let lock: Lock | undefined;
  try {
    if (early) mkdirSync(dirname(removal.lock), { recursive: true });
    lock = tryLock(removal.lock, 'create');
  } catch (error) {
    if (!early || !isDiskFull(error) || madeRoom) return keep(`its lock cannot be opened (${codeOf(error)})`);
    // A lock file that a full disk refuses to create has no holder.
    await (removal.removePart ?? removal.remove)();
    return removal.removePart ? removeUnderLock(removal, true) : early;
  }
  if (!lock) return keep(`${removal.holder ?? 'Hermes'} holds its lock`);
  try {
    const verdict = orKeep(removal.judge);
    if (verdict.verdict === 'remove') await removal.remove();
    return verdict;
  } finally {
    lock.release();
  }
}
