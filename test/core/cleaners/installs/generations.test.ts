import { existsSync, renameSync, symlinkSync } from 'node:fs';
import { generationsCleaner } from '../../../../core/cleaners/installs/generations.js';
import { DAY, HOUR } from '../../../../core/units.js';
import { addInstall, age, environment, SELECTED } from '../../../support/installs.js';
import { holdLock, start, until } from '../../../support/processes.js';
import { scratch, writeFiles } from '../../../support/root.js';
import { clean } from '../../../support/waste.js';

const selecting = (path) => JSON.stringify({ packages: { venv: { environment: `${path}/venv` } } });

function setUp(files = {}) {
  const root = scratch();
  const install = age(addInstall(root, root, { ...environment('old'), ...files }), 2 * DAY);
  return {
    root,
    install,
    left: () => [SELECTED, 'old'].filter((name) => existsSync(`${install}/environments/${name}`)),
  };
}

test("removes a replaced environment and keeps the selected one, even under a container's path", async () => {
  const { root, left } = setUp({
    'facts.json': `\ufeff${selecting(`/opt/data/installs/k/environments/${SELECTED}`)}\r\n`,
  });
  await clean(generationsCleaner, root);
  expect(left()).toEqual([SELECTED]);
});

test.each([
  ['facts.json is missing', { 'facts.json': undefined }],
  ['facts.json is cut short', { 'facts.json': '{"packages' }],
  ['nothing is selected', { 'facts.json': '{}' }],
  ['the selection is elsewhere', { 'facts.json': selecting('/usr/lib') }],
  ['the selection is broken', { [`environments/${SELECTED}/venv/pyvenv.cfg`]: undefined }],
  ['a change is unfinished', { 'publication.json': '{}' }],
  ['the old one takes no leases', { 'environments/old/.lease-managed': undefined }],
])('keeps every environment when %s', async (_, files) => {
  const { root, left } = setUp(files);
  await clean(generationsCleaner, root);
  expect(left()).toEqual([SELECTED, 'old']);
});

test('keeps every environment of an install whose checkout cannot be seen', async () => {
  const root = scratch();
  const install = age(addInstall(root, '/nowhere/hermes', environment('old')), 2 * DAY);
  await clean(generationsCleaner, root);
  expect(existsSync(`${install}/environments/old`)).toBe(true);
});

test('keeps an environment that a running command names', async () => {
  const { root, install, left } = setUp();
  const python = start('python3', [
    '-c',
    'print("up", flush=True); input()',
    `${install}/environments/old/venv/bin/hermes`,
  ]);
  await until(() => python.output.includes('up'));
  await clean(generationsCleaner, root);
  expect(left()).toEqual([SELECTED, 'old']);
});

test('keeps an environment built in the last day', async () => {
  const { root, install } = setUp();
  age(`${install}/environments/old/.lease-managed`, 23 * HOUR);
  expect(await clean(generationsCleaner, root)).toMatchObject({ done: [], reasons: ['under 24 hours old'] });
});

test('keeps what the selected name is a symlink to', async () => {
  const { root, install, left } = setUp();
  renameSync(`${install}/environments/${SELECTED}`, `${install}/environments/moved`);
  symlinkSync('moved', `${install}/environments/${SELECTED}`);
  await clean(generationsCleaner, root);
  expect(left()).toEqual([SELECTED, 'old']);
});

test.each([
  ['leased', (install) => holdLock(`${install}/environments/old/.leases/live`), /holds its lease/],
  ['locked', (install) => holdLock(`${install}/.install.lock`), /holds its lock/],
  [
    'selected',
    (install) => writeFiles(install, { 'facts.json': selecting(`${install}/environments/old`) }),
    /selected/,
  ],
])('spares an environment that is %s after the plan was made', async (_, claim, why) => {
  const { root, install, left } = setUp();
  const { skipped } = await clean(generationsCleaner, root, {}, () => claim(install));
  expect(skipped[0].reason).toMatch(why);
  expect(left()).toEqual([SELECTED, 'old']);
});

describe('runtimes', () => {
  const runtimes = {
    'pm-runtime/selected.json': '{"generation": "generations/current"}',
    'pm-runtime/generations/current/pm-runtime.json': '{}',
    'pm-runtime/generations/current/.lease-managed': '',
    'pm-runtime/generations/replaced/pm-runtime.json': '{}',
    'pm-runtime/generations/replaced/.lease-managed': '',
    'pm-runtime/generations/unmanaged/pm-runtime.json': '{}',
    'pm-runtime/generations/aborted/pyvenv.cfg': '',
  };

  test('that were replaced or never finished go at any age', async () => {
    const root = scratch();
    addInstall(root, root, runtimes);
    const { done } = await clean(generationsCleaner, root);
    expect(done.map(({ name }) => name.split('/').at(-1)).sort()).toEqual(['aborted', 'replaced']);
  });

  test('stay while Hermes is building one', async () => {
    const root = scratch();
    await holdLock(`${addInstall(root, root, runtimes)}/pm-runtime/.prepare.lock`);
    expect(await clean(generationsCleaner, root)).toMatchObject({ done: [], plan: { estimatedBytes: 0 } });
  });
});
