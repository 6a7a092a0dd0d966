/** A small data root, laid out as Hermes lays one out, with made-up contents. */
import { createHash, randomBytes } from 'node:crypto';
import { mkdirSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { openDatabase } from '../../core/sqlite/driver.js';
import { DAY, KiB, MiB, SECOND } from '../../core/units.js';

export const SAMPLE =
  '200 conversations: 178 old, 8 recent, 12 recent cron runs, 1 old but pinned and 1 old but still open.\n' +
  '3 dependency environments: 1 for a checkout that exists, 2 for deleted ones.';

const SCHEMA = `
  CREATE TABLE schema_version (version INTEGER NOT NULL);
  CREATE TABLE state_meta (key TEXT PRIMARY KEY, value TEXT);
  CREATE TABLE sessions (
    id TEXT PRIMARY KEY, source TEXT NOT NULL, title TEXT, model_config TEXT,
    parent_session_id TEXT REFERENCES sessions (id),
    started_at REAL NOT NULL, last_activity_at REAL, ended_at REAL, end_reason TEXT,
    message_count INTEGER DEFAULT 0, tool_call_count INTEGER DEFAULT 0,
    archived INTEGER NOT NULL DEFAULT 0, pinned INTEGER NOT NULL DEFAULT 0
  );
  CREATE TABLE messages (
    id INTEGER PRIMARY KEY AUTOINCREMENT, session_id TEXT NOT NULL REFERENCES sessions (id),
    role TEXT NOT NULL, content TEXT, timestamp REAL NOT NULL
  );
  CREATE TABLE session_admissions (target_session_id TEXT REFERENCES sessions (id), status TEXT);
  CREATE INDEX messages_by_session ON messages (session_id, timestamp);
  INSERT INTO schema_version VALUES (30);`;

/** One of the old conversations, which the demo finds again. */
const REMEMBERED = {
  id: 'old-170',
  title: 'Server question',
  said: [
    ['user', 'nginx says: upstream prematurely closed connection'],
    ['assistant', 'Raise proxy_read_timeout to 120s, and reload nginx.'],
  ],
};

const MESSAGES_A_SESSION = 10;
const MESSAGE_BYTES = 12 * KiB;
const ENVIRONMENT_BYTES = 4 * MiB;

export function buildSampleRoot(root: string): void {
  write(join(root, 'config.yaml'), '# Comments and other settings stay as they are.\nmodel: example\n');
  buildStore(root);
  mkdirSync(join(root, 'hermes-agent', '.worktrees'), { recursive: true });
  for (const checkout of ['hermes-agent', 'hermes-agent/.worktrees/fix-login', 'hermes-agent/.worktrees/try-redis'])
    addInstall(root, join(root, checkout));
}

function buildStore(root: string): void {
  const sessions = [
    { id: 'pinned', days: 400 },
    { id: 'open', days: 400 },
    ...Array.from({ length: 178 }, (_, n) => ({ id: `old-${n}`, days: 300 - n })),
    ...Array.from({ length: 8 }, (_, n) => ({ id: `recent-${n}`, days: 20 - n })),
    ...Array.from({ length: 12 }, (_, n) => ({ id: `cron-${n}`, days: 20 - n })),
  ];
  const db = openDatabase(join(root, 'state.db'));
  try {
    db.exec(`BEGIN; ${SCHEMA}`);
    const addSession = db.prepare(
      `INSERT INTO sessions (id, source, started_at, ended_at, end_reason, pinned, message_count)
       VALUES (:id, iif(:id LIKE 'cron%', 'cron', 'cli'), :at, iif(:id = 'open', NULL, :at), iif(:id = 'open', NULL, 'cli_close'),
               :id = 'pinned', ${MESSAGES_A_SESSION})`,
    );
    const addMessage = db.prepare(
      `INSERT INTO messages (session_id, role, content, timestamp)
       VALUES (:id, :role, :text, :at)`,
    );
    for (const { id, days } of sessions) {
      const row = { id, at: (Date.now() - days * DAY) / SECOND };
      addSession.run(row);
      const said =
        id === REMEMBERED.id
          ? REMEMBERED.said
          : Array.from({ length: MESSAGES_A_SESSION }, () => ['user', toolOutput()]);
      for (const [role, text] of said) addMessage.run({ ...row, role, text });
      write(join(root, 'sessions', `${id}.jsonl`), '{"role": "user", "content": "Hello"}\n');
    }
    db.prepare('UPDATE sessions SET title = ?, message_count = ? WHERE id = ?').run(
      REMEMBERED.title,
      REMEMBERED.said.length,
      REMEMBERED.id,
    );
    db.exec('COMMIT; PRAGMA journal_mode = WAL');
  } finally {
    db.close();
  }
}

/** It compresses about as well as real history does, so that the size of its copy is believable. */
function toolOutput(): string {
  const row = (): string => `GET /orders/${randomBytes(3).toString('hex')} was answered with 200 OK from the cache\n`;
  return Array.from({ length: MESSAGE_BYTES / row().length }, row).join('');
}

function addInstall(root: string, checkout: string): void {
  const install = join(root, 'installs', createHash('sha256').update(checkout).digest('hex').slice(0, 16));
  const environment = join(install, 'environments', randomBytes(16).toString('hex'));
  write(join(install, '.install.lock'), '');
  write(join(install, 'inputs', '.project-root'), checkout);
  write(join(environment, '.lease-managed'), '');
  write(join(environment, 'venv', 'lib', 'package.so'), randomBytes(ENVIRONMENT_BYTES));
}

function write(path: string, content: string | Buffer): void {
  mkdirSync(dirname(path), { recursive: true });
  writeFileSync(path, content);
}
