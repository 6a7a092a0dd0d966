/** `sessions search` as a whole command. BENCH_STORE_MB sets the size of the store (1000). The trash has 1 GB of text. */
import { spawnSync } from 'node:child_process';
import { copyFileSync, statSync } from 'node:fs';
import { formatBytes } from '../dist/core/units.js';
import { scratch } from '../test/support/root.js';
import { buildStore } from '../test/support/store.js';
import { trashPaths } from '../test/support/trash.js';
import { median, report, timeMs } from './measure.js';
import { keeper } from './whole-command.js';

const BYTES = Number(process.env.BENCH_STORE_MB ?? 1000) * 1e6;
const PHRASE = 'nginx says upstream prematurely closed connection';

function sessionsOf(count) {
  const sessions = Array.from({ length: count }, (_, n) => ({ id: `s${n}`, messages: 60 }));
  return sessions.toSpliced(count / 2, 0, { id: 'wanted', messages: [{ content: PHRASE }] });
}

async function search(root, words) {
  const runs = [];
  for (let n = 0; n < 3; n++) runs.push(await keeper(root, `sessions search ${words} --json`));
  if (JSON.parse(runs[0].said).conversations[0]?.id !== 'wanted') throw new Error(runs[0].said);
  return { ms: median(runs.map(({ ms }) => ms)), memoryBytes: Math.max(...runs.map((run) => run.memoryBytes)) };
}

export default async function () {
  const root = scratch();
  const path = buildStore(root, { sessions: sessionsOf(Math.round(BYTES / 3700 / 60)) });
  const { ms } = await search(root, 'prematurely closed');
  report(`A store of ${formatBytes(statSync(path).size)}`, `${(ms / 1000).toFixed(2)} s`, 'under 1 s', ms < 1000);

  // Indexing that much text would take many minutes, so the trash is made of copies of one pruned store's file.
  await keeper(root, 'sessions prune --yes');
  const [first] = trashPaths(root);
  const textBytes = Number(spawnSync('sh', ['-c', 'zcat "$0" | wc -c', first]).stdout);
  const copies = Math.ceil(1e9 / textBytes);
  for (let n = 1; n < copies; n++)
    copyFileSync(first, first.replace(/[0-9a-f]{8}(?=[^/]*\.jsonl\.gz$)(?!.*[0-9a-f]{8})/, `${n}`.padStart(8, '0')));
  const files = trashPaths(root);
  const ours = await search(root, 'prematurely closed');
  const peer = await timeMs(() => spawnSync('zgrep', ['-ci', 'prematurely closed', ...files]));
  const ratio = ours.ms / peer;
  const figure = `${ratio.toFixed(2)}× (${(ours.ms / 1000).toFixed(1)} s)`;
  report(
    `A trash of ${formatBytes(files.length * textBytes)} of text, against zgrep -ci`,
    figure,
    '0.8× or less',
    ratio <= 0.8,
  );
  report('Memory', formatBytes(ours.memoryBytes), 'under 150 MB', ours.memoryBytes < 150e6);
}
