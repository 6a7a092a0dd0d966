import { existsSync, readFileSync, renameSync } from 'node:fs';
import { join } from 'node:path';
import { keeper } from '../../support/cli.js';
import { scratch, writeFiles } from '../../support/root.js';
import { buildStore, sessionIds } from '../../support/store.js';
import { plant } from '../../support/waste.js';

function setUp(rules = '') {
  const root = writeFiles(scratch(), { 'keeper/rules.yaml': rules });
  const sessions = [3, 10].map((age) => ({ id: `cron-${age}`, source: 'cron', age, messages: 30 }));
  const [main, work] = [root, join(root, 'profiles/work')].map((home) => buildStore(home, { sessions }));
  return { root, main, work, run: (words) => keeper(root, words.split(' ')) };
}

test("a profile's rule wins there over the general one, and reaches no other profile", async () => {
  const { root, main, work, run } = setUp('sessions: {cron: 30d}\n');
  expect((await run('rules set sessions cron=7d --profile Work --yes')).stdout).toMatch(
    /Rule set in profile work.*Undo: .*--profile work/s,
  );
  expect([sessionIds(main), sessionIds(work)]).toEqual([['cron-10', 'cron-3'], ['cron-3']]);
  await run('rules set sessions cron=2d --yes');
  await run('rules run --yes');
  expect([sessionIds(main), sessionIds(work)]).toEqual([[], ['cron-3']]);
  expect(readFileSync(join(root, 'keeper/rules.yaml'), 'utf8')).toContain('version: 2');

  const removal = await run('rules remove sessions cron --profile work');
  expect([removal.code, removal.stdout]).toEqual([2, expect.stringContaining('The general rule then holds there')]);
});

test('"off" in a profile keeps a general rule on files out of it', async () => {
  const { root, run } = setUp();
  const dumps = ['sessions/request_dump_a_1.json', 'profiles/work/sessions/request_dump_a_1.json'];
  plant(root, dumps);
  await run('rules set dumps off --profile work --yes');
  await run('rules set dumps 1d --yes');
  expect(dumps.map((path) => existsSync(join(root, path)))).toEqual([false, true]);
});

test('a renamed profile does not fall under the general rule that it had opted out of', async () => {
  const { root, main, run } = setUp('version: 2\nsessions: {cron: 7d}\nprofiles: {work: {sessions: {cron: 1y}}}\n');
  renameSync(join(root, 'profiles/work'), join(root, 'profiles/office'));
  expect((await run('rules run --yes')).stdout).not.toContain('office');
  expect([sessionIds(main), sessionIds(join(root, 'profiles/office/state.db')).length]).toEqual([['cron-3'], 2]);
  expect((await run('status')).stdout).toContain('gone or was renamed');
});

test('"Always do this" after a prune proposes a rule for its profile, and never auto-prune', async () => {
  const { run } = setUp();
  const { stdout } = await run('sessions prune --older-than 7d --profile work --yes');
  expect(stdout).toContain('To do this always: hermes-keeper rules set sessions cron=7d --profile work');
});

test.each([
  ['rules set free 10% --profile work --yes', 'for all profiles together'],
  ['rules set logs 1MB --profile wrok --yes', 'Did you mean "work"?'],
  ['rules set auto-prune on --yes', 'There is no rule'],
])('%s is refused', async (words, cause) => {
  const { code, stdout, stderr } = await setUp().run(words);
  expect([code, stdout + stderr]).toEqual([2, expect.stringContaining(cause)]);
});
