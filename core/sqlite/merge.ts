import { levelsOf, tellIndex, withSetting } from './fts.js';
import { Pace } from './pace.js';
import type { Writer } from './writer.js';

const TURN_PAGES = { least: 48, most: 1000 };
const STEPS_PER_TURN = 8;

/** `all` makes one segment of an index. `due` does only the merging that FTS5 would soon do of its own accord. */
export type Merge = (which: 'all' | 'due', betweenTurns: () => Promise<void>) => Promise<void>;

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
    // A negative count starts a merge of every segment. Positive ones carry it on, and leave newer segments out of it.
    let sign = which === 'all' ? -1 : 1;
    for (;;) {
      const pages = Math.ceil(pace.size / STEPS_PER_TURN);
      let [more, written] = [true, 0];
      // One page may cost ten times as much as another, so the clock ends a turn too.
      const work = (): void => {
        for (const { deadline } = writer; more && written < pace.size && performance.now() < deadline; ) {
          more = step(sign * pages) && (which === 'due' || levelsOf(db, index).some(({ merging }) => merging > 0));
          [sign, written] = [1, written + pages];
        }
      };
      // FTS5 turns to the level with most segments, and does nothing if those are fewer than `usermerge`. So a few
      // commits of the owner's could stall a merge of two or three large segments.
      await writer.transaction(() => withSetting(db, which === 'all' ? [{ name: index }] : [], ['usermerge', 2], work));
      if (!more) return;
      pace.learn(written, writer.load);
      await betweenTurns();
    }
  };
}
