import { setImmediate as yieldTurn } from 'node:timers/promises';
import { type Db, quote } from './open.js';
import { Pace } from './pace.js';

const CHUNK_MS = 40;
/** Cheap rows may be followed by dear ones, so a chunk stays small however fast the last one was. */
const CHUNK_ROWS = { least: 32, most: 2000 };

/**
 * Walks a table in ranges of rowids, each read in a short transaction of its own: one long read would block
 * writers in rollback mode, and checkpoints in WAL mode. Both ends of a range are included.
 */
export async function inChunks(
  db: Db,
  table: string,
  signal: AbortSignal,
  read: (range: { first: bigint; last: bigint }) => void,
): Promise<void> {
  const nextRange = db
    .prepare<[bigint, number], { first: bigint | null; last: bigint }>(
      `SELECT min(id) AS first, max(id) AS last
       FROM (SELECT rowid AS id FROM ${quote(table)} WHERE rowid > ? ORDER BY rowid LIMIT ?)`,
    )
    .safeIntegers();
  const pace = new Pace(CHUNK_ROWS.least, CHUNK_ROWS.most);
  for (let after = -(2n ** 63n); ; ) {
    signal.throwIfAborted();
    const started = performance.now();
    const { first, last } = nextRange.get(after, pace.size) ?? { first: null, last: after };
    if (first === null) return;
    read({ first, last });
    pace.learn(pace.size, (performance.now() - started) / CHUNK_MS);
    after = last;
    await yieldTurn();
  }
}

/** Totals an SQL expression over a table. Give it `octet_length`, which reads a row's header and not its overflow. */
export async function sumOver(db: Db, table: string, expression: string, signal: AbortSignal): Promise<number> {
  const sum = db
    .prepare(`SELECT total(${expression}) FROM ${quote(table)} WHERE rowid BETWEEN :first AND :last`)
    .pluck();
  let total = 0;
  await inChunks(db, table, signal, (range) => {
    total += sum.get(range) as number;
  });
  return total;
}
