/** The words that `pm gc`, `reclaim` and `worktree prune` share for their plans and receipts. */
import { basename } from 'node:path';
import { type Item, type Receipt, totalBytes, totalItems } from '../core/cleaner.js';
import type { Install } from '../core/cleaners/installs/orphans.js';
import { readDisk } from '../core/system/disk.js';
import { count, formatBytes } from '../core/units.js';
import { type Context, SURFACES } from './command.js';
import { percentFull } from './disk/words.js';
import { type Block, code, command, type Ending, isTable, type Line, line, strong } from './reply.js';

const MAX_LISTED = 5;
/** Of a message's 80 words, the rest is for how to confirm it and where it comes from. */
const BRIEF_WORDS = 62;

export function largestFirst<I extends { bytes: number }>(items: I[]): I[] {
  return items.toSorted((a, b) => b.bytes - a.bytes);
}

export const FAILED_HEADING = 'Failed (run this again once the cause is fixed):';

/** The first few, and a count of the rest. */
export function listed<I>(items: I[], show: (item: I) => Line, limit = MAX_LISTED): Line[] {
  const rest = items.length - limit;
  return [...items.slice(0, limit).map(show), ...(rest > 0 ? [`…and ${rest.toLocaleString('en-US')} more`] : [])];
}

/** What must be said, and then each optional line that still fits a phone. They come most important first. */
export function inBrief(essential: Block[], optional: (Line | false | undefined)[], footer: Line[] = []): Block[] {
  const blocks = [...essential];
  for (const extra of optional) if (extra && wordsIn([...blocks, extra, ...footer]) <= BRIEF_WORDS) blocks.push(extra);
  return blocks;
}

function wordsIn(blocks: Block[]): number {
  const spans = blocks.flatMap((block) => [' ', ...(isTable(block) ? [] : [block].flat())]);
  const text = spans.map((span) => (typeof span === 'string' ? span : Object.values(span)[0])).join('');
  return text.match(/\S+/g)?.length ?? 0;
}

/** A receipt's first line: what the job itself gave back, and then what `df` says. */
export function freedLine(releasedBytes: number, { settings }: Context): Line {
  const disk = readDisk(settings.root);
  return line`Freed ${strong(formatBytes(releasedBytes))}. ${formatBytes(disk.freeBytes)} is free (${percentFull(disk)}% full).`;
}

/** From the data root. Of a path outside it, only the last part is shown where others may be reading. */
export function pathIn({ name }: Pick<Item, 'name'>, context: Context): string {
  const prefix = `${context.settings.root}/`;
  if (name.startsWith(prefix)) return name.slice(prefix.length);
  return context.private ? name : basename(name);
}

const PATH_START = /(?<=^|[\s'"(=])\/(?!proc )/g;
/** A path may hold spaces, so it runs to a closing quote or bracket, a colon, or the end. */
const PATH_END = /['"](?!\w)|\)$|: |$/;

/** A reason may quote git or the system, and so name a path outside Hermes. Where others may be reading, that is cut. */
export function discreet(text: string, context: Context): string {
  if (context.private) return text;
  const { root } = context.settings;
  const inRoot = (at: number): boolean => text.startsWith(root, at) && !/[\w-]/.test(text.charAt(at + root.length));
  const start = [...text.matchAll(PATH_START)].find(({ index }) => !inRoot(index))?.index;
  if (start === undefined) return text;
  const rest = text.slice(start);
  return `${text.slice(0, start)}a path outside Hermes${discreet(rest.slice(rest.search(PATH_END)), context)}`;
}

/** An install is known by its checkout, which is often outside Hermes. */
export function checkoutName(install: Install, context: Context): string {
  return context.private ? (install.checkout.path ?? '') : pathIn(install, context);
}

/** One line for each reason, largest first. It names the item if there is only one. */
export function byReason(heading: string, items: Item[], context: Context, limit?: number): Block[] {
  const groups = new Map<string, Item[]>();
  for (const item of items) {
    if (!groups.get(item.reason)?.push(item)) groups.set(item.reason, [item]);
  }
  const rows = [...groups].map(([reason, group]) => ({ reason, group, bytes: totalBytes(group) }));
  const show = ({ reason, group, bytes }: (typeof rows)[number]): Line => {
    const [only] = totalItems(group) === 1 ? group : [];
    const what = only ? code(pathIn(only, context)) : count(totalItems(group), 'item');
    return line`• ${what} (${formatBytes(bytes)}): ${discreet(reason, context)}`;
  };
  return items.length > 0 ? ['', heading, ...listed(largestFirst(rows), show, limit)] : [];
}

export function unseenBlocks(unseen: Install[], context: Context, limit?: number): Block[] {
  if (unseen.length === 0) return [];
  const judgedByAge = context.values['unused-for'] !== undefined;
  // As a command it keeps its data root, but in chat it would be spelled as one that works there.
  const byAge = SURFACES[context.surface].shell
    ? command('pm gc --unused-for 14d')
    : code('hermes-keeper pm gc --unused-for 14d');
  const show = (install: Install): Line => {
    const why = judgedByAge || install.checkout.state === 'denied' ? `: ${discreet(install.reason, context)}` : '';
    return line`• ${code(checkoutName(install, context))} (${formatBytes(install.bytes)})${why}`;
  };
  return [
    '',
    `Kept ${formatBytes(totalBytes(unseen))} for ${count(unseen.length, 'checkout')} that cannot be seen from here:`,
    ...listed(largestFirst(unseen), show, limit),
    ...(judgedByAge ? [] : [line`If gone for good, in a terminal: ${byAge}`]),
  ];
}

export function outcomeOf({ done, skipped, failed }: Receipt, signal: AbortSignal): Ending {
  if (failed.length > 0) return done.length > 0 ? 'partial' : 'failed';
  return signal.aborted && skipped.length > 0 ? 'partial' : 'done';
}
