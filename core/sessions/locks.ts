import { Refusal, unlessMissing } from '../errors.js';
import { type Profile, storePath } from '../home/profiles.js';
import { type Lock, tryLock } from '../system/flock.js';

const OTHER_WORK = { '.repair.lock': 'repairing', '.fts_rebuild.lock': 'rebuilding the search index of' };

/** Takes the lock that Hermes's own pruner tries before it starts, unless Hermes is at work on the store. */
export function lockMaintenance(profile: Profile): Lock {
  const path = storePath(profile);
  const busy = (doing: string): Refusal =>
    new Refusal(`Hermes is ${doing} ${path} right now. Try again when it is done.`);
  for (const [suffix, doing] of Object.entries(OTHER_WORK)) {
    unlessMissing(() => {
      const lock = tryLock(path + suffix, 'existing');
      if (!lock) throw busy(doing);
      lock.release();
    });
  }
  const lock = tryLock(`${path}.auto-maintenance.lock`, 'create');
  if (!lock) throw busy('doing its own maintenance on');
  return lock;
}
