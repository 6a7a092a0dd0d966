/** Reads and edits the records that FTS5 keeps of an index. See https://www.sqlite.org/fts5.html#fts5_data_structures. */
import { MiB } from '../units.js';
import { type Db, LISTED, quote } from './open.js';

/** The row of an FTS5 `_data` table that holds the number of rows, and then the number of tokens in each column. */
const TOTALS_ROW = 1;
/** The row that lists its segments. */
const STRUCTURE_ROW = 10;
const HEADROOM_TOKENS = 2 ** 40;
/** What FTS5 goes by where its `_config` table has no row. */
const USUAL_SETTINGS = { automerge: 4, usermerge: 4, hashsize: MiB };

function readRecord(db: Db, index: string, id: number): Buffer | undefined {
  return db
    .prepare<[number], Buffer>(`SELECT block FROM ${quote(`${index}_data`)} WHERE id = ?`)
    .pluck()
    .get(id);
}

/** Runs SQL on the tables behind an index, which the driver otherwise forbids. */
export function editInternals(db: Db, sql: string, ...values: unknown[]): void {
  db.unsafeMode(true);
  try {
    db.prepare(sql).run(...values);
  } finally {
    db.unsafeMode(false);
  }
}

export function tellIndex(db: Db, index: string, command: string, value: number): void {
  db.exec(`INSERT INTO ${quote(index)} (${quote(index)}, rank) VALUES ('${command}', ${value})`);
}

/**
 * Runs `write` with another value for one setting of some indexes. Call it in a transaction, and roll that back if this
 * throws. The stored settings end as they began, so no other process ever sees the change.
 */
export function withSetting(
  db: Db,
  indexes: { name: string }[],
  [setting, value]: [keyof typeof USUAL_SETTINGS, number],
  write: () => void,
): void {
  const before = indexes.map(({ name }) => {
    const row = `FROM ${quote(`${name}_config`)} WHERE k = '${setting}'`;
    return { name, row, stored: db.prepare<[], number>(`SELECT v ${row}`).pluck().get() };
  });
  for (const { name } of before) tellIndex(db, name, setting, value);
  write();
  for (const { name, row, stored } of before) {
    // FTS5 first writes out what it holds in memory, under the value that is still in force.
    tellIndex(db, name, setting, stored ?? USUAL_SETTINGS[setting]);
    if (stored === undefined) editInternals(db, `DELETE ${row}`);
  }
}

/** How many segments each level of an index has, and how many of those are in a merge that has begun. */
export function levelsOf(db: Db, index: string): { segments: number; merging: number }[] {
  // After a 4-byte cookie and three totals, each level has these two counts, and three numbers for each segment.
  const numbers = decodeVarints(readRecord(db, index, STRUCTURE_ROW)?.subarray(4));
  const levels = [];
  for (let at = 3; at < numbers.length; ) {
    const [merging = 0, segments = 0] = numbers.slice(at, at + 2);
    levels.push({ segments, merging });
    at += 2 + 3 * segments;
  }
  return levels;
}

/** The tokens in the rows that an FTS5 index still holds. */
export function countTokens(db: Db, index: string): number {
  const [, ...columns] = decodeVarints(readRecord(db, index, TOTALS_ROW));
  return columns.reduce((sum, tokens) => sum + tokens, 0);
}

/**
 * Runs `change`, which deletes or updates some rows of an FTS5 index, and leaves the index's token totals true.
 *
 * FTS5 finds what to subtract by tokenizing the row again. Older releases of the trigram tokenizer stop at a NUL and
 * this one reads on, so it subtracts tokens that were never added. The owner's integrity check then fails, and once a
 * total is negative so does every delete. The `_docsize` table knows what was added.
 */
export function keepingTotals(db: Db, index: string, rowids: number[], change: () => void): void {
  const data = quote(`${index}_data`);
  const read = (): number[] => {
    // A savepoint makes FTS5 write its totals out, and read them afresh next time.
    db.exec('SAVEPOINT totals; RELEASE totals');
    return decodeVarints(readRecord(db, index, TOTALS_ROW));
  };
  const write = (totals: number[]): void =>
    editInternals(db, `UPDATE ${data} SET block = ? WHERE id = ${TOTALS_ROW}`, encodeVarints(totals));
  const sizes = db.prepare<[string], Buffer>(`SELECT sz FROM ${quote(`${index}_docsize`)} WHERE id ${LISTED}`).pluck();
  const recorded = (): number[][] => sizes.all(JSON.stringify(rowids)).map(decodeVarints);
  const sum = (rows: number[][], column: number): number => rows.reduce((total, row) => total + (row[column] ?? 0), 0);

  const [rowsBefore = 0, ...tokens] = read();
  const before = recorded();
  write([rowsBefore, ...tokens.map((count) => count + HEADROOM_TOKENS)]);
  change();
  const [rowsAfter = 0] = read();
  const after = recorded();
  write([rowsAfter, ...tokens.map((count, column) => Math.max(0, count - sum(before, column) + sum(after, column)))]);
}

/** SQLite's varints: seven bits to a byte, high bits first, with the top bit set on all but the last. */
export function decodeVarints(bytes: Buffer | undefined): number[] {
  const numbers: number[] = [];
  let value = 0;
  for (const byte of bytes ?? []) {
    value = value * 128 + (byte & 127);
    if (byte >= 128) continue;
    numbers.push(value);
    value = 0;
  }
  return numbers;
}

function encodeVarints(numbers: number[]): Buffer {
  const digits = (value: number, flag: number): number[] => [
    ...(value >= 128 ? digits(Math.floor(value / 128), 128) : []),
    (value % 128) | flag,
  ];
  return Buffer.from(numbers.flatMap((value) => digits(value, 0)));
}
