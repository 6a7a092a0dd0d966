/** Hermes saves a failed API request whole, for debugging. The transcripts beside them are history, and stay. */
import { join } from 'node:path';
import { setImmediate as nextTurn } from 'node:timers/promises';
import type { Cleaner, Lot } from '../cleaner.js';
import { totalBytes } from '../cleaner.js';
import { listProfiles } from '../home/profiles.js';
import { folderReader, isFile, toRaw } from '../system/folder.js';
import { fenceAround } from '../system/remove.js';
import { DAY } from '../units.js';
import type { Work } from '../work.js';
import { type LeafPlan, leafCleaner } from './leaves.js';
import { filesIn } from './listing.js';
import { byAge, orKeep, remove } from './sweep.js';

const FOLDER = 'sessions';
const DUMP = /^request_dump_.*\.json$/s;
const ENTRIES_PER_TURN = 4096;

export const dumpsCleaner: Cleaner<LeafPlan> = {
  ...leafCleaner({
    name: 'dumps',
    summary: 'old request dumps',
    tier: 2,
    folder: FOLDER,
    judge: (folder, work, { olderThanMs = DAY }) =>
      filesIn(folder, DUMP).map((name) => ({ name, ...orKeep(() => byAge(name, olderThanMs, work)) })),
  }),

  // A runaway leaves hundreds of thousands, so they are counted without being listed.
  async outline(work, { olderThanMs = DAY }) {
    const candidates: Lot[] = [];
    for (const { home } of listProfiles(work.settings.root)) {
      const lot = await lotIn(join(home, FOLDER), work.now() - olderThanMs, work);
      if (lot.items > 0) candidates.push(lot);
    }
    return { candidates, estimatedBytes: totalBytes(candidates) };
  },
};

async function lotIn(folder: string, before: number, { settings, signal }: Work): Promise<Lot & { items: number }> {
  const lot = { name: join(folder, 'request_dump_*.json'), ...remove('old'), items: 0, bytes: 0 };
  try {
    if (fenceAround(settings.root).obstacle(lot.name)) return lot;
    let seen = 0;
    for (const entry of folderReader()(toRaw(folder))) {
      if (entry && isFile(entry) && entry.modifiedAt < before && DUMP.test(entry.name)) {
        lot.items++;
        if (entry.links === 1) lot.bytes += entry.bytes;
      }
      if (++seen % ENTRIES_PER_TURN === 0) await nextTurn(undefined, { signal });
    }
  } catch {
    // What is missing or unreadable would not be removed either.
    signal.throwIfAborted();
  }
  return lot;
}
