/**
 * FTS5 takes seconds to index a text of many megabytes, and as long to take it out again. So the entries for such a row
 * are drafted in a database in memory, without any lock. Under the lock, their finished pages join the real index as
 * its newest segments, which is what FTS5 itself would have written.
 * See https://www.sqlite.org/fts5.html#fts5_data_structures.
 */
import { openDatabase } from './driver.js';
import { editInternals, editingInternals, flushIndexes, readStructure, writeStructure, writeTotals } from './fts.js';
import { type Db, quote } from './open.js';

/** FTS5 holds about 160 bytes for each different word until it writes a segment, so a text is drafted in parts. */
const PARTS = 6;
/** A page's id has its segment's id above this many bits. */
const PAGE_BITS = 37n;
/** A word that no ASCII text has. */
const FILLER = Buffer.from('ж');

/** Whether an index's SQL asks for FTS5's usual words, with their positions and nothing more, as a draft has them. */
export function takesDrafts(sql: string): boolean {
  const options = sql.replace(/\bcontent(_rowid)?\s*=|\btokenize\s*=\s*(['"]?)unicode61\2\s*(?=[,)])/gi, '');
  return !options.includes('=');
}

/** An ASCII letter or digit, or part of a character that is not ASCII. Every other byte is sure to end a word. */
function mayBeInWord(byte = 0): boolean {
  const lower = byte | 32;
  return byte >= 128 || (byte >= 48 && byte <= 57) || (lower >= 97 && lower <= 122);
}

/** Entries for one row, to be closed after use. */
export class Draft {
  /** For an addition, the row's record for the `_docsize` table. */
  private sizes?: Buffer;
  private readonly db: Db = openDatabase(':memory:');

  private constructor(
    private readonly rowid: number,
    columns: number,
  ) {
    const names = Array.from({ length: columns }, (_, column) => `c${column}`);
    this.db.exec(`PRAGMA auto_vacuum = FULL; CREATE VIRTUAL TABLE draft USING fts5(${names}, content='');
      INSERT INTO draft (draft, rank) VALUES ('automerge', 0)`);
  }

  /** A delete marker for each word of a text. Markers have no positions, so it may be cut between any two words. */
  static removal(rowid: number, text: Buffer): Draft {
    const draft = new Draft(rowid, 1);
    // FTS5 refuses to take away more than its totals say it has.
    writeTotals(draft.db, 'draft', [PARTS, text.length]);
    for (let start = 0, end = 0; start < text.length; start = end) {
      for (end = start + Math.ceil(text.length / PARTS); mayBeInWord(text[end]); ) end++;
      draft.remove(text.subarray(start, end));
    }
    return draft;
  }

  /**
   * The entries for a row, given the ASCII text of each column. Each part takes the words with certain first letters.
   * A filler stands in for the others, so that all keep their positions.
   */
  static addition(rowid: number, texts: Buffer[]): Draft {
    const draft = new Draft(rowid, texts.length);
    const { db } = draft;
    const insert = db.prepare(
      `INSERT INTO draft (rowid, ${texts.map((_, column) => `c${column}`)})
       VALUES (${rowid}, ${texts.map(() => 'CAST(? AS TEXT)')})`,
    );
    const spaces = texts.map((text) => Buffer.allocUnsafe(2 * text.length + FILLER.length));
    for (let part = 0; part < PARTS; part++) {
      insert.run(texts.map((text, column) => wordsOfPart(text, part, spaces[column] as Buffer)));
    }
    draft.sizes = db.prepare<[], Buffer>('SELECT sz FROM draft_docsize').pluck().get();
    draft.remove(FILLER);
    db.exec("INSERT INTO draft (draft) VALUES ('optimize')");
    return draft;
  }

  /** Call it in a transaction, within `keepingTotals`. */
  addTo(db: Db, index: string): void {
    // Any write makes the index a part of the transaction, which it must be to take notice of a flush.
    db.exec(`DELETE FROM ${quote(index)} WHERE FALSE`);
    flushIndexes(db);
    const structure = readStructure(db, index);
    const taken = new Set(structure.levels.flatMap(({ segments }) => segments.map(({ id }) => id)));
    structure.levels[0] ??= { merging: 0, segments: [] };
    let id = 0;
    for (const segment of readStructure(this.db, 'draft').levels.flatMap(({ segments }) => segments)) {
      for (id++; taken.has(id); ) id++;
      this.copySegment(BigInt(segment.id), db, index, BigInt(id));
      structure.levels[0].segments.push({ ...segment, id });
    }
    writeStructure(db, index, structure);
    if (this.sizes)
      editInternals(db, `UPDATE ${quote(`${index}_docsize`)} SET sz = ? WHERE id = ?`, this.sizes, this.rowid);
  }

  close(): void {
    this.db.close();
  }

  private remove(text: Buffer): void {
    this.db.prepare(`INSERT INTO draft (draft, rowid, c0) VALUES ('delete', ${this.rowid}, CAST(? AS TEXT))`).run(text);
  }

  private copySegment(from: bigint, db: Db, index: string, to: bigint): void {
    const copy = (table: string, select: string, marks: string): void => {
      const insert = db.prepare(`INSERT INTO ${quote(`${index}_${table}`)} VALUES (${marks})`);
      for (const row of this.db.prepare(select).raw().safeIntegers().iterate()) insert.run(row);
    };
    editingInternals(db, () => {
      const shift = (to - from) << PAGE_BITS;
      copy('data', `SELECT id + ${shift}, block FROM draft_data WHERE id >> ${PAGE_BITS} = ${from}`, '?, ?');
      copy('idx', `SELECT ${to}, term, pgno FROM draft_idx WHERE segid = ${from}`, '?, ?, ?');
    });
  }
}

/** Writes a text's words into `space`, with the filler for each that is another part's. */
function wordsOfPart(text: Buffer, part: number, space: Buffer): Buffer {
  let length = 0;
  for (let start = 0, end = 0; start < text.length; start = ++end) {
    while (mayBeInWord(text[end])) end++;
    if (end === start) continue;
    // A capital counts as its small letter.
    const isOwn = ((text[start] as number) | 32) % PARTS === part;
    const [source, from, to] = isOwn ? [text, start, end] : [FILLER, 0, FILLER.length];
    for (let at = from; at < to; at++) space[length++] = source[at] as number;
    space[length++] = 32;
  }
  return space.subarray(0, length);
}
