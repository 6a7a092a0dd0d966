/** The conversations that have all of some words, in the store and in the trash. */
import { yieldIfDue } from '../../system/tree.js';
import type { Work } from '../../work.js';
import { readableText } from '../store/content.js';
import type { Filters } from '../store/filters.js';
import { isAutomation } from '../store/rule.js';
import type { Rows } from '../trash/messages.js';
import type { Found, History } from './history.js';
import { eachConversation } from './list.js';
import { chunkAt, type Position, transcriptOf } from './pages.js';
import { rowReader } from './rows.js';
import { type Sightings, scanStore, scanTrash } from './scan.js';
import type { Term } from './terms.js';
import { foundTest, trashedConversations, withCopies } from './trashed.js';

export interface Hit extends Found {
  /** Where its best match is. Absent if only its title matches. */
  at?: Position;
  /** The text around that. */
  context?: string;
}

export interface Hits {
  hits: Hit[];
  /** How many match, counted only until there were enough. */
  total: number;
  /** There may be more than `total`. */
  more: boolean;
}

const CONTEXT = { before: 40, after: 80 };
/** Matches are counted up to here, since each has to be read. */
const COUNTED = 20;

/** People's conversations come first, and then the newest. It gives those from `skip` on, up to `limit` of them. */
export async function searchHistory(
  history: History,
  work: Work,
  { terms, filters, skip, limit }: { terms: Term[]; filters: Filters; skip: number; limit: number },
): Promise<Hits> {
  const sightings: Sightings = new Map();
  if (history.store) await scanStore(history.store, terms, work, sightings);
  await scanTrash(history, terms, work, sightings);
  const bitsOf = ({ ids, title }: Pick<Found, 'ids' | 'title'>): number =>
    ids.reduce((bits, id) => bits | (sightings.get(id) ?? 0), bitsIn(title ?? '', terms));

  const reader = rowReader(history);
  const stored: Found[] = [];
  await eachConversation(
    history,
    work,
    { place: 'store', filters, ids: [], marks: [] },
    (found) => bitsOf(found) > 0 && stored.push(found),
  );
  const all = 2 ** terms.length - 1;
  const trashed = trashedConversations(history, (piece) => bitsOf(piece) === all).filter(
    foundTest(reader, filters, []),
  );
  const candidates = withCopies(stored, trashed)
    .filter((found) => bitsOf(found) === all)
    .sort((a, b) => Number(isAutomation(a)) - Number(isAutomation(b)) || (b.lastActiveAt ?? 0) - (a.lastActiveAt ?? 0));

  const hits: Hit[] = [];
  const enough = Math.max(COUNTED, skip + limit + 1);
  for (const [at, found] of candidates.entries()) {
    const hit = await confirm(found, reader, terms, work);
    if (hit && hits.push(hit) === enough)
      return { hits: hits.slice(skip, skip + limit), total: enough, more: at + 1 < candidates.length };
  }
  return { hits: hits.slice(skip, skip + limit), total: hits.length, more: false };
}

function bitsIn(text: string, terms: Term[]): number {
  return terms.reduce((bits, { pattern }, bit) => bits | (pattern.test(text) ? 1 << bit : 0), 0);
}

/** Reads a conversation for its terms. The best match is the first that has most of them, and a person's before a tool's. */
async function confirm(found: Found, reader: Rows<Found>, terms: Term[], work: Work): Promise<Hit | undefined> {
  let [seen, bestScore, best]: [number, number, Pick<Hit, 'at' | 'context'>] = [
    bitsIn(found.title ?? '', terms),
    0,
    {},
  ];
  for (const [index, message] of transcriptOf(reader, found).entries()) {
    await yieldIfDue(work.signal);
    const text = readableText(message.read()?.content);
    const starts = terms.map(({ pattern }) => text.search(pattern));
    const score = starts.filter((start) => start >= 0).length * (message.role === 'tool' ? 0.99 : 1);
    for (const [bit, start] of starts.entries()) if (start >= 0) seen |= 1 << bit;
    if (score <= bestScore) continue;
    const start = Math.min(...starts.filter((each) => each >= 0));
    [bestScore, best] = [score, { at: { message: index, chunk: chunkAt(text, start) }, context: around(text, start) }];
    if (score === terms.length) break;
  }
  return seen === 2 ** terms.length - 1 ? { ...found, ...best } : undefined;
}

function around(text: string, at: number): string {
  const [from, to] = [Math.max(0, at - CONTEXT.before), at + CONTEXT.after];
  // Without the halves of words at its ends.
  const lead = from > 0 ? `…${text.slice(from, at).replace(/^\S*\s/, '')}` : text.slice(0, at);
  const rest = to < text.length ? `${text.slice(at, to).replace(/(?<=.{40})\s\S*$/s, '')}…` : text.slice(at);
  return (lead + rest).replace(/\p{Cs}/gu, '');
}
