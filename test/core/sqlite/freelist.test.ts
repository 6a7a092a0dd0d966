import { closeSync, openSync, readFileSync, writeFileSync } from 'node:fs';
import fc from 'fast-check';
import { LEAF, leafRanges, readFreelist, TRUNK, UNLISTED } from '../../../core/sqlite/freelist.js';
import { scratch } from '../../support/root.js';
import { buildStore, oldAndNew, query } from '../../support/store.js';

function storeWithFreePages(options) {
  const sql = 'CREATE TABLE gone AS SELECT zeroblob(300000); DROP TABLE gone';
  const path = buildStore(scratch(), { sessions: oldAndNew(0, 2, 3), journal: 'delete', sql, ...options });
  return { path, pageCount: query(path, 'PRAGMA page_count')[0] };
}

function read({ path, pageCount }) {
  const fd = openSync(path, 'r');
  try {
    return readFreelist(fd, path, pageCount);
  } finally {
    closeSync(fd);
  }
}

const pagesOf = ({ pages }, kind) => [...pages.keys()].filter((page) => page > 0 && pages[page] === kind);

test.each([512, 4096, 65536])('with %i-byte pages, the free pages are exactly those of no table', (pageSize) => {
  const store = storeWithFreePages({ pageSize });
  const list = read(store);
  expect(pagesOf(list, UNLISTED)).toEqual(query(store.path, 'SELECT pageno FROM dbstat ORDER BY 1'));
  expect(pagesOf(list, TRUNK).length).toBeGreaterThan(0);
});

test('a pointer map listed as free is refused', () => {
  const store = storeWithFreePages({ autoVacuum: 'incremental' });
  const bytes = readFileSync(store.path);
  bytes.writeUInt32BE(2, (bytes.readUInt32BE(32) - 1) * 4096 + 8);
  writeFileSync(store.path, bytes);
  expect(() => read(store)).toThrow('page 2 cannot be free');
});

test('whatever is written over the header and trunks, it refuses or gives a list that adds up', () => {
  const store = storeWithFreePages({ pageSize: 512 });
  const original = readFileSync(store.path);
  const trunks = pagesOf(read(store), TRUNK);
  const inTrunk = fc
    .tuple(fc.constantFrom(...trunks), fc.oneof(fc.nat(1), fc.nat(127)))
    .map(([page, word]) => (page - 1) * 512 + 4 * word);
  const offset = fc.oneof(fc.constantFrom(16, 20, 32, 36, 52), inTrunk);
  const value = fc.oneof(
    fc.nat(store.pageCount + 2),
    fc.constantFrom(...trunks),
    fc.integer({ min: 0, max: 2 ** 32 - 1 }),
  );
  const outcomes = new Set();
  fc.assert(
    fc.property(fc.array(fc.tuple(offset, value), { minLength: 1, maxLength: 3 }), (edits) => {
      const bytes = Buffer.from(original);
      for (const [at, word] of edits) bytes.writeUInt32BE(word, at);
      writeFileSync(store.path, bytes);
      let list;
      try {
        list = read(store);
      } catch (error) {
        outcomes.add('refused');
        return error.name === 'Refusal';
      }
      outcomes.add('read');
      return list.pages[1] === UNLISTED && list.pages.filter(Boolean).length === bytes.readUInt32BE(36);
    }),
    { seed: 1, numRuns: 400 },
  );
  expect(outcomes.size).toBe(2);
});

test('the ranges to release are all the whole blocks that hold only leaves, and no others', () => {
  const kinds = fc.array(fc.constantFrom(UNLISTED, TRUNK, LEAF, LEAF, LEAF, LEAF, LEAF), {
    maxLength: 60,
    size: 'max',
  });
  fc.assert(
    fc.property(kinds, fc.constantFrom(1024, 4096, 8192), (rest, pageBytes) => {
      const pages = Uint8Array.from([UNLISTED, UNLISTED, ...rest]);
      const ranges = [...leafRanges({ pages, pageBytes }, 4096, 0)];
      for (let block = 0; block < pages.length * pageBytes; block += 4096) {
        const onlyLeaves = [0, 1024, 2048, 3072].every(
          (at) => pages[Math.floor((block + at) / pageBytes) + 1] === LEAF,
        );
        expect(ranges.some(([start, end]) => start < block + 4096 && block < end)).toBe(onlyLeaves);
      }
    }),
    { seed: 1, numRuns: 60 },
  );
});
