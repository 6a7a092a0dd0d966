import { start, until } from './processes.js';

/** Stand-ins for Hermes: Python's own SQLite, in another process. */

const CONNECT = `
import json, os, select, sqlite3, sys, time
db = sqlite3.connect(sys.argv[1], timeout=60, isolation_level=None)
`;

const WRITER = `${CONNECT}
db.execute("INSERT OR IGNORE INTO sessions (id, source, started_at) VALUES ('live', 'telegram', ?)", (time.time(),))
print('ready', flush=True)
written, waits, failures = [], [], 0
while not select.select([sys.stdin], [], [], float(sys.argv[2]))[0]:
    started = time.monotonic()
    try:
        db.execute('BEGIN IMMEDIATE')
        waits.append((time.monotonic() - started) * 1000)
        text = 'livewrite %d ' % len(written) + os.urandom(60).hex(' ', 3) * 4
        row = db.execute("INSERT INTO messages (session_id, role, content, timestamp) VALUES ('live', 'user', ?, ?)", (text, time.time()))
        db.execute('COMMIT')
        written.append(row.lastrowid)
        if len(written) % 50 == 0: db.execute('PRAGMA wal_checkpoint(PASSIVE)')
    except sqlite3.OperationalError as error:
        if 'full' not in str(error): raise
        failures += 1
        if db.in_transaction: db.execute('ROLLBACK')
print(json.dumps({'written': written, 'waitsMs': waits, 'worstWaitMs': max(waits, default=0), 'failures': failures}), flush=True)
sys.stdin.read()`;

const CONSOLE = `${CONNECT}
db.execute('SELECT 1 FROM sqlite_master').fetchall()
print('ready', flush=True)
for number, code in enumerate(sys.stdin):
    exec(json.loads(code))
    print('done', number, flush=True)`;

async function python(script, ...args) {
  const owner = start('python3', ['-c', script, ...args]);
  owner.printed = async (pattern) => {
    await until(() => pattern.test(owner.output) || owner.child.exitCode !== null);
    if (!pattern.test(owner.output)) throw new Error(owner.output);
    return pattern.exec(owner.output)[0];
  };
  await owner.printed(/ready/);
  return owner;
}

/**
 * Adds messages to the open session `live`, checkpointing as Hermes does. `finish()` ends the writing but keeps the
 * connection, and gives the ids it was told were committed, its waits for the lock, and its disk-full errors.
 */
export async function startWriter(path, { everyMs = 20 } = {}) {
  const writer = await python(WRITER, path, String(everyMs / 1000));
  writer.finish = async () => {
    writer.child.stdin.write('\n');
    return JSON.parse(await writer.printed(/^\{.*\}$/m));
  };
  return writer;
}

/** Holds the store open. `run` takes Python, in which `db` is the connection, and `sql` takes one statement. */
export async function startOwner(path) {
  const owner = await python(CONSOLE, path);
  let sent = 0;
  owner.run = (code) => {
    owner.child.stdin.write(`${JSON.stringify(code)}\n`);
    return owner.printed(new RegExp(`done ${sent++}\\n`));
  };
  owner.sql = (statement) => owner.run(`db.execute(${JSON.stringify(statement)}).fetchall()`);
  return owner;
}

/** A reader that stays on the snapshot of this moment. */
export async function pinSnapshot(path) {
  const reader = await startOwner(path);
  await reader.sql('BEGIN');
  await reader.sql('SELECT count(*) FROM messages');
  return reader;
}
