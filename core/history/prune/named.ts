/** A prune of the conversations that somebody named by their ids. */
import { attempt } from '../../errors.js';
import type { Work } from '../../work.js';
import type { Found } from '../search/history.js';
import { findConversation } from '../search/pages.js';
import type { Conversation, Summary } from '../store/conversations.js';
import { findSession } from '../store/find.js';
import { type Named, newestMessageId, type Selection } from '../store/rule.js';
import { type Store, sessionFinder } from '../store/store.js';
import { trashFiles } from '../trash/files.js';
import { hasMessages } from '../trash/messages.js';

/** `typed` are ids or their beginnings. One that names no conversation in the store or the trash, or several, is a UsageError. */
export async function findNamed(
  store: Store,
  work: Work,
  typed: string[],
): Promise<{ named: Named; trashOnly: (Summary & { ids: string[] })[] }> {
  const { settings } = work;
  const history = {
    settings,
    store,
    trashFiles: attempt(() => trashFiles(settings, store.profile)) ?? [],
    problems: new Set<string>(),
  };
  const exists = sessionFinder(store);
  const found = new Map<string, Found>();
  for (const each of typed) {
    const one = await findConversation(history, work, each);
    // This words the error.
    if (!one) findSession(store, each);
    else found.set(one.id, one);
  }
  const all = [...found.values()];
  const trashOnly = all
    .filter(({ ids, copies }) => copies.length > 0 && !hasMessages(store, ids))
    .map(({ copies, ...summary }) => summary);
  return { named: { ids: all.flatMap(({ ids }) => ids.filter(exists)), lastId: newestMessageId(store) }, trashOnly };
}

/** Gives a function that completes the verdict of the prune rule, which sees only one session at a time. */
export function namedJudge({ named }: Selection): (conversation: Conversation) => Conversation {
  if (!named) return (conversation) => conversation;
  const ids = new Set(named.ids);
  return (conversation) => {
    const { sessions, anchored } = conversation;
    // One that is open may be on somebody's screen, and Hermes needs its row to store the next message.
    if (sessions.some(({ id }) => ids.has(id)))
      return { ...conversation, anchored: anchored || sessions.some(({ open }) => open) };
    return { anchored, hold: 'filtered', sessions: sessions.map((session) => ({ ...session, hold: 'filtered' })) };
  };
}
