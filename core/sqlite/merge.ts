import { KiB } from '../units.js';
import { countTokens, levelsOf, readStructure, tellIndex, withSetting, writeStructure } from './fts.js';
import type { Db } from './open.js';
import { Pace } from './pace.js';
import { Draft } from './segments.js';
import type { Writer } from './writer.js';

const TURN_PAGES = { least: 48, most: 1000 };
const STEPS_PER_TURN = 8;
const PAGE_BYTES = 4 * KiB;
/**
 * How many segments a level must have to be merged.
 *
 * FTS5 turns to the level with most segments, and does nothing if those are too few. So with more than 2, a few commits
 * of the owner's could stall a whole merge. At 16 it merges a level all at once, whatever it was told. Half of that
 * leaves room for the owner's commits, and rewrites each entry less often than its usual 4.
 */
const LEAST_SEGMENTS = { all: 2, forgetting: 2, crowded: 8 };

/**
 * `all` makes one segment of an index. `forgetting` does too, and makes sure that it holds no deleted word. `crowded`
 * merges only the levels that have many segments, if any has.
 */
export type Merge = (which: keyof typeof LEAST_SEGMENTS, betweenTurns: () => Promise<void>) => Promise<void>;

/**
 * Gives a function that merges an FTS5 index a turn at a time, and may be stopped between turns. Deleting a row only
 * adds delete markers to the index: merging all of it is what frees its pages.
 */
export function indexMerger(writer: Writer, index: string): Merge {
  const { db } = writer;
  const pace = new Pace(TURN_PAGES.least, TURN_PAGES.most);
  const changesSoFar = db.prepare<[], number>('SELECT total_changes()').pluck();

  /** Whether it wrote all of its pages. Waiting for none at all would never end beside a busy writer. */
  const step = (pages: number): boolean => {
    const before = changesSoFar.get() ?? 0;
    tellIndex(db, index, 'merge', pages);
    return (changesSoFar.get() ?? 0) - before >= Math.abs(pages);
  };

  return async (which, betweenTurns) => {
    const least = LEAST_SEGMENTS[which];
    if (which === 'crowded' && levelsOf(writer.reader, index).every(({ segments }) => segments < least)) return;
    const freesBytes = which === 'crowded' ? 0 : freedBySmallestTurn(writer, index);
    // A negative count starts a merge of every segment. Positive ones carry it on, and leave newer segments out of it.
    let sign = which === 'crowded' ? 1 : -1;
    for (;;) {
      const pages = Math.ceil(pace.size / STEPS_PER_TURN);
      let [more, written] = [true, 0];
      // One page may cost ten times as much as another, so the clock ends a turn too.
      const work = (): void => {
        if (which === 'forgetting' && sign < 0) prepareToForget(db, index);
        for (const { deadline } = writer; more && written < pace.size && performance.now() < deadline; ) {
          more = step(sign * pages) && (which === 'crowded' || levelsOf(db, index).some(({ merging }) => merging > 0));
          [sign, written] = [1, written + pages];
        }
      };
      await writer.transaction(() =>
        writer.freeing(freesBytes, () => withSetting(db, [{ name: index }], ['usermerge', least], work)),
      );
      if (!more) return;
      pace.learn(written, writer.load);
      await betweenTurns();
    }
  };
}

/**
 * At most about this much. A turn frees every page that it reads, and where nearly all is deleted it reads very many for
 * each one that it writes. Each token that stays takes a byte or more.
 */
function freedBySmallestTurn({ reader }: Writer, index: string): number {
  const segments = readStructure(reader, index).levels.flatMap((level) => level.segments);
  const bytes = PAGE_BYTES * segments.reduce((sum, { first, last }) => sum + last - first + 1, 0);
  return bytes * Math.min(1, (TURN_PAGES.least * PAGE_BYTES) / countTokens(reader, index));
}

/**
 * Makes the next merge of all of an index drop every deleted word. A delete marker spells out its word, and FTS5 drops
 * markers only when it merges into its last level. It keeps them if empty levels follow, and it leaves alone an index
 * that has one segment. So this adds a segment, with a marker for a row that never existed, and removes those levels.
 */
function prepareToForget(db: Db, index: string): void {
  const draft = Draft.removal(0, Buffer.from('a'));
  try {
    draft.addTo(db, index);
  } finally {
    draft.close();
  }
  const structure = readStructure(db, index);
  structure.levels.length = structure.levels.findLastIndex(({ segments }) => segments.length > 0) + 1;
  writeStructure(db, index, structure);
}
