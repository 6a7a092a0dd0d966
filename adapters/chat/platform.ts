/** What a chat platform must supply. Its functions throw their SDK's errors; `load.ts` makes that safe. */

import type { Declaration } from '../../commands/command.js';
import type { Reply } from '../../commands/reply.js';
import type { AdapterOptions, Incoming, Recipient } from '../adapter.js';
import { type Spelling, terminalSpelling } from '../text.js';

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

export interface ReplyRoutes {
  /** Tried in order, and then a direct message. */
  routes: Send[];
  whisper(reply: Reply): Promise<unknown>;
  /** Of the message whose button was pressed. */
  removeButtons?(): Promise<unknown>;
}

/** Where a platform's connection hands what it hears. */
export interface Receiver {
  /** Aborted when the adapter stops. */
  signal: AbortSignal;
  up(): void;
  admits(userId: string): boolean;
  receive(incoming: Incoming, replyRoutes: ReplyRoutes): void;
  /** Logs an error that the connection survives. */
  warn(doing: string, error: unknown): void;
}

export interface PlatformClient {
  readonly name: string;
  to(target: Recipient): Send;
  removeButtons?(target: Recipient, messageId: string): Promise<unknown>;
  identify(): Promise<{ name: string; inviteUrl?: string }>;
  /** Undefined for an error that is not an answer from the platform. */
  explain(error: unknown): ApiProblem | undefined;
}

/** `refused` is a definite no that someone must put right. `unknown` may pass by itself. */
export interface ApiProblem {
  status: 'refused' | 'unknown';
  reason: string;
  fix: string;
  /** Set only when the platform did nothing, so that trying again after this long is safe. */
  retryAfterMs?: number;
  /** The platform ended a working connection on purpose, and expects a new one. */
  routine?: boolean;
}

/** Thrown by an adapter that already knows what went wrong. */
export class ApiError extends Error {
  constructor(readonly problem: ApiProblem) {
    super(problem.reason);
  }
}

export function refused(reason: string, fix: string): ApiProblem {
  return { status: 'refused', reason, fix };
}

export function unavailable(platform: string, detail: string): ApiProblem {
  return {
    status: 'unknown',
    reason: `${platform} is not answering (${detail}).`,
    fix: `If it lasts, check this host's network, and HTTPS_PROXY or KEEPER_${platform.toUpperCase()}_API_URL if you set them.`,
  };
}

export function rateLimited(platform: string, retryAfterMs: number): ApiProblem {
  return { status: 'unknown', reason: `${platform} is rate-limiting the bot.`, fix: 'Wait a minute.', retryAfterMs };
}

/** Splits `disk mute 3d` into the command with the longest matching name, and the words after it. */
export function splitCommand<C extends Declaration>(text: string, commands: C[]): { command?: C; rest: string } {
  const [command] = commands
    .filter(({ name }) => `${text} `.startsWith(`${name} `))
    .sort((a, b) => b.name.length - a.name.length);
  return { command, rest: text.slice(command?.name.length).trim() };
}

/** The commands that a platform's menu offers. */
export function chatCommands(commands: Declaration[]): Declaration[] {
  return commands.filter(({ terminalOnly }) => !terminalOnly);
}

/** Spells a command as `inChat` does if this bot would take it, and otherwise for a terminal. */
export function spellingFor(
  { receive, commands }: Pick<AdapterOptions, 'receive' | 'commands'>,
  inChat: Spelling,
): Spelling {
  return (text) => (receive && !splitCommand(text, commands).command?.terminalOnly ? inChat : terminalSpelling)(text);
}
