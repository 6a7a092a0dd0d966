import { execFileSync } from 'node:child_process';
import { cpSync, existsSync, mkdirSync, readdirSync, renameSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { sessionsPrune } from '../../../../commands/sessions/prune.js';
import { sessionsRestore } from '../../../../commands/sessions/restore.js';
import { trashCleaner } from '../../../../core/history/trash/cleaner.js';
import { claimFolders } from '../../../../core/history/trash/folders.js';
import { DAY } from '../../../../core/units.js';
import { said } from '../../../support/bulk.js';
import { keeper } from '../../../support/cli.js';
import { fill, mountFilesystem } from '../../../support/mount.js';
import { describeWith } from '../../../support/needs.js';
import { contextAt, scratch, writeFiles } from '../../../support/root.js';
import { ruleJob } from '../../../support/rules.js';
import { buildStore, dump, execute, runJob, sessionIds } from '../../../support/store.js';
import { listTrash } from '../../../support/trash.js';

function at(root, name = 'default', trashDir = undefined) {
  const profile = { name, home: name === 'default' ? root : join(root, 'profiles', name) };
  const context = contextAt(root, { profile, settings: { trashDir } });
  return {
    context,
    home: profile.home,
    store: join(profile.home, 'state.db'),
    build: (...ids) => buildStore(profile.home, { sessions: ids.map((id) => ({ id })) }),
    prune: () => runJob(sessionsPrune, context),
    restore: (id) => runJob(sessionsRestore, { ...context, args: [id] }),
    listed: () => listTrash(context.settings, profile).conversations.map(({ id }) => id),
  };
}

async function pruned(root, name, trashDir, id = 'tax') {
  const place = at(root, name, trashDir);
  place.build(id);
  await place.prune();
  return place;
}

test('a conversation comes back from the trash, as it was', async () => {
  const place = at(scratch());
  const before = dump(place.build('tax'), ['pinned']);
  await place.prune();
  expect([sessionIds(place.store), place.listed()]).toEqual([[], ['tax']]);
  await place.restore('tax');
  expect([dump(place.store, ['pinned']), place.listed()]).toEqual([before, []]);
});

describe.each([
  ['the usual folder', () => undefined],
  ['KEEPER_TRASH_DIR', scratch],
])('in %s', (_, folder) => {
  test('the trash follows a renamed profile, and a new one of the old name has its own', async () => {
    const [root, trashDir] = [scratch(), folder()];
    const { home } = await pruned(root, 'work', trashDir);
    renameSync(home, join(root, 'profiles/office'));
    const fresh = await pruned(root, 'work', trashDir, 'new');
    const office = at(root, 'office', trashDir);
    expect([office.listed(), fresh.listed()]).toEqual([['tax'], ['new']]);

    writeFiles(root, { 'keeper/rules.yaml': 'version: 2\nprofiles: {office: {trash: forever}}' });
    await runJob(ruleJob('trash'), { ...office.context, now: () => Date.now() + 99 * DAY });
    expect([office.listed(), fresh.listed()]).toEqual([['tax'], []]);
    await expect(fresh.restore('new')).rejects.toThrow('expired');
    expect((await office.restore('tax')).outcome).toBe('done');
  });

  test("a clone of a profile has none of its original's trash, before or after either writes", async () => {
    const [root, trashDir] = [scratch(), folder()];
    const work = await pruned(root, 'work', trashDir);
    cpSync(work.home, join(root, 'profiles/clone'), { recursive: true });
    const clone = at(root, 'clone', trashDir);
    expect(clone.listed()).toEqual([]);
    rmSync(clone.store);
    await pruned(root, 'clone', trashDir, 'own');
    expect([work.listed(), clone.listed()]).toEqual([['tax'], ['own']]);
  });

  test("a folder of release 0.1 is its profile's by name, and follows a rename once the service has seen it", async () => {
    const [root, trashDir] = [scratch(), folder()];
    const work = await pruned(root, 'work', trashDir);
    rmSync(join(work.home, 'keeper'), { recursive: true });
    rmSync(join(trashDir ?? join(root, 'keeper/trash'), 'work/.owner'));
    expect(work.listed()).toEqual(['tax']);
    claimFolders(work.context.settings, work.context.profile);
    renameSync(work.home, join(root, 'profiles/office'));
    expect(at(root, 'office', trashDir).listed()).toEqual(['tax']);
  });
});

test('a data root that is moved or copied keeps the trash that is inside it', async () => {
  const [root, copy] = [scratch(), join(scratch(), 'copy')];
  await pruned(root, 'work');
  cpSync(root, copy, { recursive: true });
  const copied = at(copy, 'work');
  claimFolders(copied.context.settings, copied.context.profile);
  renameSync(copy, `${copy}2`);
  expect([at(root, 'work').listed(), at(`${copy}2`, 'work').listed()]).toEqual([['tax'], ['tax']]);
});

test("two data roots with one KEEPER_TRASH_DIR neither see nor clear each other's copies", async () => {
  const trashDir = scratch();
  const [one, other] = [
    await pruned(scratch(), 'default', trashDir),
    await pruned(scratch(), 'default', trashDir, 'trip'),
  ];
  expect([one.listed(), other.listed()]).toEqual([['tax'], ['trip']]);
  await trashCleaner.apply(await trashCleaner.plan(other.context, {}), other.context);
  expect([one.listed(), other.listed()]).toEqual([['tax'], []]);
});

test('setting, changing and removing KEEPER_TRASH_DIR leaves every copy in reach, and in line to expire', async () => {
  const root = scratch();
  for (const [id, trashDir] of [['a'], ['b', scratch()], ['c', scratch()]]) {
    rmSync(join(root, 'state.db'), { force: true });
    await pruned(root, 'default', trashDir, id);
  }
  const { listed, context } = at(root);
  expect(listed()).toEqual(['c', 'b', 'a']);
  expect((await trashCleaner.plan(context, {})).candidates).toHaveLength(3);
});

describeWith(['mount'], 'on a disk of its own', () => {
  test('that is not mounted, nothing is written under the bare mount point, and status says so', async () => {
    const [root, disk, point] = [scratch(), mountFilesystem('tmpfs', 16), join(scratch(), 'usb')];
    mkdirSync(point);
    execFileSync('mount', ['--bind', disk, point]);
    const place = await pruned(root, 'default', point).finally(() => execFileSync('umount', [point]));
    execute(place.store, "INSERT INTO sessions (id, source, started_at, ended_at) VALUES ('more', 'cli', 1, 1)");
    await expect(place.prune()).rejects.toThrow('not mounted');
    await expect(place.restore('tax')).rejects.toThrow('not mounted');
    expect([readdirSync(point), sessionIds(place.store)]).toEqual([[], ['more']]);
    expect((await keeper(root, ['status'], { env: { KEEPER_TRASH_DIR: point } })).stdout).toContain('not mounted');
  });

  test.each(['full', 'read-only'])('that is %s, a restore works', async (state) => {
    const disk = mountFilesystem('tmpfs', 16);
    const place = await pruned(scratch(), 'default', join(disk, 'trash'));
    if (state === 'full') fill(disk);
    else execFileSync('mount', ['-o', 'remount,ro', disk]);
    expect(said(await place.restore('tax'))).toMatch(/^Restored/);
    expect([sessionIds(place.store), place.listed()]).toEqual([['tax'], []]);
    expect(existsSync(join(place.home, 'keeper/undo')) && readdirSync(join(place.home, 'keeper/undo'))).toEqual([]);
  });
});
