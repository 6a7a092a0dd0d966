import { formatBytes } from '../core/units.js';
import { type Block, type Confirmation, type Line, type Outcome, type Reply, strong } from './reply.js';

export interface NamedReply {
  name: string;
  reply: Reply;
}

export function combinedOutcome(replies: Reply[]): Outcome {
  const outcomes = new Set(replies.map((reply) => reply.outcome ?? 'done'));
  if (outcomes.size === 1) return [...outcomes][0] ?? 'done';
  return outcomes.has('done') || outcomes.has('partial') ? 'partial' : 'failed';
}

const TOTALS = ['estimatedBytes', 'freedBytes', 'releasedBytes'] as const;
type Totals = Partial<Record<(typeof TOTALS)[number], number>>;

/** The sums of the figures that plans and receipts carry. */
export function totalsOf(replies: Reply[]): Totals {
  const totals: Totals = {};
  for (const key of TOTALS) {
    const figures = replies.flatMap(({ data }) => (data as Totals | undefined)?.[key] ?? []);
    if (figures.length > 0) totals[key] = figures.reduce((sum, bytes) => sum + bytes);
  }
  return totals;
}

/** One confirmation for all the plans among these replies. */
export function combinedConfirmation(replies: Reply[]): Confirmation | undefined {
  const all = replies.flatMap(({ confirm }) => confirm ?? []);
  const [widest] = all.toSorted((a, b) => b.choices.length - a.choices.length);
  return widest && { ...widest, hosts: [...new Set(all.flatMap(({ hosts }) => hosts))] };
}

/** One reply for several profiles or hosts, each under its name, with their totals. */
export function combine(parts: NamedReply[], of: 'profile' | 'host'): Reply {
  const [only] = parts;
  if (only && parts.length === 1) return { ...only.reply, data: { [of]: only.name, ...only.reply.data } };

  const replies = parts.map(({ reply }) => reply);
  const totals = totalsOf(replies);
  const freed = totals.releasedBytes ?? totals.freedBytes;
  const footer: Line[] = [
    ...(totals.estimatedBytes ? [`Estimate in all: ${formatBytes(totals.estimatedBytes)}.`] : []),
    ...(freed === undefined ? [] : [`Freed in all: ${formatBytes(Math.max(0, freed))}.`]),
  ];
  return {
    blocks: parts.flatMap(({ name, reply }, index): Block[] => [
      ...(index > 0 ? [''] : []),
      [strong(`${of === 'host' ? 'Host' : 'Profile'} ${name}`)],
      ...reply.blocks,
      ...(reply.footer ?? []),
    ]),
    footer,
    outcome: combinedOutcome(replies),
    confirm: combinedConfirmation(replies),
    receiptFrom: replies.flatMap(({ receiptFrom = [] }) => receiptFrom),
    data: { ...totals, [`${of}s`]: parts.map(({ name, reply }) => ({ [of]: name, ...reply.data })) },
  };
}
