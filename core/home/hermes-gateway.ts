import { existsSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { attempt, unlessMissing } from '../errors.js';
import { isLocked, isOpenElsewhere, isSeenLocked } from '../system/flock.js';
import { isConfined } from '../system/processes.js';
import { MINUTE, SECOND } from '../units.js';
import { listProfiles, type Profile } from './profiles.js';

/** A live gateway refreshes its heartbeat, or in some releases its state file, at least every minute. */
export const STALE_AFTER_MS = 3 * MINUTE;

export type GatewayState = 'live' | 'stopped' | 'unknown';

/** The fields that are read from the gateway's JSON files. */
interface Status {
  updated_at?: string | number;
  gateway_state?: string;
  served_profiles?: string[];
  phase?: string;
  pid?: number;
  /** In seconds, by the kernel's clock. */
  monotonic?: number;
}

/** A gateway that has lately written down that it is running. */
export interface Claim {
  /** The file that it holds an flock on for as long as it runs. */
  lock: string;
  /** As the gateway sees it, which may be in a container or on another machine. */
  pid?: number;
}

/** What the files in one home say. */
interface Records extends Claim {
  says: 'running' | 'stopped' | 'nothing lately';
  /** It has a pid file, and is of a release that refreshes nothing while it is idle. */
  mayBeIdle: boolean;
}

/** Whether Hermes's own gateway serves this profile, from its own home or as a shared gateway launched at the root. */
export function hermesGateway(root: string, profile: Profile, now: number): GatewayState {
  const states = [...new Set([profile.home, root])].map((home) => {
    try {
      return stateIn(home, profile, now);
    } catch {
      return 'unknown';
    }
  });
  return (['live', 'unknown'] as const).find((state) => states.includes(state)) ?? 'stopped';
}

/** The gateways that say they serve this profile, whether or not that can be confirmed from here. */
export function gatewayClaims(root: string, profile: Profile, now: number): Claim[] {
  return [...new Set([profile.home, root])].flatMap((home) => {
    const records = attempt(() => recordsIn(home, profile, now));
    return records?.says === 'running' ? records : [];
  });
}

/** Whether any profile's gateway says that it is running, while its lock does not reach this process. */
export function isGatewayOutOfReach(root: string, now: number): boolean {
  return listProfiles(root).some((profile) => gatewayClaims(root, profile, now).some(({ lock }) => !isLocked(lock)));
}

function stateIn(home: string, profile: Profile, now: number): GatewayState {
  const records = recordsIn(home, profile, now);
  if (!records) return 'stopped';
  if (records.says === 'running' || isSeenLocked(records.lock)) return 'live';
  if (records.says === 'stopped' || !records.mayBeIdle || !isConfined()) return 'stopped';
  // From a container its lock is not listed, but can still be met.
  return isLocked(records.lock) ? 'live' : 'unknown';
}

/** Undefined if the gateway there does not serve this profile. It throws if the files cannot be understood. */
function recordsIn(home: string, profile: Profile, now: number): Records | undefined {
  const read = (name: string): Status | undefined =>
    unlessMissing(() => JSON.parse(readFileSync(join(home, name), 'utf8')));
  const state = read('gateway_state.json');
  if (state && Number.isNaN(updatedAt(state))) throw new Error('gateway_state.json has no date');
  if (home !== profile.home && !state?.served_profiles?.includes(profile.name)) return undefined;
  const lock = join(home, 'gateway.lock');

  // After SIGTERM the state file still says "running". Every release removes its pid file and leaves its lock file.
  const hasPid = existsSync(join(home, 'gateway.pid'));
  const lifecycle = read('state/gateway.lifecycle.json');
  const exited = !hasPid && (lifecycle ? lifecycle.phase === 'exited' : existsSync(lock));
  if (exited || state?.gateway_state === 'stopped') return { lock, says: 'stopped', mayBeIdle: false };

  const heartbeat = read('state/gateway.heartbeat');
  if (heartbeat && hasDiedHere(heartbeat, lock)) return { lock, says: 'stopped', mayBeIdle: false };
  const fresh = [heartbeat, state].find((status) => status && now - updatedAt(status) < STALE_AFTER_MS);
  return { lock, pid: fresh?.pid, says: fresh ? 'running' : 'nothing lately', mayBeIdle: hasPid && !heartbeat };
}

/**
 * A gateway that crashed leaves the same records as one in a virtual machine. But if its two clocks were as far apart
 * as ours are, it ran on this kernel, which knows whether anything still has its lock file open.
 */
function hasDiedHere(heartbeat: Status, lock: string): boolean {
  const ours = Date.now() - Number(process.hrtime.bigint() / 1_000_000n);
  const its = updatedAt(heartbeat) - Number(heartbeat.monotonic) * SECOND;
  return Math.abs(ours - its) < SECOND && attempt(() => isOpenElsewhere(lock)) === false;
}

function updatedAt({ updated_at: moment = '' }: Status): number {
  return typeof moment === 'number' ? moment * SECOND : Date.parse(moment);
}
