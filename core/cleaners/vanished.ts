/** Which conversations a copy of the store holds that are nowhere else. Updates and repairs have lost them before. */

import { isPinned } from '../history/store/pins.js';
import { hasColumn, readSchema } from '../history/store/schema.js';
import { readStore } from '../history/store/store.js';
import { type TrashFile, trashFiles } from '../history/trash/files.js';
import { eachLine, lineReader } from '../history/trash/format.js';
import { readEntries } from '../history/trash/list.js';
import { tableOf } from '../history/trash/rows.js';
import { readPolicy } from '../home/policy.js';
import type { Profile } from '../home/profiles.js';
import { inChunks } from '../sqlite/chunks.js';
import { type Db, openImmutable } from '../sqlite/open.js';
import { yieldIfDue } from '../system/tree.js';
import { count, DAY, formatDate, SECOND } from '../units.js';
import type { Folder } from './places.js';

interface Session {
  id: string;
  parent: string | null;
  source: unknown;
  messages: number;
  /** In seconds. */
  lastAt: number;
}

/**
 * Says in words what only `copy` holds, if anything. A session counts if it is pinned or within the retention, and
 * neither the store, the trash nor one of the `others` has as many of its messages from up to the time of its last one.
 * It throws if `copy` cannot be read. Another place that cannot be read is taken to hold nothing.
 */
export async function onlyIn(copy: string, others: string[], { work, profile }: Folder): Promise<string | undefined> {
  const { retentionDays = Infinity } = readPolicy(work.settings, profile);
  const since = (work.now() - retentionDays * DAY) / SECOND;
  let lacking = await readCopy(copy, (db) => wantedIn(db, profile, since, work.signal));
  const narrow = async (db: Db): Promise<void> => {
    lacking = await lackingIn(db, lacking, work.signal);
  };
  for (const other of others) if (lacking.length > 0) await readCopy(other, narrow).catch(() => {});
  if (lacking.length > 0) await readStore(profile, ({ db }) => narrow(db)).catch(() => {});
  for (const file of trashFiles(work.settings, profile)) {
    if (lacking.length > 0 && file.kind !== 'slim') lacking = await lackingInTrash(file, lacking, work.signal);
  }
  return lacking.length > 0 ? inWords(lacking) : undefined;
}

export async function readCopy<T>(path: string, read: (db: Db) => Promise<T>): Promise<T> {
  const db = openImmutable(path);
  try {
    return await read(db);
  } finally {
    db.close();
  }
}

async function wantedIn(db: Db, profile: Profile, since: number, signal: AbortSignal): Promise<Session[]> {
  const schema = readSchema(db);
  if (!hasColumn(schema, 'messages', 'session_id')) return [];
  const select = db.prepare<object, Session>(
    `SELECT s.id, s.parent_session_id AS parent, s.source, count(*) AS messages, max(m.timestamp) AS lastAt
     FROM sessions AS s CROSS JOIN messages AS m ON m.session_id = s.id
     WHERE s.rowid BETWEEN :first AND :last
     GROUP BY s.rowid
     HAVING lastAt >= :since OR ${isPinned({ db, schema, profile })}`,
  );
  const sessions: Session[] = [];
  await inChunks(db, 'sessions', signal, (range) => sessions.push(...select.all({ ...range, since })));
  return sessions;
}

async function lackingIn(db: Db, sessions: Session[], signal: AbortSignal): Promise<Session[]> {
  const holds = db
    .prepare(
      `SELECT count(*) FILTER (WHERE (timestamp > :lastAt) IS NOT TRUE) >= :messages AND max(timestamp) >= :lastAt
       FROM messages
       WHERE session_id = :id AND EXISTS (SELECT 1 FROM sessions WHERE id = :id)`,
    )
    .pluck();
  const lacking: Session[] = [];
  for (const session of sessions) {
    if (!holds.get(session)) lacking.push(session);
    await yieldIfDue(signal);
  }
  return lacking;
}

async function lackingInTrash(file: TrashFile, sessions: Session[], signal: AbortSignal): Promise<Session[]> {
  const times = new Map(sessions.map(({ id }): [string, number[]] => [id, []]));
  const { entries } = readEntries(file, ({ ids, files }) => !files && ids.some((id) => times.has(id)));
  const read = lineReader(file.path);
  for (const { place, lines: range } of entries.flatMap(({ pieces }) => pieces)) {
    const lines = read(place);
    for (const line of lines ? eachLine(lines, range) : []) {
      const row = tableOf(line) === 'messages' ? JSON.parse(line.toString()).row : undefined;
      times.get(row?.session_id)?.push(row.timestamp);
    }
    await yieldIfDue(signal);
  }
  // A time is rounded when it is written as JSON.
  const holds = ({ id, messages, lastAt }: Session, own = times.get(id) ?? []): boolean =>
    own.filter((at) => !(at > lastAt + 0.001)).length >= messages && own.some((at) => at > lastAt - 0.001);
  return sessions.filter((session) => !holds(session));
}

/** No title is given, since a reason is stored and is shown to anyone. */
function inWords(sessions: Session[]): string {
  const ids = new Set<string | null>(sessions.map(({ id }) => id));
  const conversations = Math.max(1, sessions.filter(({ parent }) => !ids.has(parent)).length);
  const sources = [...new Set(sessions.map(({ source }) => String(source)))].filter((word) =>
    /^[\w-]{1,20}$/.test(word),
  );
  const lastAt = sessions.reduce((latest, session) => Math.max(latest, Number(session.lastAt) || 0), 0);
  const about = [...sources.sort().slice(0, 3), `until ${formatDate(lastAt * SECOND)}`].join(', ');
  return `${count(conversations, 'conversation')} (${about})`;
}
