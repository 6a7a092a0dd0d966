import { type Db, quote } from './open.js';

/** The row of an FTS5 `_data` table that holds the number of rows, and then the number of tokens in each column. */
const TOTALS_ROW = 1;
const HEADROOM_TOKENS = 2 ** 40;

function readTotals(db: Db, index: string): number[] {
  const sql = `SELECT block FROM ${quote(`${index}_data`)} WHERE id = ${TOTALS_ROW}`;
  return decode(db.prepare<[], Buffer>(sql).pluck().get());
}

/** The tokens in the rows that an FTS5 index still holds. */
export function countTokens(db: Db, index: string): number {
  const [, ...columns] = readTotals(db, index);
  return columns.reduce((sum, tokens) => sum + tokens, 0);
}

/**
 * Runs `remove`, which deletes some rows from an FTS5 index, and leaves the index's token totals true.
 *
 * FTS5 finds what to subtract by tokenizing the row again. Older releases of the trigram tokenizer stop at a NUL and
 * this one reads on, so it subtracts tokens that were never added. The owner's integrity check then fails, and once a
 * total is negative so does every delete. The `_docsize` table knows what was added.
 * See https://www.sqlite.org/fts5.html#fts5_data_structures.
 */
export function keepingTotals(db: Db, index: string, rowids: number[], remove: () => void): void {
  const data = quote(`${index}_data`);
  const read = (): number[] => {
    // A savepoint makes FTS5 write its totals out, and read them afresh next time.
    db.exec('SAVEPOINT totals; RELEASE totals');
    return readTotals(db, index);
  };
  const write = (totals: number[]): void => {
    db.unsafeMode(true);
    try {
      db.prepare(`UPDATE ${data} SET block = ? WHERE id = ${TOTALS_ROW}`).run(encode(totals));
    } finally {
      db.unsafeMode(false);
    }
  };
  const sizes = db
    .prepare<[string], Buffer>(
      `SELECT sz FROM ${quote(`${index}_docsize`)} WHERE id IN (SELECT value FROM json_each(?))`,
    )
    .pluck();
  const recorded = (): number[][] => sizes.all(JSON.stringify(rowids)).map(decode);
  const sum = (rows: number[][], column: number): number => rows.reduce((total, row) => total + (row[column] ?? 0), 0);

  const [rowsBefore = 0, ...tokens] = read();
  const before = recorded();
  write([rowsBefore, ...tokens.map((count) => count + HEADROOM_TOKENS)]);
  remove();
  const [rowsAfter = 0] = read();
  const after = recorded();
  write([rowsAfter, ...tokens.map((count, column) => Math.max(0, count - sum(before, column) + sum(after, column)))]);
}

/** SQLite's varints: seven bits to a byte, high bits first, with the top bit set on all but the last. */
function decode(bytes: Buffer | undefined): number[] {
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

function encode(numbers: number[]): Buffer {
  const digits = (value: number, flag: number): number[] => [
    ...(value >= 128 ? digits(Math.floor(value / 128), 128) : []),
    (value % 128) | flag,
  ];
  return Buffer.from(numbers.flatMap((value) => digits(value, 0)));
}
