import { readdirSync } from 'node:fs';
import { jest } from '@jest/globals';
import * as mounts from '../../../core/system/mounts.js';
import { contextAt, scratch } from '../../support/root.js';
import { buildStore } from '../../support/store.js';

test('a store on a network mount is never opened', async () => {
  jest.unstable_mockModule('../../../core/system/mounts.js', () => ({ ...mounts, filesystemType: () => 'nfs4' }));
  const { sessionsStats } = await import('../../../commands/sessions/stats.js');
  const root = scratch();
  buildStore(root);
  await expect(sessionsStats.run(contextAt(root))).rejects.toThrow(/shared mount \(nfs4\).*Stop Hermes, and run/);
  expect(readdirSync(root)).toEqual(['state.db']);
});
