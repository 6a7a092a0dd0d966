import { existsSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { unlessMissing } from '../errors.js';
import { isSeenLocked } from '../system/flock.js';
import { isConfined } from '../system/processes.js';
import { MINUTE, SECOND } from '../units.js';
import type { Profile } from './profiles.js';

/** A live gateway refreshes its heartbeat, or in some releases its state file, at least every minute. */
const STALE_AFTER_MS = 3 * MINUTE;

export type GatewayState = 'live' | 'stopped' | 'unknown';

/** The fields that are read from the gateway's JSON files. */
interface Status {
  updated_at?: string | number;
  gateway_state?: string;
  served_profiles?: string[];
  phase?: string;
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

function stateIn(home: string, profile: Profile, now: number): GatewayState {
  const read = (name: string): Status | undefined =>
    unlessMissing(() => JSON.parse(readFileSync(join(home, name), 'utf8')));
  const state = read('gateway_state.json');
  if (state && Number.isNaN(updatedAt(state))) return 'unknown';
  if (home !== profile.home && !state?.served_profiles?.includes(profile.name)) return 'stopped';
  const lock = join(home, 'gateway.lock');
  if (isSeenLocked(lock)) return 'live';

  // After SIGTERM the state file still says "running". Every release removes its pid file and leaves its lock file.
  const hasPid = existsSync(join(home, 'gateway.pid'));
  const lifecycle = read('state/gateway.lifecycle.json');
  const exited = !hasPid && (lifecycle ? lifecycle.phase === 'exited' : existsSync(lock));
  if (exited || state?.gateway_state === 'stopped') return 'stopped';

  const heartbeat = read('state/gateway.heartbeat');
  if ([state, heartbeat].some((status) => status && now - updatedAt(status) < STALE_AFTER_MS)) return 'live';
  // An idle gateway from before the heartbeat refreshes nothing, and from a container its lock does not show.
  return hasPid && !heartbeat && isConfined() ? 'unknown' : 'stopped';
}

function updatedAt({ updated_at: moment = '' }: Status): number {
  return typeof moment === 'number' ? moment * SECOND : Date.parse(moment);
}
