import { partialsCleaner } from '../../../../core/cleaners/installs/partials.js';
import { HOUR } from '../../../../core/units.js';
import { age } from '../../../support/installs.js';
import { holdLock } from '../../../support/processes.js';
import { scratch, writeFiles } from '../../../support/root.js';
import { clean, DOWNLOAD, plant } from '../../../support/waste.js';

const LOCK = DOWNLOAD.replace('partials/', 'partials/.locks/');
const FILES = [`${DOWNLOAD}.part`, `${DOWNLOAD}.ranges`, LOCK, 'cache/partials/mine.part'];

test('removes a stale pair, and leaves its lock and any other file', async () => {
  const root = scratch();
  const left = plant(root, FILES, 7 * HOUR);
  await clean(partialsCleaner, root);
  expect(left()).toEqual(FILES.slice(2));
});

test.each([
  ['either half changes', (root) => age(`${root}/${DOWNLOAD}.ranges`, 5 * HOUR)],
  ['Hermes takes its lock', (root) => holdLock(`${root}/${LOCK}`)],
  [
    'Hermes runs where its locks do not reach',
    (root) => writeFiles(root, { 'gateway_state.json': JSON.stringify({ updated_at: new Date().toISOString() }) }),
  ],
])('keeps the pair once %s', async (_, resume) => {
  const root = scratch();
  const left = plant(root, FILES, 7 * HOUR);
  expect((await clean(partialsCleaner, root, {}, () => resume(root))).skipped).toHaveLength(1);
  expect((await clean(partialsCleaner, root)).plan.estimatedBytes).toBe(0);
  expect(left()).toEqual(FILES);
});
