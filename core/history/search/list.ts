/** Picks conversations by their ids and by Hermes's filters, from the store or from the trash. */
import type { Work } from '../../work.js';
import { readConversations, UNWEIGHED, weighConversations } from '../store/chains.js';
import { type Conversation, idsOf, pruneHold, type Summary, summarize } from '../store/conversations.js';
import { activeWithin, type Filters, matching, withoutActivity } from '../store/filters.js';
import { findSession, matchId } from '../store/find.js';
import { isPinned } from '../store/pins.js';
import { type Hold, pruneRule } from '../store/rule.js';
import { sessionColumn } from '../store/schema.js';
import type { Store } from '../store/store.js';
import type { Found, History } from './history.js';
import { rowReader } from './rows.js';
import { foundTest, type Marked, trashedConversations } from './trashed.js';

/** Which conversations somebody wants to see, save or slim. */
export interface Search {
  filters: Filters;
  /** Ids or unique prefixes, as typed. None means any. */
  ids: string[];
}

/**
 * Gives a test for conversations that were judged by a rule which holds a session as `filtered` if it fails the
 * filters other than those on activity. Unlike for a prune, one matching part is enough: only the newest has the title.
 */
export function searchTest(store: Store, { filters, ids }: Search): (conversation: Conversation) => boolean {
  const named = new Set(ids.map((typed) => findSession(store, typed)));
  return ({ sessions }) => {
    if (named.size > 0 && !sessions.some(({ id }) => named.has(id))) return false;
    if (sessions.every(({ hold }) => hold === 'filtered')) return false;
    const last = sessions.reduce((latest, { lastActiveAt }) => Math.max(latest, lastActiveAt ?? -1), -1);
    return activeWithin(filters, last < 0 ? null : last);
  };
}

export const ORDERS = {
  size: (a: Summary, b: Summary): number => b.bytes - a.bytes,
  newest: (a: Summary, b: Summary): number => (b.lastActiveAt ?? 0) - (a.lastActiveAt ?? 0),
  oldest: (a: Summary, b: Summary): number => (a.lastActiveAt ?? 0) - (b.lastActiveAt ?? 0),
};

/** Keeps the first `limit` of all that it is given, in some order, and never holds many more. */
export function firstOf<T>(limit: number, order: (a: T, b: T) => number): { add(item: T): void; sorted(): T[] } {
  const items: T[] = [];
  const sorted = (): T[] => {
    items.sort(order).splice(limit);
    return items;
  };
  const add = (item: T): void => {
    if (items.push(item) > 2 * limit + 1000) sorted();
  };
  return { add, sorted };
}

export interface Query extends Search {
  place: 'store' | 'trash';
  /** Only those with one of these marks. None means any. */
  marks: Marked[];
  /** Asks for each one's size in the store, and for what a prune with this cutoff would do. That takes longer. */
  prune?: { cutoff?: number };
}

export interface Listed extends Found {
  /** Why that prune would leave it, or null if it would not. */
  kept?: Hold | null;
}

/** Shows `visit` each conversation that a query picks. Gives what their `bytes` must then be multiplied by. */
export async function eachConversation(
  history: History,
  work: Work,
  query: Query,
  visit: (conversation: Listed) => void,
): Promise<number> {
  if (query.place === 'store') return history.store ? eachInStore(history.store, work, query, visit) : 1;
  const all = trashedConversations(history);
  const everyId = query.ids.length > 0 ? all.flatMap(({ ids }) => ids) : [];
  const named = query.ids.map((typed) => matchId(typed, everyId, 'in the trash'));
  const passes = foundTest(rowReader(history), query.filters, query.marks);
  for (const found of all) {
    if ((named.length === 0 || named.some((id) => found.ids.includes(id))) && passes(found)) visit(found);
  }
  return 1;
}

async function eachInStore(store: Store, work: Work, query: Query, visit: (found: Listed) => void): Promise<number> {
  const filters = withoutActivity(query.filters);
  const passing = matching(store, filters);
  const hasMark = (mark: Marked): string => (mark === 'pinned' ? isPinned(store) : sessionColumn(store.schema, mark));
  const filtered = `(${passing.sql} AND (${query.marks.map(hasMark).join(' OR ') || 'TRUE'})) IS NOT TRUE`;
  const matches = searchTest(store, query);
  const pick = (conversation: Conversation): void => {
    if (!matches(conversation)) return;
    const kept = query.prune && whyKept(conversation);
    visit({ ...summarize(conversation), ids: idsOf(conversation), copies: [], kept });
  };
  if (!query.prune) {
    await readConversations(store, { ...passing, sql: `iif(${filtered}, 'filtered', NULL)` }, work, pick, UNWEIGHED);
    return 1;
  }

  const prune = pruneRule(store, { filters: { ...filters, 'older-than': query.prune.cutoff }, includeArchived: false });
  // A pin or an archiving is shown on a recent conversation too, so that its owner can find it and undo it.
  const sql = `CASE
    WHEN ${filtered} THEN 'filtered'
    WHEN ${hasMark('pinned')} THEN 'pinned'
    WHEN ${hasMark('archived')} THEN 'archived'
    ELSE ${prune.sql}
  END`;
  return weighConversations(store, { sql, values: prune.values }, work, pick);
}

/** Its parts may be held for different reasons. Those that a person chose come first. */
function whyKept(conversation: Conversation): Hold | null {
  const chosen = (['pinned', 'archived', 'busy', 'recent', 'open'] as const).find((reason) =>
    conversation.sessions.some(({ hold }) => hold === reason),
  );
  return chosen ?? pruneHold(conversation) ?? null;
}

export interface Page {
  order: keyof typeof ORDERS;
  limit: number;
}

export interface Listing {
  conversations: Listed[];
  /** Of all that match, listed or not. */
  total: number;
  totalBytes: number;
}

export async function listConversations(history: History, work: Work, query: Query, page: Page): Promise<Listing> {
  const first = firstOf<Listed>(page.limit, ORDERS[page.order]);
  let [total, weight] = [0, 0];
  const scale = await eachConversation(history, work, query, (conversation) => {
    total++;
    weight += conversation.bytes;
    first.add(conversation);
  });
  const conversations = first.sorted();
  for (const conversation of conversations) conversation.bytes = Math.round(conversation.bytes * scale);
  return { conversations, total, totalBytes: Math.round(weight * scale) };
}
