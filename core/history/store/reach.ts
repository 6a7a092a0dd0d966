/**
 * Keeps out of a store whose owner is on the other side of a shared folder. The disk looks local from here, but the
 * owner's locks stop at the share. Even reading is unsafe: a connection that meets no lock resets the index of the
 * owner's write-ahead log, or rolls back the journal of a transaction that is still going on.
 */
import { realpathSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { attempt, Refusal } from '../../errors.js';
import { gatewayClaims, STALE_AFTER_MS } from '../../home/hermes-gateway.js';
import { type Profile, storePath } from '../../home/profiles.js';
import { findHolders, type Holder, nameHolders, sharerFinder } from '../../sqlite/holders.js';
import { vet } from '../../sqlite/open.js';
import { heldThroughShare } from '../../sqlite/refusals.js';
import { isLocked, isOpenElsewhere, isSeenLocked } from '../../system/flock.js';
import { listProcessUses } from '../../system/processes.js';
import { sharesFiles } from '../../system/sharers.js';
import { formatDuration } from '../../units.js';

export interface Vetted {
  /** With symlinks resolved. */
  path: string;
  /** Whether no process had it open, not even one that cannot be seen. Undefined where the kernel does not say. */
  alone?: boolean;
}

/** `vet`, and the checks that need to know of Hermes's gateway. */
export function vetStore(profile: Profile): Vetted {
  const path = vet(storePath(profile));
  const gatewayReaches = gatewayWatcher(profile, path)();
  const inUse = isOpenElsewhere(path);
  if (inUse && !gatewayReaches && !isSeenLocked(path)) refuseHiddenSharer(path, path);
  return { path, alone: inUse === undefined ? undefined : !inUse };
}

/** For a `file` that someone has open. A server of shares often runs as root, and then hides what it has open. */
function refuseHiddenSharer(file: string, path: string): void {
  if (findHolders(file).length > 0) return;
  const hidden = listProcessUses().find((use) => use.unreadableUid !== undefined && sharesFiles(use));
  // It is asked again, because a passing reader may have closed the file before the holders were listed.
  if (hidden && isOpenElsewhere(file)) throw heldThroughShare(path, `${nameHolders([hidden])} seems to have`);
}

/**
 * A running Hermes keeps these open, and it opens its log a second or more before its store. That warning is needed: in
 * rollback mode, an owner that arrives during our commit takes our journal for that of a crash.
 */
export function signsOfHermes({ home }: Profile): [log: string, lock: string] {
  const real = realpathSync(home);
  return [join(real, 'logs/agent.log'), join(real, 'gateway.lock')];
}

/**
 * Gives a check that is quick enough for every transaction, and also takes the holders if they are at hand. Once it has
 * refused it always does, because the owner may have written since without our knowing.
 */
export function reachWatcher(profile: Profile, path: string): (holders?: Holder[]) => void {
  const [checkGateway, findSharers] = [gatewayWatcher(profile, path), sharerFinder(path, signsOfHermes(profile))];
  const [log] = signsOfHermes(profile);
  const logIsOpen = (): boolean => attempt(() => isOpenElsewhere(log)) ?? false;
  let logWasOpen = logIsOpen();
  let refusal: unknown;
  return (holders = findSharers()) => {
    if (refusal) throw refusal;
    try {
      const sharer = holders.find(({ shares }) => shares);
      if (sharer) throw heldThroughShare(path, `${nameHolders([sharer])} has`);
      checkGateway();
      const isOpen = logIsOpen();
      if (isOpen && !logWasOpen) refuseHiddenSharer(log, path);
      logWasOpen = isOpen;
    } catch (error) {
      refusal = error;
      throw error;
    }
  };
}

/** Its check refuses beside a gateway that says it is alive and cannot be found. It gives whether one was found. */
function gatewayWatcher(profile: Profile, path: string): () => boolean {
  const root = profile.name === 'default' ? profile.home : dirname(dirname(profile.home));
  /** One that was found here, and has died since, is not elsewhere. */
  const found = new Set<number | undefined>();
  return () => {
    for (const { lock, pid } of gatewayClaims(root, profile, Date.now())) {
      if (!found.has(pid) && !isLocked(lock) && !findHolders(path).some((holder) => holder.pid === pid)) {
        throw new Refusal(
          `Hermes's gateway says that it is running, but neither it nor its lock can be found from here. It may be in a ` +
            `virtual machine, as with Docker Desktop, and opening ${path} could then corrupt it. Stop Hermes first. ` +
            `If it has crashed, try again in ${formatDuration(STALE_AFTER_MS)}.`,
        );
      }
      found.add(pid);
    }
    return found.size > 0;
  };
}
