import type { Profile } from '../../home/profiles.js';
import type { RootSettings, Work } from '../../work.js';
import { weighConversations } from '../store/chains.js';
import { type Conversation, isFrom, pruneHold, type Summary, summarize } from '../store/conversations.js';
import { contains, type Filters, matching } from '../store/filters.js';
import { findSession, matchId } from '../store/find.js';
import { isPinned } from '../store/pins.js';
import { type Hold, pruneRule } from '../store/rule.js';
import { sessionColumn } from '../store/schema.js';
import { assertUnderstood, readStore, type Store } from '../store/store.js';
import { listTrash, type Trashed } from '../trash/list.js';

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

function activeWithin({ 'older-than': olderThan, 'newer-than': newerThan }: Filters, last: number | null): boolean {
  if (last === null) return olderThan === undefined && newerThan === undefined;
  return last < (olderThan ?? Number.POSITIVE_INFINITY) && last >= (newerThan ?? 0);
}

/** The filters that `searchTest` leaves to a rule. */
export function withoutActivity({ 'older-than': _older, 'newer-than': _newer, ...others }: Filters): Filters {
  return others;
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

export interface Listed extends Summary {
  /** Why `sessions prune` would leave it, or null if it would not. */
  kept: Hold | null;
}

export interface ListRequest extends Search {
  order: keyof typeof ORDERS;
  limit: number;
  /** The cutoff of the prune that `kept` is about. */
  cutoff?: number;
  /** Only those kept for one of these reasons. None means any. */
  keptAs: Hold[];
}

export interface Listing {
  conversations: Listed[];
  /** Of all that match, listed or not. */
  total: number;
  totalBytes: number;
}

/** It only reads. Undefined if there is no store. */
export function listConversations(work: Work, profile: Profile, request: ListRequest): Promise<Listing | undefined> {
  return readStore(profile, async (store) => {
    assertUnderstood(store);
    const filters = withoutActivity(request.filters);
    const selection = { filters: { ...filters, 'older-than': request.cutoff } };
    const prune = pruneRule(store, { ...selection, includeArchived: false });
    // A pin or an archiving is shown on a recent conversation too, so that its owner can find it and undo it.
    const sql = `CASE
      WHEN (${matching(store, filters).sql}) IS NOT TRUE THEN 'filtered'
      WHEN ${isPinned(store)} THEN 'pinned'
      WHEN ${sessionColumn(store.schema, 'archived')} THEN 'archived'
      ELSE ${prune.sql}
    END`;

    const matches = searchTest(store, request);
    const listed = firstOf<Listed>(request.limit, ORDERS[request.order]);
    let [total, matchingWeight] = [0, 0];
    const scale = await weighConversations(store, { sql, values: prune.values }, work, (conversation) => {
      const summary = summarize(conversation);
      const kept = whyKept(conversation);
      if (!matches(conversation) || (request.keptAs.length > 0 && !request.keptAs.some((hold) => hold === kept)))
        return;
      total++;
      matchingWeight += summary.bytes;
      listed.add({ ...summary, kept });
    });

    const conversations = listed.sorted();
    for (const conversation of conversations) conversation.bytes = Math.round(conversation.bytes * scale);
    return { conversations, total, totalBytes: Math.round(matchingWeight * scale) };
  });
}

/** Its parts may be held for different reasons. Those that a person chose come first. */
function whyKept(conversation: Conversation): Hold | null {
  const chosen = (['pinned', 'archived', 'busy', 'recent', 'open'] as const).find((reason) =>
    conversation.sessions.some(({ hold }) => hold === reason),
  );
  return chosen ?? pruneHold(conversation) ?? null;
}

/** Of the filters it heeds only the last activity, the source and the title. `problems` names the files it cannot read. */
export function searchTrash(
  settings: RootSettings,
  profile: Profile,
  { filters, ids, order, limit }: Search & Pick<ListRequest, 'order' | 'limit'>,
): { conversations: Trashed[]; total: number; totalBytes: number; problems: string[] } {
  const { conversations: all, problems } = listTrash(settings, profile);
  const named = ids.map((typed) =>
    matchId(
      typed,
      all.flatMap((each) => each.ids),
      'in the trash',
    ),
  );
  const { source, title } = filters;
  const found = all.filter(
    (each) =>
      (named.length === 0 || named.some((id) => each.ids.includes(id))) &&
      (source === undefined || isFrom(each, String(source))) &&
      (title === undefined || contains(each.title, title)) &&
      activeWithin(filters, each.lastActiveAt),
  );
  const totalBytes = found.reduce((sum, { bytes }) => sum + bytes, 0);
  return { conversations: found.sort(ORDERS[order]).slice(0, limit), total: found.length, totalBytes, problems };
}
