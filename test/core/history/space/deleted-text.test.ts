import { deletedTextBytes } from '../../../../core/history/space/deleted-text.js';
import { readStore } from '../../../../core/history/store/store.js';
import { scratch } from '../../../support/root.js';
import { buildStore, deleteOld, execute, oldAndNew, query } from '../../../support/store.js';

const INDEXES = ['messages_fts', 'messages_fts_trigram'];
const estimate = (home) => readStore({ name: 'default', home }, deletedTextBytes);
const indexBytes = (path) =>
  INDEXES.reduce((sum, index) => sum + query(path, `SELECT total(length(block)) FROM ${index}_data`)[0], 0);

test.each([
  ['compact', 36, 4],
  ['compact', 15, 25],
  ['legacy', 36, 4],
])('in the %s layout with %i of 40 sessions deleted, it is near what a merge frees', async (layout, old, recent) => {
  const home = scratch();
  const path = buildStore(home, { layout, sessions: oldAndNew(old, recent, 6) });
  expect(await estimate(home)).toBe(0);

  deleteOld(path);
  execute(path, 'VACUUM');
  const [estimated, before] = [await estimate(home), indexBytes(path)];
  for (const index of INDEXES) execute(path, `INSERT INTO ${index} (${index}) VALUES ('optimize')`);
  expect(Math.abs(estimated / (before - indexBytes(path)) - 1)).toBeLessThan(0.2);
  expect(await estimate(home)).toBe(0);
});
