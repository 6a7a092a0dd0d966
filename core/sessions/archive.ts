import { Refusal } from '../errors.js';
import type { Profile } from '../home/profiles.js';
import type { Work } from '../work.js';
import { type Conversation, idsOf } from './conversations.js';
import { type Clause, type Filters, matching } from './filters.js';
import { maintain } from './maintenance.js';
import { readConversations, rechecker, UNWEIGHED } from './reader.js';
import { isBotChat } from './rule.js';
import { hasColumn, sessionColumn } from './schema.js';
import { assertUnderstood, readStore, type Store } from './store.js';

interface Request {
  filters: Filters;
  includeOpen: boolean;
}

export interface ArchivePlan extends Request {
  /** The session ids of each conversation. */
  conversations: string[][];
}

const CONVERSATIONS_PER_BATCH = 200;

/** A conversation is judged by where it has got to. Its compressed earlier parts follow, unless one is pinned. */
function archiveRule(store: Store, { filters, includeOpen }: Request): Clause {
  assertUnderstood(store);
  if (!hasColumn(store.schema, 'sessions', 'archived')) throw new Refusal('This version of Hermes has no archive.');
  const { sql, values } = matching(store, filters);
  return {
    values,
    sql: `CASE
      WHEN ${sessionColumn(store.schema, 'pinned')} THEN 'pinned'
      -- Hermes finds this one by its title, and leaves it out of its own bulk archiving.
      WHEN ${isBotChat(store.schema)} THEN 'filtered'
      WHEN s.end_reason = 'compression' THEN NULL
      WHEN (${sql}) IS NOT TRUE THEN 'filtered'
      WHEN s.ended_at IS NULL AND ${includeOpen ? 'FALSE' : 'TRUE'} THEN 'open'
      WHEN s.archived THEN 'archived'
    END`,
  };
}

function archivable(conversation: Conversation | undefined): conversation is Conversation {
  return (
    conversation !== undefined && !conversation.hold && conversation.sessions.some(({ compressed }) => !compressed)
  );
}

/** `open` counts the conversations that match but never ended. Undefined if there is no store. */
export function planArchive(
  work: Work,
  profile: Profile,
  request: Request,
): Promise<{ plan: ArchivePlan; open: number } | undefined> {
  return readStore(profile, async (store) => {
    const conversations: string[][] = [];
    let open = 0;
    const visit = (conversation: Conversation): void => {
      if (conversation.hold === 'open') open++;
      if (archivable(conversation)) conversations.push(idsOf(conversation));
    };
    await readConversations(store, archiveRule(store, request), work, visit, UNWEIGHED);
    return { plan: { ...request, conversations }, open };
  });
}

/** Gives the number of conversations archived. The rest had changed, or were not reached before a cancellation. */
export function archive(work: Work, profile: Profile, plan: ArchivePlan): Promise<number> {
  return maintain(work, profile, { release: false }, async (store) => {
    const recheck = rechecker(store, archiveRule(store, plan), work);
    // Resuming a session undoes only an automatic archive.
    const byHand = hasColumn(store.schema, 'sessions', 'auto_archived') ? ', auto_archived = 0' : '';
    const hide = store.db.prepare(`UPDATE sessions SET archived = 1${byHand} WHERE id = ?`);
    const total = plan.conversations.length;
    let archived = 0;
    for (let done = 0; done < total && !work.signal.aborted; done += CONVERSATIONS_PER_BATCH) {
      work.progress({ step: 'Archiving conversations', done, total });
      archived += await store.writer.transaction(() => {
        const batch = plan.conversations
          .slice(done, done + CONVERSATIONS_PER_BATCH)
          .map(recheck)
          .filter(archivable);
        for (const id of batch.flatMap(idsOf)) hide.run(id);
        return batch.length;
      });
    }
    return archived;
  });
}
