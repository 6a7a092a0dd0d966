import { spawnSync } from 'node:child_process';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { sessionsPrune } from '../../../../commands/sessions/prune.js';
import { sessionsRestore } from '../../../../commands/sessions/restore.js';
import { sessionsSlim } from '../../../../commands/sessions/slim.js';
import { Writer } from '../../../../core/sqlite/writer.js';
import { KiB, MiB } from '../../../../core/units.js';
import { addMessages, noise, output, parts, picture, rootWith, said } from '../../../support/bulk.js';
import { BIN, envFor } from '../../../support/cli.js';
import { describeWith } from '../../../support/needs.js';
import { scratch } from '../../../support/root.js';
import { daysAgo, dump, execute, integrityProblems, oldAndNew, query, runJob } from '../../../support/store.js';
import { startOwner } from '../../../support/store-owner.js';
import { addNewestRules } from '../../../support/trash.js';

const SLIM = { values: { 'older-than': '30d' } };
const PHOTO = { args: ['old-0'] };
const CAPTION = { type: 'text', text: 'A "Quokka"\non a beach' };
const BYTES = 1100 * KiB;

/** A store with a picture that the owner's SQLite indexed. The owner keeps it open. */
async function withPicture(layout: string, content = parts(CAPTION, picture(1, BYTES))) {
  const made = rootWith({ sessions: oldAndNew(1, 1, 3), layout });
  const [owner, file] = [await startOwner(made.path), join(scratch(), 'content')];
  writeFileSync(file, content);
  await owner.run(`db.execute("""INSERT INTO messages (session_id, role, content, tool_name, timestamp)
    VALUES ('old-0', 'user', ?, 'a vision', ${daysAgo(201)})""", (open('${file}').read(),))`);
  return { ...made, owner, content };
}

const layoutOf = (path: string): unknown[] => [
  query(path, 'PRAGMA schema_version'),
  query(path, "SELECT rowid || name || ifnull(sql, '') FROM sqlite_schema"),
  query(path, 'SELECT k || v FROM messages_fts_config UNION ALL SELECT k || v FROM messages_fts_trigram_config'),
];

/** Runs `check` after each commit of a job. */
async function afterEachCommit<T>(check: () => void, job: () => Promise<T>): Promise<T> {
  const { transaction } = Writer.prototype;
  Writer.prototype.transaction = async function (body) {
    const result = await transaction.call(this, body);
    check();
    return result;
  };
  try {
    return await job();
  } finally {
    Writer.prototype.transaction = transaction;
  }
}

const indexBytes = (path: string, index: string): number =>
  query(path, `SELECT total(length(block)) FROM ${index}_data`)[0];

describe.each(['compact', 'legacy'])('on the %s layout', (layout) => {
  test.each([
    ['slim', sessionsSlim, SLIM],
    ['prune', sessionsPrune, {}],
  ])('a picture goes through a %s and a restore without entering the trigram index', async (_, job, input) => {
    const { path, ask, owner } = await withPicture(layout);
    const [rows, before] = [dump(path, ['pinned']), layoutOf(path)];
    const most = indexBytes(path, 'messages_fts_trigram') + 100 * KiB;
    let messages = '';
    const check = (): void => {
      expect(layoutOf(path)).toEqual(before);
      expect(indexBytes(path, 'messages_fts_trigram')).toBeLessThan(most);
      const now = String(query(path, 'SELECT total(octet_length(content)) FROM messages'));
      if (now !== messages) expect(integrityProblems(path)).toEqual([]);
      messages = now;
    };

    expect((await afterEachCommit(check, () => runJob(job, ask(input)))).outcome).toBe('done');
    expect(query(path, `SELECT id FROM messages WHERE octet_length(content) > ${MiB}`)).toEqual([]);
    expect(indexBytes(path, 'messages_fts')).toBeLessThan(100 * KiB);
    expect((await afterEachCommit(check, () => runJob(sessionsRestore, ask(PHOTO)))).outcome).toBe('done');
    expect(dump(path, ['pinned'])).toEqual(rows);
    expect(query(path, "SELECT rowid FROM messages_fts('quokka AND beach AND vision')")).toEqual([7]);
    expect(integrityProblems(path)).toEqual([]);

    await owner.sql('DELETE FROM messages WHERE id = 7');
    await owner.sql("INSERT INTO messages_fts (messages_fts, rank) VALUES ('merge', -1000)");
    expect(integrityProblems(path)).toEqual([]);
  });

  test('a delete for good that fails after the picture went puts it back, with Hermes running', async () => {
    const { path, ask } = await withPicture(layout);
    const rows = dump(path);
    const progress = ({ step }): void => {
      if (step.startsWith('Deleting') && query(path, 'SELECT 1 FROM messages WHERE id = 7').length === 0) {
        throw new Error('failed');
      }
    };
    expect((await runJob(sessionsPrune, ask({ flags: ['for-good'], progress }))).data.putBack).toEqual(['old-0']);
    expect(dump(path)).toEqual(rows);
    expect(integrityProblems(path)).toEqual([]);
  });
});

test('a picture that Hermes changes just before its delete leaves a sound index', async () => {
  const { path, ask, owner } = await withPicture('compact');
  // Alone in its conversation, it has no temporary copy whose own check would notice the change.
  await owner.sql('DELETE FROM messages WHERE id < 4');
  const { transaction } = Writer.prototype;
  Writer.prototype.transaction = async function (body) {
    Writer.prototype.transaction = transaction;
    // It keeps its length, so the batch is the same.
    await owner.run(`db.execute("UPDATE messages SET content = ? WHERE id = 7",
      (db.execute("SELECT content FROM messages WHERE id = 7").fetchone()[0].replace('Q', 'Z'),))`);
    return transaction.call(this, body);
  };
  expect((await runJob(sessionsPrune, ask({ flags: ['for-good'] }))).data.deleted).toBe(1);
  expect(integrityProblems(path)).toEqual([]);
});

test('a slimmed picture comes back into its message after Hermes has given that a new id', async () => {
  const { path, ask, owner, content } = await withPicture('compact');
  addNewestRules(path);
  await runJob(sessionsSlim, ask(SLIM));
  await owner.sql(
    'INSERT INTO messages (session_id, role, content, timestamp) SELECT session_id, role, content, 5 FROM messages WHERE id = 7',
  );
  await owner.sql('DELETE FROM messages WHERE id = 7');
  expect((await runJob(sessionsRestore, ask(PHOTO))).outcome).toBe('done');
  expect(query(path, 'SELECT id FROM messages WHERE content = ?', content)).toEqual([8]);
  expect(integrityProblems(path)).toEqual([]);
});

test.each([
  ['prune', sessionsPrune, {}],
  ['slim', sessionsSlim, SLIM],
])('large twins are shown as one again after a %s and a restore', async (_, job, input) => {
  const { path, ask } = rootWith({ sessions: oldAndNew(1, 0, 3), sql: 'ALTER TABLE messages ADD api_content TEXT' });
  const twin = { session_id: 'old-0', role: 'tool', content: output(1, 300 * KiB), api_content: 'sent', age: 201 };
  addMessages(path, [twin, twin]);
  addNewestRules(path);
  execute(
    path,
    `CREATE TRIGGER messages_display_identity_update AFTER UPDATE OF content ON messages
     WHEN new.content IS NOT old.content BEGIN
       UPDATE messages SET display_identity = NULL, display_order = NULL
       WHERE id = new.id OR (session_id = old.session_id AND display_identity = old.display_identity);
     END`,
  );
  const places = () => query(path, "SELECT format('%s %s', hex(display_identity), display_order) FROM messages");
  const before = places();
  expect((await runJob(job, ask(input))).outcome).toBe('done');
  await runJob(sessionsRestore, ask(PHOTO));
  expect(places()).toEqual(before);
});

test("a large message that is its session's last shares no transaction with another", async () => {
  const { path, ask } = rootWith({ sessions: [{ id: 'a', messages: 0 }] });
  addMessages(
    path,
    [201, 200].map((age) => ({ session_id: 'a', role: 'tool', content: 'word '.repeat(1300 * KiB), age })),
  );
  const left = new Set<number>();
  const check = (): unknown => left.add(query(path, 'SELECT count(*) FROM messages')[0]);
  await afterEachCommit(check, () => runJob(sessionsPrune, ask()));
  expect([...left].slice(-2)).toEqual([1, 0]);
});

describe('a message that would hold the lock too long', () => {
  /** The old layout has all tool output in its trigram index. */
  function withOutput() {
    const made = rootWith({ sessions: oldAndNew(3, 0, 3), layout: 'legacy' });
    addMessages(made.path, [
      { session_id: 'old-1', role: 'tool', content: `é\\"${noise(1, 450 * KiB, 'hex')}`, age: 201 },
    ]);
    const rows = () =>
      dump(made.path).messages.filter((row) => row.includes(Buffer.from('old-1').toString('hex').toUpperCase()));
    return { ...made, rows, before: rows() };
  }

  test.each([
    ['prune', sessionsPrune, {}],
    ['slim', sessionsSlim, SLIM],
  ])('keeps its conversation whole in a %s, and then in the trash, until Hermes stops', async (_, job, input) => {
    const { path, ask, rows, before } = withOutput();
    let owner = await startOwner(path);
    const receipt = await runJob(job, ask(input));
    expect(receipt).toMatchObject({ outcome: 'partial', data: { waitForStop: 1, skipped: 0 } });
    expect(said(receipt)).toMatch(/Left 1 conversation .* Stop Hermes/);
    expect(rows()).toEqual(before);
    await owner.stop();
    expect((await runJob(job, ask(input))).data.waitForStop).toBe(0);
    const without = rows();
    expect(without).not.toEqual(before);

    owner = await startOwner(path);
    const refused = await runJob(sessionsRestore, ask({ args: ['old-1'] }));
    expect(refused).toMatchObject({ outcome: 'failed', data: { waitForStop: ['old-1'] } });
    expect(said(refused)).toContain('Stop Hermes');
    expect(rows()).toEqual(without);
    await owner.stop();
    expect((await runJob(sessionsRestore, ask({ args: ['old-1'] }))).outcome).toBe('done');
    expect(rows()).toEqual(before);
    expect(integrityProblems(path)).toEqual([]);
  });

  test.each([
    ['prune', sessionsPrune, {}],
    ['slim', sessionsSlim, SLIM],
  ])('is left out of what the plan of a %s promises', async (_, job, input) => {
    const { path, ask } = withOutput();
    const { reply: stopped } = await job.plan(ask(input));
    await startOwner(path);
    const { reply: running } = await job.plan(ask(input));
    const promised = ({ data }): number => data.estimatedBytes + data.laterBytes;
    expect(promised(running)).toBeLessThan(promised(stopped) / 4);
    expect(running.data.trashBytes).toBeLessThan(stopped.data.trashBytes / 4);
    expect(said(running)).toContain('until Hermes is stopped: 1 conversation');
    expect(said(running)).not.toContain('old-1');
    expect(said(stopped)).not.toContain('until Hermes is stopped');
  });

  describeWith(['mount'], 'from a container', () => {
    test('waits for a holder that cannot be seen and has no gateway, and no longer', async () => {
      const { root, path, rows, before } = withOutput();
      const args = ['--pid', '--fork', '--mount-proc', process.execPath, BIN, 'sessions', 'prune', '--yes'];
      const prune = (): string => spawnSync('unshare', args, { env: envFor(root), encoding: 'utf8' }).stdout;
      const owner = await startOwner(path);
      expect(prune()).toContain('Left 1 conversation');
      expect(rows()).toEqual(before);
      await owner.stop();
      prune();
      expect(rows()).toEqual([]);
    });
  });

  test('waits if Hermes starts after the plan', async () => {
    const { path, ask, rows, before } = withOutput();
    const [pruning, slimming] = [await sessionsPrune.plan(ask()), await sessionsSlim.plan(ask(SLIM))];
    await startOwner(path);
    expect((await sessionsSlim.apply(slimming.plan, ask(SLIM))).data.waitForStop).toBe(1);
    expect((await sessionsPrune.apply(pruning.plan, ask())).data.waitForStop).toBe(1);
    expect(rows()).toEqual(before);
  });

  test('is put back if Hermes starts when it is half deleted', async () => {
    const { path, ask, rows, before } = withOutput();
    let owner: Promise<unknown> | undefined;
    const { transaction } = Writer.prototype;
    Writer.prototype.transaction = async function (body) {
      const result = await transaction.call(this, body);
      if (!owner && rows().length < before.length) {
        owner = startOwner(path);
        await owner;
        execute(path, "UPDATE sessions SET ended_at = NULL WHERE id = 'old-1'");
      }
      return result;
    };
    try {
      expect((await runJob(sessionsPrune, ask())).data).toMatchObject({ deleted: 2, putBack: ['old-1'] });
    } finally {
      Writer.prototype.transaction = transaction;
    }
    expect(rows()).toEqual(before);
  });
});
