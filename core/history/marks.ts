import { attempt, Refusal } from '../errors.js';
import type { Profile } from '../home/profiles.js';
import { LISTED } from '../sqlite/open.js';
import type { Work } from '../work.js';
import { type Maintenance, maintain } from './space/maintenance.js';
import { chainFinder, readConversations, rechecker, UNWEIGHED } from './store/chains.js';
import { type Conversation, idsOf, type Summary } from './store/conversations.js';
import { type Clause, type Filters, matching } from './store/filters.js';
import { findSession } from './store/find.js';
import { hermesRule, isArmed } from './store/hermes-pruner.js';
import { addOwnPins, isPinned, readOwnPins, removeOwnPins } from './store/pins.js';
import { isBotChat } from './store/rule.js';
import { hasColumn, sessionColumn } from './store/schema.js';
import { assertUnderstood, readStore, type Store } from './store/store.js';
import { syncStore } from './trash/copy.js';

/** The marks that a person puts on a conversation: archived and pinned. Each covers its whole chain. */

interface ArchiveRequest {
  filters: Filters;
  includeOpen: boolean;
}

export interface ArchivePlan extends ArchiveRequest {
  /** The session ids of each conversation. */
  conversations: string[][];
}

const CONVERSATIONS_PER_BATCH = 200;

function assertHasArchive({ schema }: Store): void {
  if (!hasColumn(schema, 'sessions', 'archived')) throw new Refusal('This version of Hermes has no archive.');
}

/** A conversation is judged by where it has got to. Its compressed earlier parts follow, unless one is pinned. */
function archiveRule(store: Store, { filters, includeOpen }: ArchiveRequest): Clause {
  assertUnderstood(store);
  assertHasArchive(store);
  const { sql, values } = matching(store, filters);
  return {
    values,
    sql: `CASE
      WHEN ${isPinned(store)} THEN 'pinned'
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
  request: ArchiveRequest,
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

const MARKS = {
  pin: { column: 'pinned', value: 1 },
  unpin: { column: 'pinned', value: 0 },
  unarchive: { column: 'archived', value: 0 },
} as const;

export type Mark = keyof typeof MARKS;

export interface MarkPlan {
  /** One session of each conversation that would change, and what to call it. */
  changing: Pick<Summary, 'id' | 'title'>[];
  /** Those that are marked so already. */
  already: Pick<Summary, 'id' | 'title'>[];
  /** Whether Hermes's own pruner is on, and would take a pinned conversation. */
  hermesIgnoresPins: boolean;
}

/** `typed` are ids or unique prefixes. Undefined if there is no store. */
export function planMark(work: Work, profile: Profile, mark: Mark, typed: string[]): Promise<MarkPlan | undefined> {
  return readStore(profile, (store) => {
    assertUnderstood(store);
    const { db, schema } = store;
    const { column, value } = MARKS[mark];
    if (column === 'archived') assertHasArchive(store);
    const isMarked = column === 'pinned' ? isPinned(store) : '(archived IS TRUE)';
    const chainOf = chainFinder(store);
    const parts = db.prepare<[string], { title: string | null; differs: number }>(
      `SELECT CAST(${sessionColumn(schema, 'title')} AS TEXT) AS title, ${isMarked} <> ${value} AS differs
       FROM sessions AS s WHERE id ${LISTED} ORDER BY started_at DESC`,
    );
    const hermesIgnoresPins = hermesRule(schema).ignoresPins && (attempt(() => isArmed(work.settings, store)) ?? true);
    const plan: MarkPlan = { changing: [], already: [], hermesIgnoresPins };
    const seen = new Set<string>();
    for (const id of typed.map((each) => findSession(store, each))) {
      if (seen.has(id)) continue;
      const chain = chainOf(id);
      for (const member of chain) seen.add(member);
      const rows = parts.all(JSON.stringify(chain));
      const title = rows.find((row) => row.title !== null)?.title ?? null;
      plan[rows.some(({ differs }) => differs) ? 'changing' : 'already'].push({ id, title });
    }
    return plan;
  });
}

/** Marks each session's chain as it is now. Gives the ids that were still there. */
export async function applyMark(work: Work, profile: Profile, mark: Mark, ids: string[]): Promise<string[]> {
  const { column, value } = MARKS[mark];
  // Our own list needs no write to the store, and so works with less room.
  const listed = await readStore(profile, (store) => {
    if (column !== 'pinned' || hasColumn(store.schema, 'sessions', column)) return undefined;
    const chains = ids.map(chainFinder(store));
    (value ? addOwnPins : removeOwnPins)(profile, chains.flat());
    return ids.filter((_, index) => chains[index]?.length);
  });
  if (listed) return listed;

  return maintain(work, profile, { release: false }, async (store) => {
    if (column === 'pinned') await handOverPins(store);
    const has = (name: string): boolean => hasColumn(store.schema, 'sessions', name);
    const changes = [`${column} = ${value}`];
    if (mark === 'pin' && has('hidden')) changes.push(`hidden = ${isBotChat(store.schema)} AND hidden IS NOT FALSE`);
    if (mark === 'unarchive' && has('auto_archived')) changes.push('auto_archived = 0');
    const update = store.db.prepare(`UPDATE sessions AS s SET ${changes.join(', ')} WHERE id ${LISTED}`);
    const chainOf = chainFinder(store);
    return store.writer.transaction(() => ids.filter((id) => update.run(JSON.stringify(chainOf(id))).changes > 0));
  });
}

/** Moves our own list into a store that has gained pins, where Hermes sees them too. */
export async function handOverPins(store: Maintenance): Promise<void> {
  const ids = [...readOwnPins(store.profile)];
  if (ids.length === 0) return;
  const pin = store.db.prepare(`UPDATE sessions SET pinned = 1 WHERE id ${LISTED}`);
  const chainOf = chainFinder(store);
  for (let done = 0; done < ids.length; done += CONVERSATIONS_PER_BATCH) {
    const batch = ids.slice(done, done + CONVERSATIONS_PER_BATCH);
    await store.writer.transaction(() => pin.run(JSON.stringify(batch.flatMap(chainOf))));
  }
  syncStore(store);
  removeOwnPins(store.profile, ids);
}
