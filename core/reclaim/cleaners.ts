import type { Cleaner } from '../cleaner.js';
import { generationsCleaner } from '../installs/generations.js';
import { orphansCleaner } from '../installs/orphans.js';
import { partialsCleaner } from '../installs/partials.js';
import { optimizeCleaner } from '../sessions/cleaner.js';
import { worktreesCleaner } from '../worktrees/cleaner.js';
import { backupsCleaner } from './backups.js';
import { damagedCleaner } from './damaged.js';
import { dumpsCleaner } from './dumps.js';
import { logsCleaner } from './logs.js';
import { packsCleaner } from './packs.js';

/** In the order they run. Files go before database work, which needs a little room to start. */
export const CLEANERS: Cleaner[] = [
  orphansCleaner,
  generationsCleaner,
  partialsCleaner,
  packsCleaner,
  logsCleaner,
  dumpsCleaner,
  damagedCleaner,
  backupsCleaner,
  worktreesCleaner,
  optimizeCleaner,
];
