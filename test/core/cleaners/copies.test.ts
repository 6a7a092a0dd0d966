import { execFileSync } from 'node:child_process';
import { randomBytes } from 'node:crypto';
import { existsSync, readdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import fc from 'fast-check';
import { looksLikeDatabase } from '../../../core/cleaners/pages.js';
import { applyReclaim, planReclaim } from '../../../core/cleaners/reclaim.js';
import { DAY, HOUR } from '../../../core/units.js';
import { age, fingerprint } from '../../support/installs.js';
import { contextAt, scratch, writeFiles } from '../../support/root.js';
import { buildStore, deleteOld, oldAndNew, query } from '../../support/store.js';
import { clean, database, kind, plant, zipOf } from '../../support/waste.js';

describe('damaged-database copies', () => {
  const copy = (day) => `state.db.malformed-backup-202601${String(day).padStart(2, '0')}_120000`;

  test('the first and the newest three always stay with their sidecars, and nothing else is touched', async () => {
    const others = ['state.db', 'state.db-wal', 'state.db.retired-wal-20260105', `${copy(5)}.recovered`];
    const set = fc.record({
      day: fc.integer({ min: 1, max: 28 }),
      sidecars: fc.subarray(['-wal', '-shm', '-journal']),
    });
    const property = fc.asyncProperty(
      fc.uniqueArray(set, { selector: ({ day }) => day, maxLength: 8 }),
      async (sets) => {
        const root = scratch();
        const filesOf = ({ day, sidecars }) => ['', ...sidecars].map((suffix) => copy(day) + suffix);
        const left = plant(root, [...others, ...sets.flatMap(filesOf)]);
        const days = sets.map(({ day }) => day).sort((a, b) => a - b);
        const { plan } = await clean(kind('damaged'), root);
        const ends = sets.filter(({ day }) => day === days[0] || days.slice(-3).includes(day));
        expect(left()).toEqual([...others, ...ends.flatMap(filesOf)]);
        expect(plan.warnings).toHaveLength(Math.min(1, sets.length));
      },
    );
    await fc.assert(property, { seed: 1, numRuns: 25 });
  });

  /** Adds two later copies for the time of the cleaning, so that of a test's own only the newest must stay. */
  async function thin(root, between) {
    const later = [copy(27), copy(28)];
    plant(root, later, 0);
    await clean(kind('damaged'), root, {}, between);
    for (const name of later) rmSync(`${root}/${name}`);
  }

  test('the newest whole one stays too when a full disk cut the newest short', async () => {
    const root = scratch();
    const left = plant(root, [1, 2, 3, 4, 5].map(copy));
    writeFileSync(`${root}/${copy(4)}`, database().subarray(0, 4096));
    writeFileSync(`${root}/${copy(5)}`, '');
    await thin(root);
    expect(left()).toEqual([1, 3, 4, 5].map(copy));
  });

  test.each([
    ['smaller', 90 * DAY, 1000],
    ['from months later', DAY, 9000],
  ])('the last copy of a store stays if the next is %s, and so may be of a new store', async (_, ms, bytes) => {
    const root = scratch();
    const before = plant(root, [1, 2, 3].map(copy), 90 * DAY);
    const after = plant(root, [4, 5].map(copy), ms, bytes);
    await thin(root);
    expect([...before(), ...after()]).toEqual([1, 3, 5].map(copy));
  });

  test('one that has become the newest since the plan stays', async () => {
    const root = scratch();
    const left = plant(root, [1, 2, 3].map(copy));
    await thin(root, () => rmSync(`${root}/${copy(3)}`));
    expect(left()).toEqual([1, 2].map(copy));
  });

  const scarred = (image, ...pages) =>
    pages.reduce((bytes, page) => bytes.fill(0, page * 4096, (page + 1) * 4096), Buffer.from(image));
  async function survivors(contents) {
    const root = writeFiles(scratch(), contents);
    await thin(root);
    return readdirSync(root).sort();
  }

  test('one goes only if the next that stays has every page that it has', async () => {
    const image = database();
    const series = [
      scarred(image, 2),
      scarred(image, 2),
      scarred(image, 2),
      scarred(image, 2, 5),
      scarred(image, 2, 5),
    ];
    expect(await survivors(Object.fromEntries(series.map((bytes, n) => [copy(n + 1), bytes])))).toEqual(
      [1, 3, 5].map(copy),
    );
  });

  test.each([
    ['zeroed', (image) => Buffer.alloc(image.length)],
    ['noise', (image) => randomBytes(image.length)],
    ['of another store', () => database(40_000, 'PRAGMA application_id = 7')],
  ])('the last good one stays when the newest is %s', async (_, spoil) => {
    const image = database();
    const contents = { [copy(1)]: image, [copy(2)]: image, [copy(3)]: image, [copy(4)]: spoil(image) };
    expect(await survivors(contents)).toEqual([1, 3, 4].map(copy));
  });

  test('one stays whose log holds what the newest has no log for', async () => {
    const [image, wal] = [database(), Buffer.concat([Buffer.from('377f0682', 'hex'), randomBytes(5000)])];
    const contents = { [copy(1)]: image, [copy(2)]: image, [`${copy(2)}-wal`]: wal, [copy(3)]: image };
    expect(await survivors(contents)).toEqual(Object.keys(contents));
  });

  test("one stays when the newest's log is as long as its own, but zeroed after the header", async () => {
    const header = Buffer.concat([Buffer.from('377f0682002de21800001000', 'hex'), randomBytes(20)]);
    const frame = Buffer.concat([randomBytes(8), header.subarray(16, 24), randomBytes(8 + 4096)]);
    const [image, wal] = [database(), Buffer.concat([header, frame, frame])];
    const older = { [copy(1)]: image, [copy(2)]: image, [`${copy(2)}-wal`]: wal, [copy(3)]: image };
    expect(await survivors({ ...older, [`${copy(3)}-wal`]: Buffer.from(wal).fill(0, 32) })).toContain(copy(2));
    expect(await survivors({ ...older, [`${copy(3)}-wal`]: wal })).not.toContain(copy(2));
  });

  test.each([
    ['a target that the copy alone meets', () => ({ targetBytes: 1 })],
    ['the path of the copy', (root) => ({ limits: { within: `${root}/${copy(2)}` } })],
    ['the path of its log', (root) => ({ limits: { within: `${root}/${copy(2)}-wal` } })],
  ])('%s does not part a copy from its log', async (_, options) => {
    const root = scratch();
    plant(root, [1, 3, 4, 5].map(copy));
    const left = plant(root, [copy(2), `${copy(2)}-wal`]);
    const [kinds, context] = [[kind('damaged')], contextAt(root)];
    const plan = await planReclaim(kinds, { only: ['damaged'], ...options(root) }, context);
    expect((await applyReclaim(kinds, plan, context)).releasedBytes).toBe(plan.estimatedBytes);
    expect(left()).toHaveLength(plan.estimatedBytes > 0 ? 0 : 2);
  });

  test.each(['', 'kanban/boards/b/'])('of the board in "%s", the first and the newest ten stay', async (folder) => {
    const root = scratch();
    const names = Array.from({ length: 14 }, (_, n) => `${folder}kanban.db.corrupt.${(n * 5) % 14}.bak`);
    const left = plant(root, [...names, `${names[1]}-wal`]);
    for (const [n, name] of names.entries()) age(`${root}/${name}`, (20 - n) * HOUR);
    await clean(kind('damaged'), root);
    expect(left()).toEqual([names[0], ...names.slice(4)]);
  });
});

const STORE = database();
const HOME = { 'state.db': STORE, 'cron/executions.db': database(100), 'config.yaml': 'model: a\n' };
const zip = (day) => `backups/pre-update-2026-01-0${day}-120000.zip`;
const snapshot = (day) => `state-snapshots/2026010${day}-120000-pre-update`;
const inside = (folder, files) =>
  Object.fromEntries(Object.entries(files).map(([name, bytes]) => [`${folder}/${name}`, bytes]));

const ONE_ZIP = { 'config.yaml': 'updates: {backup_keep: 1}' };

/** Gives those of `names` that are left after clearing. */
async function thinned(files, names = Object.keys(files), name = 'backups') {
  const root = writeFiles(scratch(), { ...ONE_ZIP, ...files });
  await clean(kind(name), root);
  return names.filter((each) => existsSync(`${root}/${each}`));
}

const SPOILED_HOMES = [
  ['a zeroed store', { ...HOME, 'state.db': Buffer.alloc(STORE.length) }],
  ['a store of noise', { ...HOME, 'state.db': randomBytes(STORE.length) }],
  ['a store that is zeroed after its header', { ...HOME, 'state.db': Buffer.from(STORE).fill(0, 4096) }],
  ['a store with one page of noise', { ...HOME, 'state.db': Buffer.from(STORE).fill(0xab, 4096, 8192) }],
  ['a store that was cut short', { ...HOME, 'state.db': STORE.subarray(0, -4096) }],
  ['a store that was started anew', { ...HOME, 'state.db': database(10) }],
  ['a zeroed config', { ...HOME, 'config.yaml': Buffer.alloc(9) }],
  ['an emptied config', { ...HOME, 'config.yaml': '' }],
  ['one database fewer', { 'state.db': STORE, 'config.yaml': 'model: a\n' }],
];

describe('snapshots', () => {
  const series = (...homes) => Object.assign({}, ...homes.map((home, n) => inside(snapshot(n + 1), home)));
  const all = [1, 2, 3].map(snapshot);

  test("go but for the newest, and the user's own stay", async () => {
    const own = ['state-snapshots/20250101-120000/state.db', 'backups/pre-update-mine.zip'];
    const files = { ...series(HOME, HOME, HOME), [own[0]]: STORE, [own[1]]: zipOf(HOME) };
    expect(await thinned(files, [...all, ...own])).toEqual([snapshot(3), ...own]);
  });

  test.each([
    ...SPOILED_HOMES,
    ['a file of another length than its manifest says', { ...HOME, 'manifest.json': '{"files": {"config.yaml": 99}}' }],
  ])('the last good one stays when the newest has %s', async (_, newest) => {
    expect(await thinned(series(HOME, HOME, newest), all)).toEqual([snapshot(2), snapshot(3)]);
  });

  test.each(['failed_dbs', 'oversized_skipped'])('all stay while the newest lists a file under %s', async (key) => {
    const newest = { ...HOME, 'manifest.json': JSON.stringify({ [key]: ['kanban.db'] }) };
    expect(await thinned(series(HOME, HOME, newest), all)).toEqual(all);
  });

  test('a lost page is noticed among many free ones', async () => {
    const roomy = database(40_000, 'CREATE TABLE t AS SELECT randomblob(200000); DROP TABLE t');
    const homes = [roomy, roomy, Buffer.from(roomy).fill(0, 4096, 8192)].map((bytes) => ({ 'state.db': bytes }));
    expect(await thinned(series(...homes), all)).toEqual([snapshot(2), snapshot(3)]);
  });

  test('reading one leaves nothing beside it, and one that is spoiled after the plan saves the older', async () => {
    const inWalMode = { 'state.db': Buffer.from(STORE).fill(2, 18, 20) };
    const root = writeFiles(scratch(), series(inWalMode, inWalMode));
    const before = fingerprint(root);
    const { plan, done } = await clean(kind('backups'), root, {}, () => {
      expect(fingerprint(root)).toEqual(before);
      writeFileSync(`${root}/${snapshot(2)}/state.db`, Buffer.alloc(STORE.length));
    });
    expect(plan.estimatedBytes).toBeGreaterThan(STORE.length);
    expect(done).toEqual([]);
  });

  test('whatever is spoiled or left out, the newest good copy of each file stays', async () => {
    const state = fc.constantFrom('good', 'good', 'zeroed', 'noise', 'absent');
    const homes = fc.array(fc.record({ 'state.db': state, 'cron/executions.db': state, 'config.yaml': state }), {
      maxLength: 6,
    });
    const spoil = {
      good: (bytes) => bytes,
      zeroed: ({ length }) => Buffer.alloc(length),
      noise: ({ length }) => Buffer.alloc(length, 0xfe),
    };
    const build = (home) =>
      Object.fromEntries(
        Object.entries(home).flatMap(([name, is]) => (is === 'absent' ? [] : [[name, spoil[is](HOME[name])]])),
      );
    const property = fc.asyncProperty(homes, async (states) => {
      const left = await thinned(
        series(...states.map(build)),
        states.map((_, n) => snapshot(n + 1)),
      );
      for (const name of Object.keys(HOME)) {
        const newestGood = states.findLastIndex((home) => home[name] === 'good');
        if (newestGood >= 0) expect(left).toContain(snapshot(newestGood + 1));
      }
      const complete = states.findLastIndex((home) => Object.values(home).every((is) => is === 'good'));
      expect(left.filter((name) => name < snapshot(complete + 1))).toEqual([]);
    });
    await fc.assert(property, { seed: 1, numRuns: 40 });
  });
});

describe('zips', () => {
  const GOOD = zipOf(HOME);
  const flipped = (bytes) => Buffer.from(bytes).fill(bytes[9000] ^ 1, 9000, 9001);

  test.each([
    ['is zeroed', () => Buffer.alloc(GOOD.length)],
    ['is zeroed but for its end', () => Buffer.from(GOOD).fill(0, 0, 20_000)],
    ['was cut short', () => GOOD.subarray(0, -30)],
    ['has one wrong bit', () => flipped(GOOD)],
    ...SPOILED_HOMES.map(([what, home]) => [`has ${what}`, () => zipOf(home)]),
  ])('the last good one stays when the newest %s', async (_, newest) => {
    expect(await thinned({ [zip(1)]: GOOD, [zip(2)]: GOOD, [zip(3)]: newest() })).toEqual([zip(2), zip(3)]);
  });

  test('older ones go that were cut short, are in the large format, or differ only in what Hermes throws away', async () => {
    const noisy = zipOf({ ...HOME, 'logs/a.log.1': 'x', 'profiles/a/sessions/request_dump_a.json': '{}' });
    const files = { [zip(1)]: GOOD.subarray(0, 20_000), [zip(2)]: '', [zip(3)]: noisy, [zip(4)]: zipOf(HOME, true) };
    expect(await thinned({ ...files, [zip(5)]: zipOf(HOME, true) })).toEqual([zip(5)]);
  });

  test.each([
    ['2020-01-01', '', true],
    ['2020-01-01', 'trash: forever', false],
    ['2999-01-01', '', false],
  ])('one with a trash file of %s that no newer has, under the rules %j, goes: %s', async (day, rules, goes) => {
    const name = `keeper/trash/default/${day.replaceAll('-', '')}T000000000Z-0123abcd-prune`;
    const older = zipOf({ ...HOME, [`${name}.jsonl.gz`]: 'x', [`${name}.restored`]: 'x', 'keeper/reserve.1': '' });
    const left = await thinned({ [zip(1)]: older, [zip(2)]: GOOD, 'keeper/rules.yaml': rules }, [zip(1)]);
    expect(left).toEqual(goes ? [] : [zip(1)]);
  });

  test('an odd file holds none back while the newest has the same bytes', async () => {
    const odd = (text) =>
      zipOf({ ...HOME, 'Thumbs.db': text, 'notes.md': Buffer.from([0xe9]), 'a.json': '// no JSON' });
    expect(await thinned({ [zip(1)]: odd('a'), [zip(2)]: odd('b'), [zip(3)]: odd('b') })).toEqual([zip(1), zip(3)]);
  });

  test('one stays that has the last copy of a file, or that cannot be read at all', async () => {
    const files = { [zip(1)]: randomBytes(9000), [zip(2)]: zipOf({ ...HOME, 'memories/a.md': 'x' }), [zip(3)]: GOOD };
    expect(await thinned(files)).toEqual(Object.keys(files));
  });

  test('the newest is found however its stamp is punctuated', async () => {
    expect(await thinned({ 'backups/pre-update-20260101_120000.zip': GOOD, [zip(2)]: GOOD })).toEqual([zip(2)]);
  });

  test('the last from before the store was damaged stays, and an age spares the recent ones', async () => {
    const root = writeFiles(scratch(), Object.fromEntries([1, 2, 3, 4].map((day) => [zip(day), GOOD])));
    writeFiles(root, ONE_ZIP);
    for (const day of [1, 2, 3, 4]) age(`${root}/${zip(day)}`, (10 - day) * DAY);
    plant(root, ['state.db.malformed-backup-20260103_000000'], 7.5 * DAY);
    expect((await kind('backups').plan(contextAt(root), { olderThanMs: 30 * DAY })).estimatedBytes).toBe(0);
    await clean(kind('backups'), root);
    expect(readdirSync(`${root}/backups`).map((name) => `backups/${name}`)).toEqual([zip(2), zip(4)]);
  });
});

describe('each series keeps its own number', () => {
  const tarball = (files) =>
    execFileSync('tar', ['-czf', '-', '-C', writeFiles(scratch(), files), ...Object.keys(files)]);
  const curator = (day) => `skills/.curator_backups/2026-01-0${day}T12-00-00Z/skills.tar.gz`;
  const DAYS = [1, 2, 3, 4, 5, 6, 7];
  const [asZip, asTar] = [() => zipOf(HOME), () => tarball({ 'notes/SKILL.md': 'x' })];

  test.each([
    ['backups', 5, '', (day) => `backups/pre-migration-2026-01-0${day}-120000.zip`, asZip],
    ['backups', 5, '', zip, asZip],
    ['backups', 2, 'updates: {backup_keep: 2}', zip, asZip],
    ['backups', 7, 'updates: {backup_keep: lots}', zip, asZip],
    ['backups', 3, '', (day) => `state.db.pre-update-emergency-2026-01-0${day}T12-00-00-000Z.bak`, () => STORE],
    ['backups', 5, '', curator, asTar],
    ['backups', 1, 'curator: {backup: {keep: 0}}', curator, asTar],
    ['own-backups', 3, '', (day) => `hermes-backup-2026-01-0${day}-120000.zip`, asZip],
  ])('%s keeps %i with the config "%s" (series %#)', async (name, kept, config, pathOn, make) => {
    const [names, content] = [DAYS.map(pathOn), make()];
    const files = { 'config.yaml': config, ...Object.fromEntries(names.map((each) => [each, content])) };
    expect(await thinned(files, names, name)).toEqual(names.slice(-kept));
  });

  test('a broken zip stays if a file that no newer one has may lie beyond a damaged stretch', async () => {
    const whole = zipOf({ ...HOME, 'a.txt': 'a', 'memories/MEMORY.md': 'only here' });
    const broken = whole.subarray(0, whole.indexOf('PK\x01\x02'));
    broken.fill(0, broken.indexOf('a.txt') - 30, broken.indexOf('a.txt'));
    expect(await thinned({ [zip(1)]: broken, [zip(2)]: zipOf(HOME) })).toEqual([zip(1), zip(2)]);
  });

  test.each([
    ['is cut short', (good) => good.subarray(0, -6)],
    ['has a skill emptied', () => tarball({ 'notes/SKILL.md': '' })],
    ['lacks a skill', () => tarball({ 'other/SKILL.md': 'x' })],
  ])("an older backup of skills stays when the newest's archive %s", async (_, spoil) => {
    const good = asTar();
    const files = {
      'config.yaml': 'curator: {backup: {keep: 1}}',
      [curator(1)]: good,
      [curator(2)]: good,
      [curator(3)]: spoil(good),
    };
    expect(await thinned(files, [1, 2, 3].map(curator))).toEqual([2, 3].map(curator));
  });
});

test("a zipped store's free pages may be blank, and excuse no blank page that is in use", async () => {
  const path = buildStore(scratch(), { sessions: oldAndNew(30, 2, 60), journal: 'delete', pageSize: 1024 });
  deleteOld(path);
  const bytes = readFileSync(path);
  const blanked = async (pages) => {
    const copy = Buffer.from(bytes);
    for (const page of pages) copy.fill(0, (page - 1) * 1024, page * 1024);
    return looksLikeDatabase([copy]);
  };
  const leaves = [];
  for (let trunk = bytes.readUInt32BE(32); trunk > 0; trunk = bytes.readUInt32BE((trunk - 1) * 1024)) {
    const at = (trunk - 1) * 1024;
    for (let n = 0; n < bytes.readUInt32BE(at + 4); n++) leaves.push(bytes.readUInt32BE(at + 8 + 4 * n));
  }
  expect(leaves.length).toBeGreaterThan(500);
  expect(await blanked(leaves)).toBe(true);
  expect(await blanked(query(path, "SELECT max(pageno) FROM dbstat WHERE name = 'messages'"))).toBe(false);
});
