/** Removes the environments that an install has moved on from, and builds that never finished. */

import { lstatSync, readFileSync } from 'node:fs';
import { basename, join } from 'node:path';
import type { Candidate, Cleaner, Plan } from '../../cleaner.js';
import { sized } from '../../cleaner.js';
import { DAY } from '../../units.js';
import type { Work } from '../../work.js';
import { type Guard, guardAt } from '../guard.js';
import { childrenOf, foldersIn, isPresent } from '../listing.js';
import { byAge, type Judged, keep, orKeep, remove, sweep, unlessHeld, type Verdict } from '../sweep.js';
import { checkoutOf } from './checkout.js';
import { leaseHold, lockHold, publicationHold, removeUnderLock } from './holds.js';
import { ENVIRONMENTS, INSTALL_LOCK, PREPARE_LOCK, RUNTIMES } from './layout.js';

const LEASE_MARK = '.lease-managed';

/** An install has two series of generations, each with its own lock and selection. */
const SERIES = {
  environment: {
    folder: ENVIRONMENTS,
    lock: INSTALL_LOCK,
    selection: { file: 'facts.json', keys: ['packages', 'venv', 'environment'] },
    // Only the name counts: the rest of the path may be a container's.
    named: /\/environments\/([^/]+)\/venv$/,
    proof: 'venv/pyvenv.cfg',
  },
  runtime: {
    folder: RUNTIMES,
    lock: PREPARE_LOCK,
    selection: { file: 'pm-runtime/selected.json', keys: ['generation'] },
    named: /^generations\/([^/]+)$/,
    proof: 'pm-runtime.json',
  },
};

interface Generation {
  install: string;
  series: keyof typeof SERIES;
  name: string;
}

export const generationsCleaner: Cleaner<Plan<Generation & Candidate>> = {
  plan(work) {
    const guard = guardAt(work);
    const judged = foldersIn(join(work.settings.root, 'installs'))
      // A deleted checkout's install goes whole, as an orphan. One whose checkout cannot be seen is only reported.
      .filter((install) => ['live', 'unknown'].includes(checkoutOf(install, work.settings).state))
      .flatMap((install) => (['environment', 'runtime'] as const).flatMap((series) => unselected(install, series)))
      .map((generation): Generation & Judged => ({
        ...generation,
        ...orKeep(() => unlessHeld(judge(generation, guard, work), () => lockHold(lockOf(generation)))),
      }));
    return sized(judged, work);
  },

  apply(plan, work) {
    return sweep(plan, work, 'Removing replaced environments', (generation, guard) =>
      removeUnderLock({
        lock: lockOf(generation),
        judge: () => judge(generation, guard, work),
        async remove() {
          // The mark goes last: without it, what an interrupted removal leaves would be kept for ever.
          await guard.remove(...childrenOf(generation.name).filter((child) => basename(child) !== LEASE_MARK));
          await guard.remove(generation.name);
        },
      }),
    );
  },
};

function lockOf({ install, series }: Generation): string {
  return join(install, SERIES[series].lock);
}

function unselected(install: string, series: Generation['series']): Generation[] {
  const selected = selectedIn(install, series);
  try {
    return foldersIn(join(install, SERIES[series].folder))
      .filter((name) => name !== selected)
      .map((name) => ({ install, series, name }));
  } catch {
    // The orphan plan lists every install, this unreadable one too.
    return [];
  }
}

/** The generation that Hermes launches from. Undefined unless it is named, and is there in working order. */
function selectedIn(install: string, series: Generation['series']): string | undefined {
  const { folder, selection, named, proof } = SERIES[series];
  try {
    const json = JSON.parse(readFileSync(join(install, selection.file), 'utf8').trim());
    const name = named.exec(selection.keys.reduce((value, key) => value[key], json))?.[1];
    const generation = name && join(install, folder, name);
    // A symlink here could lead to a generation that looks unselected.
    return generation && lstatSync(generation).isDirectory() && isPresent(join(generation, proof))
      ? generation
      : undefined;
  } catch {
    return undefined;
  }
}

/** Everything but the series' lock, which the caller probes or holds. */
function judge({ install, series, name }: Generation, guard: Guard, work: Work): Verdict {
  const selected = selectedIn(install, series);
  if (!isPresent(name)) return keep('it is already gone');
  if (selected === undefined) return keep('it is not clear which environment Hermes uses');
  if (selected === name) return keep('Hermes has selected it');
  const aborted = series === 'runtime' && !isPresent(join(name, SERIES.runtime.proof));
  const mark = join(name, LEASE_MARK);
  if (!aborted && !isPresent(mark)) return keep('it takes no leases, so it may be in use');
  return unlessHeld(
    series === 'environment'
      ? byAge(lstatSync(mark).mtimeMs, DAY, work)
      : remove(aborted ? 'its build never finished' : 'replaced'),
    () =>
      guard.obstacle(name) ?? guard.locksUntrusted ?? publicationHold(install) ?? leaseHold(name) ?? guard.inUse(name),
  );
}
