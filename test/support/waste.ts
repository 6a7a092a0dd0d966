import { execFileSync } from 'node:child_process';
import { randomBytes } from 'node:crypto';
import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { LEFTOVERS } from '../../core/cleaners/leftovers.js';
import { openDatabase } from '../../core/sqlite/driver.js';
import { DAY } from '../../core/units.js';
import { addInstall, age, environment } from './installs.js';
import { contextAt, writeFiles } from './root.js';

export const DOWNLOAD = `cache/partials/${'d'.repeat(64)}`;

export const kind = (name) => LEFTOVERS.find((each) => each.name === name);

/** The bytes of a sound database of about this size. */
export function database(bytes = 40_000, sql = '') {
  const db = openDatabase(':memory:');
  db.exec(`CREATE TABLE messages AS SELECT randomblob(${bytes}) AS content; ${sql}`);
  const image = db.serialize();
  db.close();
  return image;
}

const ZIPPER = `
import base64, io, json, sys, zipfile
zipfile.ZIP64_LIMIT = int(sys.argv[1])
packed = io.BytesIO()
with zipfile.ZipFile(packed, 'w', zipfile.ZIP_DEFLATED) as archive:
    for name, content in json.load(sys.stdin): archive.writestr(name, base64.b64decode(content))
sys.stdout.buffer.write(packed.getvalue())`;

/** The bytes of a zip, made by Python as Hermes makes them. `zip64` gives it the form of one over 4 GB. */
export function zipOf(files, zip64 = false) {
  const input = JSON.stringify(
    Object.entries(files).map(([name, bytes]) => [name, Buffer.from(bytes).toString('base64')]),
  );
  return execFileSync('python3', ['-c', ZIPPER, String(zip64 ? 1 : 2 ** 31)], { input, maxBuffer: 2 ** 30 });
}

/** Plans and applies one cleaner, with the plan sent through JSON as it is between processes. */
export async function clean(cleaner, root, limits = {}, between = () => {}) {
  const plan = JSON.parse(JSON.stringify(await cleaner.plan(contextAt(root), limits)));
  await between();
  return {
    plan,
    reasons: plan.candidates.map(({ reason }) => reason),
    ...(await cleaner.apply(plan, contextAt(root))),
  };
}

/** Writes files, each `ms` old, and returns a function that lists those of them that are left. */
export function plant(root, names, ms = 30 * DAY, bytes = 5000) {
  writeFiles(root, Object.fromEntries(names.map((name) => [name, randomBytes(bytes)])));
  for (const name of names) age(join(root, name), ms);
  return () => names.filter((name) => existsSync(join(root, name)));
}

/** A root with something for every file cleaner, `bytes` apiece, among files that must all stay. */
export function wastefulRoot(root, bytes = 200_000) {
  const orphan = addInstall(root, `${root}/gone`, { big: randomBytes(bytes) });
  const live = age(addInstall(root, root, environment('old', bytes)), 30 * DAY);
  const lossless = plant(root, [`${DOWNLOAD}.part`, 'checkpoints/store/objects/pack/tmp_pack_a'], 30 * DAY, bytes);
  const costly = [
    'sessions/request_dump_a.json',
    'state.db.malformed-backup-20260102_000000',
    'state-snapshots/20260101-000000-pre-update/state.db',
  ];
  const precious = [
    'sessions/a.jsonl',
    'state.db.malformed-backup-20260101_000000',
    ...[3, 4, 5].map((day) => `state.db.malformed-backup-2026010${day}_000000`),
    'state.db.retired-wal-20260102_000000',
    'state-snapshots/20260102-000000-pre-update/state.db',
    'backups/mine.zip',
    'home/project/notes.md',
    'tools/python/bin',
    'archive/worktree-prune/tree.tar',
  ];
  writeFiles(root, { 'logs/mcp-stderr.log': 'a line of noise\n'.repeat(bytes / 8) });
  const [costlyLeft, preciousLeft] = [costly, precious].map((names) => plant(root, names, 30 * DAY, bytes));
  const snapshots = [...costly, ...precious].filter((name) => name.startsWith('state-snapshots/'));
  writeFiles(root, Object.fromEntries(snapshots.map((name) => [name, database(bytes)])));
  return {
    losslessLeft: () => [...lossless(), ...[orphan, `${live}/environments/old`].filter(existsSync)],
    costlyLeft,
    preciousLeft,
    precious,
    costly,
  };
}
