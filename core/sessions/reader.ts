import { inChunks } from '../sqlite/chunks.js';
import { SECOND } from '../units.js';
import type { Work } from '../work.js';
import { type Conversation, intoConversations, type Session } from './conversations.js';
import { type Clause, lastActivity } from './filters.js';
import { isReferenced, readRecords, recordFinder, routeFinder } from './records.js';
import { type Hold, isOpenChat } from './rule.js';
import { marker, type Schema, sessionColumn } from './schema.js';
import type { Store } from './store.js';
import { sessionWeight } from './weights.js';

/** SQL: whether the session `s` carries on from its parent, rather than branching off it or working for it. */
function continuesParent(schema: Schema): string {
  return `s.parent_session_id IS NOT NULL
    AND s.source IS NOT 'tool'
    AND (SELECT end_reason FROM sessions WHERE id = s.parent_session_id) = 'compression'
    AND ${marker(schema, '_branched_from')} IS NOT s.parent_session_id
    AND ${marker(schema, '_delegate_from')} IS NOT s.parent_session_id
    AND ${marker(schema, '_reset_from')} IS NOT s.parent_session_id`;
}

/** Hermes allows a title of 100 characters. This only bounds what another writer may have stored. */
const TITLE_CHARACTERS = 200;

/** SQL: a weight that says only whether the session `s` has messages, which is much quicker to learn. */
export const UNWEIGHED = 'EXISTS (SELECT 1 FROM messages WHERE session_id = s.id)';

type Row = [string, string, string | null, number | null, string | null, Hold | null, number, number, number, number];

/** Gives a query for the sessions `s` that meet a condition. One JSON text parses in a third of the time of its rows. */
function sessionQuery(
  store: Store,
  work: Work,
  rule: Clause,
  weight: string,
  where: string,
): (values: object) => Session[] {
  const { db, schema } = store;
  const query = db
    .prepare<object, string>(
      `SELECT json_group_array(json_array(
         s.id,
         CAST(s.source AS TEXT),
         substr(CAST(${sessionColumn(schema, 'title')} AS TEXT), 1, ${TITLE_CHARACTERS}),
         CAST(${SECOND} * ${lastActivity(store)} AS INTEGER),
         iif(${continuesParent(schema)}, CAST(s.parent_session_id AS TEXT), NULL),
         ${rule.sql},
         s.ended_at IS NULL,
         s.end_reason IS 'compression',
         ${isReferenced(schema)} OR ${isOpenChat(schema)},
         CAST(${weight} AS INTEGER)))
       FROM sessions AS s WHERE ${where}`,
    )
    .pluck();
  const routes = routeFinder(store, work.settings);
  return (values) => {
    const sessions = (JSON.parse(query.get({ ...rule.values, ...values }) as string) as Row[]).map(toSession);
    const open = sessions.filter((session) => session.open && !session.referenced);
    const isRouted = open.length > 0 ? routes() : undefined;
    for (const session of open) if (isRouted?.(session.id)) session.referenced = 1;
    return sessions;
  };
}

function toSession([
  id,
  source,
  title,
  lastActiveAt,
  continues,
  hold,
  open,
  compressed,
  referenced,
  weight,
]: Row): Session {
  return { id, source, title, lastActiveAt, continues, hold, open, compressed, referenced, weight };
}

/**
 * Shows `visit` every conversation, judged by a rule. The chunks are not one snapshot, so whoever acts on them must
 * recheck. Most sessions stand alone and are passed on at once, so only those that may be linked stay in memory.
 * `weight` is SQL about the session `s`.
 */
export async function readConversations(
  store: Store,
  rule: Clause,
  work: Work,
  visit: (conversation: Conversation) => void,
  weight = sessionWeight(store.schema),
): Promise<void> {
  const chunk = sessionQuery(store, work, rule, weight, "s.rowid BETWEEN :first AND :last AND typeof(s.id) = 'text'");
  const { groups, routed } = readRecords(store);
  const grouped = new Set(groups.flat());
  const mayBeLinked = ({ id, continues, compressed }: Session): boolean =>
    continues !== null || compressed > 0 || grouped.has(id);
  const linked: Session[] = [];
  let done = 0;
  await inChunks(store.db, 'sessions', work.signal, (range) => {
    const alone: Session[] = [];
    const sessions = chunk({ ...range, now: work.now() / SECOND });
    for (const session of sessions) (mayBeLinked(session) ? linked : alone).push(session);
    for (const conversation of intoConversations(alone, { groups: [], routed })) visit(conversation);
    done += sessions.length;
    work.progress({ step: 'Reading sessions', done });
  });
  for (const conversation of intoConversations(linked, { groups, routed })) visit(conversation);
}

/** Gives a function that lists a session and all that it continues or that continue it, at any depth. */
export function chainFinder({ db, schema }: Store): (id: string) => string[] {
  const chain = db
    .prepare<[string], string>(
      `WITH RECURSIVE chain (id) AS (
         SELECT id FROM sessions WHERE id = ?
         UNION SELECT s.parent_session_id FROM chain JOIN sessions AS s ON s.id = chain.id WHERE ${continuesParent(schema)}
         UNION SELECT s.id FROM chain JOIN sessions AS s ON s.parent_session_id = chain.id WHERE ${continuesParent(schema)}
       ) SELECT id FROM chain`,
    )
    .pluck();
  return (id) => chain.all(id);
}

/**
 * Gives a function that judges a planned conversation again, inside the caller's transaction. That gives undefined
 * if the conversation has gained, lost or let go of a session since.
 */
export function rechecker(store: Store, rule: Clause, work: Work): (ids: string[]) => Conversation | undefined {
  const { db, schema } = store;
  const byId = sessionQuery(store, work, rule, UNWEIGHED, 's.id = :id');
  const continuations = db
    .prepare<[string], string>(
      `SELECT id FROM sessions AS s WHERE parent_session_id = ? AND ${continuesParent(schema)}`,
    )
    .pluck();
  const recordsOf = recordFinder(store);

  return (ids) => {
    const planned = new Set(ids);
    if (ids.some((id) => continuations.all(id).some((child) => !planned.has(child)))) return undefined;
    const sessions = ids.flatMap((id) => byId({ id, now: work.now() / SECOND }));
    const [conversation] = intoConversations(sessions, recordsOf(ids));
    return conversation?.sessions.length === ids.length ? conversation : undefined;
  };
}
