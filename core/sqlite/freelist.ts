import { readSync } from 'node:fs';
import { GiB } from '../units.js';
import { damaged } from './refusals.js';

/** Reads the freelist as https://www.sqlite.org/fileformat2.html#the_freelist lays it out. */

export const UNLISTED = 0;
/** A free page that lists other free pages. Its content matters. */
export const TRUNK = 1;
/** A free page whose content SQLite never uses. */
export const LEAF = 2;

/** From and up to, in the file. */
type Range = [number, number];

export interface Freelist {
  pageBytes: number;
  /** What each page is, by page number. Pages count from 1. */
  pages: Uint8Array;
  /** For each trunk, the bytes of the file that follow its list. */
  trunkTails: Map<number, Range>;
}

/** The caller holds a lock and the log is empty, or the file would be behind. Refuses a list that is not sound. */
export function readFreelist(fd: number, path: string, pageCount: number): Freelist {
  const read = (offset: number, length: number): Buffer => {
    const bytes = Buffer.alloc(length);
    if (readSync(fd, bytes, 0, length, offset) < length) throw damaged(path, 'it is cut short');
    return bytes;
  };
  const header = read(0, 100);
  const pageBytes = header.readUInt16BE(16) === 1 ? 65536 : header.readUInt16BE(16);
  if (pageBytes < 512 || (pageBytes & (pageBytes - 1)) !== 0) throw damaged(path, 'its page size is impossible');
  const usableBytes = pageBytes - header.readUInt8(20);
  const isReserved = reservedPages(pageBytes, usableBytes, header.readUInt32BE(52) !== 0);

  const pages = new Uint8Array(pageCount + 1);
  const trunkTails = new Map<number, Range>();
  let listed = 0;
  // Written out in `mark`, the page's number is turned into text on every call, which takes most of the time.
  const flaw = (page: number, what: string): Error => damaged(path, `page ${page} ${what}`);
  const mark = (page: number, kind: number): void => {
    if (page < 2 || page > pageCount || isReserved(page)) throw flaw(page, 'cannot be free');
    if (pages[page] !== UNLISTED) throw flaw(page, 'is listed as free twice');
    pages[page] = kind;
    listed++;
  };
  for (let trunk = header.readUInt32BE(32); trunk !== 0; ) {
    mark(trunk, TRUNK);
    const list = read((trunk - 1) * pageBytes, usableBytes);
    const leaves = list.readUInt32BE(4);
    if (8 + 4 * leaves > usableBytes) throw damaged(path, `page ${trunk} lists more free pages than fit`);
    for (let index = 0; index < leaves; index++) mark(list.readUInt32BE(8 + 4 * index), LEAF);
    const start = (trunk - 1) * pageBytes;
    trunkTails.set(trunk, [start + 8 + 4 * leaves, start + usableBytes]);
    trunk = list.readUInt32BE(0);
  }
  if (listed !== header.readUInt32BE(36)) throw damaged(path, 'its free pages do not add up');
  return { pageBytes, pages, trunkTails };
}

/** The pages that belong to no table and yet are never free: the lock-byte page, and auto-vacuum's pointer maps. */
function reservedPages(pageBytes: number, usableBytes: number, autoVacuum: boolean): (page: number) => boolean {
  const lockPage = GiB / pageBytes + 1;
  const isMapSlot = (page: number): boolean => autoVacuum && (page - 2) % (Math.floor(usableBytes / 5) + 1) === 0;
  return (page) => page === lockPage || isMapSlot(page) || (page === lockPage + 1 && isMapSlot(lockPage));
}

/** The byte ranges, at or after `offset`, that hold only leaves and are whole filesystem blocks. */
export function* leafRanges(list: Freelist, blockBytes: number, offset: number): Generator<Range> {
  const { pages, pageBytes } = list;
  for (let page = pages.indexOf(LEAF, Math.floor(offset / pageBytes) + 1); page !== -1; ) {
    const start = Math.ceil(((page - 1) * pageBytes) / blockBytes) * blockBytes;
    while (pages[page] === LEAF) page++;
    const end = Math.floor(((page - 1) * pageBytes) / blockBytes) * blockBytes;
    if (start < end) yield [start, end];
    page = pages.indexOf(LEAF, page);
  }
}

/** Every byte of the free pages that SQLite does not read, in order, from the page that has `offset`. */
export function unusedRanges(list: Freelist, offset: number): Range[] {
  const tails = [...list.trunkTails.values()].filter(([, end]) => end > offset);
  return [...leafRanges(list, 1, offset), ...tails].sort(([a], [b]) => a - b);
}
