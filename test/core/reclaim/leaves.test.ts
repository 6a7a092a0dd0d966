import { appendFileSync, closeSync, linkSync, openSync, rmSync, symlinkSync, writeFileSync } from 'node:fs';
import fc from 'fast-check';
import { backupsCleaner } from '../../../core/reclaim/backups.js';
import { damagedCleaner } from '../../../core/reclaim/damaged.js';
import { dumpsCleaner } from '../../../core/reclaim/dumps.js';
import { packsCleaner } from '../../../core/reclaim/packs.js';
import { planReclaim } from '../../../core/reclaim/reclaim.js';
import { DAY, HOUR } from '../../../core/units.js';
import { age } from '../../support/installs.js';
import { start } from '../../support/processes.js';
import { contextAt, scratch } from '../../support/root.js';
import { clean, plant } from '../../support/waste.js';

/** The first page of a database of a hundred. */
function cutShortStore() {
  const header = Buffer.alloc(4096);
  header.write('SQLite format 3\0');
  header.writeUInt16BE(4096, 16);
  header.writeUInt32BE(100, 28);
  return header;
}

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
    await clean(packsCleaner, root, { olderThanMs: 0 });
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
    const wish = (include) => planReclaim([dumpsCleaner], { include, limits: { olderThanMs } }, contextAt(root));
    const [{ plan: _, ...planned }] = (await wish(['dumps'])).steps;
    expect(planned.items).toBe(olderThanMs ? 3 : 2);
    expect((await wish([])).others).toEqual([planned]);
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

describe('damaged-database copies', () => {
  const copy = (day) => `state.db.malformed-backup-202601${String(day).padStart(2, '0')}_120000`;

  test('the first and the newest always stay with their sidecars, and nothing else is touched', async () => {
    const others = ['state.db', 'state.db-wal', 'state.db.retired-wal-20260105', `${copy(5)}.recovered`];
    const set = fc.record({
      day: fc.integer({ min: 1, max: 28 }),
      sidecars: fc.subarray(['-wal', '-shm', '-journal']),
    });
    const property = fc.asyncProperty(
      fc.uniqueArray(set, { selector: ({ day }) => day, maxLength: 6 }),
      async (sets) => {
        const root = scratch();
        const filesOf = ({ day, sidecars }) => ['', ...sidecars].map((suffix) => copy(day) + suffix);
        const left = plant(root, [...others, ...sets.flatMap(filesOf)]);
        const days = sets.map(({ day }) => day);
        const { plan } = await clean(damagedCleaner, root);
        const ends = sets.filter(({ day }) => day === Math.min(...days) || day === Math.max(...days));
        expect(left()).toEqual([...others, ...ends.flatMap(filesOf)]);
        expect(plan.warnings).toHaveLength(Math.min(1, sets.length));
      },
    );
    await fc.assert(property, { seed: 1, numRuns: 25 });
  });

  test('the newest whole one stays too when a full disk cut the newest short', async () => {
    const root = scratch();
    const left = plant(root, [1, 2, 3, 4, 5].map(copy));
    writeFileSync(`${root}/${copy(4)}`, cutShortStore());
    writeFileSync(`${root}/${copy(5)}`, '');
    await clean(damagedCleaner, root);
    expect(left()).toEqual([1, 3, 5].map(copy));
  });

  test.each([
    ['smaller', 90 * DAY, 1000],
    ['from months later', DAY, 9000],
  ])('the last copy of a store stays if the next is %s, and so may be of a new store', async (_, ms, bytes) => {
    const root = scratch();
    const before = plant(root, [1, 2, 3].map(copy), 90 * DAY);
    const after = plant(root, [4, 5].map(copy), ms, bytes);
    await clean(damagedCleaner, root);
    expect([...before(), ...after()]).toEqual([1, 3, 5].map(copy));
  });

  test('one that has become the newest since the plan stays', async () => {
    const root = scratch();
    const left = plant(root, [1, 2, 3].map(copy));
    await clean(damagedCleaner, root, {}, () => rmSync(`${root}/${copy(3)}`));
    expect(left()).toEqual([1, 2].map(copy));
  });
});

describe('pre-update backups', () => {
  const zip = (day) => `backups/pre-update-2026-01-0${day}-120000.zip`;
  const snapshot = (day, file = 'state.db') => `state-snapshots/2026010${day}-120000-pre-update/${file}`;
  const finish = (root, day) => writeFileSync(`${root}/${zip(day)}`, Buffer.from('PK\x05\x06'.padEnd(22, '\0')));

  test('a snapshot whose store was cut short does not displace a whole one', async () => {
    const root = scratch();
    const left = plant(
      root,
      [1, 2, 3].map((day) => snapshot(day)),
    );
    writeFileSync(`${root}/${snapshot(3)}`, cutShortStore());
    await clean(backupsCleaner, root);
    expect(left()).toEqual([snapshot(2), snapshot(3)]);
  });

  test('the last full one stays when the newest holds far less', async () => {
    const root = scratch();
    const left = plant(root, [1, 2, 3, 4].map(zip));
    for (const day of [1, 2]) appendFileSync(`${root}/${zip(day)}`, 'PK\x05\x06'.padEnd(22, '\0'));
    for (const day of [3, 4]) finish(root, day);
    await clean(backupsCleaner, root);
    expect(left()).toEqual([zip(2), zip(4)]);
  });

  test('the newest is found however its stamp is punctuated', async () => {
    const root = scratch();
    const left = plant(root, ['backups/pre-update-20260101_120000.zip', zip(2)]);
    await clean(backupsCleaner, root);
    expect(left()).toEqual([zip(2)]);
  });

  test("go but for the newest of each kind, and the user's own stay", async () => {
    const root = scratch();
    const own = ['backups/pre-update-mine.zip', 'backups/config/good', 'state-snapshots/20250101-120000/state.db'];
    const left = plant(root, [zip(1), zip(2), snapshot(1), snapshot(2), ...own]);
    await clean(backupsCleaner, root);
    expect(left()).toEqual([zip(2), snapshot(2), ...own]);
  });

  test('an older one stays when the newest is cut short or lacks the store', async () => {
    const root = scratch();
    const left = plant(root, [zip(1), zip(2), zip(3), snapshot(1), snapshot(2), snapshot(3, 'config.yaml')]);
    for (const day of [1, 2]) finish(root, day);
    await clean(backupsCleaner, root);
    expect(left()).toEqual([zip(2), zip(3), snapshot(2), snapshot(3, 'config.yaml')]);
  });

  test('the last from before the store was damaged stays', async () => {
    const root = scratch();
    const left = plant(root, [1, 2, 3, 4].map(zip));
    for (const day of [1, 2, 3, 4]) {
      finish(root, day);
      age(`${root}/${zip(day)}`, (10 - day) * DAY);
    }
    plant(root, ['state.db.malformed-backup-20260103_000000'], 7.5 * DAY);
    await clean(backupsCleaner, root);
    expect(left()).toEqual([zip(2), zip(4)]);
  });

  test('an age spares the recent ones', async () => {
    const root = scratch();
    const left = plant(root, [zip(1), zip(2)], 3 * DAY);
    await clean(backupsCleaner, root, { olderThanMs: 7 * DAY });
    expect(left()).toHaveLength(2);
  });
});
