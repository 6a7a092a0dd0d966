/**
 * Whole commands against a real Hermes's, on a store with its own schema and generated text. It needs root, and the
 * Hermes that test/hermes/install installs. BENCH_STORE_MB sets the size (124), and BENCH_ROUNDS how often each case
 * runs (5).
 */
import { execFileSync } from 'node:child_process';
import { copyFileSync, existsSync, rmSync, statSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { formatBytes, MiB } from '../dist/core/units.js';
import { hermesAt, RELEASES } from '../test/hermes/hermes.js';
import { keeper } from '../test/support/cli.js';
import { freeBytes, mountFilesystem } from '../test/support/mount.js';
import { scratch } from '../test/support/root.js';
import { daysAgo, query, withStore } from '../test/support/store.js';
import { textSource } from '../test/support/store-text.js';
import { median, report, timeMs } from './measure.js';

const MEGABYTES = Number(process.env.BENCH_STORE_MB ?? 124);
const ROUNDS = Number(process.env.BENCH_ROUNDS ?? 5);
const BYTES_PER_MESSAGE = 11_100;
const MESSAGES_PER_SESSION = 60;

function fillStore(path, oldShare) {
  const text = textSource();
  const sessions = Math.ceil((MEGABYTES * MiB) / BYTES_PER_MESSAGE / MESSAGES_PER_SESSION);
  withStore(path, (db) => {
    const addSession = db.prepare("INSERT INTO sessions (id, source, started_at, ended_at) VALUES (?, 'cli', ?, ?)");
    const addMessages = db.prepare(
      `INSERT INTO messages (session_id, timestamp, role, content, tool_name)
       SELECT ?, ?, value ->> 'role', value ->> 'content', value ->> 'tool_name' FROM json_each(?)`,
    );
    for (let n = 0; n < sessions; n++) {
      const [id, at] = n < sessions * oldShare ? [`old-${n}`, daysAgo(200)] : [`new-${n}`, daysAgo(1)];
      addSession.run(id, at, at);
      addMessages.run(id, at, JSON.stringify(Array.from({ length: MESSAGES_PER_SESSION }, (_, m) => text.message(m))));
    }
  });
}

export default async function () {
  const [release] = RELEASES;
  if (process.getuid() !== 0 || !existsSync(release.bin)) return console.log('Skipped: it needs root, and Hermes.');
  const root = mountFilesystem('ext4', 4 * MEGABYTES + 128);
  const hermes = await hermesAt(release, root);
  const original = join(scratch(), 'state.db');
  const filler = join(root, 'filler');
  const removeStore = () => {
    for (const suffix of ['', '-wal', '-shm']) rmSync(hermes.store + suffix, { force: true });
  };

  const ours = async () => {
    const { code, stdout, stderr } = await keeper(root, 'sessions prune --older-than 90d --yes'.split(' '));
    if (code !== 0) throw new Error(stdout + stderr);
  };
  const theirs = async () => {
    await hermes.run('sessions', 'prune', '--older-than', '90', '--yes');
    await hermes.run('sessions', 'optimize');
  };

  /** `inPlace` leaves too little room to rewrite the store. */
  async function timed(prune, { inPlace = false, idleGateway = false } = {}) {
    removeStore();
    for (const path of [filler, join(root, 'keeper')]) rmSync(path, { recursive: true, force: true });
    copyFileSync(original, hermes.store);
    const gateway = idleGateway && (await hermes.gateway());
    // It goes on starting after its first poll, and adds a table to the store.
    if (gateway) await sleep(5000);
    const roomBytes = Math.round(0.8 * statSync(original).size);
    if (inPlace) execFileSync('fallocate', ['-l', String(freeBytes(root) - roomBytes), filler]);
    execFileSync('sync', ['-f', root]);
    const ms = await timeMs(prune);
    if (gateway) await gateway.stop('SIGTERM');
    if (query(hermes.store, "SELECT id FROM sessions WHERE id GLOB 'old-*'").length > 0) throw new Error('Not pruned');
    return ms;
  }

  for (const oldShare of [0.5, 0.9]) {
    removeStore();
    await hermes.seed([]);
    fillStore(hermes.store, oldShare);
    copyFileSync(hermes.store, original);
    console.log(`\n### Hermes ${release.name}, ${formatBytes(statSync(original).size)}, ${100 * oldShare}% old`);
    const rounds = [];
    while (rounds.length < ROUNDS) {
      const round = { hermes: await timed(theirs), stopped: await timed(ours) };
      if (oldShare === 0.5) {
        round.alone = await timed(ours, { inPlace: true });
        round.beside = await timed(ours, { inPlace: true, idleGateway: true });
      }
      rounds.push(round);
    }
    const ratio = (name, against) => median(rounds.map((round) => round[name] / round[against]));
    const seconds = (name) => `${(median(rounds.map((round) => round[name])) / 1000).toFixed(1)} s`;
    const figure = (name, against) => `${ratio(name, against).toFixed(2)}× (${seconds(name)})`;
    report("Hermes's sessions prune and optimize", seconds('hermes'));
    const limit = oldShare > 0.5 ? 0.25 : 0.6;
    report(
      'With Hermes stopped and room to spare, against that',
      figure('stopped', 'hermes'),
      `${limit}× or less`,
      ratio('stopped', 'hermes') <= limit,
    );
    if (oldShare > 0.5) continue;
    report('With Hermes stopped and in place, against that', figure('alone', 'hermes'));
    const met = ratio('beside', 'alone') <= 1.15;
    report('Beside its idle gateway, against in place alone', figure('beside', 'alone'), '1.15× or less', met);
  }
}
