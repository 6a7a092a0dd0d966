import { freeCopiesOf } from '../../system/garbage.js';
import { SECOND } from '../../units.js';
import type { Work } from '../../work.js';
import { type Search, searchTest } from '../search/list.js';
import { largeFinder, readLarge, type WaitTest } from '../space/large-messages.js';
import { readConversations, UNWEIGHED } from '../store/chains.js';
import { LARGE_BYTES, type Slimmed, slimContent } from '../store/content.js';
import { type Conversation, idsOf } from '../store/conversations.js';
import { type Clause, type Filters, PLAUSIBLE, withoutActivity } from '../store/filters.js';
import { anyAgeRule, newestMessageId } from '../store/rule.js';
import { hasColumn } from '../store/schema.js';
import { spillNamesIn } from '../store/spillover.js';
import type { Store } from '../store/store.js';
import { messageWeight } from '../store/weights.js';

/** Finds the bulk of a store: the pictures and long tool output that slimming would replace. It only reads. */

/** A message that slimming would shorten. */
export interface Bulky extends Slimmed {
  id: number;
  /** In milliseconds. */
  writtenAt: number;
  /** The size of what it holds now. */
  bytes: number;
  /** The weight that it would lose. */
  weight: number;
}

/** The messages that a plan covers. */
export interface Reach {
  /** Written before this moment, in milliseconds. */
  cutoff: number;
  /** The highest message id when the plan was made. */
  lastId: number;
}

/** Open, recent and archived conversations are slimmed like any other. */
export function slimRule(store: Store, filters: Filters): Clause {
  return anyAgeRule(store, withoutActivity(filters));
}

interface Row {
  role: unknown;
  tool: unknown;
  content: unknown;
  seconds: number;
  apiBytes: number;
  /** Its `api_content`, only if that may name a spilled file. */
  apiText: unknown;
  weight: number;
}

export interface BulkReader {
  /** The ids of a conversation's messages that are old and large enough, in order. It reads none of their text. */
  candidates(sessionIds: string[], reach: Reach): number[];
  /** Undefined if the message is gone, or is to stay as it is. */
  read(id: number): Bulky | undefined;
}

export function bulkReader({ db, schema }: Store): BulkReader {
  const column = (name: string): string => (hasColumn(schema, 'messages', name) ? `m.${name}` : 'NULL');
  const large = db
    .prepare<[string, number, number], number>(
      `SELECT id FROM messages
       WHERE session_id = ? AND timestamp < ? AND timestamp ${PLAUSIBLE} AND +id <= ?
         AND octet_length(content) > ${LARGE_BYTES}`,
    )
    .pluck();
  const byId = db.prepare<[number], Row>(
    `SELECT m.role, ${column('tool_name')} AS tool, m.content, m.timestamp AS seconds,
       ifnull(octet_length(${column('api_content')}), 0) AS apiBytes, ${messageWeight(schema)} AS weight,
       iif(instr(${column('api_content')}, 'spillover'), ${column('api_content')}, NULL) AS apiText
     FROM messages AS m JOIN sessions AS s ON s.id = m.session_id WHERE m.id = ?`,
  );
  const bulkOf = (id: number): Bulky | undefined => {
    const row = byId.get(id);
    const slimmed = row && slimContent(row);
    if (!slimmed) return undefined;
    // Hermes deletes a spilled file that no message names, and that file is the only full copy of the output.
    const kept = spillNamesIn(slimmed.content);
    if (![row.content, row.apiText].flatMap(spillNamesIn).every((name) => kept.includes(name))) return undefined;
    const bytes = Buffer.byteLength(row.content as string) + row.apiBytes;
    const weight = row.weight * (1 - Buffer.byteLength(slimmed.content) / bytes);
    return { ...slimmed, id, writtenAt: row.seconds * SECOND, bytes, weight };
  };
  return {
    candidates: (sessionIds, { cutoff, lastId }) =>
      sessionIds.flatMap((id) => large.all(id, cutoff / SECOND, lastId)).sort((a, b) => a - b),
    read(id) {
      const bulky = bulkOf(id);
      freeCopiesOf(bulky?.bytes ?? 0);
      return bulky;
    },
  };
}

export function reachAt(store: Store, cutoff: number): Reach {
  return { cutoff, lastId: newestMessageId(store) };
}

/** Shows `visit` every conversation, with the bulk that is within reach in those that the search finds, held or not. */
export async function readBulk(
  store: Store,
  work: Work,
  { search, reach, weight = UNWEIGHED }: { search: Search; reach: Reach; weight?: string },
  visit: (conversation: Conversation, bulk: Iterable<Bulky>) => void,
): Promise<void> {
  const { candidates, read } = bulkReader(store);
  const matches = searchTest(store, search);
  function* bulkOf(conversation: Conversation): Generator<Bulky> {
    if (!matches(conversation)) return;
    for (const id of candidates(idsOf(conversation), reach)) {
      const bulky = read(id);
      if (bulky) yield bulky;
    }
  }
  const rule = slimRule(store, search.filters);
  await readConversations(store, rule, work, (conversation) => visit(conversation, bulkOf(conversation)), weight);
}

/** Gives a function that finds the messages which Hermes shows as one with a message, that one included. */
export function twinFinder({ db, schema }: Store): (id: number) => number[] {
  if (!hasColumn(schema, 'messages', 'display_identity')) return () => [];
  const twins = db
    .prepare<[number], number>(
      `SELECT twin.id FROM messages AS m JOIN messages AS twin USING (session_id, display_identity)
       WHERE m.id = ? AND (twin.active = 1 OR twin.compacted = 1)`,
    )
    .pluck();
  return (id) => twins.all(id);
}

/** Gives a function that says whether a conversation can be slimmed only once Hermes is stopped. */
export function waitFinder(store: Store, reach: Reach, test: WaitTest): (sessionIds: string[]) => boolean {
  const [largeIn, twins, { candidates, read }] = [largeFinder(store), twinFinder(store), bulkReader(store)];
  return (sessionIds) => {
    const large = largeIn(sessionIds);
    const ids = large.size > 0 ? candidates(sessionIds, reach).filter((id) => large.has(id)) : [];
    return ids.some((id) => test(readLarge(store, [id]), twins(id).length || 1) && read(id));
  };
}
