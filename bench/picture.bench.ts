/**
 * One huge picture through a slim, a prune and their restores, beside a writer on the owner's SQLite. The old index
 * layout is a real Hermes's, with its gateway running. No release makes the compact one, so that store is generated.
 * BENCH_PICTURE_MB sets the size of the picture's file (20). As base64 it takes a third more.
 */
import { randomBytes } from 'node:crypto';
import { once } from 'node:events';
import { existsSync } from 'node:fs';
import { formatBytes, KiB, MiB, SECOND } from '../dist/core/units.js';
import { exchange } from '../test/hermes/chats.js';
import { hermesAt, RELEASES } from '../test/hermes/hermes.js';
import { BIN, envFor, keeper } from '../test/support/cli.js';
import { start } from '../test/support/processes.js';
import { scratch } from '../test/support/root.js';
import { buildStore, daysAgo, integrityProblems, query } from '../test/support/store.js';
import { startOwner, startWriter } from '../test/support/store-owner.js';
import { report, timeMs } from './measure.js';

const BYTES = Number(process.env.BENCH_PICTURE_MB ?? 20) * MiB;

/** Runs a program, and prints the peak memory of the largest process in it. */
const MEASURED = `
import resource, subprocess, sys
code = subprocess.call(sys.argv[1:])
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
sys.exit(code)`;

const STEPS: [string, string, boolean][] = [
  ['Slim', 'sessions slim --older-than 30d', false],
  ['Restore', 'sessions restore photo', true],
  ['Prune', 'sessions prune', false],
  ['Restore', 'sessions restore photo', true],
  ['Prune for good', 'sessions prune --for-good', false],
];

async function measure(root: string): Promise<void> {
  const path = `${root}/state.db`;
  for (const [name, words, isThere] of STEPS) {
    await keeper(root, ['sessions', 'unpin', 'photo']);
    const writer = await startWriter(path, { everyMs: 100 });
    const env = envFor(root);
    const job = start('python3', ['-c', MEASURED, process.execPath, BIN, ...words.split(' '), '--yes'], { env });
    const ms = await timeMs(() => once(job.child, 'close'));
    const { worstWaitMs } = await writer.finish();
    await writer.stop('SIGTERM');
    const [pictures] = query(path, `SELECT count(*) FROM messages WHERE octet_length(content) > ${BYTES}`);
    const problems = integrityProblems(path);
    if (job.child.exitCode !== 0 || pictures !== Number(isThere) || problems.length > 0) {
      throw new Error(`${job.output}${problems}`);
    }
    const memoryBytes = Number(job.output.trim().split('\n').at(-1)) * KiB;
    const figure = `worst wait ${Math.round(worstWaitMs)} ms, ${formatBytes(memoryBytes)}, ${(ms / SECOND).toFixed(1)} s in all`;
    report(name, figure, '2 s and 300 MB', worstWaitMs <= 2 * SECOND && memoryBytes < 300e6);
  }
}

export default async function (): Promise<void> {
  const url = `data:image/png;base64,${randomBytes(BYTES).toString('base64')}`;
  const content = [
    { type: 'text', text: 'What is this?' },
    { type: 'image_url', image_url: { url } },
  ];

  console.log('\n### Compact layout');
  const root = scratch();
  const owner = await startOwner(buildStore(root, { sessions: [{ id: 'photo' }] }));
  const insert = `INSERT INTO messages (session_id, role, content, timestamp) VALUES ('photo', 'user', ?, ${daysAgo(201)})`;
  const storingMs = await timeMs(() =>
    owner.run(`db.execute("${insert}", (${JSON.stringify(`\0json:${JSON.stringify(content)}`)},))`),
  );
  report("The owner's own write of it", `${Math.round(storingMs)} ms`);
  await measure(root);

  const [release] = RELEASES;
  if (!existsSync(release.bin)) return console.log('Skipped the rest: it needs Hermes.');
  console.log(`\n### Old layout, beside Hermes ${release.name}`);
  const hermes = await hermesAt(release, scratch());
  await hermes.seed([{ id: 'photo', messages: [{ role: 'user', content }, ...exchange('okapi')] }]);
  await hermes.gateway();
  await measure(hermes.root);
  await hermes.turn('afterwards');
  report("Complaints in Hermes's logs", hermes.complaints().join('\n') || 'none');
}
