import { formatBytes } from '../core/units.js';
import { type Block, type Line, type Outcome, type Reply, strong } from './reply.js';

export interface Part {
  name: string;
  reply: Reply;
}

export function combinedOutcome(replies: Reply[]): Outcome {
  const outcomes = new Set(replies.map((reply) => reply.outcome ?? 'done'));
  if (outcomes.size === 1) return [...outcomes][0] ?? 'done';
  return outcomes.has('done') || outcomes.has('partial') ? 'partial' : 'failed';
}

/** A figure that plans (`estimatedBytes`) or receipts (`freedBytes`) carry. */
export function bytesIn(reply: Reply, key: 'estimatedBytes' | 'freedBytes'): number | undefined {
  const bytes = (reply.data as Record<string, unknown> | undefined)?.[key];
  return typeof bytes === 'number' ? bytes : undefined;
}

/** One reply for several profiles or hosts, each under its name, with their totals. */
export function combine(parts: Part[], of: 'profile' | 'host'): Reply {
  const [only] = parts;
  if (only && parts.length === 1) return { ...only.reply, data: { [of]: only.name, ...only.reply.data } };

  const replies = parts.map(({ reply }) => reply);
  const totals: Record<string, number> = {};
  const footer: Line[] = [];
  for (const [key, label] of [
    ['estimatedBytes', 'Estimate in all'],
    ['freedBytes', 'Freed in all'],
  ] as const) {
    const figures = replies.flatMap((reply) => bytesIn(reply, key) ?? []);
    if (figures.length === 0) continue;
    totals[key] = figures.reduce((sum, bytes) => sum + bytes);
    if (key === 'freedBytes' || totals[key] > 0) footer.push(`${label}: ${formatBytes(totals[key])}.`);
  }
  return {
    blocks: parts.flatMap(({ name, reply }, index): Block[] => [
      ...(index > 0 ? [''] : []),
      [strong(`${of === 'host' ? 'Host' : 'Profile'} ${name}`)],
      ...reply.blocks,
      ...(reply.footer ?? []),
    ]),
    footer,
    outcome: combinedOutcome(replies),
    data: { ...totals, [`${of}s`]: parts.map(({ name, reply }) => ({ [of]: name, ...reply.data })) },
  };
}
