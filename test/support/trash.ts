import { readdirSync } from 'node:fs';
import { join } from 'node:path';
import { hasStore, openStore } from '../../core/history/store/store.js';
import { trashFiles } from '../../core/history/trash/files.js';
import { describeEntry, readEntries } from '../../core/history/trash/list.js';
import { lackTest } from '../../core/history/trash/match.js';
import { execute } from './store.js';

/** Every file in the default profile's trash, oldest first. */
export function trashPaths(root) {
  const folder = join(root, 'keeper', 'trash', 'default');
  return readdirSync(folder)
    .filter((name) => name.endsWith('.jsonl.gz'))
    .sort()
    .map((name) => join(folder, name));
}

/**
 * Adds what the newest Hermes has: unique titles, and triggers that fill in a new message's id and place. Messages with
 * the same text are twins, which are all shown at the oldest one's place.
 */
export function addNewestRules(path) {
  const twins = (row) => `session_id = ${row}.session_id AND display_identity = ${row}.display_identity`;
  execute(
    path,
    `CREATE UNIQUE INDEX sessions_by_title ON sessions (title) WHERE title IS NOT NULL;
    ALTER TABLE messages ADD compacted INTEGER NOT NULL DEFAULT 0;
    ALTER TABLE messages ADD message_uid TEXT;
    ALTER TABLE messages ADD display_identity BLOB;
    ALTER TABLE messages ADD display_order INTEGER;
    CREATE INDEX messages_by_identity ON messages (session_id, display_identity);
    UPDATE messages SET display_identity = CAST(substr(hex(content), 1, 60) AS BLOB) WHERE id % 7 > 0;
    UPDATE messages AS m SET display_order = (SELECT min(id) FROM messages WHERE ${twins('m')});
    CREATE TRIGGER messages_fill AFTER INSERT ON messages BEGIN
      UPDATE messages SET message_uid = ifnull(message_uid, hex(randomblob(8))), display_order = ifnull(display_order, id)
      WHERE id = new.id;
    END;
    CREATE TRIGGER messages_display_identity_delete AFTER DELETE ON messages BEGIN
      UPDATE messages SET display_order = (SELECT min(id) FROM messages WHERE ${twins('old')}) WHERE ${twins('old')};
    END`,
  );
}

/** What the store lacks of each file, newest first. A conversation is there once for each job that took from it. */
export function listTrash(settings, profile) {
  const store = hasStore(profile) ? openStore(profile) : undefined;
  try {
    const files = trashFiles(settings, profile).map((file) => readEntries(file));
    const lacking = files.flatMap(({ entries }) => entries).filter(lackTest(settings, store));
    return { conversations: lacking.map(describeEntry), problems: files.flatMap(({ problem }) => problem ?? []) };
  } finally {
    store?.db.close();
  }
}
