/**
 * How a prune of half a store grows with its size, beside a live writer. BENCH_STORE_MB lists the sizes (600). With
 * `600,6000` it takes about half an hour, and 15 GB in the temporary folder.
 */
import { statSync } from 'node:fs';
import { formatBytes, MiB } from '../dist/core/units.js';
import { cleanUp } from '../test/support/cleanup.js';
import { scratch } from '../test/support/root.js';
import { buildStore } from '../test/support/store.js';
import { startWriter } from '../test/support/store-owner.js';
import { report } from './measure.js';
import { keeper } from './whole-command.js';

export default async function () {
  let first;
  for (const megabytes of (process.env.BENCH_STORE_MB ?? '600').split(',')) {
    const [root, length] = [scratch(), Math.round((megabytes * MiB) / 3700 / 60)];
    const sessions = Array.from({ length }, (_, n) => ({ id: `s${n}`, age: n < length / 2 ? 200 : 1, messages: 60 }));
    const path = buildStore(root, { sessions });
    const { size } = statSync(path);
    const writer = await startWriter(path, { everyMs: 50 });
    const run = await keeper(root, 'sessions prune --yes');
    const { worstWaitMs } = await writer.finish();
    first ??= { ...run, size };
    const growth = (key) =>
      `${(run[key] / 1000).toFixed(0)} s, ${(run[key] / size / (first[key] / first.size)).toFixed(2)}× for each byte`;
    console.log(`\n### ${formatBytes(size)}`);
    report('Time', `${growth('ms')}; CPU ${growth('cpuMs')}`);
    report("The writer's worst wait", `${Math.round(worstWaitMs)} ms`);
    report('Memory', `${Math.round(run.memoryBytes / 1e6)} MB`, '150 MB', run.memoryBytes < 150e6);
    await cleanUp();
  }
}
