/**
 * Records what a release promised, into `released/`. As root, with that release checked out and built in FOLDER:
 *
 *   npx tsx test/promises/record.ts FOLDER [commands|journal|stored]
 *
 * Then `npm run format`. `TEST_PROMISES_OF=FOLDER` runs the tests here against that release, which must pass them.
 * The recording is of commit 0319b7b. Never record this build over it: a test that then passes proves nothing.
 */
import { mkdirSync, writeFileSync } from 'node:fs';
import { resolve } from 'node:path';
import { cleanUp } from '../support/cleanup.js';
import { recordJournals } from './journal.js';
import { binIn } from './program.js';
import { observe, observeRoutes, SITUATIONS } from './situations.js';
import { recordStored } from './stored.js';

const [folder, only] = process.argv.slice(2);
const built = (path) => resolve(folder, 'dist', path);
const bin = binIn(folder);
const released = new URL('./released/', import.meta.url);
const save = (name, text) => writeFileSync(new URL(name, released), text);
mkdirSync(released, { recursive: true });

if (!only || only === 'commands') {
  const { COMMANDS } = await import(built('commands/registry.js'));
  const { PROGRAMS } = await import(built('commands/programs.js'));
  const { settingNames } = await import(built('gateway/settings.js'));
  const options = [...COMMANDS, ...PROGRAMS].map(({ name, options = [] }) => [name, options.map((o) => `--${o.name}`)]);
  const situations = {};
  for (const name of Object.keys(SITUATIONS)) situations[name] = await observe(bin, name).finally(cleanUp);
  for (const answer of Object.values(situations).flat()) answer.keys = answer.keys.join(', ');
  const http = await observeRoutes(bin).finally(cleanUp);
  const commands = { options: Object.fromEntries(options), settings: settingNames(), http, situations };
  save('commands.json', JSON.stringify(commands));
}
if (!only || only === 'journal') {
  for (const [name, dump] of Object.entries(await recordJournals(bin).finally(cleanUp))) save(`${name}.sql`, dump);
}
if (!only || only === 'stored') {
  for (const [name, bytes] of Object.entries(await recordStored(bin).finally(cleanUp))) save(name, bytes);
}
