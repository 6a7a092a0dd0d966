/**
 * Peak memory of `reclaim` beside a million request dumps, in each of its processes. It needs root, to mount.
 * BENCH_DUMPS sets another number.
 */
import { execFileSync } from 'node:child_process';
import { closeSync, futimesSync, mkdirSync, openSync, readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { formatBytes } from '../dist/core/units.js';
import { BIN, envFor } from '../test/support/cli.js';
import { mountFilesystem } from '../test/support/mount.js';
import { start, until } from '../test/support/processes.js';
import { scratch } from '../test/support/root.js';
import { buildStore, oldAndNew } from '../test/support/store.js';
import { report, timeMs } from './measure.js';

const DUMPS = Number(process.env.BENCH_DUMPS ?? 1_000_000);
const TARGET_BYTES = 150e6;

/** `maxRSS` would do, but a child inherits its parent's. */
const ON_EXIT = `
const fs = require('node:fs');
process.on('exit', () => {
  const peak = /VmHWM:\\s*(\\d+)/.exec(fs.readFileSync('/proc/self/status', 'utf8'))[1];
  fs.appendFileSync(process.env.PEAKS, (process.send ? 'child ' : 'parent ') + peak + '\\n');
});`;

function plantDumps(root) {
  mkdirSync(`${root}/sessions`, { recursive: true });
  for (let n = 0; n < DUMPS; n++) {
    const session = `20260101_120000_${(Math.imul(n, 2654435761) >>> 8).toString(16)}`;
    const fd = openSync(`${root}/sessions/request_dump_${session}_20260101_120000_${n}.json`, 'w');
    futimesSync(fd, 1e9, 1e9);
    closeSync(fd);
  }
}

/** In a terminal, so that the parent holds the plan until it is confirmed. */
async function run(root, args) {
  const folder = scratch();
  writeFileSync(`${folder}/hook.cjs`, ON_EXIT);
  const env = envFor(root, { NODE_OPTIONS: `--require ${folder}/hook.cjs`, PEAKS: `${folder}/peaks` });
  const pty = 'import pty, sys; pty.spawn(sys.argv[1:])';
  const program = start('python3', ['-c', pty, process.execPath, BIN, ...args], { env });
  const ms = await timeMs(async () => {
    await until(() => program.child.exitCode !== null || /\[y\/n\]/i.test(program.output), 1_800_000);
    if (program.child.exitCode === null) program.child.stdin.write('y\n');
    await program.exited;
  });
  const peaks = readFileSync(`${folder}/peaks`, 'utf8');
  const peak = (who) => 1024 * Math.max(...[...peaks.matchAll(new RegExp(`${who} (\\d+)`, 'g'))].map(([, kb]) => kb));
  return { ms, parent: peak('parent'), child: peak('child') };
}

export default async function () {
  // ext4 has an inode for each 16 KB. The image is sparse, and the dumps are empty.
  const root = mountFilesystem('ext4', 600 + Math.ceil(DUMPS / 55));
  buildStore(root, { sessions: oldAndNew(3, 3) });
  const baseline = await run(root, ['reclaim']);
  report('reclaim with no dumps', `child ${formatBytes(baseline.child)}, parent ${formatBytes(baseline.parent)}`);

  plantDumps(root);
  let ms = 0;
  for (const args of [['reclaim'], ['reclaim', '--include', 'dumps']]) {
    const peaks = await run(root, args);
    for (const who of ['child', 'parent']) {
      const figure = `${formatBytes(peaks[who])}, ${(peaks[who] / baseline[who]).toFixed(2)}× that with none`;
      const what = `${args.join(' ')} beside ${DUMPS.toLocaleString('en-US')} dumps, ${who}`;
      report(what, figure, '150 MB', peaks[who] <= TARGET_BYTES);
    }
    ms = peaks.ms;
  }
  if (readdirSync(`${root}/sessions`).length > 0) throw new Error('Dumps are left');

  plantDumps(root);
  const findMs = await timeMs(() =>
    execFileSync('find', [`${root}/sessions`, '-type', 'f', '-mtime', '+1', '-delete']),
  );
  report('Plan, confirm and remove', `${Math.round(ms)} ms, ${(ms / findMs).toFixed(2)}× find -delete`);
}
