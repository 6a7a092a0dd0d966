/** What crosses Redis between a gateway and its workers. Everything is validated where it arrives. */
import { z } from 'zod';
import { PLATFORMS } from '../../commands/command.js';
import type { Reply } from '../../commands/reply.js';
import { VERBS } from '../chat/buttons.js';
import type { Answer, Call } from '../host/call.js';
import { HOST_NAME } from '../settings.js';
import type { Alert, Report } from '../watch/alert.js';

/** Raise it for any change that an older peer would misread. `envelope` and `beacon` must stay readable by all. */
export const PROTOCOL = 1;

export const GATEWAY = 'gateway';

export function addressOf(host: string): string {
  return `host.${host}`;
}

/** Undefined for an address that is not a host's. */
export function hostAt(address: string): string | undefined {
  const name = address.slice(addressOf('').length);
  return address === addressOf(name) && HOST_NAME.test(name) ? name : undefined;
}

const span = z.union([
  z.string(),
  z.object({ strong: z.string() }),
  z.object({ code: z.string() }),
  z.object({ command: z.string() }),
]);
const line = z.union([z.string(), z.array(span)]);
const block = z.union([line, z.object({ rows: z.array(z.array(z.string())), right: z.array(z.number()).optional() })]);
const channel = z.object({ id: z.string(), threadId: z.string().optional() });

/** It has no `buttons`: only the gateway makes those. */
const reply: z.ZodType<Reply> = z.object({
  blocks: z.array(block),
  footer: z.array(line).optional(),
  outcome: z.enum(['done', 'failed', 'usage', 'partial']).optional(),
  offers: z.array(z.object({ label: z.string(), argv: z.array(z.string()) })).optional(),
  image: z.object({ pngBase64: z.string(), alt: z.string() }).optional(),
  data: z.looseObject({}).optional(),
});

const asker = z.object({
  surface: z.enum([...PLATFORMS, 'terminal']),
  userId: z.string(),
  channel: channel.optional(),
});

/** Strict, since a term that a worker did not understand might have made the call safer. */
export const call: z.ZodType<Call> = z.strictObject({
  id: z.string().regex(/^[0-9a-f]{8}$/),
  asker,
  argv: z.array(z.string()),
  mustConfirm: z.boolean().optional(),
  planId: z.string().optional(),
});

const answer: z.ZodType<Answer> = z.object({ reply, planId: z.string().optional() });

const alert: z.ZodType<Alert> = z.object({
  host: z.string(),
  subject: z.string(),
  gist: z.string().optional(),
  head: z.array(block),
  parts: z.array(
    z.object({
      profile: z.string(),
      homes: z.partialRecord(z.enum(PLATFORMS), channel.optional()),
      blocks: z.array(block),
      verbs: z.array(z.enum(VERBS)),
    }),
  ),
  footer: z.array(line),
});

export const report: z.ZodType<Report> = z.object({
  delivered: z.array(z.string()),
  problems: z.array(z.object({ where: z.string(), reason: z.string(), fix: z.string().optional() })),
});

/** From a worker. */
export const event = z.discriminatedUnion('kind', [
  z.object({
    kind: z.literal('progress'),
    callId: z.string(),
    progress: z.object({ step: z.string(), done: z.number().optional(), total: z.number().optional() }),
  }),
  z.object({ kind: z.literal('notice'), callId: z.string(), reply }),
  /** With `asker`, it is a receipt, and is posted to their channel if the gateway has forgotten the call. */
  z.object({ kind: z.literal('answer'), callId: z.string(), answer, asker: asker.optional() }),
  /** `attemptId` stays the same until a report gets back, so that a report lost on the way causes no second post. */
  z.object({ kind: z.literal('alert'), attemptId: z.string(), alert }),
]);
export type Event = z.infer<typeof event>;

export const envelope = z.object({
  protocol: z.number(),
  id: z.string(),
  from: z.string().regex(/^[\w.-]+$/),
  to: z.string(),
  /** True when this answers the letter with the same id. */
  response: z.boolean().optional(),
  body: z.unknown().optional(),
  error: z.string().optional(),
});
export type Envelope = z.infer<typeof envelope>;

/** What a worker says of itself at every beat. */
export const beacon = z.object({
  protocol: z.number(),
  version: z.string(),
  disk: z.object({ freeBytes: z.number(), totalBytes: z.number() }).optional(),
  fullInMs: z.number().optional(),
  /** The calls it is working on. */
  calls: z.array(z.string()),
});
export type Beacon = z.infer<typeof beacon>;

export function valid<T>(schema: z.ZodType<T>, value: unknown): T {
  const result = schema.safeParse(value);
  if (result.success) return result.data;
  const [issue] = result.error.issues;
  throw new Error(`the message is not valid (${issue?.path.join('.') || 'body'}: ${issue?.message})`);
}

export function mismatch(theirs: number): string {
  return `one side speaks fleet protocol ${theirs} and the other ${PROTOCOL}; install the same hermes-keeper on both`;
}
