import { join } from 'node:path';
import fc from 'fast-check';
import { withScope } from '../../commands/hints.js';
import { parse } from '../../commands/input/parse.js';
import { splitWords } from '../../commands/input/words.js';
import { COMMANDS } from '../../commands/registry.js';
import { command, line } from '../../commands/reply.js';
import { keeper } from '../support/cli.js';
import { scratch } from '../support/root.js';
import { buildStore, oldAndNew, sessionIds } from '../support/store.js';

const read = (argv) => parse(argv, COMMANDS, 'terminal');
const optionsOf = (name) => read(name.split(' ')).command.options;
const FAMILY = ['sessions prune', 'sessions archive', 'sessions list', 'sessions slim', 'sessions stats'].filter(
  (name) => COMMANDS.some((each) => each.name === name),
);

test('a suggested command or button keeps every filter, the profile, the host and the root of its request', () => {
  const value = fc.constantFrom(
    'cron',
    '30d',
    'tax return',
    "bob's notes",
    'l’été',
    '-x',
    'a --host b',
    '$HOME',
    'a=b',
  );
  const request = fc.constantFrom(...FAMILY).chain((name) => {
    const filters = optionsOf(name).filter(({ filter, value }) => filter && value);
    return fc.tuple(fc.constant(name), fc.subarray(filters.map((option) => option.name)), fc.infiniteStream(value));
  });
  const maybe = (text) => fc.constantFrom(text, undefined);
  let carried = 0;
  const holds = ([name, filters, values], suggested, own, profile, host, home) => {
    const given = Object.fromEntries(filters.map((filter) => [filter, values.next().value]));
    const asked = read([
      ...name.split(' '),
      ...Object.entries({ ...given, ...(home && { home }) }).map(([key, text]) => `--${key}=${text}`),
    ]);
    const takes = optionsOf(suggested).map((option) => option.name);
    const sets = own && takes.includes('older-than') ? { 'older-than': '7d' } : {};
    const words = [...suggested.split(' '), ...Object.entries(sets).flatMap(([key, text]) => [`--${key}`, text])];
    const reply = withScope(
      { blocks: [line`${command(words.join(' '))}`], offers: [{ label: 'Go', argv: words }] },
      { asked, profile, host },
    );

    const kept = Object.fromEntries(Object.entries(given).filter(([key]) => takes.includes(key)));
    carried += Object.keys(kept).length;
    for (const argv of [reply.offers[0].argv, splitWords(reply.blocks[0][0].command)])
      expect(read(argv).input.values).toEqual({ ...kept, ...sets, profile, host, home });
  };
  fc.assert(
    fc.property(
      request,
      fc.constantFrom(...FAMILY),
      fc.boolean(),
      maybe('work'),
      maybe('alpha'),
      maybe('/srv/my hermes'),
      holds,
    ),
    { seed: 11, numRuns: 500 },
  );
  expect(carried).toBeGreaterThan(500);
});

test('an option is added once, before any --, and only to a command that takes it', () => {
  const blocks = ['worktree prune -- -odd', 'jobs --host all', 'help'].map((words) => line`${command(words)}`);
  const scope = { host: 'alpha', profile: 'work', asked: read(['sessions', 'prune', '--older-than', '3d']) };
  expect(withScope(withScope({ blocks }, scope), scope).blocks.flat()).toEqual(
    ['worktree prune --host alpha -- -odd', 'jobs --host all', 'help'].map(command),
  );
});

test("following a reply's advice prunes only the profile and the root that it was about", async () => {
  const [root, usual] = [scratch(), scratch()];
  const stores = [root, join(root, 'profiles/work'), usual].map((home) =>
    buildStore(home, { sessions: oldAndNew(20, 1) }),
  );
  const { stdout } = await keeper(usual, ['sessions', 'stats', '--profile', 'work', '--home', root]);
  const [, words] = /hermes-keeper (sessions prune.*? --home [\w/-]+)/.exec(stdout);
  await keeper(usual, [...words.split(' '), '--yes']);
  const [inDefault, inWork, inUsual] = stores.map((store) => sessionIds(store).length);
  expect({ inDefault, inWork, inUsual }).toEqual({ inDefault: 21, inWork: 1, inUsual: 21 });
});
