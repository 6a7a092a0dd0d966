import { isLow } from '../advisor/low-disk.js';
import { hermesGateway } from '../home/hermes-gateway.js';
import type { Profile } from '../home/profiles.js';
import { findHolders, nameHolders } from '../sqlite/holders.js';
import type { Size } from '../sqlite/size.js';
import { vacuumRoomBytes } from '../sqlite/vacuum.js';
import { readDisk } from '../system/disk.js';
import { seesAllProcesses } from '../system/processes.js';
import { holesFreeSpace } from '../system/punch.js';
import { MiB } from '../units.js';
import type { Work } from '../work.js';
import type { Store } from './store.js';

/** Why free pages stay in the file for now. */
export type Obstacle =
  | { kind: 'running'; who: string }
  | { kind: 'unseen' }
  | { kind: 'room'; shortBytes: number }
  /** Litestream would send the whole of a rewritten file to its replica again. */
  | { kind: 'replicated' }
  /** Too little to be worth a rewrite, or a scheduled job on a disk with room to spare. */
  | { kind: 'no-need' }
  /** `sessions.vacuum_after_prune` is false. */
  | { kind: 'setting' };

/** How a store's free pages would go back to the filesystem. */
export type Outlook =
  /** `replicated` is set where Litestream decided the route, or will be affected by it. */
  { route: 'vacuum' | 'in-place'; replicated?: true } | { route: 'none'; obstacle: Obstacle };

/** Hermes's own threshold for a rewrite. */
const WORTHWHILE_SHARE = 0.25;

/** Undefined only if Hermes is known to be stopped. SQLite's locks do not show that: an idle Hermes may hold none. */
export function hermesPresence(work: Work, profile: Profile, path: string): Obstacle | undefined {
  const holders = findHolders(path);
  if (holders.length > 0) return { kind: 'running', who: nameHolders(holders) };
  const gateway = hermesGateway(work.settings.root, profile, work.now());
  if (gateway === 'live') return { kind: 'running', who: "Hermes's gateway" };
  return gateway === 'stopped' && seesAllProcesses() ? undefined : { kind: 'unseen' };
}

/** A scheduled job leaves free pages for Hermes to reuse, unless the disk needs them. */
function spaceIsWanted(work: Work, path: string): boolean {
  return !work.unattended || isLow(readDisk(path));
}

export function mayReleaseInPlace(work: Work, path: string): boolean {
  return work.settings.releaseInPlace && spaceIsWanted(work, path) && holesFreeSpace(path);
}

export interface Means {
  inPlace: boolean;
  /** The user asked for a rewrite, and so vouches that no unseen Hermes is running. */
  vacuum?: boolean;
  /** Litestream copies the store, so it is rewritten only on request. */
  replicated?: boolean;
}

export function meansFor(work: Work, { path, schema }: Store, vacuum = false): Means {
  const replicated = [...schema.tables.keys()].some((table) => table.startsWith('_litestream_'));
  return { inPlace: mayReleaseInPlace(work, path), vacuum, replicated };
}

/** `size` is the store as it will be once the deleting is done. */
export function outlookFor(work: Work, profile: Profile, path: string, size: Size, means: Means): Outlook {
  const obstacle = vacuumObstacle(work, profile, path, size, means);
  if (!obstacle) return { route: 'vacuum', ...(means.replicated && { replicated: true }) };
  if (means.inPlace && !means.vacuum) {
    return { route: 'in-place', ...(obstacle.kind === 'replicated' && { replicated: true }) };
  }
  return { route: 'none', obstacle: spaceIsWanted(work, path) ? obstacle : { kind: 'no-need' } };
}

function vacuumObstacle(work: Work, profile: Profile, path: string, size: Size, means: Means): Obstacle | undefined {
  const onlyWay = !means.inPlace && spaceIsWanted(work, path);
  const worthBytes = Math.max(MiB, onlyWay ? 0 : WORTHWHILE_SHARE * size.fileBytes);
  if (!means.vacuum && size.freeBytes < worthBytes) return { kind: 'no-need' };
  if (means.replicated && !means.vacuum) return { kind: 'replicated' };
  const presence = hermesPresence(work, profile, path);
  if (presence && !(presence.kind === 'unseen' && means.vacuum)) return presence;
  const shortBytes = vacuumRoomBytes(size) - readDisk(path).freeBytes;
  return shortBytes > 0 ? { kind: 'room', shortBytes } : undefined;
}
