import type { Work } from '../site.js';
import { inChunks } from '../sqlite/chunks.js';
import { pragmaNumber } from '../sqlite/open.js';
import { SECOND } from '../units.js';
import { type Conversation, intoConversations, type Records, type Session } from './conversations.js';
import type { Clause } from './filters.js';
import { isReferenced, readRecords } from './records.js';
import type { Hold } from './rule.js';
import { type Schema, sessionColumn } from './schema.js';
import type { Store } from './store.js';
import { sessionWeight } from './weights.js';

/** SQL: a marker in the JSON settings of the session `s`. JSON that is not valid has none. */
function marker(schema: Schema, name: string): string {
  const config = sessionColumn(schema, 'model_config');
  return `iif(json_valid(${config}), ${config} ->> '$.${name}', NULL)`;
}

/** SQL: whether the session `s` carries on from its parent, rather than branching off it or working for it. */
function continuesParent(schema: Schema): string {
  return `s.parent_session_id IS NOT NULL
    AND s.source IS NOT 'tool'
    AND (SELECT end_reason FROM sessions WHERE id = s.parent_session_id) = 'compression'
    AND ${marker(schema, '_branched_from')} IS NOT s.parent_session_id
    AND ${marker(schema, '_delegate_from')} IS NOT s.parent_session_id
    AND ${marker(schema, '_reset_from')} IS NOT s.parent_session_id`;
}

/** Rows come as arrays, which the driver makes in half the time of objects. */
type Row = [string, string, string | null, Hold | null, number, number, number];

function selectSessions({ schema }: Store, rule: Clause, weight: string): string {
  return `SELECT s.id, s.source, iif(${continuesParent(schema)}, s.parent_session_id, NULL), ${rule.sql},
      s.end_reason IS 'compression', ${isReferenced(schema)}, ceil(${weight})
    FROM sessions AS s`;
}

function toSession([id, source, continues, hold, compressed, referenced, weight]: Row): Session {
  return { id, source, continues, hold, compressed, referenced, weight };
}

/** Every session, judged by a rule. The chunks are not one snapshot, so whoever acts on them must recheck. */
export async function readSessions(store: Store, rule: Clause, work: Work): Promise<Session[]> {
  const weight = sessionWeight(store.schema, marker(store.schema, '_delegate_from'));
  const chunk = store.db
    .prepare<object, Row>(
      `${selectSessions(store, rule, weight)} WHERE s.rowid BETWEEN :first AND :last AND typeof(s.id) = 'text'`,
    )
    .raw();
  const sessions: Session[] = [];
  await inChunks(store.db, 'sessions', work.signal, (range) => {
    for (const row of chunk.all({ ...rule.values, ...range, now: work.now() / SECOND })) sessions.push(toSession(row));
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
  const select = selectSessions(store, rule, 'EXISTS (SELECT 1 FROM messages WHERE session_id = s.id)');
  const byId = db.prepare<object, Row>(`${select} WHERE s.id = :id`).raw();
  const continuations = db
    .prepare<[string], string>(
      `SELECT id FROM sessions AS s WHERE parent_session_id = ? AND ${continuesParent(schema)}`,
    )
    .pluck();
  const recordsOf = recordFinder(store);

  return (ids) => {
    const planned = new Set(ids);
    if (ids.some((id) => continuations.all(id).some((child) => !planned.has(child)))) return undefined;
    const sessions = ids.flatMap((id) => byId.all({ ...rule.values, id, now: work.now() / SECOND })).map(toSession);
    const [conversation] = intoConversations(sessions, recordsOf(ids));
    return conversation?.sessions.length === ids.length ? conversation : undefined;
  };
}

/** Finds the records that name some sessions. They are read again only after another connection has committed. */
function recordFinder(store: Store): (ids: string[]) => Records {
  let version: number | undefined;
  let routed = new Set<string>();
  const groupsOf = new Map<string, string[][]>();
  return (ids) => {
    const current = pragmaNumber(store.db, 'data_version');
    if (current !== version) {
      const records = readRecords(store);
      [version, routed] = [current, records.routed];
      groupsOf.clear();
      for (const group of records.groups)
        for (const id of group) groupsOf.set(id, [...(groupsOf.get(id) ?? []), group]);
    }
    return { routed, groups: [...new Set(ids.flatMap((id) => groupsOf.get(id) ?? []))] };
  };
}
