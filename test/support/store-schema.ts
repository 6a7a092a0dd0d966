/** The parts of Hermes's session database that matter here, for each era and index layout. */

const CORE = `
CREATE TABLE schema_version (version INTEGER NOT NULL);
CREATE TABLE state_meta (key TEXT PRIMARY KEY, value TEXT);
CREATE TABLE sessions (
  id TEXT PRIMARY KEY, source TEXT NOT NULL, title TEXT, user_id TEXT, cwd TEXT,
  model TEXT, model_config TEXT, system_prompt TEXT,
  parent_session_id TEXT REFERENCES sessions (id),
  started_at REAL NOT NULL, ended_at REAL, end_reason TEXT,
  message_count INTEGER DEFAULT 0, tool_call_count INTEGER DEFAULT 0, archived INTEGER NOT NULL DEFAULT 0
);
CREATE TABLE messages (
  id INTEGER PRIMARY KEY AUTOINCREMENT, session_id TEXT NOT NULL REFERENCES sessions (id),
  role TEXT NOT NULL, content TEXT, tool_calls TEXT, tool_name TEXT, timestamp REAL NOT NULL,
  reasoning TEXT, reasoning_content TEXT, reasoning_details TEXT, active INTEGER NOT NULL DEFAULT 1
);
CREATE TABLE compression_locks (session_id TEXT PRIMARY KEY, holder TEXT, expires_at REAL NOT NULL);
CREATE TABLE telegram_dm_topic_bindings (thread_id TEXT, session_id TEXT UNIQUE REFERENCES sessions (id));
CREATE INDEX sessions_by_parent ON sessions (parent_session_id);
CREATE INDEX sessions_by_source ON sessions (source, id);
CREATE INDEX messages_by_time ON messages (session_id, timestamp);
CREATE INDEX messages_by_state ON messages (session_id, active, timestamp);`;

const PINS = `
CREATE TABLE system_prompts (hash TEXT PRIMARY KEY, prompt TEXT NOT NULL);
ALTER TABLE sessions ADD system_prompt_hash TEXT REFERENCES system_prompts (hash);
ALTER TABLE sessions ADD pinned INTEGER NOT NULL DEFAULT 0;
ALTER TABLE sessions ADD last_activity_at REAL;
ALTER TABLE sessions ADD chat_id TEXT;
CREATE INDEX sessions_by_prompt ON sessions (system_prompt_hash);
CREATE TABLE session_turn_leases (conversation_id TEXT PRIMARY KEY, holder TEXT, expires_at REAL NOT NULL);
CREATE TABLE session_model_usage (session_id TEXT PRIMARY KEY REFERENCES sessions (id) ON DELETE CASCADE, model TEXT);
CREATE TABLE gateway_routing (session_key TEXT PRIMARY KEY, entry_json TEXT NOT NULL);`;

const LEDGER = `
ALTER TABLE sessions ADD auto_archived INTEGER NOT NULL DEFAULT 0;
ALTER TABLE sessions ADD created_source TEXT;
ALTER TABLE sessions ADD tool_names TEXT;
CREATE INDEX sessions_by_tools ON sessions (tool_names);
CREATE TABLE session_admissions (
  target_session_id TEXT NOT NULL REFERENCES sessions (id) ON DELETE RESTRICT, status TEXT NOT NULL, payload_json TEXT
);
CREATE TABLE worker_executions (session_id TEXT NOT NULL REFERENCES sessions (id) ON DELETE RESTRICT, status TEXT NOT NULL);
CREATE INDEX admissions_by_session ON session_admissions (target_session_id, status);
CREATE INDEX executions_by_session ON worker_executions (session_id, status);
CREATE TRIGGER sessions_runtime_ledger_delete_guard BEFORE DELETE ON sessions
WHEN old.id IN (SELECT target_session_id FROM session_admissions) OR old.id IN (SELECT session_id FROM worker_executions)
BEGIN SELECT RAISE(ABORT, 'the ledger refers to this session'); END;`;

function triggers(name, { when = () => 'TRUE', add, remove }) {
  return `
    CREATE TRIGGER ${name}_insert AFTER INSERT ON messages WHEN ${when('new')} BEGIN ${add}; END;
    CREATE TRIGGER ${name}_delete AFTER DELETE ON messages WHEN ${when('old')} BEGIN ${remove}; END;
    CREATE TRIGGER ${name}_update AFTER UPDATE OF content, tool_name ON messages WHEN ${when('old')}
      AND (old.content IS NOT new.content OR old.tool_name IS NOT new.tool_name) BEGIN ${remove}; ${add}; END;`;
}

/** An index that holds its own copy of every message. */
function legacyIndex(name, tokenizer) {
  const text = "ifnull(new.content, '') || ' ' || ifnull(new.tool_name, '') || ' ' || ifnull(new.tool_calls, '')";
  const add = `INSERT INTO ${name} (rowid, content) VALUES (new.id, ${text})`;
  const remove = `DELETE FROM ${name} WHERE rowid = old.id`;
  return `CREATE VIRTUAL TABLE ${name} USING fts5(content, tokenize='${tokenizer}'); ${triggers(name, { add, remove })}`;
}

/** An index over a view of `messages`. `text` and `when` give SQL about a row of the name they are given. */
export function compactIndex(name, tokenizer, { text = (row) => `${row}.content`, when = () => 'TRUE' } = {}) {
  const values = (row) => `${row}.id, ${text(row)}, ${row}.tool_name`;
  const add = `INSERT INTO ${name} (rowid, content, tool_name) VALUES (${values('new')})`;
  const remove = `INSERT INTO ${name} (${name}, rowid, content, tool_name) VALUES ('delete', ${values('old')})`;
  return `
    CREATE VIEW ${name}_src (id, content, tool_name) AS SELECT ${values('m')} FROM messages AS m WHERE ${when('m')};
    CREATE VIRTUAL TABLE ${name}
      USING fts5(content, tool_name, content='${name}_src', content_rowid='id', tokenize='${tokenizer}');
    ${triggers(name, { when, add, remove })}`;
}

function indexes(version, layout) {
  if (layout === 'legacy')
    return legacyIndex('messages_fts', 'unicode61') + legacyIndex('messages_fts_trigram', 'trigram');
  const text = (row) => `CASE ${row}.role WHEN 'tool' THEN substr(${row}.content, 1, 8192) ELSE ${row}.content END`;
  const byPeople = (row) =>
    `EXISTS (SELECT 1 FROM sessions WHERE id = ${row}.session_id AND source NOT IN ('cron', 'subagent'))`;
  const when = (row) => `${row}.role <> 'tool' AND ${version >= 30 ? byPeople(row) : 'TRUE'}`;
  return (
    compactIndex('messages_fts', 'unicode61', { text }) + compactIndex('messages_fts_trigram', 'trigram', { when })
  );
}

export function schemaSql(version, layout) {
  const tables = CORE + (version >= 26 ? PINS : '') + (version >= 32 ? LEDGER : '');
  return `${tables} ${indexes(version, layout)} INSERT INTO schema_version VALUES (${version});`;
}
