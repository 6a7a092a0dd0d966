import {
  closeSync,
  existsSync,
  linkSync,
  mkdirSync,
  openSync,
  readdirSync,
  rmSync,
  symlinkSync,
  utimesSync,
  writeFileSync,
} from 'node:fs';
import { removals, totalItems } from '../../../core/cleaner.js';
import { applyReclaim, planReclaim } from '../../../core/cleaners/reclaim.js';
import { HOUR } from '../../../core/units.js';
import { age } from '../../support/installs.js';
import { start } from '../../support/processes.js';
import { contextAt, scratch } from '../../support/root.js';
import { clean, kind, plant } from '../../support/waste.js';

const dumpsCleaner = kind('dumps');

describe('checkpoint packs', () => {
  const pack = (name) => `profiles/work/checkpoints/store/objects/pack/${name}`;

  test('go only when temporary, over 6 hours old and not open', async () => {
    const root = scratch();
    const old = plant(
      root,
      [pack('tmp_pack_dead'), pack('tmp_pack_open'), pack('pack-1.pack'), 'repo/tmp_pack_a'],
      7 * HOUR,
    );
    const recent = plant(root, [pack('tmp_pack_recent')], 5 * HOUR);
    const fd = openSync(`${root}/${pack('tmp_pack_open')}`, 'r');
    start('sleep', ['60'], { stdio: [fd] });
    closeSync(fd);
    await clean(kind('packs'), root, { olderThanMs: 0 });
    expect([...old(), ...recent()]).toEqual([
      pack('tmp_pack_open'),
      pack('pack-1.pack'),
      'repo/tmp_pack_a',
      pack('tmp_pack_recent'),
    ]);
  });
});

describe('request dumps', () => {
  test('go after a day, or the age given, whatever their names hold; transcripts stay', async () => {
    const root = scratch();
    const old = plant(root, [
      'sessions/request_dump_*\n`@everyone`.json',
      'sessions/a.json',
      'sessions/request_dump_a.jsonl',
    ]);
    const recent = plant(root, ['sessions/request_dump_b.json'], 23 * HOUR);
    await clean(dumpsCleaner, root);
    expect([old(), recent().length]).toEqual([['sessions/a.json', 'sessions/request_dump_a.jsonl'], 1]);
    await clean(dumpsCleaner, root, { olderThanMs: HOUR });
    expect(recent()).toEqual([]);
  });

  test.each([undefined, HOUR])('are outlined with the count and bytes of their plan (age %s)', async (olderThanMs) => {
    const [root, elsewhere] = [scratch(), scratch()];
    plant(
      root,
      ['a.json', 'request_dump_a.json', 'request_dump_b.json', 'request_dump_c.json/x'].map(
        (name) => `sessions/${name}`,
      ),
    );
    plant(root, ['profiles/a/sessions/request_dump_a.json'], 2 * HOUR);
    plant(root, ['profiles/b/config.yaml']);
    plant(elsewhere, ['request_dump_a.json']);
    symlinkSync(elsewhere, `${root}/profiles/b/sessions`);
    linkSync(`${root}/sessions/request_dump_a.json`, `${root}/saved`);
    const planFor = (include) => planReclaim([dumpsCleaner], { include, limits: { olderThanMs } }, contextAt(root));
    const [{ plan: _, ...planned }] = (await planFor(['dumps'])).steps;
    expect(planned.items).toBe(olderThanMs ? 3 : 2);
    expect((await planFor([])).others).toEqual([planned]);
  });

  test('stay if rewritten since the plan, and none is added to it', async () => {
    const root = scratch();
    plant(root, ['sessions/request_dump_a.json']);
    const { done, skipped } = await clean(dumpsCleaner, root, {}, () => {
      age(`${root}/sessions/request_dump_a.json`, 0);
      plant(root, ['sessions/request_dump_b.json']);
    });
    expect([done.length, skipped.length]).toEqual([0, 1]);
  });

  test('behind a symlink stay, and a folder that cannot be read does not stop other profiles', async () => {
    const [root, elsewhere] = [scratch(), scratch()];
    const left = plant(elsewhere, ['request_dump_a.json']);
    plant(root, ['profiles/b/sessions/request_dump_a.json', 'profiles/a/config.yaml']);
    symlinkSync(elsewhere, `${root}/sessions`);
    symlinkSync('sessions', `${root}/profiles/a/sessions`);
    const { reasons } = await clean(dumpsCleaner, root);
    expect(reasons).toEqual(['over 24 hours old', 'it lies behind a symlink', 'it cannot be checked (ELOOP)']);
    expect(left()).toHaveLength(1);
  });
});

describe('thousands of files', () => {
  const dump = (n) => `sessions/request_dump_${n}.json`;
  const many = (root) =>
    plant(
      root,
      Array.from({ length: 3500 }, (_, n) => dump(n)),
      48 * HOUR,
      1,
    );

  test('are summed in the plan and the receipt, and still none is added or taken unchecked', async () => {
    const root = scratch();
    const left = many(root);
    const [touched, gone] = readdirSync(`${root}/sessions`, { withFileTypes: true }).map(
      ({ name }) => `sessions/${name}`,
    );
    const { plan, done, skipped, releasedBytes } = await clean(dumpsCleaner, root, {}, () => {
      age(`${root}/${touched}`, 0);
      rmSync(`${root}/${gone}`);
      plant(
        root,
        Array.from({ length: 200 }, (_, n) => dump(`late${n}`)),
        48 * HOUR,
        1,
      );
    });
    expect(plan.candidates).toHaveLength(1003);
    expect(totalItems(removals(plan))).toBe(3500);
    expect({ done: totalItems(done), skipped: totalItems(skipped) }).toEqual({ done: 3498, skipped: 2 });
    expect(releasedBytes).toBe((plan.estimatedBytes * 3498) / 3500);
    expect(left()).toEqual([touched]);
    expect(readdirSync(`${root}/sessions`)).toHaveLength(201);
  });

  test('are each listed on request', async () => {
    const root = scratch();
    many(root);
    const { candidates } = await dumpsCleaner.plan(contextAt(root), { listsAll: true });
    expect(new Set(candidates.map(({ name }) => name)).size).toBe(3500);
  });

  test('stop at a target, and at a cancellation', async () => {
    const [root, controller] = [scratch(), new AbortController()];
    const left = many(root);
    const work = contextAt(root, {
      signal: controller.signal,
      progress: ({ done }) => done === 10 && controller.abort(),
    });
    const plan = await planReclaim([dumpsCleaner], { only: ['dumps'], targetBytes: 1 }, work);
    expect(plan.steps[0].items).toBe(1000);
    const { done, skipped } = await applyReclaim([dumpsCleaner], plan, work);
    expect(totalItems(done)).toBe(10);
    expect(skipped).toMatchObject([{ items: 990, reason: 'cancelled' }]);
    expect(left()).toHaveLength(3490);
  });
});

test('names that are not UTF-8 are cleared, and one is never taken for another that looks the same', async () => {
  const root = scratch();
  const raw = (name) => Buffer.from(`${root}/${name}`, 'latin1');
  for (const folder of ['cache/images', 'cache/scratch/\xfe', 'cron/output/\xff'])
    mkdirSync(raw(folder), { recursive: true });
  const runs = Array.from({ length: 51 }, (_, n) => `cron/output/\xff/${100 + n}.md`);
  for (const name of ['cache/images/\xff.png', 'cache/images/\xfe.png', 'cache/scratch/\xfe/\xfd', ...runs])
    writeFileSync(raw(name), 'x');
  const old = ['cache/images/\xff.png', 'cache/scratch/\xfe/\xfd', 'cache/scratch/\xfe', runs[0]];
  for (const name of old) utimesSync(raw(name), 1000, 1000);
  await clean(kind('media'), root, {}, () => utimesSync(raw('cache/images/\xfe.png'), 1000, 1000));
  for (const name of ['scratch', 'cron-output']) await clean(kind(name), root);
  expect(old.filter((name) => existsSync(raw(name)))).toEqual([]);
  expect(existsSync(raw('cache/images/\xfe.png'))).toBe(true);
});
