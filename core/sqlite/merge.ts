import { quote } from './open.js';
import { Pace } from './pace.js';
import type { Writer } from './writer.js';

const STEP_PAGES = { least: 24, most: 1000 };

/**
 * Merges an FTS5 index into one segment, a step at a time. Deleting a row only adds a note to the index: this is
 * what frees its pages. Stopping between steps is safe, and no setting of the index is touched.
 */
export async function mergeIndex(writer: Writer, table: string, betweenSteps: () => Promise<void>): Promise<void> {
  const { db } = writer;
  const pace = new Pace(STEP_PAGES.least, STEP_PAGES.most);
  // A negative count starts a merge of every segment. Positive ones carry it on, and leave newer segments out of it.
  for (let sign = -1; ; sign = 1) {
    const pages = pace.size;
    const changes = await writer.transaction(() => {
      const changesSoFar = db.prepare<[], number>('SELECT total_changes()').pluck();
      const before = changesSoFar.get() ?? 0;
      db.exec(`INSERT INTO ${quote(table)} (${quote(table)}, rank) VALUES ('merge', ${sign * pages})`);
      return (changesSoFar.get() ?? 0) - before;
    });
    // Each page written is a change. Waiting for none at all would never end beside a busy writer.
    if (changes < pages) return;
    pace.learn(pages, writer.load);
    await betweenSteps();
  }
}
