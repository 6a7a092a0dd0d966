import { statSync } from 'node:fs';
import { joinWords } from '../commands/input/words.js';
import { UsageError, unlessMissing } from '../core/errors.js';
import { becomeOwner } from '../core/home/owner.js';
import type { Settings } from './settings.js';

export function hasRoot(settings: Settings): boolean {
  return unlessMissing(() => statSync(settings.root))?.isDirectory() ?? false;
}

/** A fleet's gateway need not have a data root. One that was named and is missing is an error all the same. */
export function isRootless(settings: Settings): boolean {
  return settings.redisUrl !== undefined && !settings.homeIsExplicit && !hasRoot(settings);
}

export function assertRoot(settings: Settings): void {
  if (!hasRoot(settings))
    throw new UsageError(`There is no Hermes data root at ${settings.root}. Set HERMES_HOME, or pass --home.`);
}

/** Checks that the data root is there, and becomes its owner. */
export function enterRoot(settings: Settings): void {
  const { root } = settings;
  assertRoot(settings);
  const argv = process.argv.slice(2);
  const home = argv.some((word) => word.startsWith('--home')) ? [] : ['--home', root];
  becomeOwner(root, joinWords(['hermes-keeper', ...home, ...argv]));
}
