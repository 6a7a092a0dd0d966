/** Browser caches, what a killed backup leaves, and the snapshots that no update made. */
import { execFileSync } from 'node:child_process';
import { cpSync, existsSync, readdirSync, symlinkSync } from 'node:fs';
import { join } from 'node:path';
import { keeper } from '../../support/cli.js';
import { holdLock } from '../../support/processes.js';
import { scratch, writeFiles } from '../../support/root.js';
import { buildStore, oldAndNew } from '../../support/store.js';

const ageAll = (root, days = 2) =>
  execFileSync('find', [root, '-exec', 'touch', '-h', '-d', `-${days} days`, '{}', '+']);
const reclaim = (root, ...words) => keeper(root, ['reclaim', '--yes', '--assume-idle', ...words]);
const rootWith = (paths) => writeFiles(scratch(), Object.fromEntries(paths.map((path) => [path, 'x'])));
const left = (root, paths) => paths.filter((path) => existsSync(join(root, path)));

test("a browser's caches go, but not its logins, nor anything while it runs", async () => {
  const caches = ['OptGuideOnDeviceModel/1/w.bin', 'Default/Cache/f', 'Profile 1/Code Cache/f', 'Default/GPUCache/f'];
  const own = ['Default/Login Data', 'Default/Network/Cookies', 'Default/Local Storage/Cache/f'];
  const under = (top, paths) => paths.map((path) => `${top}/${path}`);
  const all = ['chrome-debug', 'browser_profiles/a', 'browser_profiles/busy'].flatMap((top) =>
    under(top, [...caches, ...own]),
  );
  const root = rootWith(all);
  ageAll(root);
  symlinkSync(`host-${process.pid}`, join(root, 'browser_profiles/busy/SingletonLock'));
  await reclaim(root, '--include', 'all');
  expect(left(root, all)).toEqual(all.filter((path) => path.includes('busy') || own.some((end) => path.endsWith(end))));
});

test("a killed backup's leftovers go, unless one is recent, locked, or alone has a conversation", async () => {
  const stage = (digit) => `backups/.hermes-backup-stage-${digit.repeat(32)}`;
  const going = ['state-snapshots/.a.1.partial/state.db', '.a.zip.12-0.partial', `${stage('a')}/owner.lock`];
  const staying = [
    `${stage('b')}/owner.lock`,
    'state-snapshots/.only.partial/state.db',
    'backups/.new.zip.12-0.partial',
  ];
  const root = rootWith([...going, staying[0]]);
  buildStore(root);
  buildStore(join(root, 'state-snapshots/.only.partial'), { sessions: [{ id: 'lost', age: 3 }] });
  ageAll(root);
  writeFiles(root, { [staying[2]]: 'x' });
  await holdLock(join(root, staying[0]));
  await reclaim(root);
  expect(left(root, [...going, ...staying])).toEqual(staying);
});

test('snapshots that no update made go only by name, and the newest three stay', async () => {
  const [root, sessions] = [scratch(), oldAndNew(0, 1, 1)];
  const names = [
    '20260101-120000',
    '20260102-120000-mine',
    ...[3, 4, 5].map((day) => `2026010${day}-120000`),
    '20250101-120000-pre-update',
  ];
  const store = buildStore(root, { sessions });
  for (const name of names) cpSync(store, join(root, 'state-snapshots', name, 'state.db'));
  const there = () => readdirSync(join(root, 'state-snapshots')).sort();
  await reclaim(root, '--include', 'all');
  expect(there()).toEqual(names.toSorted());
  await reclaim(root, '--only', 'own-backups');
  expect(there()).toEqual(names.slice(2).sort());
});
