import { existsSync, linkSync, mkdirSync, rmSync, symlinkSync } from 'node:fs';
import { join } from 'node:path';
import fc from 'fast-check';
import { applyOrphans, planOrphans, unseenInstalls } from '../../../../core/cleaners/installs/orphans.js';
import { DAY } from '../../../../core/units.js';
import { addInstall, age, fingerprint, SELECTED } from '../../../support/installs.js';
import { holdLock, start } from '../../../support/processes.js';
import { contextAt, scratch, writeFiles } from '../../../support/root.js';

async function collect(root, settings = {}, unusedSince = undefined) {
  const work = contextAt(root, { settings });
  const plan = await planOrphans(work, unusedSince);
  return { plan, reason: plan.candidates[0]?.reason, ...(await applyOrphans(plan, work)) };
}

test('removes the install of a checkout deleted under the root or from a .worktrees that remains', async () => {
  const [root, repo] = [scratch(), writeFiles(scratch(), { '.worktrees/live/README': '' })];
  const gone = [addInstall(root, `${root}/deep/gone`), addInstall(root, `${repo}/.worktrees/gone`)];
  const live = addInstall(root, `${repo}/.worktrees/live`);
  const { done } = await collect(root);
  expect(done.map((item) => item.name).sort()).toEqual(gone.sort());
  expect([...gone, live].map(existsSync)).toEqual([false, false, true]);
});

test('keeps and lists missing checkouts that prove nothing', async () => {
  const [root, repo] = [scratch(), writeFiles(scratch(), { '.worktrees/live/README': '' })];
  symlinkSync(`${repo}/unmounted`, `${root}/moved`);
  symlinkSync(`${root}/loop`, `${root}/loop`);
  const paths = [
    `${root}-sibling/checkout`,
    `${repo}/other/.worktrees/tree`,
    `${repo}/.worktrees/live/nested`,
    `${root}/moved`,
    `${root}/moved/checkout`,
    `${root}/loop/checkout`,
    `${root}/volume/checkout`,
  ];
  mkdirSync(`${root}/volume`);
  for (const path of paths) addInstall(root, path);
  const { plan, done } = await collect(root);
  expect(done).toEqual([]);
  expect(
    unseenInstalls(plan)
      .map((install) => install.checkout.path)
      .sort(),
  ).toEqual(paths.sort());
});

test('tests a path recorded under an alias at the local root', async () => {
  const root = writeFiles(scratch(), { 'repo/.worktrees/live/README': '' });
  const alias = writeFiles(scratch(), { 'repo/.worktrees/.keep': '' });
  const [live, gone] = ['live', 'gone'].map((tree) => addInstall(root, `${alias}/repo/.worktrees/${tree}`));
  await collect(root, { aliases: [`${alias}/`] });
  expect([live, gone].map(existsSync)).toEqual([true, false]);
});

test.each([
  ['no record', () => undefined, /no record/],
  ['a blank record', () => ' \n', /no record/],
  ["another checkout's record", (path) => `${path}-other`, /does not match/],
])('keeps an install with %s', async (_, record, why) => {
  const root = scratch();
  const install = addInstall(root, `${root}/gone`, { 'inputs/.project-root': record(`${root}/gone`) });
  expect((await collect(root)).reason).toMatch(why);
  expect(existsSync(install)).toBe(true);
});

test('reads a record with a BOM and CRLF', async () => {
  const root = scratch();
  addInstall(root, `${root}/gone`, { 'inputs/.project-root': `\ufeff${root}/gone\r\n` });
  expect((await collect(root)).done).toHaveLength(1);
});

describe.each([
  '.install.lock',
  'pm-runtime/.prepare.lock',
  'test-environment/.install.lock',
  `environments/${SELECTED}/.leases/live`,
  'pm-runtime/generations/b/.leases/live',
])('%s', (lock) => {
  test('held by Python keeps the install, at planning or since, until it is let go', async () => {
    const root = scratch();
    const install = addInstall(root, `${root}/gone`, { [lock]: '' });
    const earlier = await planOrphans(contextAt(root));
    // Held through a second name, so that only the flock, and not the open file, gives the holder away.
    linkSync(join(install, lock), join(root, 'second-name'));
    const holder = await holdLock(join(root, 'second-name'));
    expect((await collect(root)).reason).toMatch(/Hermes holds/);
    expect((await applyOrphans(earlier, contextAt(root))).skipped).toHaveLength(1);
    await holder.stop();
    expect((await collect(root)).done).toHaveLength(1);
  });

  test('that cannot be opened keeps the install', async () => {
    const root = scratch();
    mkdirSync(join(addInstall(root, `${root}/gone`, { [lock]: undefined }), lock), { recursive: true });
    expect(await collect(root)).toMatchObject({ done: [], reason: expect.stringMatching(/cannot be opened/) });
  });
});

test('keeps an install with an unfinished change, or a process in it', async () => {
  const root = scratch();
  addInstall(root, `${root}/a`, { 'publication.json': '{}' });
  start('sleep', ['60'], { cwd: addInstall(root, `${root}/b`) });
  const reasons = (await collect(root)).plan.candidates.map((install) => install.reason);
  expect(reasons.sort()).toEqual(['Hermes has an unfinished change in it', 'a running process (sleep) is using it']);
});

test('planning changes nothing, not even a missing lock or a stale lease', async () => {
  const root = scratch();
  addInstall(root, `${root}/gone`, { '.install.lock': undefined });
  const before = fingerprint(age(root, DAY));
  expect((await planOrphans(contextAt(root))).estimatedBytes).toBeGreaterThan(40_000);
  expect(fingerprint(root)).toEqual(before);
});

test('applying spares a checkout that came back, and adds no new orphan', async () => {
  const root = writeFiles(scratch(), { 'later/README': '' });
  const installs = [addInstall(root, `${root}/back`), addInstall(root, `${root}/later`)];
  const plan = await planOrphans(contextAt(root));
  mkdirSync(`${root}/back`);
  rmSync(`${root}/later`, { recursive: true });
  expect((await applyOrphans(plan, contextAt(root))).skipped).toMatchObject([{ reason: 'its checkout exists' }]);
  expect(installs.map(existsSync)).toEqual([true, true]);
});

test('leaves an installs folder that is a symlink alone', async () => {
  const [root, elsewhere] = [scratch(), scratch()];
  symlinkSync(elsewhere, `${root}/installs`);
  addInstall(root, `${root}/gone`);
  expect(await collect(root)).toMatchObject({ done: [], reason: 'it lies behind a symlink' });
});

test('a hard link into the package cache is not promised as free space', async () => {
  const root = scratch();
  const install = addInstall(root, `${root}/gone`, { big: Buffer.alloc(1 << 20, 1) });
  linkSync(`${install}/big`, `${root}/cached`);
  const { plan } = await collect(root);
  expect(plan.candidates[0].bytes - plan.estimatedBytes).toBeGreaterThanOrEqual(1 << 20);
});

test('an age removes only unseen installs with no recent mark of use', async () => {
  const [root, away] = [scratch(), scratch()];
  const old = (path) => age(addInstall(root, path), 30 * DAY);
  symlinkSync(`${away}/loop`, `${away}/loop`);
  const [unused, leased, live, denied] = [old(`${away}/a`), old(`${away}/b`), old(away), old(`${away}/loop/c`)];
  age(`${leased}/environments/${SELECTED}/.leases`, DAY);
  await collect(root, {}, Date.now() - 14 * DAY);
  expect([unused, leased, live, denied].map(existsSync)).toEqual([false, true, true, true]);
});

test('whatever a checkout is called, its install goes exactly when it is gone from the root', async () => {
  const part = fc.constantFrom('a', 'a b', '.worktrees', '*', '-rf', 'é', 'x\ny', '@everyone', '..a');
  const checkout = fc.record({
    parts: fc.array(part, { minLength: 1, maxLength: 3 }),
    made: fc.boolean(),
    aliased: fc.boolean(),
  });
  const property = fc.asyncProperty(fc.array(checkout, { maxLength: 5 }), async (checkouts) => {
    const [root, alias] = [scratch(), `${scratch()}/data`];
    const installs = checkouts.map(({ parts, made, aliased }) => {
      if (made) mkdirSync(join(root, ...parts), { recursive: true });
      return addInstall(root, join(aliased ? alias : root, ...parts));
    });
    await collect(root, { aliases: [alias] });
    expect(installs.map(existsSync)).toEqual(checkouts.map(({ parts }) => existsSync(join(root, ...parts))));
  });
  await fc.assert(property, { seed: 1, numRuns: 25 });
});
