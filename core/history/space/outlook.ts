import { reachesFloor, readFloorBytes } from '../../advisor/floor.js';
import { isLowForHermes } from '../../advisor/low-disk.js';
import { hermesGateway } from '../../home/hermes-gateway.js';
import type { Profile } from '../../home/profiles.js';
import { findHolders, nameHolders } from '../../sqlite/holders.js';
import type { Size } from '../../sqlite/size.js';
import { vacuumRoomBytes } from '../../sqlite/vacuum.js';
import { readDisk } from '../../system/disk.js';
import { seesAllProcesses } from '../../system/processes.js';
import { holesFreeSpace } from '../../system/punch.js';
import { MiB } from '../../units.js';
import type { Work } from '../../work.js';
import type { Store } from '../store/store.js';
import { isHeld, overwriteBytes, spareBytes, wouldUseUpRoom } from './room.js';

/** Why free pages stay in the file for now. */
export type Obstacle =
  | { kind: 'running'; who: string }
  | { kind: 'unseen' }
  | { kind: 'room'; shortBytes: number }
  /** A snapshot or a reflinked copy holds the file's blocks, so a rewrite would only take more. */
  | { kind: 'snapshot' }
  /** Litestream would send the whole of a rewritten file to its replica again. */
  | { kind: 'replicated' }
  /** Too little to be worth a rewrite, going by the store and the disk. */
  | { kind: 'no-need' }
  /** `sessions.vacuum_after_prune` is false. */
  | { kind: 'setting' };

/**
 * How a store's free pages would go back to the filesystem. `replicated` is set where Litestream decided the route, or
 * will be affected by it.
 */
export type Outlook =
  | { route: 'in-place'; replicated?: true }
  /** `spareBytes` is what is free beyond the room that the rewrite needs. */
  | { route: 'vacuum'; replicated?: true; spareBytes: number }
  /** If it is `unaffordable`, changing any row would use up room that the disk cannot spare. */
  | { route: 'none'; obstacle: Obstacle; unaffordable?: true };

/** Hermes's own threshold for a rewrite. */
const WORTHWHILE_SHARE = 0.25;

export const HIDDEN_HOLDER = 'a process that cannot be seen from here';

/** Undefined only if Hermes is known to be stopped. SQLite's locks do not show that: an idle Hermes may hold none. */
export function hermesPresence(
  work: Work,
  profile: Profile,
  path: string,
  holders = findHolders(path),
): Obstacle | undefined {
  if (holders.length > 0) return { kind: 'running', who: nameHolders(holders) };
  const gateway = hermesGateway(work.settings.root, profile, work.now());
  if (gateway === 'live') return { kind: 'running', who: "Hermes's gateway" };
  return gateway === 'stopped' && seesAllProcesses() ? undefined : { kind: 'unseen' };
}

/** A scheduled job rewrites a store for a small gain only if the disk, or the floor that a rule sets, needs it. */
function spaceIsWanted({ unattended, settings: { root }, history, now }: Work, path: string): boolean {
  if (!unattended || isLowForHermes(readDisk(path))) return true;
  const disk = readDisk(root);
  return reachesFloor(readFloorBytes(root, disk), disk, history?.samples ?? [], now());
}

/** The store is open. */
export function mayReleaseInPlace(work: Work, path: string): boolean {
  return work.settings.releaseInPlace && holesFreeSpace(path) && !isHeld(path);
}

export interface Means {
  inPlace: boolean;
  /** The user asked for a rewrite, and so vouches that no unseen Hermes is running. */
  vacuum?: boolean;
  /** Whether no process had the store open when this one opened it. Even a container can know that much. */
  alone?: boolean;
  /** Litestream copies the store, so it is rewritten only on request. */
  replicated?: boolean;
  /** What the job will use up by overwriting pages, before it comes to a rewrite. */
  spentBytes: number;
}

export function meansFor(work: Work, { path, schema, alone }: Store, vacuum = false): Means {
  const replicated = [...schema.tables.keys()].some((table) => table.startsWith('_litestream_'));
  return { inPlace: mayReleaseInPlace(work, path), vacuum, alone, replicated, spentBytes: overwriteBytes(path) };
}

/** `size` is the store as it will be once the deleting is done. */
export function outlookFor(work: Work, profile: Profile, path: string, size: Size, means: Means): Outlook {
  // Where old blocks stay, the file's new pages need room of their own too.
  const neededBytes = means.spentBytes + vacuumRoomBytes(size) + (overwriteBytes(path) > 0 ? size.usedBytes : 0);
  const shortBytes = neededBytes - readDisk(path).freeBytes;
  const obstacle: Obstacle | undefined =
    vacuumObstacle(work, profile, path, size, means) ?? (shortBytes > 0 ? { kind: 'room', shortBytes } : undefined);
  if (!obstacle) {
    return { route: 'vacuum', spareBytes: Math.floor(-shortBytes), ...(means.replicated && { replicated: true }) };
  }
  if (means.inPlace && !means.vacuum) {
    return { route: 'in-place', ...(obstacle.kind === 'replicated' && { replicated: true }) };
  }
  const unaffordable = means.spentBytes > 0 && spareBytes(work.settings, path) < 0;
  return { route: 'none', obstacle, ...(unaffordable && { unaffordable }) };
}

function vacuumObstacle(work: Work, profile: Profile, path: string, size: Size, means: Means): Obstacle | undefined {
  if (isHeld(path)) return { kind: 'snapshot' };
  const onlyWay = !means.inPlace && spaceIsWanted(work, path);
  const worthBytes = Math.max(MiB, onlyWay ? 0 : WORTHWHILE_SHARE * size.fileBytes);
  if (!means.vacuum && size.freeBytes < worthBytes) return { kind: 'no-need' };
  if (means.replicated && !means.vacuum) return { kind: 'replicated' };
  const presence = hermesPresence(work, profile, path);
  if (presence?.kind !== 'running' && means.alone === false) return { kind: 'running', who: HIDDEN_HOLDER };
  if (presence?.kind !== 'unseen') return presence;
  // The rewrite asks the kernel again, just before it starts.
  const isStopped = means.alone && hermesGateway(work.settings.root, profile, work.now()) === 'stopped';
  return means.vacuum || isStopped ? undefined : presence;
}

/** For the plan of a prune or a slim that has something to take. */
export function assertAffordable(outlook: Outlook): void {
  if (outlook.route === 'none' && outlook.unaffordable) throw wouldUseUpRoom(outlook.obstacle.kind === 'snapshot');
}
