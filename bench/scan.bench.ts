/**
 * `disk` and the alert with 200,000 files inside Hermes, and then outside it. With BENCH_LARGE=1, also with ten times
 * that (about 3 GB). BENCH_FILES sets another number.
 */
import { execFileSync } from 'node:child_process';
import { linkSync, mkdirSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { cleanUp } from '../test/support/cleanup.js';
import { mountFilesystem } from '../test/support/mount.js';
import { contextAt, writeFiles } from '../test/support/root.js';
import { median, report, timeMs } from './measure.js';

const ROUNDS = 9;
const built = (file) => new URL(`../dist/${file}.js`, import.meta.url);

// A process of its own, as in the service, so that the memory is the scan's alone.
const RUN = `
  const { surveyDisk } = await import('${built('core/usage/survey')}');
  const { report } = await import('${built('commands/disk/report')}');
  const { diskAlert } = await import('${built('commands/disk/alert')}');
  const commands = {
    scan: async (context) => ({ data: (await surveyDisk(context, context.history, { effort: 'sizes' })).usage }),
    disk: report,
    alert: (context) => diskAlert(context, { level: 'critical', resource: 'bytes' }),
  };
  const started = performance.now();
  const { data, blocks } = await commands[process.argv[1]]({
    ...JSON.parse(process.argv[2]),
    now: Date.now,
    signal: new AbortController().signal,
    progress() {},
  });
  const [ms, processMs] = [performance.now() - started, performance.now()];
  console.log(JSON.stringify({ ms, processMs, megabytes: process.resourceUsage().maxRSS / 976.6, data, blocks }));`;

function run(command, root, context) {
  const args = ['--input-type=module', '-e', RUN, command, JSON.stringify(contextAt(root, context))];
  return JSON.parse(execFileSync(process.execPath, args));
}

const alert = (root) => run('alert', root);
const seconds = (ms) => `${(ms / 1000).toFixed(1)} s`;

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

async function inside(root, what) {
  const du = () => 1024 * Number.parseInt(execFileSync('du', ['-sk', root], { encoding: 'utf8' }), 10);
  const duBytes = du();
  const runs = [];
  for (let round = 0; round < ROUNDS; round++) {
    // The watcher only scans. A person's `disk` also asks what each kind could free.
    const [duMs, scan, whole] = [await timeMs(du), run('scan', root), run('disk', root)];
    runs.push({ duMs, scan, whole });
  }
  const middle = (of) => median(runs.map(of));
  const ratio = middle(({ scan, duMs }) => scan.ms / duMs);
  const times = `${Math.round(middle(({ scan }) => scan.ms))} ms against ${Math.round(middle(({ duMs }) => duMs))} ms`;
  const error = Math.abs(runs[0].scan.data.hermesBytes / duBytes - 1);
  const peak = (which) => Math.round(Math.max(...runs.map((each) => each[which].megabytes)));
  report(`${what}, scan / du -s`, `${ratio.toFixed(2)}× (${times})`, '1.2×', ratio <= 1.2);
  report(
    `${what}, the same with the start of Node and the program`,
    `${middle(({ scan, duMs }) => scan.processMs / duMs).toFixed(2)}×`,
  );
  report(`${what}, with what each kind could free`, `${middle(({ whole, duMs }) => whole.ms / duMs).toFixed(2)}×`);
  report(`${what}, total differs from du by`, `${(100 * error).toFixed(3)}%`, '1%', error <= 0.01);
  report(`${what}, peak memory of the scan`, `${peak('scan')} MB`, '150 MB', peak('scan') < 150);
  report(`${what}, peak memory of disk`, `${peak('whole')} MB`, '150 MB', peak('whole') < 150);
  const { processMs } = alert(root);
  report(`${what}, the alert`, seconds(processMs), '10 s', processMs < 10_000);
}

function outside(point, what) {
  const root = writeFiles(join(point, 'small'), { 'config.yaml': '' });
  const { processMs, megabytes, data, blocks } = run('disk', root, { flags: ['all'] });
  const saysSo = JSON.stringify(blocks).includes('was partial');
  const look = saysSo ? 'says its look was partial' : 'saw it all';
  const met = processMs < 10_000 && saysSo === data.beyond.partial;
  report(`${what}, disk --all`, `${seconds(processMs)}, ${Math.round(megabytes)} MB, ${look}`, '10 s', met);
  const alerted = alert(root);
  report(`${what}, the alert`, seconds(alerted.processMs), '10 s', alerted.processMs < 10_000);
}

export default async function scanBench() {
  const usual = Number(process.env.BENCH_FILES ?? 200_000);
  for (const files of process.env.BENCH_LARGE ? [usual, 10 * usual] : [usual]) {
    // ext4 makes one inode for each 16 KiB. The image is sparse.
    const root = join(mountFilesystem('ext4', Math.max(512, Math.ceil(files / 50))), 'hermes');
    build(root, files);
    execFileSync('sync', ['-f', root]);
    await inside(root, `${files.toLocaleString('en-US')} files`);
    outside(dirname(root), `${files.toLocaleString('en-US')} files outside Hermes`);
    await cleanUp();
  }
}
