/** Plans a prune of half of many small sessions, with a transcript file for every third one. */
import { mkdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { formatBytes } from '../dist/core/units.js';
import { scratch } from '../test/support/root.js';
import { buildStore } from '../test/support/store.js';
import { report } from './measure.js';
import { measureJob } from './store-job.js';

const messages = ['Run the nightly report', 'ok', 'Nothing has changed', 'Thanks'].map((content) => ({ content }));

async function planOf(count) {
  const root = scratch();
  const idOf = (n) => `20260101_${String(n).padStart(6, '0')}_${(Math.imul(n, 2654435761) >>> 0).toString(16)}`;
  const sessions = Array.from({ length: count }, (_, n) => ({
    id: idOf(n),
    age: n < count / 2 ? 200 : 1,
    source: 'cron',
    messages,
    ...(n % 10 === 0 && { end_reason: 'compression' }),
    ...(n % 10 === 1 && { parent_session_id: idOf(n - 1) }),
  }));
  buildStore(root, { sessions });
  mkdirSync(join(root, 'sessions'));
  for (let n = 0; n < count; n += 3) {
    writeFileSync(
      join(root, 'sessions', n % 2 ? `${idOf(n)}.jsonl` : `request_dump_${idOf(n)}_20260101_120000_1.json`),
      '{}',
    );
  }
  const plan = await measureJob('plan', root);
  if (plan.sessions !== count / 2) throw new Error(`Planned ${plan.sessions} of ${count}`);
  return { plan, prune: await measureJob('confirmed', root) };
}

export default async function () {
  const [small, large] = [await planOf(15_000), await planOf(150_000)];
  const { ms, cpuMs, memoryBytes } = large.plan;
  const figure = `${Math.round(ms)} ms (CPU ${Math.round(cpuMs)} ms), ${formatBytes(memoryBytes)}`;
  report('Plan, 150,000 sessions and 50,000 transcript files', figure, 'under 3 s', ms < 3000);
  report('Plan, peak memory', `${Math.round(memoryBytes / 1e6)} MB`, '150 MB', memoryBytes < 150e6);
  const { prune } = large;
  report('Plan and prune', `${Math.round(prune.ms)} ms, ${prune.files} files removed`);
  report(
    'Plan and prune, peak memory',
    `${Math.round(prune.memoryBytes / 1e6)} MB`,
    '150 MB',
    prune.memoryBytes < 150e6,
  );
  for (const job of ['plan', 'prune']) {
    const growth = large[job].ms / small[job].ms;
    report(`Time to ${job}, against a tenth of the size`, `${growth.toFixed(1)}×`, '10× or less', growth <= 10);
  }
}
