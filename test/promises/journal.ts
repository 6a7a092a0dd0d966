/** The journal of a release: how it was made to write one, and how a test puts that back on a disk. */
import { existsSync, mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { addInstall } from '../support/installs.js';
import { fill, mountFilesystem } from '../support/mount.js';
import { standIn } from '../support/platforms/index.js';
import { holdLock, until } from '../support/processes.js';
import { startRedis } from '../support/redis.js';
import { scratch, writeFiles } from '../support/root.js';
import { settingsFor } from '../support/service.js';
import { buildStore, execute, oldAndNew, query, withStore } from '../support/store.js';
import { run, startService } from './program.js';

const [MiB, MINUTE] = [1 << 20, 60_000];
const journalAt = (root) => join(root, 'keeper/journal.db');

/** `default` prunes by itself, `odd` has a store that pauses pruning, and `work` has never answered the question. */
export function threeProfiles(root) {
  const on = 'sessions:\n  auto_prune: true\n';
  const sessions = oldAndNew(2, 1, 3);
  buildStore(root, { sessions });
  buildStore(join(root, 'profiles/odd'), { sessions, sql: 'CREATE TABLE notes (message REFERENCES messages (id))' });
  buildStore(join(root, 'profiles/work'), { sessions });
  return writeFiles(root, {
    'config.yaml': on,
    'profiles/odd/config.yaml': on,
    'profiles/work/config.yaml': 'model: test\n',
  });
}

export const smallDisk = () => mountFilesystem('tmpfs', 128);

/**
 * Writes a recorded journal under a root, as if it had been left a minute ago: every time in it moves by the same
 * amount. Gives its entries, by kind and key. `without` names kinds to leave out.
 */
export function restoreJournal(root, name, without = []) {
  const dump = readFileSync(new URL(`./released/${name}.sql`, import.meta.url), 'utf8');
  const shift = Date.now() - MINUTE - Number(/^-- Dumped at (\d+)/.exec(dump)[1]);
  mkdirSync(join(root, 'keeper'), { mode: 0o700, recursive: true });
  const sql = dump.replace(/(?<![\w"-])1\d{12}\b/g, (time) => Number(time) + shift);
  execute(journalAt(root), `${sql}; DELETE FROM entries WHERE kind IN (${without.map((kind) => `'${kind}'`)})`);
  const entries = {};
  for (const { kind, key, value } of withStore(journalAt(root), (db) => db.prepare('SELECT * FROM entries').all()))
    entries[kind] = { ...entries[kind], [key]: JSON.parse(value) };
  return entries;
}

export function dumpJournal(root) {
  const path = journalAt(root);
  const rows =
    "SELECT format('INSERT INTO entries VALUES (%Q, %Q, %Q);', kind, key, value) FROM entries ORDER BY kind, key";
  return [
    `-- Dumped at ${Date.now()} by record.ts, from the journal.db that the release wrote.`,
    ...query(path, "SELECT sql || ';' FROM sqlite_schema WHERE sql IS NOT NULL"),
    ...query(path, rows),
    `PRAGMA user_version = ${query(path, 'PRAGMA user_version')};\n`,
  ].join('\n');
}

/** Waits until a root's journal has an entry of this kind, with this text in it. */
export function has(root, kind, text = '') {
  const sql = 'SELECT 1 FROM entries WHERE kind = ? AND instr(key || value, ?)';
  return until(() => existsSync(journalAt(root)) && query(journalAt(root), sql, kind, text).length > 0);
}

/** Takes a release through a bad night, so that it writes many kinds of entry. Gives a dump of each host's journal. */
export async function recordJournals(bin) {
  const [chat, redis] = await Promise.all([standIn('telegram'), startRedis()]);
  const [point, farPoint] = [smallDisk(), smallDisk()];
  const [root, far] = [threeProfiles(join(point, 'hermes')), join(farPoint, 'hermes')];
  const env = { ...settingsFor(chat), KEEPER_REDIS_URL: redis.url };

  // The night is played with the release's clock set back: first a day, for a snapshot, and then as the disk fills.
  const clock = join(scratch(), 'clock.cjs');
  writeFileSync(clock, 'const now = Date.now; Date.now = () => now() - process.env.AGO_MS;');
  const servedAgo = async (minutes, done) => {
    const past = { NODE_OPTIONS: `--require ${clock}`, AGO_MS: `${minutes * MINUTE}`, KEEPER_REDIS_URL: undefined };
    const service = await startService(bin, 'serve', root, { ...env, ...past });
    await service.checks(2);
    await done?.();
    await service.stop('SIGTERM');
  };
  // A folder in the place of Hermes's snooze file makes the release hold the snooze itself.
  mkdirSync(join(root, 'profiles/work/.auto_prune_prompt.json'));
  await servedAgo(20 * 60, () =>
    Promise.all([has(root, 'snapshots'), has(root, 'auto-prune', 'default'), has(root, 'told', 'pause')]),
  );
  for (const minutes of [30, 25, 20, 15, 10, 5, 1]) {
    fill(point, minutes * 3 * MiB - 2 * MiB);
    await servedAgo(minutes);
  }

  const gateway = await startService(bin, 'serve', root, env);
  await chat.connected();
  await has(root, 'warning', 'critical');
  chat.say('disk mute 3d --host testhost');
  await has(root, 'mute');
  await run(bin, ['sessions', 'prune', '--profile', 'work', '--yes'], root);

  // A worker's alert is posted. Then the chat refuses a new profile's question.
  buildStore(far, { sessions: oldAndNew(2, 1, 3) });
  const worker = await startService(bin, 'worker', far, { KEEPER_REDIS_URL: redis.url, KEEPER_HOST: 'far' });
  await Promise.all([has(root, 'host'), has(root, 'posted')]);
  chat.failPosts('refused');
  writeFiles(root, { 'profiles/late/config.yaml': 'model: test\n' });
  buildStore(join(root, 'profiles/late'), { sessions: oldAndNew(2, 1, 3) });
  await has(root, 'problems', 'reason');

  // The gateway dies with a job running that a terminal has asked to cancel, and with an alert on its way to it.
  addInstall(root, join(root, 'gone'));
  await holdLock(root);
  chat.say('pm gc --host testhost');
  await has(root, 'job', 'running');
  gateway.child.kill('SIGSTOP');
  await run(bin, ['jobs', 'cancel', 'all'], root);
  await has(root, 'cancel');
  await gateway.stop();
  fill(farPoint, MiB);
  await has(far, 'attempt');
  await worker.stop();
  return { gateway: dumpJournal(root), worker: dumpJournal(far) };
}
