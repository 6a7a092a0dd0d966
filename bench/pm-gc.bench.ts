/**
 * `pm gc` on 499 installs, against `rm -rf` handed the same 402 orphans. It needs root, to mount a filesystem.
 * BENCH_ROUNDS sets how often each case runs (3).
 */
import { execFileSync } from 'node:child_process';
import { linkSync, mkdirSync, readdirSync, writeFileSync } from 'node:fs';
import { pmGc } from '../dist/commands/pm-gc.js';
import { tryLock } from '../dist/core/system/flock.js';
import { cleanUp, onCleanup } from '../test/support/cleanup.js';
import { addInstall, SELECTED } from '../test/support/installs.js';
import { mountFilesystem } from '../test/support/mount.js';
import { contextAt } from '../test/support/root.js';
import { median, report, timeMs } from './measure.js';

const FILES = 200;
const ROUNDS = Number(process.env.BENCH_ROUNDS ?? 3);
const KINDS = { orphaned: 402, live: 76, unrecorded: 15, held: 6 };
const MODULE = Buffer.alloc(3000, 1);

const CASES = [
  { what: 'files', linked: false },
  { what: 'hard links', linked: true },
];

function build({ linked }) {
  // A new filesystem, because a slow disk would hide our own cost.
  const root = mountFilesystem('ext4', 20 * FILES);
  mkdirSync(`${root}/cache`);
  for (let file = 0; file < FILES; file++) writeFileSync(`${root}/cache/${file}`, MODULE);
  const orphans = [];
  for (const [kind, total] of Object.entries(KINDS)) {
    for (let n = 0; n < total; n++) {
      const checkout = `${root}/repo/.worktrees/${kind}-${n}`;
      const install = addInstall(root, checkout, kind === 'unrecorded' ? { 'inputs/.project-root': undefined } : {});
      for (let file = 0; file < FILES; file++) {
        const folder = `${install}/environments/${SELECTED}/venv/lib/package${Math.floor(file / 10)}`;
        if (file % 10 === 0) mkdirSync(folder);
        if (linked) linkSync(`${root}/cache/${file}`, `${folder}/${file}.py`);
        else writeFileSync(`${folder}/${file}.py`, MODULE);
      }
      if (kind === 'orphaned') orphans.push(install);
      if (kind === 'live') mkdirSync(checkout, { recursive: true });
      if (kind === 'held') onCleanup(tryLock(`${install}/.install.lock`, 'existing').release);
    }
  }
  execFileSync('sync', ['-f', root]);
  return { root, orphans };
}

async function timeOn(setting, remove) {
  const built = build(setting);
  const ms = await timeMs(() => remove(built));
  const left = readdirSync(`${built.root}/installs`).length;
  if (left !== KINDS.live + KINDS.unrecorded + KINDS.held) throw new Error(`${left} installs are left`);
  await cleanUp();
  return ms;
}

async function collect({ root }) {
  const context = contextAt(root, { appliesAtOnce: true });
  const { plan } = await pmGc.plan(context);
  await pmGc.apply(plan, context);
}

export default async function () {
  for (const setting of CASES) {
    const [ours, theirs] = [[], []];
    for (let round = 0; round < ROUNDS; round++) {
      theirs.push(await timeOn(setting, ({ orphans }) => execFileSync('rm', ['-rf', ...orphans])));
      ours.push(await timeOn(setting, collect));
    }
    const ratio = median(ours) / median(theirs);
    report(
      `plan and apply, 499 × ${FILES} ${setting.what}`,
      `${median(ours).toFixed(0)} ms, ${ratio.toFixed(2)}× rm -rf (${median(theirs).toFixed(0)} ms)`,
      '1.25×',
      ratio <= 1.25,
    );
  }
}
