/** The second promise, for the rules file and the trash that a release wrote. */
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { standIn } from '../support/platforms/index.js';
import { writeFiles } from '../support/root.js';
import { settingsFor } from '../support/service.js';
import { run, startService, UNDER_TEST } from './program.js';
import { historyIn, LARGE_LOG, storedRoot } from './stored.js';

const keeper = (command, root) => run(UNDER_TEST, command.split(' '), root);
const json = async (command, root) => JSON.parse((await keeper(`${command} --json`, root)).stdout);

test('the trash lists what it holds, and all of that comes back whole', async () => {
  const { root } = storedRoot();
  const listed = async () => (await json('sessions list --trash', root)).conversations.map(({ id }) => id).sort();
  expect(await listed()).toEqual(['photos', 'tax', 'trip-2']);
  expect((await keeper('sessions restore photos tax trip-2 --yes', root)).code).toBe(0);
  expect(historyIn(root)).toEqual(
    JSON.parse(readFileSync(new URL('./released/history.json', import.meta.url), 'utf8')),
  );
  expect(await listed()).toEqual([]);
});

test('the rules hold, with what they last freed, and a change keeps the rest of the file', async () => {
  const { root, entries } = storedRoot();
  const text = () => readFileSync(join(root, 'keeper/rules.yaml'), 'utf8');
  const before = text();
  const { rules, problems } = await json('rules', root);
  expect(problems).toEqual([]);
  expect(rules.map(({ name, value }) => `${name} ${value}`).sort()).toEqual([
    'dumps 3d',
    'free 1mb',
    'logs 2mb',
    'sessions cron 7d',
    'summary weekly',
    'trash 9000d',
  ]);
  expect(rules.find(({ name }) => name === 'logs').lastFreed).toEqual(entries.rule.logs.lastFreed);
  await keeper('rules set dumps 4d --yes', root);
  expect(text().split(/\n+/)).toEqual(before.replace('dumps: 3d', 'dumps: 4d').split(/\n+/));
});

test('an undelivered receipt arrives, and the cuts of a log go on being counted', async () => {
  const { root } = storedRoot();
  const chat = await standIn('telegram');
  writeFiles(root, LARGE_LOG);
  const service = await startService(UNDER_TEST, 'serve', root, { ...settingsFor(chat), KEEPER_DISK_WARNINGS: 'off' });
  await service.checks(5);
  const texts = chat.messages.map(({ text }) => text).sort();
  expect(texts).toEqual([expect.stringMatching(/^Freed/), expect.stringContaining('keeps growing')]);
});
