import { constants } from 'node:fs';
import fc from 'fast-check';
import { LinkCounter } from '../../../core/system/links.js';

test('a file counts at its first name and is freed at its last, whatever its neighbours and its number', () => {
  const inode = fc.oneof(
    fc.nat(130),
    fc.nat(3).map((n) => Number.MAX_SAFE_INTEGER - n),
    fc.nat(3).map((n) => 2n ** 60n + BigInt(n)),
  );
  const file = fc.record({ inode, device: fc.nat(1), links: fc.integer({ min: 1, max: 4 }) });
  const names = fc
    .uniqueArray(file, { selector: ({ device, inode }) => `${device}:${inode}`, size: 'medium' })
    .map((files) => files.flatMap((one) => Array(one.links).fill({ ...one, mode: constants.S_IFREG, bytes: 7 })))
    .chain((all) => fc.shuffledSubarray(all, { minLength: all.length }));
  fc.assert(
    fc.property(names, (entries) => {
      const [meeting, freeing] = [new LinkCounter(), new LinkCounter()];
      for (const [at, entry] of entries.entries()) {
        const [isFirst, isLast] = [entries.indexOf(entry) === at, entries.lastIndexOf(entry) === at];
        const link = isFirst ? (isLast ? 'only' : 'first') : isLast ? 'last' : 'another';
        expect([meeting.meet(entry), freeing.freeable(entry)]).toEqual([link, isLast ? 7 : 0]);
      }
    }),
    { seed: 1, numRuns: 50 },
  );
});
