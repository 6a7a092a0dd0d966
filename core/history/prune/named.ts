/** A prune of the conversations that somebody named by their ids. */
import type { Conversation } from '../store/conversations.js';
import { findSession } from '../store/find.js';
import { type Named, newestMessageId, type Selection } from '../store/rule.js';
import type { Store } from '../store/store.js';

/** `typed` are ids or their beginnings. One that names no session, or several, is a UsageError. */
export function findNamed(store: Store, typed: string[]): Named {
  return { ids: [...new Set(typed.map((each) => findSession(store, each)))], lastId: newestMessageId(store) };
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
