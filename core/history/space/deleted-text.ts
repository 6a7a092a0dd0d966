/**
 * Deleting a message only adds delete markers to each search index, which keeps its words until it is merged. Hermes's own
 * prune and VACUUM do not merge it, so the file has no free page and is still mostly waste.
 */
import { type Db, quote } from '../../sqlite/open.js';
import type { Store } from '../store/store.js';

const SAMPLED_PAGES = 200;
/** In an FTS5 `_data` table, a leaf's id is its segment shifted by 37 bits, plus a page number below 2^31. */
const [SEGMENT, LEAVES] = [2 ** 37, 2 ** 31];

/** About how many bytes merging the indexes would free. It reads a sample of their pages, and needs no tokenizer. */
export function deletedTextBytes({ db, schema }: Store): number {
  // With less detail, a page has another format.
  const known = schema.indexes.filter(
    ({ name, sql }) => schema.tables.has(`${name}_docsize`) && !/detail\s*=/i.test(sql),
  );
  return Math.round(known.reduce((sum, { name }) => sum + deletedIn(db, name), 0));
}

function deletedIn(db: Db, index: string): number {
  const data = quote(`${index}_data`);
  const query = <T>(sql: string) => db.prepare<number[], T | null>(sql).pluck();
  const firstFrom = query<number>(`SELECT min(id) FROM ${data} WHERE id >= ?`);
  const lastBefore = query<number>(`SELECT max(id) FROM ${data} WHERE id < ?`);
  const pageAt = query<Buffer>(`SELECT block FROM ${data} WHERE id = ?`);
  const row = query<number>(`SELECT 1 FROM ${quote(`${index}_docsize`)} WHERE id = ?`);

  const segments: { first: number; pages: number }[] = [];
  for (let first = firstFrom.get(SEGMENT); first; ) {
    const start = first - (first % SEGMENT);
    segments.push({ first, pages: Math.max(0, (lastBefore.get(start + LEAVES) ?? 0) - first + 1) });
    first = firstFrom.get(start + SEGMENT);
  }
  const stride = Math.max(1, segments.reduce((sum, { pages }) => sum + pages, 0) / SAMPLED_PAGES);
  let [bytes, at] = [0, 0];
  for (const { first, pages } of segments) {
    for (; at < pages; at += stride) {
      const page = pageAt.get(first + Math.floor(at));
      if (page) bytes += stride * page.length * deletedShare(page, (rowid) => row.get(rowid) === 1);
    }
    at -= pages;
  }
  return bytes;
}

/**
 * A leaf starts with the offsets of its first rowid and of its footer, which lists where each term starts. After a term
 * come its rows: the rowid (a difference, but for the first), the length of its positions times two, and those.
 */
function deletedShare(page: Buffer, exists: (rowid: number) => boolean): number {
  if (page.length < 4) return 0;
  const footer = Math.min(page.readUInt16BE(2), page.length);
  let at = footer;
  const varint = (): number => {
    for (let value = 0; ; ) {
      const byte = page[at++] ?? 0;
      value = value * 128 + (byte & 127);
      if (byte < 128) return value;
    }
  };
  const terms: number[] = [];
  while (at < page.length) terms.push((terms.at(-1) ?? 0) + varint());

  let [all, deleted] = [0, 0];
  const readRows = (end: number): void => {
    for (let rowid = 0; at < Math.min(end, footer); ) {
      const start = at;
      rowid += varint();
      const positions = Math.floor(varint() / 2);
      at = Math.min(end, at + positions);
      all += at - start;
      if (!exists(rowid)) deleted += at - start;
    }
  };
  at = page.readUInt16BE(0);
  if (at > 0) readRows(terms[0] ?? footer);
  for (const [index, start] of terms.entries()) {
    at = start;
    // All but the first term begin with the length that they share with the one before.
    if (index > 0) varint();
    const length = varint();
    at += length;
    readRows(terms[index + 1] ?? footer);
  }
  return all > 0 ? deleted / all : 0;
}
