import { randomBytes } from 'node:crypto';
import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { DAY } from '../../core/units.js';
import { addInstall, age, environment } from './installs.js';
import { contextAt, writeFiles } from './root.js';

export const DOWNLOAD = `cache/partials/${'d'.repeat(64)}`;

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
    'backups/pre-update-2026-01-01.zip',
  ];
  const precious = [
    'sessions/a.jsonl',
    'state.db.malformed-backup-20260101_000000',
    'state.db.malformed-backup-20260103_000000',
    'state.db.retired-wal-20260102_000000',
    'backups/pre-update-2026-01-02.zip',
    'backups/mine.zip',
    'cache/uv/wheel',
    'tools/python/bin',
    'archive/worktree-prune/tree.tar',
  ];
  writeFiles(root, { 'logs/mcp-stderr.log': 'a line of noise\n'.repeat(bytes / 8) });
  return {
    losslessLeft: () => [...lossless(), ...[orphan, `${live}/environments/old`].filter(existsSync)],
    costlyLeft: plant(root, costly, 30 * DAY, bytes),
    preciousLeft: plant(root, precious, 30 * DAY, bytes),
    precious,
    costly,
  };
}
