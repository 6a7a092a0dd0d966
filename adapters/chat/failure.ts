import { codeOf } from '../../core/errors.js';

/** `refused` is a definite no that someone must put right. `unknown` may pass by itself. */
export interface Failure {
  status: 'refused' | 'unknown';
  reason: string;
  fix: string;
  /** Set only when the platform did nothing, so that trying again after this long is safe. */
  retryAfterMs?: number;
}

/** Thrown by an adapter that already knows what went wrong. */
export class Failed extends Error {
  constructor(readonly failure: Failure) {
    super(failure.reason);
  }
}

export function refused(reason: string, fix: string): Failure {
  return { status: 'refused', reason, fix };
}

export function unavailable(platform: string, detail: string): Failure {
  return {
    status: 'unknown',
    reason: `${platform} is not answering (${detail}).`,
    fix: `If it lasts, check this host's network, and KEEPER_${platform.toUpperCase()}_API_URL if you set it.`,
  };
}

export function rateLimited(platform: string, retryAfterMs: number): Failure {
  return { status: 'unknown', reason: `${platform} is rate-limiting the bot.`, fix: 'Wait a minute.', retryAfterMs };
}

/** Names a network error by its code alone, because its message may quote a URL or header that holds the token. */
export function networkDetail(error: unknown): string {
  const { cause, original, error: nested, name } = (error ?? {}) as Record<string, unknown>;
  const inner = original ?? nested ?? cause;
  if (inner) return networkDetail(inner);
  return name === 'TimeoutError' ? 'timed out' : (codeOf(error) ?? String(name ?? 'connection closed'));
}
