/** The ways in which Hermes shows that it is using something. Each check gives the reason to keep it, if any. */
import { join, relative } from 'node:path';
import { codeOf, isMissing } from '../errors.js';
import { keep, type Verdict } from '../reclaim/sweep.js';
import type { Site } from '../site.js';
import { tryLock } from '../system/flock.js';
import { filesystemType, isSharedFilesystem } from '../system/mounts.js';
import { isWithin } from '../system/paths.js';
import { listProcessUses, type ProcessUse } from '../system/processes.js';
import { type Fence, fenceAround } from '../system/remove.js';
import { SECOND } from '../units.js';
import { childrenOf } from './layout.js';

const PROCESSES_FRESH_MS = 2 * SECOND;

/** What one plan, or one pass over a plan, knows of the machine. */
export interface Guard extends Fence {
  /** Set on a network or VM-shared mount, where Hermes's locks may not show and so all count as held. */
  blind?: string;
  process(path: string): string | undefined;
}

export function guardAt({ root, aliases }: Site): Guard {
  const type = filesystemType(root);
  let uses: ProcessUse[] = [];
  let listedAt = Number.NEGATIVE_INFINITY;
  return {
    ...fenceAround(root),
    blind: isSharedFilesystem(type) ? `locks cannot be trusted on a ${type} mount; run this on the host` : undefined,
    process(path) {
      if (performance.now() - listedAt > PROCESSES_FRESH_MS) [uses, listedAt] = [listProcessUses(), performance.now()];
      // A process in a container knows the root by another name.
      const names = [path, ...aliases.map((alias) => join(alias, relative(root, path)))];
      const user = uses.find((use) => use.paths.some((used) => names.some((name) => isWithin(name, used))));
      return user && `a running process (${user.name}) is using it`;
    },
  };
}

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

/** Runs `act` under one of Hermes's locks, which is tried once. Throws if the lock cannot be opened. */
export async function underLock(path: string, act: () => Promise<Verdict>): Promise<Verdict> {
  const lock = tryLock(path, 'create');
  if (!lock) return keep('Hermes holds its lock');
  try {
    return await act();
  } finally {
    lock.release();
  }
}
