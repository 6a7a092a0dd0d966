/** Runs one job on a store in a process of its own, so that its time and memory are its own. */
import { execFileSync } from 'node:child_process';
import { once } from 'node:events';
import { start } from '../test/support/processes.js';
import { contextAt } from '../test/support/root.js';

const MEASURE = (work) => `
  const context = { ...JSON.parse(process.argv[1]), now: Date.now, signal: new AbortController().signal };
  const steps = {};
  let [step, since] = ['Planning', performance.now()];
  context.progress = (progress) => {
    steps[step] = (steps[step] ?? 0) + performance.now() - since;
    [step, since] = [progress.step, performance.now()];
  };
  const [started, cpu] = [performance.now(), process.cpuUsage()];
  const result = await (async () => { ${work} })();
  context.progress({});
  const { user, system } = process.cpuUsage(cpu);
  const memoryBytes = process.resourceUsage().maxRSS * 1024;
  console.log(JSON.stringify({ ...result, ms: performance.now() - started, cpuMs: (user + system) / 1000, memoryBytes, steps }));`;

const load = (path) => `await import(${JSON.stringify(import.meta.resolve(path))})`;
const PLAN = `
  const { sessionsPrune } = ${load('../dist/commands/sessions/prune.js')};
  const { plan, reply } = await sessionsPrune.plan(context);`;

const PRUNE = `${PLAN}
  const { data } = await sessionsPrune.apply(JSON.parse(JSON.stringify(plan)), context);
  if (data.stopped) throw new Error(data.stopped);
  return { ...data, estimatedBytes: reply.data.estimatedBytes };`;

const JOBS = {
  plan: `${PLAN} return reply.data;`,
  confirmed: PRUNE,
  // As with `--yes`, which like the baseline shows nobody a plan.
  prune: `context.appliesAtOnce = true; ${PRUNE}`,
  // What Hermes does, on the same SQLite: one transaction, each index optimized, then VACUUM.
  baseline: `
    const Database = (${load('../dist/core/sqlite/driver.js')}).loadDriver();
    const db = new Database(context.settings.root + '/state.db');
    db.exec(\`PRAGMA temp_store_directory = '\${context.settings.root}';
      BEGIN IMMEDIATE;
      DELETE FROM messages WHERE session_id IN (SELECT id FROM sessions WHERE id GLOB 'old-*');
      DELETE FROM sessions WHERE id GLOB 'old-*';
      COMMIT;
      INSERT INTO messages_fts (messages_fts) VALUES ('optimize');
      INSERT INTO messages_fts_trigram (messages_fts_trigram) VALUES ('optimize');
      PRAGMA wal_checkpoint(PASSIVE); VACUUM; PRAGMA wal_checkpoint(TRUNCATE)\`);
    db.close();`,
};

export async function measureJob(job, root) {
  execFileSync('sync', ['-f', root]);
  const started = performance.now();
  const run = start(process.execPath, [
    // As the service starts a job.
    '--max-semi-space-size=2',
    '--heap-growing-percent=25',
    '--input-type=module',
    '-e',
    MEASURE(JOBS[job]),
    JSON.stringify(contextAt(root)),
  ]);
  const [code] = await once(run.child, 'close');
  if (code !== 0) throw new Error(run.output);
  return { ...JSON.parse(run.output), wholeMs: performance.now() - started };
}
