import { createHash } from 'node:crypto';
import { contextAt, scratch, writeFiles } from './root.js';
import { buildStore, daysAgo, withStore } from './store.js';

/** Stores with pictures and tool output in them, for the commands that show and slim conversations. */

/** Text that does not repeat, and is the same for the same seed. */
export function noise(seed, bytes, encoding = 'base64') {
  return createHash('shake256', { outputLength: bytes }).update(String(seed)).digest(encoding).slice(0, bytes);
}

export const output = (seed, bytes) => noise(seed, bytes, 'hex').replace(/(.{7})./g, '$1 ');

/** Content as Hermes stores a list of parts. */
export const parts = (...list) => `\0json:${JSON.stringify(list)}`;

export function picture(seed, bytes) {
  return { type: 'image_url', image_url: { url: `data:image/png;base64,${noise(seed, bytes)}` } };
}

/** Adds rows to `messages`. Each is `{ session_id, age }` and any columns. Gives their ids. */
export function addMessages(path, rows) {
  return withStore(path, (db) =>
    db.transaction(() =>
      rows.map(({ age = 200, ...columns }) => {
        const row = { role: 'user', timestamp: daysAgo(age), ...columns };
        const names = Object.keys(row);
        const insert = db.prepare(`INSERT INTO messages (${names}) VALUES (${names.map((name) => `:${name}`)})`);
        return insert.run(row).lastInsertRowid;
      }),
    )(),
  );
}

export const messagesIn = (path) => withStore(path, (db) => db.prepare('SELECT * FROM messages ORDER BY id').all());

/** A data root with a store. `ask` gives the context of a command with some input. */
export function rootWith(store, files = {}) {
  const root = writeFiles(scratch(), files);
  let jobs = 0;
  const ask = (input = {}) => contextAt(root, { jobId: String(++jobs).padStart(8, '0'), ...input });
  return { root, path: buildStore(root, store), ask };
}

/** A reply as plain text. */
export function said({ blocks, footer = [] }) {
  const span = (each) => (typeof each === 'string' ? each : Object.values(each)[0]);
  const lines = (block) => block.rows?.map((row) => row.join(' ')) ?? [[block].flat().map(span).join('')];
  return [...blocks, ...footer].flatMap(lines).join('\n');
}
