/** What a chat platform must supply. Its functions throw their SDK's errors; `chatAdapter` makes that safe. */

import type { Reply } from '../../commands/reply.js';
import type { Request, Target } from '../adapter.js';
import type { Failure } from './failure.js';

export type Image = NonNullable<Reply['image']>;

/** A message that the platform has accepted. What can then be done with it depends on how it was sent. */
export interface Sent {
  id: string | undefined;
  edit?(reply: Reply): Promise<unknown>;
  remove?(): Promise<unknown>;
  removeButtons?(): Promise<unknown>;
  /** Posts the image as a message of its own, in the same place. */
  followWith?(image: Image): Promise<unknown>;
}

export type Send = (reply: Reply, key?: string) => Promise<Sent>;

export interface WayBack {
  /** Tried in order, and then a direct message. */
  routes: Send[];
  whisper(reply: Reply): Promise<unknown>;
  /** Of the message whose button was pressed. */
  removeButtons?(): Promise<unknown>;
}

/** One connection, from its first call until it drops. */
export interface Session {
  /** Aborted when the adapter stops. */
  signal: AbortSignal;
  up(): void;
  admits(userId: string): boolean;
  receive(request: Request, wayBack: WayBack): void;
  /** Logs an error that the connection survives. */
  warn(doing: string, error: unknown): void;
}

export interface Service {
  name: string;
  to(target: Target): Send;
  removeButtons?(target: Target, messageId: string): Promise<unknown>;
  /** Receives until the connection ends, and leaves nothing open. */
  listen(session: Session): Promise<void>;
  identify(): Promise<{ name: string; inviteUrl?: string }>;
  /** Undefined for an error that is not an answer from the platform. */
  explain(error: unknown): Failure | undefined;
}
