import { inChunks } from '../sqlite/chunks.js';
import { SECOND } from '../units.js';
import type { Work } from '../work.js';
import { type Conversation, intoConversations, type Session } from './conversations.js';
import type { Clause } from './filters.js';
import { isReferenced, recordFinder } from './records.js';
import type { Hold } from './rule.js';
import { marker, type Schema } from './schema.js';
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

type Row = [string, string, string | null, Hold | null, number, number, number];

/** Gives a query for the sessions `s` that meet a condition. One JSON text parses in a third of the time of its rows. */
function sessionQuery(
  { db, schema }: Store,
  rule: Clause,
  weight: string,
  where: string,
): (values: object) => Session[] {
  const query = db
    .prepare<object, string>(
      `SELECT json_group_array(json_array(
         s.id, CAST(s.source AS TEXT), iif(${continuesParent(schema)}, CAST(s.parent_session_id AS TEXT), NULL), ${rule.sql},
         s.end_reason IS 'compression', ${isReferenced(schema)}, CAST(${weight} AS INTEGER)))
       FROM sessions AS s WHERE ${where}`,
    )
    .pluck();
  return (values) => (JSON.parse(query.get({ ...rule.values, ...values }) as string) as Row[]).map(toSession);
}

function toSession([id, source, continues, hold, compressed, referenced, weight]: Row): Session {
  return { id, source, continues, hold, compressed, referenced, weight };
}

/** Every session, judged by a rule. The chunks are not one snapshot, so whoever acts on them must recheck. */
export async function readSessions(store: Store, rule: Clause, work: Work): Promise<Session[]> {
  const inRange = "s.rowid BETWEEN :first AND :last AND typeof(s.id) = 'text'";
  const chunk = sessionQuery(store, rule, sessionWeight(store.schema), inRange);
  const sessions: Session[] = [];
  await inChunks(store.db, 'sessions', work.signal, (range) => {
    for (const session of chunk({ ...range, now: work.now() / SECOND })) sessions.push(session);
    work.progress({ step: 'Reading sessions', done: sessions.length });
  });
  return sessions;
}

/**
 * Gives a function that judges a planned conversation again, inside the caller's transaction. That gives undefined
 * if the conversation has gained, lost or let go of a session since.
 */
export function rechecker(store: Store, rule: Clause, work: Work): (ids: string[]) => Conversation | undefined {
  const { db, schema } = store;
  const byId = sessionQuery(store, rule, 'EXISTS (SELECT 1 FROM messages WHERE session_id = s.id)', 's.id = :id');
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
