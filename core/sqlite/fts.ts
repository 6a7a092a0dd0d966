/** Reads and edits the records that FTS5 keeps of an index. See https://www.sqlite.org/fts5.html#fts5_data_structures. */
import { MiB } from '../units.js';
import { type Db, LISTED, quote } from './open.js';

/** The row of an FTS5 `_data` table that holds the number of rows, and then the number of tokens in each column. */
const TOTALS_ROW = 1;
/** The row that lists its segments. */
const STRUCTURE_ROW = 10;
const COOKIE_BYTES = 4;
/** What FTS5 goes by where its `_config` table has no row. */
const USUAL_SETTINGS = { automerge: 4, usermerge: 4, hashsize: MiB };

function readRecord(db: Db, index: string, id: number): Buffer | undefined {
  return db
    .prepare<[number], Buffer>(`SELECT block FROM ${quote(`${index}_data`)} WHERE id = ?`)
    .pluck()
    .get(id);
}

function writeRecord(db: Db, index: string, id: number, record: Buffer): void {
  editInternals(db, `REPLACE INTO ${quote(`${index}_data`)} VALUES (${id}, ?)`, record);
}

/** Runs `edit`, which may write to the tables behind an index or the schema. The driver otherwise forbids that. */
export function editingInternals(db: Db, edit: () => void): void {
  db.unsafeMode(true);
  try {
    edit();
  } finally {
    db.unsafeMode(false);
  }
}

export function editInternals(db: Db, sql: string, ...values: unknown[]): void {
  editingInternals(db, () => db.prepare(sql).run(...values));
}

/** A savepoint makes FTS5 write out what it holds in memory. Going back to it makes FTS5 read its records afresh. */
export function flushIndexes(db: Db): void {
  db.exec('SAVEPOINT flush; ROLLBACK TO flush; RELEASE flush');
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

/** The segments of an index. Level 0 has the newest, and the last segment of a level is its newest. */
interface Structure {
  cookie: Buffer;
  /** How many pages it has written, by which FTS5 paces its merging. */
  written: number;
  /** `merging` is how many of a level's segments are in a merge that has begun. */
  levels: { merging: number; segments: { id: number; first: number; last: number }[] }[];
}

export function readStructure(db: Db, index: string): Structure {
  const record = readRecord(db, index, STRUCTURE_ROW) ?? Buffer.alloc(COOKIE_BYTES);
  const numbers = decodeVarints(record.subarray(COOKIE_BYTES)).values();
  const next = (): number => numbers.next().value ?? 0;
  const [levelCount, , written] = [next(), next(), next()];
  const levels = Array.from({ length: levelCount }, () => ({
    merging: next(),
    segments: Array.from({ length: next() }, () => ({ id: next(), first: next(), last: next() })),
  }));
  return { cookie: record.subarray(0, COOKIE_BYTES), written, levels };
}

export function writeStructure(db: Db, index: string, { cookie, written, levels }: Structure): void {
  const numbers = levels.flatMap(({ merging, segments }) => [
    merging,
    segments.length,
    ...segments.flatMap(({ id, first, last }) => [id, first, last]),
  ]);
  const totals = [levels.length, levels.flatMap(({ segments }) => segments).length, written];
  writeRecord(db, index, STRUCTURE_ROW, Buffer.concat([cookie, encodeVarints([...totals, ...numbers])]));
  flushIndexes(db);
}

/** How many segments each level of an index has, and how many of those are in a merge that has begun. */
export function levelsOf(db: Db, index: string): { segments: number; merging: number }[] {
  return readStructure(db, index).levels.map(({ merging, segments }) => ({ segments: segments.length, merging }));
}

/** The number of rows, and then the number of tokens in each column. */
export function writeTotals(db: Db, index: string, totals: number[]): void {
  writeRecord(db, index, TOTALS_ROW, encodeVarints(totals));
}

/** The tokens in the rows that an FTS5 index still holds. */
export function countTokens(db: Db, index: string): number {
  const [, ...columns] = decodeVarints(readRecord(db, index, TOTALS_ROW));
  return columns.reduce((sum, tokens) => sum + tokens, 0);
}

/**
 * Runs `change`, which deletes or updates some rows of an FTS5 index, and leaves the index's token totals true.
 *
 * FTS5 counts the tokens of the text that it is shown. Where that is not the row's real text, the totals go wrong, and
 * the owner's integrity check fails. The `_docsize` table knows what each row has.
 */
export function keepingTotals(db: Db, index: string, rowids: number[], change: () => void): void {
  const read = (): number[] => {
    flushIndexes(db);
    return decodeVarints(readRecord(db, index, TOTALS_ROW));
  };
  const sizes = db.prepare<[string], Buffer>(`SELECT sz FROM ${quote(`${index}_docsize`)} WHERE id ${LISTED}`).pluck();
  const recorded = (): number[][] => sizes.all(JSON.stringify(rowids)).map(decodeVarints);
  const sum = (rows: number[][], column: number): number => rows.reduce((total, row) => total + (row[column] ?? 0), 0);

  const [, ...tokens] = read();
  const before = recorded();
  change();
  const [rowsAfter = 0] = read();
  const after = recorded();
  const counts = tokens.map((count, column) => Math.max(0, count - sum(before, column) + sum(after, column)));
  writeTotals(db, index, [rowsAfter, ...counts]);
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
