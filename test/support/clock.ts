import { renameSync, writeFileSync } from 'node:fs';
import { scratch, writeFiles } from './root.js';

const SHIFTED_DATE = `
  import { readFileSync } from 'node:fs';
  const now = Date.now;
  Date.now = () => now() + Number(readFileSync(new URL('shift', import.meta.url), 'utf8'));`;

/** A wrong clock for every Node process that is given `env`. `set` moves it while they run. */
export function wrongClock(aheadMs = 0) {
  const folder = writeFiles(scratch(), { 'clock.mjs': SHIFTED_DATE, shift: `${aheadMs}` });
  return {
    env: { NODE_OPTIONS: `--import ${folder}/clock.mjs` },
    set(ms) {
      writeFileSync(`${folder}/next`, `${ms}`);
      renameSync(`${folder}/next`, `${folder}/shift`);
    },
  };
}
