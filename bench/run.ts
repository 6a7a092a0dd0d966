/** Runs every `*.bench.ts` here, or those whose names hold an argument: `npm run bench -- worktree`. */
import { readdirSync } from 'node:fs';
import { cpus } from 'node:os';
import { cleanUp } from '../test/support/cleanup.js';

const wanted = process.argv.slice(2);
const files = readdirSync(import.meta.dirname).filter(
  (file) => file.endsWith('.bench.ts') && (wanted.length === 0 || wanted.some((name) => file.includes(name))),
);

console.log(`Node ${process.version}, ${cpus().length} × ${cpus()[0].model}`);
for (const file of files) {
  console.log(`\n## ${file.replace('.bench.ts', '')}`);
  try {
    await (await import(`./${file}`)).default();
  } finally {
    await cleanUp();
  }
}
