/** Removes downloads that Hermes gave up on. The files in `.locks/` always stay. */

import { lstatSync } from 'node:fs';
import { basename, dirname, join } from 'node:path';
import type { Cleaner } from '../../cleaner.js';
import { sized } from '../../cleaner.js';
import { HOUR } from '../../units.js';
import type { Work } from '../../work.js';
import { type Guard, guardAt } from '../guard.js';
import { filesIn, isPresent } from '../listing.js';
import { byAge, keep, orKeep, sweep, unlessHeld, type Verdict } from '../sweep.js';
import { lockHold, removeUnderLock } from './holds.js';

const STALE_AFTER_MS = 6 * HOUR;

export const partialsCleaner: Cleaner = {
  plan(work) {
    const guard = guardAt(work);
    const files = filesIn(join(work.settings.root, 'cache', 'partials'), /^[\da-f]{64}\.(part|ranges)$/);
    const judged = files
      // A pair is one candidate, so that no plan can part them.
      .filter((name) => pairOf(name).at(-1) === name)
      .map((name) => ({ name, ...orKeep(() => unlessHeld(judge(name, guard, work), () => lockHold(lockOf(name)))) }));
    return sized(judged, work);
  },

  apply(plan, work) {
    return sweep(plan, work, 'Removing abandoned downloads', ({ name }, guard) =>
      removeUnderLock({
        lock: lockOf(name),
        judge: () => judge(name, guard, work),
        remove: () => guard.remove(...pairOf(name)),
      }),
    );
  },
};

function keyOf(file: string): string {
  return basename(file).replace(/\.\w+$/, '');
}

/** The ranges come first: left alone, they would vouch for bytes that are gone. */
function pairOf(file: string): string[] {
  return ['ranges', 'part'].map((suffix) => join(dirname(file), `${keyOf(file)}.${suffix}`)).filter(isPresent);
}

function lockOf(file: string): string {
  return join(dirname(file), '.locks', keyOf(file));
}

function judge(file: string, guard: Guard, work: Work): Verdict {
  const ages = pairOf(file).map((half) => byAge(lstatSync(half).mtimeMs, STALE_AFTER_MS, work));
  return unlessHeld(
    ages.find(({ verdict }) => verdict === 'keep') ?? ages[0] ?? keep('it is already gone'),
    () => guard.obstacle(file) ?? guard.obstacle(lockOf(file)) ?? guard.locksUntrusted ?? guard.inUse(file),
  );
}
