import type { Profile } from '../home/profiles.js';
import { storePath } from '../home/profiles.js';
import { explain } from '../sqlite/refusals.js';
import { hasColumn } from './schema.js';
import { hasStore, openStore } from './store.js';

const LAST_VERSION_THAT_IGNORES_PINS = 26;

/** Whether turning auto-prune on would arm a Hermes whose own pruner may delete pinned sessions. */
export function pinsAtRisk(profile: Profile): boolean {
  if (!hasStore(profile)) return false;
  const { db, schema } = openStore(profile);
  try {
    if (schema.version > LAST_VERSION_THAT_IGNORES_PINS || !hasColumn(schema, 'sessions', 'pinned')) return false;
    return db.prepare('SELECT 1 FROM sessions WHERE pinned LIMIT 1').get() !== undefined;
  } catch (error) {
    throw explain(error, storePath(profile));
  } finally {
    db.close();
  }
}
