import { HOUR } from '../units.js';
import { leafCleaner } from './leaves.js';
import { filesUnder } from './listing.js';
import { byAge, orKeep } from './sweep.js';

/** Git renames a pack once it is whole, so nothing refers to one that still has its temporary name. */
export const packsCleaner = leafCleaner({
  name: 'packs',
  summary: 'unfinished checkpoint packs',
  tier: 1,
  folder: 'checkpoints',
  judge: (folder, work) =>
    filesUnder(folder, /^tmp_pack_/).map((name) => ({ name, ...orKeep(() => byAge(name, 6 * HOUR, work)) })),
});
