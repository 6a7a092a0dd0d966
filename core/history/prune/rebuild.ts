/**
 * Deleting a message from a search index costs twice what indexing it does. So when most of a store goes and nobody
 * else has it open, it is quicker to delete with the indexes' triggers off, and to index what is left afresh.
 */

import { editInternals, withSetting } from '../../sqlite/fts.js';
import { type Db, LISTED, quote } from '../../sqlite/open.js';
import { sizeOf } from '../../sqlite/size.js';
import { vacuumRoomBytes } from '../../sqlite/vacuum.js';
import { readDisk } from '../../system/disk.js';
import { GiB, MiB } from '../../units.js';
import type { Batch } from '../change.js';
import type { ChangePlan } from '../plan.js';
import type { Maintenance } from '../space/maintenance.js';
import { hermesPresence } from '../space/outlook.js';
import { hasSettledIndexes } from '../store/schema.js';
import type { Store } from '../store/store.js';
import { Outdated } from '../trash/copy.js';
import { deleteBatch } from './batch.js';

/** The two ways cost about the same when three tenths of the text goes. */
const LEAST_SHARE_GOING = 0.4;
/** A smaller store is done in a second or two either way. */
const LEAST_STORE_BYTES = 32 * MiB;
/** It is one transaction, planned in memory. A Hermes that starts meanwhile waits 20 s for the lock, and then fails. */
const MOST = { storeBytes: GiB, keptBytes: 256 * MiB, conversations: 20_000 };
/** What FTS5 gathers in memory for each segment that it writes. With its usual 1 MiB, half of the time goes on merging. */
const REBUILD_BUFFER_BYTES = 6 * MiB;

/** A kept message with a NUL rules a rebuild out, because our trigram tokenizer and an older one disagree on it. */
const SHARES = `
  SELECT total(bytes * goes) / total(bytes) AS share, max(iif(goes, 0, instr(CAST(content AS BLOB), x'00'))) AS keptNul
  FROM (SELECT content, octet_length(content) AS bytes, session_id ${LISTED} AS goes FROM messages)`;

/** Whether to delete these conversations in one call of `deleteAndRebuild`. */
export function isWorthRebuilding(maintenance: Maintenance, { conversations, trash, copyBytes }: ChangePlan): boolean {
  const { work, profile, path, db, schema } = maintenance;
  const size = sizeOf(db);
  if (size.usedBytes < LEAST_STORE_BYTES || size.usedBytes > MOST.storeBytes) return false;
  if (conversations.length > MOST.conversations) return false;
  if (
    readDisk(path).freeBytes < vacuumRoomBytes(size) + (trash ? 2 * copyBytes : 0) ||
    hermesPresence(work, profile, path)
  )
    return false;
  if (schema.concerns.length > 0 || schema.indexes.length === 0) return false;
  if (!schema.indexes.every(({ name }) => name !== 'messages_fts_cjk' && schema.tables.has(`${name}_docsize`)))
    return false;
  if (!hasSettledIndexes(maintenance)) return false;
  const { share, keptNul } = db.prepare(SHARES).get(JSON.stringify(conversations.flat())) as Record<
    string,
    number | null
  >;
  return !keptNul && (share ?? 0) >= LEAST_SHARE_GOING && (1 - (share ?? 0)) * size.usedBytes <= MOST.keptBytes;
}

/** Call it under the write lock. If it throws `Outdated`, the deleting is still to be done in the usual way. */
export function deleteAndRebuild(maintenance: Maintenance, batch: Batch): void {
  const { db, writer, schema, work } = maintenance;
  if (writer.hasCompany) throw new Outdated();
  for (const { name } of schema.indexes) db.exec(`DROP TRIGGER ${quote(`${name}_delete`)}`);
  // With no triggers, deleting need take no care of the indexes.
  deleteBatch({ ...maintenance, schema: { ...schema, indexes: [] } }, batch);
  for (const [done, { name, trigger }] of schema.indexes.entries()) {
    work.progress({ step: 'Rebuilding search indexes', done, total: schema.indexes.length });
    rebuild(maintenance, name);
    db.exec(trigger);
  }
}

/**
 * A rebuild reads the index's content table or view, and Hermes's triggers may have been given other rows or other
 * text. So it must end with the very rows, and the token counts, that the index had for the messages that stay.
 */
function rebuild({ db, schema }: Store, index: string): void {
  const expected = tokenCounts(db, index, 'WHERE id IN (SELECT id FROM messages)');
  // The old layout indexes its own copy of the text.
  if (schema.tables.has(`${index}_content`))
    editInternals(db, `DELETE FROM ${quote(`${index}_content`)} WHERE id NOT IN (SELECT id FROM messages)`);
  withSetting(db, [{ name: index }], ['hashsize', REBUILD_BUFFER_BYTES], () =>
    db.exec(`INSERT INTO ${quote(index)} (${quote(index)}) VALUES ('rebuild')`),
  );
  if (tokenCounts(db, index, '') !== expected) throw new Outdated();
}

function tokenCounts(db: Db, index: string, where: string): unknown {
  const rows = `SELECT id, sz FROM ${quote(`${index}_docsize`)} ${where} ORDER BY id`;
  return db.prepare(`SELECT group_concat(id || ':' || hex(sz)) FROM (${rows})`).pluck().get();
}
