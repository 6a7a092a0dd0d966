/** Removes the dependency state of checkouts that are gone. */

import { rmdirSync } from 'node:fs';
import { basename, join } from 'node:path';
import type { Candidate, Cleaner, Plan, Receipt } from '../../cleaner.js';
import { sized } from '../../cleaner.js';
import { codeOf } from '../../errors.js';
import { formatDuration } from '../../units.js';
import type { Work } from '../../work.js';
import { type Guard, guardAt } from '../guard.js';
import { childrenOf } from '../listing.js';
import { keep, orKeep, remove, sweep, unlessHeld, type Verdict } from '../sweep.js';
import { checkoutOf, type RecordedCheckout } from './checkout.js';
import { leaseHold, lockHold, publicationHold, removeUnderLock } from './holds.js';
import { generationsOf, INSTALL_LOCK, lastUse, listInstalls, PREPARE_LOCK, TEST_LOCK } from './layout.js';

const INSTALLS_AT_ONCE = 32;

/** `name` is the install's absolute path. */
export interface Install extends Candidate {
  checkout: Omit<RecordedCheckout, 'reason'>;
}

export interface OrphanPlan extends Plan<Install> {
  /** If set, an install whose checkout cannot be seen goes too, unless it was used after this moment. */
  unusedSince?: number;
}

export const orphansCleaner: Cleaner<OrphanPlan> = {
  plan: (work) => planOrphans(work),
  outline: (work) =>
    sized(
      judgeAll(work).filter(({ verdict }) => verdict === 'remove'),
      work,
    ),
  apply: applyOrphans,
};

/** Sizing what goes takes half as long as removing it. A plan that is applied unread leaves that to the removal. */
export async function planOrphans(work: Work, unusedSince?: number, unread = false): Promise<OrphanPlan> {
  return { ...(await sized(judgeAll(work, unusedSince), work, unread)), unusedSince };
}

function judgeAll(work: Work, unusedSince?: number): Omit<Install, 'bytes'>[] {
  work.progress({ step: 'Checking installs' });
  const guard = guardAt(work);
  return listInstalls(work.settings.root).map((name) => {
    const checkout = checkoutOf(name, work.settings);
    const verdict = orKeep(() =>
      unlessHeld(judge(name, checkout, guard, work, unusedSince), () => lockHold(join(name, INSTALL_LOCK))),
    );
    return { name, ...verdict, checkout: { state: checkout.state, path: checkout.path } };
  });
}

/** The installs that are kept because their checkout cannot be seen. Each has the recorded `checkout.path`. */
export function unseenInstalls(plan: Plan<Install>): Install[] {
  return plan.candidates.filter(
    ({ verdict, checkout }) => verdict === 'keep' && (checkout.state === 'unseen' || checkout.state === 'denied'),
  );
}

export function applyOrphans(plan: OrphanPlan, work: Work): Promise<Receipt> {
  const clear = ({ name }: Install, guard: Guard): Promise<Verdict> => collect(name, guard, work, plan.unusedSince);
  return sweep(plan, work, 'Removing installs', clear, INSTALLS_AT_ONCE);
}

function collect(install: string, guard: Guard, work: Work, unusedSince?: number): Promise<Verdict> {
  return removeUnderLock({
    lock: join(install, INSTALL_LOCK),
    judge: () => judge(install, checkoutOf(install, work.settings), guard, work, unusedSince),
    remove: () => dismantle(install, guard),
    // Dismantling unlinks the lock, which only its holder may do.
    removePart: () => guard.remove(...payloadOf(install).slice(0, 1)),
  });
}

/** Everything but the install's own lock, which the caller probes or holds. */
function judge(install: string, checkout: RecordedCheckout, guard: Guard, work: Work, unusedSince?: number): Verdict {
  let reason = checkout.reason;
  if (checkout.state === 'unseen' && unusedSince !== undefined) {
    const usedAt = lastUse(install);
    reason = `last used ${formatDuration(Math.max(0, work.now() - usedAt))} ago`;
    if (usedAt >= unusedSince) return keep(reason);
  } else if (checkout.state !== 'deleted') {
    return keep(reason);
  }
  const hold =
    guard.obstacle(install) ??
    guard.locksUntrusted ??
    publicationHold(install) ??
    lockHold(join(install, PREPARE_LOCK)) ??
    lockHold(join(install, TEST_LOCK)) ??
    generationsOf(install).map(leaseHold).find(Boolean) ??
    guard.inUse(install);
  return hold ? keep(hold) : remove(reason);
}

function payloadOf(install: string): string[] {
  return childrenOf(install).filter((child) => !['inputs', INSTALL_LOCK].includes(basename(child)));
}

/** In Hermes's order. The record outlives the rest, so that the next run can finish an interrupted removal. */
async function dismantle(install: string, guard: Guard): Promise<void> {
  await guard.remove(...payloadOf(install));
  if (payloadOf(install).length > 0) throw new Error('something was written into it during removal');
  await guard.remove(join(install, 'inputs'));
  // Unlinked while held: a waiting Hermes then sees that it has locked a dead file, and starts over.
  await guard.remove(join(install, INSTALL_LOCK));
  try {
    rmdirSync(install);
  } catch (error) {
    // A new launch has moved in, and the folder is now its own.
    if (codeOf(error) !== 'ENOTEMPTY') throw error;
  }
}
