/** Reads a copy of a SQLite database page by page, without SQLite: the copy may be damaged, or inside a zip. */
import { closeSync, fstatSync, openSync } from 'node:fs';
import { onDisk, yieldIfDue } from '../system/tree.js';
import { readRange } from './listing.js';

const MAGIC = 'SQLite format 3\0';
const HEADER_BYTES = 100;
const USUAL_PAGE_BYTES = 4096;
/** SQLite never uses the page at this offset. */
const LOCK_BYTE = 2 ** 30;
const [BLANK, NOISE, READABLE] = [0, 1, 2];
const ZEROS = Buffer.alloc(65536);

export interface Header {
  pageBytes: number;
  pages: number;
  freePages: number;
  /** The first page of the list of those. */
  freelist: number;
  /** Those that map pages for auto-vacuum, and the one with the lock byte. Like free pages, they may hold anything. */
  sparePages: number;
  /** Random for each store in newer Hermes releases, and 0 before. */
  storeId: number;
}

export function headerOf(start: Buffer): Header | undefined {
  if (start.length < HEADER_BYTES || start.toString('latin1', 0, MAGIC.length) !== MAGIC) return undefined;
  const pageBytes = start.readUInt16BE(16) === 1 ? 65536 : start.readUInt16BE(16);
  if (pageBytes < 512 || (pageBytes & (pageBytes - 1)) !== 0) return undefined;
  const pages = start.readUInt32BE(28);
  const mapPages = start.readUInt32BE(52) === 0 ? 0 : Math.ceil(pages / Math.floor(pageBytes / 5));
  const sparePages = mapPages + Number(pages * pageBytes > LOCK_BYTE);
  const [freelist, freePages] = [start.readUInt32BE(32), start.readUInt32BE(36)];
  return { pageBytes, pages, freePages, freelist, sparePages, storeId: start.readUInt32BE(68) };
}

/** A page in use starts as a b-tree page does, or with the number of the next page of a long value. */
function grade(page: Buffer, pages: number): number {
  if (page.length < HEADER_BYTES || page.equals(ZEROS.subarray(0, page.length))) return BLANK;
  if (headerOf(page) || page.readUInt32BE(0) <= pages) return READABLE;
  const [cells, contentAt] = [page.readUInt16BE(3), page.readUInt16BE(5) || 65536];
  const fits = page.readUInt16BE(1) < page.length && 8 + 2 * cells <= contentAt && contentAt <= page.length;
  return [2, 5, 10, 13].includes(page.readUInt8(0)) && fits && page.readUInt8(7) <= 60 ? READABLE : NOISE;
}

/** If a page could be one of the freelist's: the next of those, and then the free pages that it lists. */
function asFreelistPage(page: Buffer, pages: number): number[] | undefined {
  const [next, count] = [page.readUInt32BE(0), page.readUInt32BE(4)];
  if (next > pages || count > page.length / 4 - 2) return undefined;
  const listed = Array.from({ length: count }, (_, index) => page.readUInt32BE(8 + 4 * index));
  return listed.every((number) => number > 1 && number <= pages) ? [next, ...listed] : undefined;
}

/** Whether these bytes are as long as their header says, and every page in use looks like one. */
export async function looksLikeDatabase(chunks: AsyncIterable<Buffer>): Promise<boolean> {
  let header: Header | undefined;
  let [rest, seen]: [Buffer, number] = [Buffer.alloc(0), 0];
  // The freelist runs back and forth, and a zip is read once, so every page that could be part of it is remembered.
  const [unreadable, lists] = [new Set<number>(), new Map<number, number[]>()];
  for await (const chunk of chunks) {
    rest = rest.length > 0 ? Buffer.concat([rest, chunk]) : chunk;
    header ??= headerOf(rest);
    if (!header && rest.length >= HEADER_BYTES) return false;
    for (; header && rest.length >= header.pageBytes; rest = rest.subarray(header.pageBytes)) {
      if (++seen > header.pages) continue;
      const page = rest.subarray(0, header.pageBytes);
      const readable = grade(page, header.pages) === READABLE;
      const list = readable ? asFreelistPage(page, header.pages) : undefined;
      if (list) lists.set(seen, list);
      if (!readable) unreadable.add(seen);
    }
  }
  if (!header || seen < header.pages) return false;
  for (let at = header.freelist; at > 0; ) {
    const [next = 0, ...free] = lists.get(at) ?? [];
    for (const page of [at, ...free]) unreadable.delete(page);
    lists.delete(at);
    at = next;
  }
  return unreadable.size <= header.sparePages;
}

async function withPages<T>(
  path: string,
  pageBytes: number,
  use: (gradeAt: (page: number) => number, pages: number) => Promise<T>,
): Promise<T> {
  const fd = openSync(onDisk(path), 'r');
  try {
    const pages = Math.ceil(fstatSync(fd).size / pageBytes);
    return await use((page) => grade(readRange(fd, page * pageBytes, (page + 1) * pageBytes), pages), pages);
  } finally {
    closeSync(fd);
  }
}

/**
 * Reads a damaged copy once. The function that it gives says whether an older copy, which is no longer, has a page in
 * better shape. That reads only the pages that are bad here, since there can be hundreds of older copies.
 */
export async function damageOf(
  path: string,
  header: Header | undefined,
  signal: AbortSignal,
): Promise<(older: string) => Promise<boolean>> {
  const pageBytes = header?.pageBytes ?? USUAL_PAGE_BYTES;
  const grades = await withPages(path, pageBytes, async (gradeAt, pages) => {
    const all = new Uint8Array(pages);
    for (let page = 0; page < pages; page++) {
      all[page] = gradeAt(page);
      await yieldIfDue(signal);
    }
    return all;
  });
  return (older) =>
    withPages(older, pageBytes, async (gradeAt, pages) => {
      for (let page = 0; page < pages; page++) {
        if (grades[page] === READABLE) continue;
        if (gradeAt(page) > (grades[page] ?? BLANK)) return true;
        await yieldIfDue(signal);
      }
      return false;
    });
}

const WAL = { headerBytes: 32, frameHeaderBytes: 24 };

/** How many frames a write-ahead log starts with that repeat its header's salt. SQLite reads none after those. */
export function walFrames(path: string): number {
  const fd = openSync(onDisk(path), 'r');
  try {
    const header = readRange(fd, 0, WAL.headerBytes);
    const [salt, frameBytes] = [header.subarray(16, 24), WAL.frameHeaderBytes + header.readUInt32BE(8)];
    let frames = 0;
    for (let at = WAL.headerBytes; readRange(fd, at + 8, at + 16).equals(salt); at += frameBytes) frames++;
    return frames;
  } finally {
    closeSync(fd);
  }
}
