import { execFileSync } from 'node:child_process';
import { randomBytes } from 'node:crypto';
import { existsSync, readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { plainText, terminalSpelling } from '../../../adapters/text.js';
import { reclaim } from '../../../commands/reclaim.js';
import { worktreeList } from '../../../commands/worktree/list.js';
import { worktreePrune } from '../../../commands/worktree/prune.js';
import { keeper } from '../../support/cli.js';
import { commit, git, project } from '../../support/git.js';
import { addInstall } from '../../support/installs.js';
import { describeWith } from '../../support/needs.js';
import { contextAt, scratch, writeFiles } from '../../support/root.js';

const text = (reply) => plainText(reply, terminalSpelling);
const verdicts = ({ candidates }) => Object.fromEntries(candidates.map(({ name, verdict }) => [name, verdict]));

function threeTrees() {
  const made = project();
  made.tree('clean');
  commit(made.tree('squashed'), { work: '1', '.env': 'KEY=1' });
  made.squash('squashed');
  writeFiles(made.tree('dirty'), { 'poem.txt': 'edited' });
  const moment = made.context.now();
  return { ...made, context: { ...made.context, now: () => moment } };
}

test('list shows age, size, verdict and reason, and is the plan that prune applies', async () => {
  const { context } = threeTrees();
  const reply = await worktreeList.run(context);
  expect(text(reply)).toMatch(/Remove: merged into origin\/main\nclean +3 days +\d+ KiB/);
  expect(text(reply)).toMatch(/Remove: squashed .* archived first\nsquashed /);
  expect(text(reply)).toMatch(/Keep: uncommitted changes\ndirty /);
  expect((await worktreePrune.plan(context)).reply.data.estimatedBytes).toBe(reply.data.estimatedBytes);
  expect(verdicts((await worktreePrune.plan(context)).plan)).toEqual(verdicts(reply.data));
});

test('names and --keep narrow the plan, in any letter case, and the offer repeats them', async () => {
  const { context } = threeTrees();
  const input = {
    args: ['Clean', '.worktrees/squashed/'],
    lists: { keep: ['SQUASHED'] },
    values: { 'older-than': '2d' },
  };
  const reply = await worktreeList.run({ ...context, ...input });
  expect(verdicts(reply.data)).toEqual({ clean: 'remove', squashed: 'keep' });
  expect(reply.offers[0].argv.join(' ')).toBe(
    'worktree prune Clean .worktrees/squashed/ --keep SQUASHED --older-than 2d',
  );
});

test.each([
  [{ args: ['../repo'] }, 'No worktree is called "../repo"'],
  [{ lists: { keep: ['claen'] } }, 'No worktree is called "claen"'],
  [{ values: { 'older-than': '-1' } }, '--older-than takes an age'],
])('refuses %j', async (input, message) => {
  await expect(worktreePrune.plan({ ...threeTrees().context, ...input })).rejects.toThrow(message);
});

test('a name that two repositories share needs --repo', async () => {
  const [one, two] = [project(), project()];
  for (const made of [one, two]) made.tree('task');
  const context = { ...one.context, cwd: two.repo, args: ['task'] };
  await expect(worktreePrune.plan(context)).rejects.toThrow('Choose one with --repo');
  const { plan } = await worktreePrune.plan({ ...context, values: { repo: two.repo } });
  expect(plan.candidates).toMatchObject([{ repo: two.repo }]);
});

test('the receipt reports trees and install state, and how to bring each tree back', async () => {
  const { context, root, repo } = threeTrees();
  addInstall(root, `${repo}/.worktrees/clean`);
  const reply = await worktreePrune.apply((await worktreePrune.plan(context)).plan, context);
  expect(text(reply)).toMatch(/^Freed .* full\).\nRemoved 2 worktrees, 2 merged branches and 1 install state/);
  const record = readFileSync(/are kept in (\S+)/.exec(text({ blocks: reply.footer }))[1], 'utf8');
  for (const { restore } of reply.data.done) expect(record).toContain(restore);
  expect(existsSync(`${repo}/.worktrees/dirty`)).toBe(true);
  expect(await worktreePrune.plan(context)).not.toHaveProperty('plan');
});

test('the record, and the receipt with --all, name a commit that only the reflog held', async () => {
  const { context, tree, repo } = project();
  const task = tree('task');
  const dropped = commit(task, { work: '1' });
  git(task, 'reset', '--hard', 'main');
  const reply = await worktreePrune.apply((await worktreePrune.plan(context)).plan, { ...context, flags: ['all'] });
  const [{ restore, recordedIn }] = reply.data.done;
  for (const place of [text(reply), readFileSync(recordedIn, 'utf8')]) {
    expect(place).toContain(restore);
    expect(git(repo, 'rev-parse', /left behind: (\S+)/.exec(place)[1])).toBe(dropped);
  }
});

test('reclaim says that work is saved, and where, in the part of its receipt that chat never cuts', async () => {
  const context = { ...threeTrees().context, lists: { include: ['worktrees'] } };
  const { plan, reply } = await reclaim.plan(context);
  expect(text(reply)).toMatch(/saved first.*worktree list/);
  const { footer } = await reclaim.apply(plan, context);
  expect(text({ blocks: footer })).toMatch(/archive\/worktree-prune\n.*refs\/keeper/);
});

test('with many trees, the plan and the receipt fit a phone, and --all has the rest', async () => {
  const { context, tree } = threeTrees();
  for (const name of ['a', 'b', 'c', 'd']) tree(name);
  commit(tree('unique'), { new: '1' });
  git(tree('locked'), 'worktree', 'lock', '--reason=hermes pid=4194305', '.');
  const words = (reply) => text(reply).split(/\s+/).length;
  const { plan, reply } = await worktreePrune.plan(context);
  expect(text(reply)).toMatch(/^Removing 6 worktrees would free about/);
  expect(words(reply)).toBeLessThanOrEqual(80);
  expect(reply.offers).toMatchObject([{ argv: ['worktree', 'list', '--all'] }]);
  const all = text(await worktreeList.run({ ...context, flags: ['all'] }));
  for (const { name } of plan.candidates) expect(all).toMatch(new RegExp(`^${name} +3 days`, 'm'));
  expect(words(await worktreePrune.apply(plan, context))).toBeLessThanOrEqual(80);
});

test('the receipt gives the blocks of the trees, whatever else writes meanwhile', async () => {
  const { context, tree, folder } = project();
  writeFiles(tree('task'), { 'node_modules/big': randomBytes(4 << 20), 'notes.log': randomBytes(1 << 20) });
  const { plan } = await worktreePrune.plan(context);
  const progress = () => writeFileSync(`${folder}/other`, randomBytes(8 << 20), { flush: true });
  const reply = await worktreePrune.apply(plan, { ...context, progress });
  expect(reply.data.releasedBytes / 2 ** 20).toBeCloseTo(4, 0);
  expect(text(reply)).toMatch(/^Freed 4(\.\d+)? MiB/);
});

test('a reply that others can read holds no path outside Hermes', async () => {
  const [one, two] = [project(), project()];
  git(two.tree('locked'), 'worktree', 'lock', '--reason=hermes pid=4194305', '.');
  one.tree('task');
  writeFiles(git(two.tree('broken'), 'rev-parse', '--absolute-git-dir'), { index: 'broken' });
  const settings = { ...one.context.settings, repos: [two.repo, `${two.folder}/gone`] };
  const context = { ...one.context, settings, surface: 'slack', private: false, flags: ['all'] };
  const { plan, reply } = await worktreePrune.plan(context);
  const refusal = await worktreeList.run({ ...context, values: { repo: 'typo' } }).catch((error) => error.message);
  for (const said of [text(reply), text(await worktreePrune.apply(plan, context)), refusal]) {
    expect(said).not.toContain(one.repo);
    expect(said).not.toContain(two.folder);
  }
});

test('with no repository, says how to add one', async () => {
  expect(text(await worktreeList.run(contextAt(scratch())))).toContain('KEEPER_REPOS');
});

test('from a terminal, it prunes the repository around the working directory, and only once confirmed', async () => {
  const { repo } = threeTrees();
  const root = scratch();
  const run = (...flags) => keeper(root, ['worktree', 'prune', '--older-than', '0', '--json', ...flags], { cwd: repo });
  const left = () => readdirSync(`${repo}/.worktrees`).sort();
  const unconfirmed = await run();
  expect(unconfirmed.code).toBe(2);
  expect(left()).toEqual(['clean', 'dirty', 'squashed']);
  expect(unconfirmed.json().estimatedBytes).toBeGreaterThan(0);
  const confirmed = await run('--yes');
  expect(confirmed.code).toBe(0);
  expect(left()).toEqual(['dirty']);
  expect(confirmed.json().done).toHaveLength(2);
});

describeWith(['mount'], 'as an ordinary user', () => {
  test('list keeps a tree with a file that could not be archived, such as one that a container left', async () => {
    const { folder, root, tree } = project();
    const task = tree('task');
    execFileSync('chown', ['-R', '65534:65534', folder]);
    writeFileSync(`${task}/.env`, 'KEY=1', { mode: 0o600 });
    const listed = await keeper(root, ['worktree', 'list', '--older-than', '0', '--json'], { cwd: root });
    expect(listed.json().candidates).toMatchObject([{ verdict: 'keep', reason: 'no permission to archive .env' }]);
  });
});
