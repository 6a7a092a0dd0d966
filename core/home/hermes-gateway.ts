import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { isMissing } from '../errors.js';
import { MINUTE, SECOND } from '../units.js';
import type { Profile } from './profiles.js';

/** A live gateway refreshes its state file every minute. */
const STALE_AFTER_MS = 3 * MINUTE;

export type GatewayState = 'live' | 'stopped' | 'unknown';

/** Whether Hermes's own gateway serves this profile, from its own home or as a shared gateway launched at the root. */
export function hermesGateway(root: string, profile: Profile, now: number): GatewayState {
  const states = [...new Set([profile.home, root])].map((home) => stateIn(home, profile, now));
  return (['live', 'unknown'] as const).find((state) => states.includes(state)) ?? 'stopped';
}

function stateIn(home: string, profile: Profile, now: number): GatewayState {
  try {
    const state = JSON.parse(readFileSync(join(home, 'gateway_state.json'), 'utf8'));
    const updatedAt = typeof state.updated_at === 'number' ? state.updated_at * SECOND : Date.parse(state.updated_at);
    if (Number.isNaN(updatedAt)) return 'unknown';
    const serves = home === profile.home || state.served_profiles?.includes(profile.name);
    return serves && state.gateway_state !== 'stopped' && now - updatedAt < STALE_AFTER_MS ? 'live' : 'stopped';
  } catch (error) {
    return isMissing(error) ? 'stopped' : 'unknown';
  }
}
