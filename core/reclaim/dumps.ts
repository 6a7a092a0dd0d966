import { DAY } from '../units.js';
import { leafCleaner } from './leaves.js';
import { filesIn } from './listing.js';
import { byAge, orKeep } from './sweep.js';

/** Hermes saves a failed API request whole, for debugging. The transcripts beside them are history, and stay. */
export const dumpsCleaner = leafCleaner({
  name: 'dumps',
  summary: 'old request dumps',
  tier: 2,
  folder: 'sessions',
  judge: (folder, work, { olderThanMs = DAY }) =>
    filesIn(folder, /^request_dump_.*\.json$/s).map((name) => ({
      name,
      ...orKeep(() => byAge(name, olderThanMs, work)),
    })),
});
