import type { Declaration, Platform } from '../commands/command.js';
import type { Reply } from '../commands/reply.js';
import type { Channel } from '../core/home/platforms.js';

export type { Channel };

export type Recipient = { channel: Channel } | { userId: string };

/** A command or a button press, as it came from a platform. */
export interface Incoming {
  /** The same when the platform delivers an event again. */
  id: string;
  platform: Platform;
  userId: string;
  channel: Channel;
  /** Nobody but the sender will see the reply, by any route, nor a later post to `channel`. */
  private?: boolean;
  /** When the user sent it, if the platform says. */
  sentAt?: number;
  /** `text` is as typed, less the platform's prefix: `autoprune on`. `argv` is for input that arrives in fields. */
  input: { text: string } | { argv: string[] } | { button: string };
}

/** `delivered` means that the platform confirmed the message. `unknown` is a timeout, a reset or a 5xx. */
export type Delivery =
  | { status: 'delivered'; messageId: string }
  | { status: 'refused'; reason: string; fix: string }
  | { status: 'unknown'; reason: string };

/** The way back to whoever sent a command. No method throws. */
export interface Responder {
  /** Shows a job's progress by editing one message. The caller awaits each call and spaces them out. */
  progress(reply: Reply): Promise<void>;
  /**
   * May be called more than once, also after the platform's reply handle has expired. It tries each route once.
   * Give a `key` if you will retry through `Adapter.post`. It then stops at a route that may have worked, and the
   * post that does arrive takes the progress message away.
   */
  reply(reply: Reply, key?: string): Promise<Delivery>;
  /** For strangers and refusals: seen only by the sender where the platform allows, and never posted otherwise. */
  whisper(reply: Reply): Promise<void>;
  /** Takes the buttons off the message whose button was pressed. For a typed command it does nothing. */
  removeButtons(): Promise<void>;
}

export interface Inbox {
  /** For a platform that must choose between a public and a private answer when it acknowledges. */
  admits(userId: string): boolean;
  /** Called after the acknowledgement. Returns at once. */
  receive(incoming: Incoming, responder: Responder): void;
}

export type ConnectionState =
  { state: 'up' | 'connecting' | 'send-only' } | { state: 'down'; reason: string; fix: string };

export type TokenCheck = { ok: true; name: string; inviteUrl?: string } | { ok: false; reason: string; fix: string };

export interface Adapter {
  /** Begins to receive, and returns at once. It reconnects by itself, and `link` says how that is going. */
  start(inbox: Inbox): void;
  link(): ConnectionState;
  /**
   * Needs no `start`. Ends within a deadline, and never throws. `key` is the same for each try at one message:
   * Discord drops a repeat that comes within a few minutes. The other platforms cannot.
   */
  post(target: Recipient, reply: Reply, key?: string): Promise<Delivery>;
  /** For an earlier post or reply. Never throws. On Slack it works only until a restart: the text cannot be read back. */
  removeButtons(target: Recipient, messageId: string): Promise<void>;
  /** Verifies the tokens without connecting, polling or registering anything. Never throws. */
  check(): Promise<TokenCheck>;
  stop(): Promise<void>;
}

export interface Log {
  debug(message: string): void;
  info(message: string): void;
  warn(message: string): void;
}

export interface AdapterOptions {
  botToken: string;
  /** Slack only, and only to receive. */
  appToken?: string;
  apiUrl?: string;
  /** False means send-only: no socket, polling or registration, no buttons, and commands spelled for a terminal. */
  receive: boolean;
  /** Slack only, with its slash: how to spell commands until one arrives under another name. */
  slashCommand: string;
  /** Every chat command, with the common options already in `options`. */
  commands: Declaration[];
  /** Where `HTTPS_PROXY` and `NO_PROXY` are read. This process's environment by default. */
  env?: Record<string, string | undefined>;
  log: Log;
}

/** For a program that reports its troubles in its own reply. */
export const SILENT: Log = { debug() {}, info() {}, warn() {} };
