/**
 * Records what a release promised, into `released/`. As root, with that release checked out and built in FOLDER:
 *
 *   npx tsx test/promises/record.ts FOLDER [commands|journal]
 *
 * Then `npm run format`. `TEST_PROMISES_OF=FOLDER` runs the tests here against that release, which must pass them.
 * The recording is of commit 8dde28b. Never record this build over it: a test that then passes proves nothing.
 */
import { mkdirSync, writeFileSync } from 'node:fs';
import { resolve } from 'node:path';
import { cleanUp } from '../support/cleanup.js';
import { recordJournals } from './journal.js';
import { binIn } from './program.js';
import { observe, observeRoutes, SITUATIONS } from './situations.js';

const [folder, only] = process.argv.slice(2);
const built = (path) => resolve(folder, 'dist', path);
const bin = binIn(folder);
const released = new URL('./released/', import.meta.url);
const save = (name, text) => writeFileSync(new URL(name, released), text);
mkdirSync(released, { recursive: true });

/** A list or an object needs no line of its own when something inside it has one. */
const leaves = (keys) =>
  keys.filter((key) => !keys.some((other) => ['.', '['].some((next) => other.startsWith(key.split(':')[0] + next))));

if (only !== 'journal') {
  const { COMMANDS } = await import(built('commands/registry.js'));
  const { PROGRAMS } = await import(built('commands/programs.js'));
  const { SETTING_NAMES } = await import(built('gateway/settings/catalogue.js'));
  const options = [...COMMANDS, ...PROGRAMS].map(({ name, options = [] }) => [name, options.map((o) => `--${o.name}`)]);
  const situations = {};
  for (const name of Object.keys(SITUATIONS)) situations[name] = await observe(bin, name).finally(cleanUp);
  for (const answer of Object.values(situations).flat()) answer.keys = leaves(answer.keys);
  const http = await observeRoutes(bin).finally(cleanUp);
  const commands = { options: Object.fromEntries(options), settings: SETTING_NAMES, http, situations };
  save('commands.json', JSON.stringify(commands));
}
if (only !== 'commands') {
  for (const [name, dump] of Object.entries(await recordJournals(bin).finally(cleanUp))) save(`${name}.sql`, dump);
}
