/** What can be known of the checkout that an install was made for. */
import { createHash } from 'node:crypto';
import { lstatSync, readdirSync, readFileSync, realpathSync, statSync } from 'node:fs';
import { basename, dirname, join, relative, resolve } from 'node:path';
import { codeOf, unlessMissing } from '../../errors.js';
import { isWithin } from '../../system/paths.js';
import { KiB } from '../../units.js';
import type { RootSettings } from '../../work.js';
import { isPresent } from '../listing.js';

const MAX_RECORD_BYTES = 8 * KiB;

export interface RecordedCheckout {
  /**
   * `unseen` is missing here, but in a place that this process may not share with Hermes, such as another container.
   * `denied` could not be looked at. `unknown` has no record to go by.
   */
  state: 'live' | 'deleted' | 'unseen' | 'denied' | 'unknown';
  /** The path as Hermes recorded it. Absent if the state is `unknown`. */
  path?: string;
  reason: string;
}

export function checkoutOf(install: string, settings: RootSettings): RecordedCheckout {
  const unknown = (reason: string): RecordedCheckout => ({ state: 'unknown', reason });
  let path: string;
  try {
    if (!lstatSync(install).isDirectory()) return unknown('it is not a folder');
    path = readRecord(install);
  } catch (error) {
    return unknown(`its record cannot be read (${codeOf(error)})`);
  }
  if (path === '') return unknown('it has no record of its checkout');
  const key = createHash('sha256').update(path).digest('hex').slice(0, 16);
  if (resolve(path) !== path || key !== basename(install)) return unknown('its record does not match its name');
  try {
    return { path, ...lookFor(path, settings) };
  } catch (error) {
    return { path, state: 'denied', reason: `its checkout cannot be seen (${codeOf(error)})` };
  }
}

function readRecord(install: string): string {
  const record = join(install, 'inputs', '.project-root');
  const stat = unlessMissing(() => lstatSync(record));
  return stat?.isFile() && stat.size <= MAX_RECORD_BYTES ? readFileSync(record, 'utf8').trim() : '';
}

function lookFor(recorded: string, { root, aliases }: RootSettings): RecordedCheckout {
  const rewritten = aliases
    .map((alias) => resolve(alias))
    .filter((alias) => isWithin(alias, recorded))
    .map((alias) => join(root, relative(alias, recorded)));
  if ([recorded, ...rewritten].some((path) => unlessMissing(() => statSync(path, { throwIfNoEntry: false })))) {
    return { state: 'live', reason: 'its checkout exists' };
  }
  return (rewritten.length > 0 ? rewritten : [recorded]).every((path) => isProvablyGone(path, root))
    ? { state: 'deleted', reason: 'its checkout was deleted' }
    : { state: 'unseen', reason: 'its checkout cannot be seen from here' };
}

/** A missing path proves a deletion only in a folder that this process is sure to share with Hermes. */
function isProvablyGone(path: string, root: string): boolean {
  let nearest = path;
  while (!isPresent(nearest)) nearest = dirname(nearest);
  // Hermes records resolved paths. A symlink on the way was put there since, so the checkout may only have moved.
  if (unlessMissing(() => realpathSync.native(nearest)) !== nearest) return false;
  if (!statSync(nearest).isDirectory()) return isWithin(root, path);
  if (nearest === dirname(path) && basename(nearest) === '.worktrees') return true;
  // A volume that only Hermes's container mounts is an empty folder from outside.
  return isWithin(root, path) && readdirSync(nearest).length > 0;
}
