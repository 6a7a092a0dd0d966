/** Where Hermes keeps things in `installs/<key>/`, which is called an install here. */
import { lstatSync } from 'node:fs';
import { join } from 'node:path';
import { unlessMissing } from '../../errors.js';
import { childrenOf } from '../listing.js';

export const INSTALL_LOCK = '.install.lock';
export const PREPARE_LOCK = 'pm-runtime/.prepare.lock';
export const TEST_LOCK = 'test-environment/.install.lock';
export const ENVIRONMENTS = 'environments';
export const RUNTIMES = 'pm-runtime/generations';

export function listInstalls(root: string): string[] {
  return childrenOf(join(root, 'installs'));
}

export function generationsOf(install: string): string[] {
  return [ENVIRONMENTS, RUNTIMES].flatMap((folder) => childrenOf(join(install, folder)));
}

/** As Hermes reckons it. The install's own mtime is left out, because a partial removal changes it. */
export function lastUse(install: string): number {
  const leases = generationsOf(install).map((generation) => join(generation, '.leases'));
  const marks = [join(install, 'inputs'), join(install, 'facts.json'), ...leases];
  return Math.max(...marks.map((path) => unlessMissing(() => lstatSync(path).mtimeMs) ?? 0));
}
