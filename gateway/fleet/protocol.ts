/** What crosses Redis between a gateway and its workers. Everything is validated where it arrives. */
import { z } from 'zod/v3';
import type { Report } from '../../commands/command.js';
import { PLATFORMS, type Request } from '../../commands/command.js';
import type { Reply } from '../../commands/reply.js';
import { SECOND } from '../../core/units.js';
import type { Alert } from '../alerts/notifier.js';
import { HOST_NAME } from '../settings.js';

/** Raise it for any change that an older peer would misread. The heartbeat must stay readable by every release. */
export const PROTOCOL = 4;

export interface Timing {
  /** How often a name is claimed anew, and the roster read. */
  beatMs: number;
  /** After this long without a beat, a name is free and its host is stale. */
  silenceMs: number;
  /** How long a job may wait to be picked up. After that it never runs. */
  pickUpMs: number;
}

/** 5 s, 17 s and 8 s, unless the check interval is shorter than that beat. */
export function timingFor(checkIntervalMs: number): Timing {
  const beatMs = Math.max(200, Math.min(checkIntervalMs, 5 * SECOND));
  return { beatMs, silenceMs: 3 * beatMs + 2 * SECOND, pickUpMs: beatMs + 3 * SECOND };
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

const strings = z.array(z.string());
const offers = z.array(z.object({ label: z.string(), argv: strings, each: z.boolean().optional() })).optional();

/** It has no `buttons`: only the gateway makes those. */
export const reply: z.ZodType<Reply> = z.object({
  blocks: z.array(block),
  footer: z.array(line).optional(),
  outcome: z.enum(['done', 'failed', 'usage', 'partial']).optional(),
  totals: z.record(z.enum(['estimatedBytes', 'releasedBytes', 'freedBytes']), z.number()).optional(),
  offers,
  confirm: z
    .object({ planId: z.string(), hosts: strings, choices: z.array(z.object({ label: z.string(), flags: strings })) })
    .optional(),
  receiptFrom: strings.optional(),
  image: z.object({ pngBase64: z.string(), alt: z.string() }).optional(),
  data: z.object({}).passthrough().optional(),
});

const id = z.string().regex(/^[0-9a-f]{8}$/);
const asker = z.object({
  surface: z.enum([...PLATFORMS, 'terminal']),
  userId: z.string(),
  channel: channel.optional(),
  private: z.boolean().optional(),
});

/** Strict, since a term that a worker did not understand might have made the request safer. */
export const request: z.ZodType<Request> = z
  .object({
    id,
    argv: strings,
    asker: asker.optional(),
    pressed: z.boolean().optional(),
    inFleet: z.boolean().optional(),
    confirms: z.object({ planId: id, hosts: strings, flags: strings }).strict().optional(),
    partOf: id.optional(),
    deadline: z.number().optional(),
  })
  .strict();

/** A job's progress, or a reply that comes before its last. */
export const update = z.union([
  z.object({ notice: reply }),
  z.object({ step: z.string(), done: z.number().optional(), total: z.number().optional() }),
]);

const alert: z.ZodType<Alert> = z.object({
  host: z.string().regex(HOST_NAME),
  subject: z.string(),
  gist: z.string().optional(),
  reply,
  profiles: z.array(
    z.object({
      name: z.string(),
      homes: z.record(z.enum(PLATFORMS), channel.optional()),
      blocks: z.array(block),
    }),
  ),
  question: z.object({ namesProfiles: z.boolean() }).optional(),
  receipt: z.object({ id, asker }).optional(),
});

/** `attemptId` stays the same until a report gets back, so that a report lost on the way causes no second post. */
export const alertJob = z.object({ attemptId: z.string(), alert, deadline: z.number() });

export const report: z.ZodType<Report> = z.object({
  delivered: z.array(z.string()),
  problems: z.array(z.object({ where: z.string(), reason: z.string(), fix: z.string().optional() })),
});

/** What a worker says of itself at every beat. */
export const heartbeat = z.object({
  protocol: z.number(),
  version: z.string(),
  disk: z.object({ freeBytes: z.number(), totalBytes: z.number() }).optional(),
  fullInMs: z.number().optional(),
});

export function valid<T>(schema: z.ZodType<T>, value: unknown): T {
  const result = schema.safeParse(value);
  if (result.success) return result.data;
  const [issue] = result.error.issues;
  throw new Error(`the message is not valid (${issue?.path.join('.') || 'body'}: ${issue?.message})`);
}

export function mismatch(theirs: number): string {
  const older = theirs < PROTOCOL ? 'it needs an upgrade' : 'hermes-keeper here needs an upgrade';
  return `${older} (fleet protocol ${theirs} there, ${PROTOCOL} here)`;
}
