/** The words that `pm gc` and `reclaim` share for what they did not remove. */
import { type Item, type Receipt, totalBytes } from '../core/cleaner.js';
import type { Install } from '../core/installs/orphans.js';
import { count, formatBytes } from '../core/units.js';
import { type Block, code, type Line, line, type Outcome } from './reply.js';

const MAX_LISTED = 5;

export function largestFirst<I extends { bytes: number }>(items: I[]): I[] {
  return items.toSorted((a, b) => b.bytes - a.bytes);
}

/** The first few, and a count of the rest. */
export function listed<I>(items: I[], show: (item: I) => Line, limit = MAX_LISTED): Line[] {
  const rest = items.length - limit;
  return [...items.slice(0, limit).map(show), ...(rest > 0 ? [`…and ${rest.toLocaleString('en-US')} more`] : [])];
}

/** One line for each reason, largest first. It names the item if there is only one. */
export function byReason(heading: string, items: Item[], root: string): Block[] {
  const groups = new Map<string, Item[]>();
  for (const item of items) {
    if (!groups.get(item.reason)?.push(item)) groups.set(item.reason, [item]);
  }
  const rows = [...groups].map(([reason, group]) => ({ reason, group, bytes: totalBytes(group) }));
  const lines = listed(largestFirst(rows), ({ reason, group, bytes }) => {
    const [only] = group.length === 1 ? group : [];
    const what = only ? code(only.name.replace(`${root}/`, '')) : count(group.length, 'item');
    return line`• ${what} (${formatBytes(bytes)}): ${reason}`;
  });
  return items.length > 0 ? ['', heading, ...lines] : [];
}

export function unseenBlocks(unseen: Install[], judgedByAge = false): Block[] {
  if (unseen.length === 0) return [];
  return [
    '',
    `Kept ${formatBytes(totalBytes(unseen))} for ${count(unseen.length, 'checkout')} that cannot be seen from here:`,
    ...listed(largestFirst(unseen), ({ checkout, bytes, reason }) => {
      const why = judgedByAge || checkout.state === 'denied' ? `: ${reason}` : '';
      return line`• ${code(checkout.path ?? '')} (${formatBytes(bytes)})${why}`;
    }),
    ...(judgedByAge
      ? []
      : [line`If they are gone for good, run ${code('hermes-keeper pm gc --unused-for 14d')} in a terminal.`]),
  ];
}

export function outcomeOf({ done, skipped, failed }: Receipt, signal: AbortSignal): Outcome {
  if (failed.length > 0) return done.length > 0 ? 'partial' : 'failed';
  return signal.aborted && skipped.length > 0 ? 'partial' : 'done';
}
