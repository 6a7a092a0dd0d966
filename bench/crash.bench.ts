/**
 * Kills and simulated power cuts in prune, slim, erasing and both kinds of restore beside a live writer, and in the
 * rebuild that a prune does alone. It needs root, and throws at the first thing lost. BENCH_STRIKES sets how many (100), BENCH_SEED the
 * seed (1), and BENCH_FS=xfs the filesystem.
 */
import { cpSync, mkdtempSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { crashScene } from '../test/support/crash.js';
import { textSource } from '../test/support/store-text.js';
import { report } from './measure.js';

const STRIKES = Number(process.env.BENCH_STRIKES ?? 100);
const SEED = Number(process.env.BENCH_SEED ?? 1);
const STRIKES_PER_ROUND = 12;
/** About how many steps each job takes from its start to its end. */
const STEPS = {
  delete: 45,
  trash: 45,
  slim: 25,
  restore: 30,
  rebuild: 14,
  'rebuild with a copy': 20,
  erase: 70,
  import: 35,
};

const COMMANDS = { rebuild: 'delete', erase: 'delete', 'rebuild with a copy': 'trash' };
const WITH_COPY = ['slim', 'trash', 'trash', 'restore'];
const ROUNDS = [['rebuild'], ['rebuild with a copy'], ['delete'], ['erase'], ['import'], WITH_COPY, WITH_COPY];

export default async function () {
  if (process.getuid() !== 0) return console.log('Skipped: it needs the right to mount (root).');
  const { random } = textSource(SEED);
  const pick = (items) => items[Math.floor(random() * items.length)];
  const type = process.env.BENCH_FS;
  const [live, alone] = [await crashScene({ type }), await crashScene({ type, alone: true })];
  const counts = {};
  let landed = 0;

  for (let round = 1; landed < STRIKES; round++) {
    const kind = random();
    const jobs = ROUNDS[Math.floor(kind * ROUNDS.length)];
    const scene = jobs[0].startsWith('rebuild') ? alone : live;
    await scene.reset();
    const played = [];
    try {
      if (jobs.includes('erase')) await scene.withEarlierCopies();
      if (jobs.includes('import')) await scene.withSnapshot();
      for (let misses = 0; misses < 2 && played.length < STRIKES_PER_ROUND && landed < STRIKES; ) {
        const [job, how] = [pick(jobs), pick(['kill', 'power cut'])];
        // Half of the strikes land exactly at a step, and half in whatever follows it, such as a call into SQLite.
        const at = { step: 'any', nth: 1 + Math.floor(random() ** 2 * STEPS[job]) };
        if (random() < 0.5) at.lateMs = Math.floor(random() * 40);
        played.push(`${job}, ${how}, ${JSON.stringify(at)}`);
        if (!(await scene.strike(COMMANDS[job] ?? job, how, at))) {
          misses++;
          continue;
        }
        counts[`${job}, ${how}`] = (counts[`${job}, ${how}`] ?? 0) + 1;
        if (++landed % 100 === 0) console.log(`  ${landed} strikes`);
        if (random() > 0.25) continue;
        await scene.run('upkeep');
        scene.checkWhole();
      }
      await scene.finish();
      await scene.leave();
    } catch (error) {
      console.log(`Seed ${SEED}, round ${round}:\n  ${played.join('\n  ')}`);
      const kept = mkdtempSync(join(tmpdir(), 'keeper-struck-'));
      cpSync(scene.root, kept, { recursive: true });
      console.log(`The data root is kept in ${kept}`);
      throw error;
    }
  }
  for (const [what, count] of Object.entries(counts).sort()) report(what, count);
  report(`Strikes that landed with nothing lost (seed ${SEED})`, landed);
}
