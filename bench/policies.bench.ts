/**
 * Prunes the newest Hermes's cron runs beside a writer. Each has a policy, a route and a result in the ledger, and
 * every tenth has a subagent that has none of them. BENCH_SCALE shrinks the count (1).
 */
import { formatBytes } from '../dist/core/units.js';
import { output } from '../test/support/bulk.js';
import { cleanUp } from '../test/support/cleanup.js';
import { NEWEST, policy, resultWith, turn } from '../test/support/newest.js';
import { scratch } from '../test/support/root.js';
import { buildStore, query, withStore } from '../test/support/store.js';
import { startWriter } from '../test/support/store-owner.js';
import { percentile, report } from './measure.js';
import { keeper } from './whole-command.js';

const RUNS = Math.ceil(20_000 * Number(process.env.BENCH_SCALE ?? 1));

function storeWith(root: string, policyBytes: number): string {
  const ids = Array.from({ length: RUNS }, (_, n) => `cron_${output(n, 7)}_${n}`);
  const messages = [{ content: 'Run the nightly report' }, { role: 'assistant', content: 'Nothing has changed' }];
  const sessions = ids.flatMap((id, n) => [
    { id, source: 'cron', chat_id: id, messages },
    ...(n % 10 === 0 ? [{ id: `sub_${n}`, source: 'subagent', parent_session_id: id, messages }] : []),
  ]);
  const path = buildStore(root, { sessions, sql: NEWEST });
  const [config, origin] = [output('config', policyBytes), output('origin', 600)];
  withStore(path, (db) => {
    const route = db.prepare('INSERT INTO gateway_routing VALUES (?, ?)');
    db.exec('PRAGMA journal_mode = DELETE; BEGIN');
    for (const id of ids) {
      db.exec(policy([id], config) + turn(id, id, resultWith(output(id, 1000))));
      route.run(`agent:main:local:dm:${id}`, JSON.stringify({ session_id: id, origin }));
    }
    db.exec('COMMIT; PRAGMA journal_mode = WAL');
  });
  return path;
}

async function measure(policyBytes: number) {
  const root = scratch();
  const path = storeWith(root, policyBytes);
  const writer = await startWriter(path, { everyMs: 50 });
  const list = await keeper(root, 'sessions list');
  const prune = await keeper(root, 'sessions prune --trash --yes --json');
  const { waitsMs } = await writer.finish();
  const [left] = query(path, "SELECT count(*) FROM messages WHERE session_id <> 'live'");
  if (left > 0) throw new Error(`${left} messages are left: ${prune.said}`);
  await cleanUp();
  return { ...prune, listMs: list.ms, waitsMs, copyBytes: JSON.parse(prune.said).trash.bytes };
}

export default async function () {
  const [baseline, full] = [await measure(100), await measure(30_000)];
  const seconds = (ms: number): string => `${(ms / 1000).toFixed(1)} s`;
  for (const [size, run] of [
    ['100 B', baseline],
    ['30 KB', full],
  ] as const) {
    const what = `${RUNS.toLocaleString('en-US')} runs with policies of ${size}`;
    report(`Prune ${what}`, `${seconds(run.ms)} (CPU ${seconds(run.cpuMs)})`, 'under 60 s', run.ms < 60_000);
    report('  Peak memory', `${Math.round(run.memoryBytes / 1e6)} MB`, 'under 150 MB', run.memoryBytes < 150e6);
    report(
      "  The writer's worst wait, p99",
      [1, 0.99].map((share) => `${Math.round(percentile(run.waitsMs, share))} ms`).join(', '),
    );
    report('  The copy in the trash', formatBytes(run.copyBytes));
    report('  Listing them', seconds(run.listMs));
  }
  report('The prune with 30 KB policies, against that with 100 B', `${(full.ms / baseline.ms).toFixed(2)}×`);
}
