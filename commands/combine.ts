import { formatBytes } from '../core/units.js';
import { type Block, type Confirmation, type Ending, type Line, type Reply, strong, type Totals } from './reply.js';

export interface NamedReply {
  name: string;
  reply: Reply;
}

const MOST_OFFERS = 12;

export function combinedEnding(replies: Reply[]): Ending {
  const outcomes = new Set(replies.map((reply) => reply.outcome ?? 'done'));
  if (outcomes.size === 1) return [...outcomes][0] ?? 'done';
  return outcomes.has('done') || outcomes.has('partial') ? 'partial' : 'failed';
}

/** A figure that none of them has is left out. */
export function sumOf(all: (Totals | undefined)[]): Totals {
  const sums: Totals = {};
  for (const key of ['estimatedBytes', 'freedBytes', 'releasedBytes'] as const) {
    const figures = all.flatMap((totals) => totals?.[key] ?? []);
    if (figures.length > 0) sums[key] = figures.reduce((sum, bytes) => sum + bytes);
  }
  return sums;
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
  const totals = sumOf(replies.map((reply) => reply.totals));
  const footer: Line[] = [
    ...(totals.estimatedBytes ? [`Estimate in all: ${formatBytes(totals.estimatedBytes)}.`] : []),
    ...(totals.releasedBytes === undefined ? [] : [`Freed in all: ${formatBytes(Math.max(0, totals.releasedBytes))}.`]),
  ];
  return {
    blocks: parts.flatMap(({ name, reply }, index): Block[] => [
      ...(index > 0 ? [''] : []),
      [strong(`${of === 'host' ? 'Host' : 'Profile'} ${name}`)],
      ...reply.blocks,
      ...(reply.footer ?? []),
    ]),
    footer,
    outcome: combinedEnding(replies),
    totals,
    offers: parts
      .flatMap(({ name, reply }) =>
        (reply.offers ?? []).flatMap((offer) => (offer.each ? { ...offer, label: `${offer.label} (${name})` } : [])),
      )
      .slice(0, MOST_OFFERS),
    confirm: combinedConfirmation(replies),
    receiptFrom: replies.flatMap(({ receiptFrom = [] }) => receiptFrom),
    data: { ...totals, [`${of}s`]: parts.map(({ name, reply }) => ({ [of]: name, ...reply.data })) },
  };
}
