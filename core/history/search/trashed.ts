/** The conversations that the trash holds, and how Hermes's filters apply to them. */
import { openDatabase } from '../../sqlite/driver.js';
import { isFrom } from '../store/conversations.js';
import { activeWithin, contains, FILTERED_COLUMNS, type Filters, matching, withoutActivity } from '../store/filters.js';
import { readSchema } from '../store/schema.js';
import type { Piece } from '../trash/format.js';
import { describeEntry, readEntries } from '../trash/list.js';
import { lackTest } from '../trash/match.js';
import type { Rows } from '../trash/messages.js';
import type { Found, History } from './history.js';

/** Each conversation once, however many jobs took from it. `wanted` picks among the pieces, and saves memory. */
export function trashedConversations(history: History, wanted?: (piece: Piece) => boolean): Found[] {
  const isLacking = lackTest(history.settings, history.store, history.problems);
  const bySession = new Map<string, Found>();
  for (const file of history.trashFiles) {
    const { entries, problem } = readEntries(file, wanted);
    if (problem) history.problems.add(problem);
    for (const entry of entries.filter(isLacking)) {
      const { id, ids, title, source, local, lastActiveAt, bytes, sessions } = describeEntry(entry);
      const newer = ids.map((each) => bySession.get(each)).find(Boolean);
      const found = newer ?? { id, ids: [], title, source, local, lastActiveAt, bytes: 0, sessions, copies: [] };
      // A conversation that came back and was pruned again has two copies of the same rows.
      if (file.kind === 'slim' || found.copies.every((copy) => copy.file.kind === 'slim')) found.bytes += bytes;
      found.copies.push(entry);
      found.ids = [...new Set([...found.ids, ...ids])];
      for (const each of ids) bySession.set(each, found);
    }
  }
  return [...new Set(bySession.values())];
}

/** Each conversation once: one that is in both places is the store's, with its copies. */
export function withCopies(stored: Found[], trashed: Found[]): Found[] {
  const bySession = new Map(stored.flatMap((found) => found.ids.map((id) => [id, found] as const)));
  const alone = trashed.filter(({ ids, copies }) => {
    const known = ids.map((id) => bySession.get(id)).find(Boolean);
    if (known)
      Object.assign(known, { ids: [...new Set([...ids, ...known.ids])], copies: [...known.copies, ...copies] });
    return !known;
  });
  return [...stored, ...alone];
}

/** What a person can mark a conversation as. Each is a column of `sessions`. */
export type Marked = 'pinned' | 'archived';

/**
 * Gives a test for a conversation that may not be in the store. Its rows are read only for the filters that its summary
 * cannot answer. With `marks`, it must have one of them.
 */
export function foundTest(reader: Rows<Found>, filters: Filters, marks: Marked[]): (found: Found) => boolean {
  const { source, title, ...others } = withoutActivity(filters);
  const passes = marks.length + Object.keys(others).length > 0 ? rowTest(others, marks) : undefined;
  return (found) =>
    (source === undefined || isFrom(found, String(source))) &&
    (title === undefined || contains(found.title, title)) &&
    activeWithin(filters, found.lastActiveAt) &&
    (!passes || reader.sessions(found).some(passes));
}

/** The filters are written in SQL, so each row is put in a small table of its own to be judged. */
function rowTest(filters: Filters, marks: Marked[]): (row: Record<string, unknown>) => boolean {
  const columns = [...FILTERED_COLUMNS, ...marks];
  const db = openDatabase(':memory:').exec(`CREATE TABLE sessions (${columns})`);
  const { sql, values } = matching({ db, schema: readSchema(db) }, filters);
  const put = db.prepare(`REPLACE INTO sessions (rowid, ${columns}) VALUES (1, ${columns.map(() => '?')})`);
  const test = db.prepare(`SELECT 1 FROM sessions AS s WHERE ${sql} AND (${marks.join(' OR ') || 'TRUE'})`);
  return (row) => {
    put.run(columns.map((column) => row[column] ?? null));
    return test.get(values) !== undefined;
  };
}
