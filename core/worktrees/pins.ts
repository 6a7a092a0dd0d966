/** A subagent that was cut off can be resumed in its worktrees. Until then, Hermes pins them in its profile's store. */
import { realpathSync } from 'node:fs';
import { attempt } from '../errors.js';
import { hasStore, openStore } from '../history/store/store.js';
import { listProfiles, type Profile, unreadableProfiles } from '../home/profiles.js';
import { localPath } from '../home/root.js';
import { isWithin } from '../system/paths.js';
import { SECOND } from '../units.js';
import type { Work } from '../work.js';

/** Paths are as they are called here, with symlinks resolved. */
export interface Pins {
  paths: string[];
  /** For each repository that a running subagent has entered, the trees that it had by then, and the repository itself. */
  baselines: string[][];
  /** Why there may be more. */
  doubt?: string;
}

interface PinRecord {
  pin_paths?: string[];
  cwd?: string;
  worktree?: { path?: string };
  worktrees_at_start?: string[];
  repo_baselines?: Record<string, string[]>;
}

export function readPins({ settings, now }: Work): Pins {
  const pins: Pins = { paths: [], baselines: [] };
  const here = (path: string): string => {
    if (typeof path !== 'string') throw new Error('not a path');
    return attempt(() => realpathSync(localPath(settings, path))) ?? localPath(settings, path);
  };
  if (unreadableProfiles(settings.root).length > 0) pins.doubt = 'the subagents of a profile cannot be read';
  for (const profile of listProfiles(settings.root)) {
    try {
      for (const { state, json } of pinnedRows(profile, now())) {
        const record: PinRecord = JSON.parse(json);
        const paths = [record.pin_paths ?? [], record.cwd ?? [], record.worktree?.path ?? []];
        pins.paths.push(...paths.flat().map(here));
        // Only a subagent that has stopped has listed the trees that it made.
        if (state === 'resumable') continue;
        const baselines = [record.worktrees_at_start ?? [], ...Object.values(record.repo_baselines ?? {})];
        pins.baselines.push(...baselines.map((trees) => trees.map(here)));
      }
    } catch {
      pins.doubt = `the subagents of profile ${profile.name} cannot be read`;
    }
  }
  return pins;
}

function pinnedRows(profile: Profile, now: number): { state: string; json: string }[] {
  if (!hasStore(profile)) return [];
  const { db, schema } = openStore(profile);
  try {
    if (!schema.tables.has('resumable_subagents')) return [];
    return db
      .prepare<[number], { state: string; json: string }>(
        'SELECT state, record_json AS json FROM resumable_subagents WHERE pinned AND (expires_at IS NULL OR expires_at > ?)',
      )
      .all(now / SECOND);
  } finally {
    db.close();
  }
}

export function isPinned({ paths, baselines }: Pins, repo: string, tree: string): boolean {
  return (
    paths.some((path) => isWithin(tree, path)) ||
    baselines.some((trees) => trees.includes(repo) && !trees.includes(tree))
  );
}
