/** How a command reaches a host, here or across a fleet. Call and Answer are plain JSON. */
import { createHash, randomBytes } from 'node:crypto';
import type { Surface } from '../../commands/command.js';
import type { Reply } from '../../commands/reply.js';
import type { Channel } from '../../core/home/platforms.js';
import { MINUTE } from '../../core/units.js';
import type { Progress } from '../../core/work.js';

/** How long a plan, and the button that confirms it, stay good. */
export const CONFIRM_WITHIN_MS = 10 * MINUTE;

export interface Asker {
  surface: Surface;
  userId: string;
  channel?: Channel;
}

export interface Call {
  /** Also the id of any job that it starts. */
  id: string;
  asker: Asker;
  /** Words rather than parsed options, so that an older host refuses an option it lacks instead of ignoring it. */
  argv: string[];
  /** Show the plan first even for a command that does not usually ask. */
  mustConfirm?: boolean;
  /** Confirms the plan that an earlier Answer left on this host. */
  planId?: string;
}

export interface Answer {
  reply: Reply;
  /** Set when `reply` is a plan that awaits confirmation. */
  planId?: string;
  /** Whether it may have changed something, so that the asker must hear of it however late. */
  changed?: boolean;
}

export interface Listener {
  progress(progress: Progress): void;
  /** A reply that comes before the last one. */
  notice(reply: Reply): void;
}

export interface Host {
  name: string;
  /** Never rejects. */
  call(call: Call, listener: Listener): Promise<Answer>;
}

export function newId(): string {
  return randomBytes(4).toString('hex');
}

/** A host's or profile's name, shortened if need be so that two of them fit in a button's 64 bytes. */
export function tagOf(name: string): string {
  return name.length <= 26
    ? name
    : `${name.slice(0, 17)}~${createHash('sha256').update(name).digest('hex').slice(0, 8)}`;
}

export function isNamed(name: string, given: string): boolean {
  return [name, tagOf(name)].includes(given.toLowerCase());
}
