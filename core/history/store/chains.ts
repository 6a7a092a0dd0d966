import { inChunks } from '../../sqlite/chunks.js';
import { SECOND } from '../../units.js';
import type { Work } from '../../work.js';
import { type Conversation, intoConversations, type Session } from './conversations.js';
import { type Clause, lastActivity, shownSource } from './filters.js';
import { policyFinder, readGroups } from './policies.js';
import { isReferenced, routeFinder } from './records.js';
import { hasTrimmable, trimmableBytes } from './results.js';
import { type Hold, isOpenChat } from './rule.js';
import { hasColumn, marker, type Schema, sessionColumn } from './schema.js';
import type { Store } from './store.js';
import { bytesPerWeight, rowWeight, sessionWeight } from './weights.js';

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

/** SQL: whether the session `s` never had a message. One that was emptied still has its title, its counts or a parent. */
function wasNeverUsed(schema: Schema): string {
  const signs = ['title', 'parent_session_id', 'message_count', 'input_tokens', 'output_tokens', 'api_call_count'];
  // Without a count of tokens, the two cannot be told apart.
  if (!hasColumn(schema, 'sessions', 'input_tokens')) return 'FALSE';
  return `(${signs.map((column) => `ifnull(${sessionColumn(schema, column)}, 0) IS 0`).join(' AND ')} AND NOT ${UNWEIGHED})`;
}

/** A session's fields, in the order of the query below. */
type Row = [...Names, lastActiveAt: number | null, continues: string | null, hold: Hold | null, ...Numbers];
type Names = [id: string, source: string, title: string | null];
type Numbers = [
  local: number,
  open: number,
  compressed: number,
  referenced: number,
  weight: number,
  results: number,
  empty: number,
];

/** Gives a query for the sessions `s` that meet a condition. One JSON text parses in a third of the time of its rows. */
function sessionQuery(
  store: Store,
  rule: Clause,
  weight: string,
  results: string,
  where: string,
): (values: object) => Session[] {
  const { db, schema } = store;
  const query = db
    .prepare<object, string>(
      `SELECT json_group_array(json_array(
         s.id,
         CAST(${shownSource(schema)} AS TEXT),
         substr(CAST(${sessionColumn(schema, 'title')} AS TEXT), 1, ${TITLE_CHARACTERS}),
         CAST(${SECOND} * ${lastActivity(store)} AS INTEGER),
         iif(${continuesParent(schema)}, CAST(s.parent_session_id AS TEXT), NULL),
         ${rule.sql},
         s.source IS 'local',
         s.ended_at IS NULL,
         s.end_reason IS 'compression',
         ${isReferenced(schema)} OR (${isOpenChat(schema)} AND NOT ${wasNeverUsed(schema)}),
         CAST(${weight} AS INTEGER),
         CAST(${results} AS INTEGER),
         iif(${sessionColumn(schema, 'message_count')} > 0 OR ${UNWEIGHED}, 0, ${rowWeight(schema)})))
       FROM sessions AS s WHERE ${where}`,
    )
    .pluck();
  return (values) => (JSON.parse(query.get({ ...rule.values, ...values }) as string) as Row[]).map(toSession);
}

function toSession(row: Row): Session {
  const [
    id,
    source,
    title,
    lastActiveAt,
    continues,
    hold,
    local,
    open,
    compressed,
    referenced,
    own,
    resultBytes,
    emptyWeight,
  ] = row;
  const weight = own + resultBytes;
  return {
    id,
    source,
    local,
    title,
    lastActiveAt,
    continues,
    hold,
    open,
    compressed,
    referenced,
    weight,
    resultBytes,
    emptyWeight,
  };
}

/**
 * Shows `visit` every conversation, judged by a rule. The chunks are not one snapshot, so whoever acts on them must
 * recheck. Most sessions stand alone and are passed on at once, so only those that may be linked stay in memory.
 * `weight` is SQL about the session `s`, and so is `results`, which adds its bytes in the ledger.
 */
export async function readConversations(
  store: Store,
  rule: Clause,
  work: Work,
  visit: (conversation: Conversation) => void,
  weight: string,
  results = '0',
): Promise<void> {
  const chunk = sessionQuery(
    store,
    rule,
    weight,
    results,
    "s.rowid BETWEEN :first AND :last AND typeof(s.id) = 'text'",
  );
  const isRouted = routeFinder(store, work.settings)();
  const allGroups = readGroups(store);
  const groups = allGroups.filter((group) => group.length > 1);
  const [named, grouped] = [new Set(allGroups.flat()), new Set(groups.flat())];
  const mayBeLinked = ({ id, continues, compressed }: Session): boolean =>
    continues !== null || compressed > 0 || grouped.has(id);
  const linked: Session[] = [];
  let done = 0;
  await inChunks(store.db, 'sessions', work.signal, (range) => {
    const alone: Session[] = [];
    const sessions = chunk({ ...range, now: work.now() / SECOND });
    for (const session of sessions) {
      if (named.has(session.id)) session.referenced = 1;
      (mayBeLinked(session) ? linked : alone).push(session);
    }
    for (const conversation of intoConversations(alone, { groups: [], isRouted })) visit(conversation);
    done += sessions.length;
    work.progress({ step: 'Reading sessions', done });
  });
  for (const conversation of intoConversations(linked, { groups, isRouted })) visit(conversation);
}

/** The same, with each session weighed by all that a prune would take from it. Gives what a weight comes to in bytes. */
export async function weighConversations(
  store: Store,
  rule: Clause,
  work: Work,
  visit: (conversation: Conversation) => void,
): Promise<number> {
  // `bytesPerWeight` adds the ledger's rows itself, so it is given the weight of the rest.
  let ownWeight = 0;
  const weigh = (conversation: Conversation): void => {
    for (const session of conversation.sessions) {
      const { weight, resultBytes, emptyWeight = 0 } = session;
      ownWeight += weight - resultBytes + emptyWeight;
      if (!conversation.anchored) session.weight += emptyWeight;
    }
    visit(conversation);
  };
  await readConversations(store, rule, work, weigh, sessionWeight(store.schema), trimmableBytes(store.schema));
  return bytesPerWeight(store, ownWeight, work.signal);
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
 * if the conversation has gained, lost or let go of a session since. Make it outside any transaction.
 */
export function rechecker(store: Store, rule: Clause, work: Work): (ids: string[]) => Conversation | undefined {
  const { db, schema } = store;
  const byId = sessionQuery(store, rule, `iif(${UNWEIGHED}, 1, ${hasTrimmable(schema)})`, '0', 's.id = :id');
  const continuations = db
    .prepare<[string], string>(
      `SELECT id FROM sessions AS s WHERE parent_session_id = ? AND ${continuesParent(schema)}`,
    )
    .pluck();
  const [policiesOf, routes] = [policyFinder(store), routeFinder(store, work.settings)];

  return (ids) => {
    const planned = new Set(ids);
    if (ids.some((id) => continuations.all(id).some((child) => !planned.has(child)))) return undefined;
    const sessions = ids.flatMap((id) => byId({ id, now: work.now() / SECOND }));
    const policies = policiesOf(ids);
    const groups = policies.map(({ group }) => group);
    const [conversation] = intoConversations(sessions, { groups, isRouted: routes() });
    if (conversation?.sessions.length !== ids.length) return undefined;
    return { ...conversation, policyBytes: policies.reduce((sum, { bytes }) => sum + bytes, 0) };
  };
}
