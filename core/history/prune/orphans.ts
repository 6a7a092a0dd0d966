/** Messages whose session has no row. Each set gets a row again, and is then pruned as any conversation is. */

import type { Profile } from '../../home/profiles.js';
import { DAY, SECOND } from '../../units.js';
import type { Work } from '../../work.js';
import { type NotUnderstood, notUnderstood, type PlanRequest } from '../plan.js';
import { TRIGRAMS } from '../space/index-writes.js';
import { keepRoom, maintain } from '../space/maintenance.js';
import { weighConversations } from '../store/chains.js';
import { type Named, newestMessageId } from '../store/rule.js';
import { assertUnderstood, loadTokenizer, readStore, type Store } from '../store/store.js';
import { findOrphans, type Orphan } from '../store/weights.js';

const ROWS_PER_BATCH = 200;

/** A newer one may belong to a turn whose row Hermes has yet to write. */
export function idleOrphans(store: Store, now: number): Orphan[] {
  return findOrphans(store).filter(({ id, lastAt }) => lastAt < (now - DAY) / SECOND && sourceFor(store, id));
}

/**
 * The newest trigram index leaves out cron's messages, and its trigger asks the session's row which those are. So the row
 * must give the answer that was true when they were indexed. Undefined if no one answer fits them all.
 */
function sourceFor({ db, schema }: Store, id: string): string | undefined {
  if (!schema.indexes.some(({ name, trigger }) => name === TRIGRAMS && trigger.includes("'cron'"))) return 'recovered';
  const answers = db
    .prepare<[string], number>(
      `SELECT DISTINCT EXISTS (SELECT 1 FROM ${TRIGRAMS}_docsize WHERE id = m.id)
       FROM messages AS m WHERE session_id = ? AND role <> 'tool'`,
    )
    .pluck()
    .all(id);
  return answers.length > 1 ? undefined : answers[0] === 0 ? 'cron' : 'recovered';
}

export interface Orphaned {
  ids: string[];
  messages: number;
  /** Their share of the store. */
  bytes: number;
  concerns: string[];
}

/** It only reads. Undefined if there is no store. */
export function planOrphanPrune(
  work: Work,
  profile: Profile,
  request: PlanRequest,
): Promise<Orphaned | NotUnderstood | undefined> {
  return readStore<Orphaned | NotUnderstood>(profile, async (store) => {
    const obstacle = notUnderstood(store.schema, request);
    if (obstacle) return obstacle;
    const orphans = idleOrphans(store, work.now());
    const scale = await weighConversations(store, { sql: 'NULL', values: {} }, work, () => {});
    const total = (key: 'messages' | 'weight'): number => orphans.reduce((sum, orphan) => sum + orphan[key], 0);
    const { concerns } = store.schema;
    return {
      ids: orphans.map(({ id }) => id),
      messages: total('messages'),
      bytes: Math.round(total('weight') * scale),
      concerns,
    };
  });
}

/** Gives those that got a row. If the job is killed after this, they are old conversations like any other. */
export function adoptOrphans(work: Work, profile: Profile, planned: string[]): Promise<Named> {
  return maintain(work, profile, { release: false }, async (maintenance) => {
    const { db, writer } = maintenance;
    assertUnderstood(maintenance);
    loadTokenizer(maintenance);
    const [wanted, lastId] = [new Set(planned), newestMessageId(maintenance)];
    const [orphans, ids] = [idleOrphans(maintenance, work.now()).filter(({ id }) => wanted.has(id)), [] as string[]];
    const add = db.prepare(
      `INSERT OR IGNORE INTO sessions (id, source, started_at, ended_at, message_count)
       VALUES (:id, :source, :firstAt, :lastAt, :messages)`,
    );
    for (let at = 0; at < orphans.length; at += ROWS_PER_BATCH) {
      work.signal.throwIfAborted();
      await keepRoom(maintenance);
      const added = await writer.transaction(() =>
        orphans
          .slice(at, at + ROWS_PER_BATCH)
          .filter((each) => add.run({ ...each, source: sourceFor(maintenance, each.id) }).changes),
      );
      ids.push(...added.map(({ id }) => id));
    }
    return { ids, lastId };
  });
}
