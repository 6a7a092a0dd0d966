/** The `disk` scan against `du -s`, on 200,000 files. With BENCH_LARGE=1, also on ten times that (about 3 GB). */
import { execFileSync } from 'node:child_process';
import { linkSync, mkdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { cleanUp } from '../test/support/cleanup.js';
import { mountFilesystem } from '../test/support/mount.js';
import { contextAt } from '../test/support/root.js';
import { median, report, timeMs } from './measure.js';

const ROUNDS = 5;

// A process of its own, as in the service, so that the memory is the scan's alone.
const SCAN = `
  const started = performance.now();
  const { disk } = await import('${new URL('../dist/commands/disk/disk.js', import.meta.url)}');
  let firstAnswerMs;
  const { data } = await disk.run({
    ...JSON.parse(process.argv[1]),
    now: Date.now,
    signal: new AbortController().signal,
    progress: () => { firstAnswerMs ??= performance.now(); },
  });
  const [ms, rssKiB] = [performance.now() - started, process.resourceUsage().maxRSS];
  console.log(JSON.stringify({ ms, rssKiB, firstAnswerMs, bytes: data.hermesBytes }));`;

/** A quarter in one flat folder of dumps, a quarter in the package cache, and half in venvs, of which half link to it. */
function build(root, files) {
  const write = (path, n) => writeFileSync(path, n % 20 === 0 ? 'x' : '');
  mkdirSync(join(root, 'sessions'), { recursive: true });
  for (let n = 0; n < files / 4; n++) write(join(root, 'sessions', `request_dump_${n}.json`), n);
  for (let n = 0; n < files / 40; n++) {
    const inner = `${Math.floor(n / 1000)}/lib/python3.12/site-packages/package${Math.floor(n / 10) % 100}/module${n % 10}`;
    const folders = ['cache/uv', 'installs/linked', 'installs/copied'].map((top) => join(root, top, inner));
    for (const folder of folders) mkdirSync(folder, { recursive: true });
    for (let k = 0; k < 10; k++) {
      const [cached, linked, copied] = folders.map((folder) => join(folder, `source_${k}.py`));
      write(cached, n + k);
      linkSync(cached, linked);
      write(copied, n + k);
    }
  }
}

async function compare(files) {
  // ext4 makes one inode for each 16 KiB. The image is sparse.
  const root = join(mountFilesystem('ext4', Math.ceil(files / 50)), 'hermes');
  build(root, files);
  execFileSync('sync', ['-f', root]);
  const du = () => 1024 * Number.parseInt(execFileSync('du', ['-sk', root], { encoding: 'utf8' }), 10);
  // The watcher's `disk` only scans. A person's also asks each cleaner what it could free.
  const disk = (unattended) =>
    JSON.parse(
      execFileSync(process.execPath, [
        '--input-type=module',
        '-e',
        SCAN,
        JSON.stringify(contextAt(root, { unattended, surface: 'terminal' })),
      ]),
    );
  const duBytes = du();
  const runs = [];
  for (let round = 0; round < ROUNDS; round++) {
    const duMs = await timeMs(du);
    let run;
    const processMs = await timeMs(() => {
      run = disk(true);
    });
    const whole = disk(false);
    const rssKiB = Math.max(run.rssKiB, whole.rssKiB);
    runs.push({
      ...run,
      rssKiB,
      wholeRatio: whole.ms / duMs,
      duMs,
      ratio: run.ms / duMs,
      processRatio: processMs / duMs,
    });
  }

  const middle = (key) => median(runs.map((run) => run[key]));
  const worst = (key) => Math.max(...runs.map((run) => run[key]));
  const what = `${files.toLocaleString('en-US')} files`;
  const times = `${Math.round(middle('ms'))} ms against ${Math.round(middle('duMs'))} ms`;
  const [error, megabytes] = [Math.abs(middle('bytes') / duBytes - 1), (worst('rssKiB') * 1024) / 1e6];
  report(`${what}, scan / du -s`, `${middle('ratio').toFixed(2)}× (${times})`, '1.5×', middle('ratio') <= 1.5);
  report(`${what}, the same with Node's start`, `${middle('processRatio').toFixed(2)}×`);
  report(`${what}, with the cleaners' estimates`, `${middle('wholeRatio').toFixed(2)}×`);
  report(`${what}, total differs from du by`, `${(100 * error).toFixed(3)}%`, '1%', error <= 0.01);
  report(`${what}, peak memory`, `${Math.round(megabytes)} MB`, '200 MB', megabytes < 200);
  report(`${what}, first answer`, `${Math.round(worst('firstAnswerMs'))} ms`, '1 s', worst('firstAnswerMs') < 1000);
}

export default async function scanBench() {
  for (const files of process.env.BENCH_LARGE ? [200_000, 2_000_000] : [200_000]) {
    await compare(files);
    await cleanUp();
  }
}
