/** The rules that go by age or by count, as Hermes's own sweeps do. */

import { lstatSync, readlinkSync, realpathSync, statSync } from 'node:fs';
import { join, resolve } from 'node:path';
import { readConfig, setting } from '../home/config.js';
import { localPath } from '../home/root.js';
import { isFolder } from '../system/folder.js';
import { isWithin } from '../system/paths.js';
import type { PathEntry } from '../system/tree.js';
import { visitTree } from '../system/walk.js';
import { DAY, HOUR, SECOND } from '../units.js';
import type { Work } from '../work.js';
import type { Folder, PlaceRule } from './places.js';
import { byAge, keep, remove, type Verdict } from './sweep.js';

/** When anything in it last changed. It throws if some of it cannot be read. */
export async function changedAt({ path, entry }: PathEntry, { signal }: Work): Promise<number> {
  let newest = entry.modifiedAt;
  const whole = await visitTree(path, (inner) => (newest = Math.max(newest, inner.entry.modifiedAt)), { signal });
  if (!whole) throw new Error('part of it is unreadable');
  return newest;
}

/** An age that the user cannot change, because it tells debris from work in progress. */
export function fixedAge(ms: number): PlaceRule {
  return ({ work }) => {
    const [old, recent] = [byAge(-Infinity, ms, work), byAge(Infinity, ms, work)];
    const verdictAt = (moment: number): Verdict => (work.now() - moment > ms ? old : recent);
    return (found) =>
      isFolder(found.entry) ? changedAt(found, work).then(verdictAt) : verdictAt(found.entry.modifiedAt);
  };
}

export function usualAge(ms: number): PlaceRule {
  return (folder) => fixedAge(folder.limits.olderThanMs ?? ms)(folder);
}

/** Removes a spare copy of any age, unless the user has named one. */
export function surplus({ entry }: PathEntry, reason: string, { work, limits }: Folder): Verdict {
  const aged = limits.olderThanMs ? byAge(entry.modifiedAt, limits.olderThanMs, work) : undefined;
  return aged?.verdict === 'keep' ? aged : remove(reason);
}

/** A limit in the profile's config. Hermes also takes a quoted number. Anything else throws, and so keeps. */
export function configured({ work, profile }: Folder, key: string, usual: number): number {
  const { value = usual } = setting(readConfig(work.settings, profile), key);
  const limit = typeof value === 'string' && value.trim() !== '' ? Number(value) : value;
  if (typeof limit !== 'number' || !Number.isFinite(limit)) throw new Error(`${key} is not a number`);
  return limit;
}

/** A background command has a log, a pid file and an exit file. Only its log shows that it still runs. */
export const terminalFiles: PlaceRule = async (folder) => {
  const { work, guard, limits } = folder;
  const stemOf = ({ name }: PathEntry): string => /^hermes_bg_[^.]*/.exec(name)?.[0] ?? '';
  const stems = new Map<string, { newest: number; hold?: string }>();
  for (const found of folder.list()) {
    const { newest = 0, hold = guard.inUse(found.path) } = stems.get(stemOf(found)) ?? {};
    if (stemOf(found)) stems.set(stemOf(found), { newest: Math.max(newest, found.entry.modifiedAt), hold });
  }
  return async (found) => {
    const { newest = 0, hold } = stems.get(stemOf(found)) ?? {};
    if (hold) return keep(hold);
    return byAge(Math.max(newest, await changedAt(found, work)), limits.olderThanMs ?? 3 * DAY, work);
  };
};

/** Each run's file is named for its time. */
export const cronOutput: PlaceRule = (folder) => {
  const wanted = Math.trunc(configured(folder, 'cron.output_retention', 50));
  if (wanted <= 0) return () => keep('cron.output_retention keeps them all');
  let newest: string[] = [];
  for (const { name } of folder.list()) {
    if (newest.push(name) > 2 * wanted) newest = newest.sort().slice(-wanted);
  }
  const [firstKept = ''] = newest.sort().slice(-wanted);
  const [beyond, among] = [`beyond the newest ${wanted} of its job`, keep(`among the newest ${wanted} of its job`)];
  return (found) => (found.name < firstKept ? surplus(found, beyond, folder) : among);
};

export const oldCheckpoints: PlaceRule = (folder) => {
  const { value: sweeps = true } = setting(readConfig(folder.work.settings, folder.profile), 'checkpoints.auto_prune');
  const days = configured(folder, 'checkpoints.retention_days', 7);
  if (sweeps !== true || days <= 0) return () => keep("config.yaml turns off Hermes's pruning of checkpoints");
  return usualAge(days * DAY)(folder);
};

/** A repair renames the old environment aside. That leaves its own time as it was, but the new name says when. */
export const parkedVenv: PlaceRule =
  ({ path, work }) =>
  ({ name, entry }) => {
    const [live = '', token = ''] = name.split('.stale.runtime-');
    if (!statSync(join(path, live, 'bin', 'python'), { throwIfNoEntry: false })) {
      return keep('the environment that replaced it has no Python');
    }
    // Somebody may have undone the repair with a link.
    const bin = realpathSync(join(path, live, 'bin'));
    const python = join(bin, 'python');
    const linked = lstatSync(python).isSymbolicLink() ? [resolve(bin, readlinkSync(python)), realpathSync(python)] : [];
    if ([bin, ...linked].some((target) => isWithin(join(path, name), localPath(work.settings, target)))) {
      return keep('the environment in use links into it');
    }
    const parkedAt = Number(/^\d{10}(?!\d)/.exec(token)?.[0] ?? 0) * SECOND;
    return byAge(Math.max(parkedAt, entry.modifiedAt), HOUR, work);
  };
