/** Where copies are kept, and what their names say. Each job writes its own file, in a folder for the profile. */

import { appendFileSync, existsSync, readdirSync, readFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { unlessMissing } from '../../errors.js';
import type { Profile } from '../../home/profiles.js';
import { syncPath } from '../../system/save.js';
import type { RootSettings } from '../../work.js';

/**
 * `prune` holds whole conversations, and `slim` the originals of messages that were shortened. `undo` is no part of
 * the trash: it lasts only while a conversation is being deleted for good.
 */
export type CopyKind = 'prune' | 'slim' | 'undo';

export interface TrashFile {
  /** The path up to its first extension. */
  base: string;
  path: string;
  kind: CopyKind;
  job: string;
  trashedAt: number;
  /** False while its job runs, and after a kill until `recover` has dealt with it. */
  finished: boolean;
  /** A restore from it is running, or was interrupted. */
  restoring?: boolean;
}

export const JOB_ID = /^[0-9a-f]{8}$/;
const NAME = /^((\d{4})(\d\d)(\d\d)T(\d\d)(\d\d)(\d\d)(\d{3})Z-([0-9a-f]{8})-(prune|slim|undo))(\.open)?\.jsonl\.gz$/;

export function trashFolder({ root, trashDir }: RootSettings): string {
  return trashDir ?? join(root, 'keeper', 'trash');
}

export function hasTrash(settings: RootSettings): boolean {
  return existsSync(trashFolder(settings));
}

/** An `undo` file stays in the data root, so that deleting for good works whatever is wrong with the trash. */
export function folderFor(settings: RootSettings, profile: Pick<Profile, 'name'>, kind: CopyKind): string {
  return join(kind === 'undo' ? join(settings.root, 'keeper', 'undo') : trashFolder(settings), profile.name);
}

export function newFile(folder: string, kind: CopyKind, job: string, now: number): TrashFile {
  const base = join(folder, `${new Date(now).toISOString().replace(/[-:.]/g, '')}-${job}-${kind}`);
  return { base, path: `${base}.open.jsonl.gz`, kind, job, trashedAt: now, finished: false };
}

export function finishedPath({ base }: TrashFile): string {
  return `${base}.jsonl.gz`;
}

/** Newest first. */
export function filesIn(folder: string): TrashFile[] {
  const entries = unlessMissing(() => readdirSync(folder, { withFileTypes: true })) ?? [];
  const names = new Set(entries.map(({ name }) => name));
  return entries
    .flatMap((entry) => {
      const match = entry.isFile() && NAME.exec(entry.name);
      if (!match) return [];
      const [name, base = '', year, month, day, hour, minute, second, ms, job = '', kind, open] = match;
      const trashedAt = Date.parse(`${year}-${month}-${day}T${hour}:${minute}:${second}.${ms}Z`);
      return {
        base: join(folder, base),
        path: join(folder, name),
        kind: kind as CopyKind,
        job,
        trashedAt,
        finished: !open,
        restoring: names.has(`${base}.restoring`),
      };
    })
    .sort((a, b) => b.trashedAt - a.trashedAt);
}

/** The store may then have half of a conversation, of which this file has the rest. */
export function isUnfinished({ finished, restoring }: TrashFile): boolean {
  return !finished || restoring === true;
}

/** The files of a job that is running, or that was killed. A folder that cannot be read gives none. */
export function unfinishedFiles(settings: RootSettings, profile: Profile): TrashFile[] {
  return (['undo', 'prune'] as const).flatMap((kind) => {
    try {
      return filesIn(folderFor(settings, profile, kind)).filter(isUnfinished);
    } catch {
      return [];
    }
  });
}

export function hasUnfinished(settings: RootSettings, profile: Profile): boolean {
  return unfinishedFiles(settings, profile).length > 0;
}

/**
 * Beside a trash file, a line of JSON for each conversation in it that is in the store again: `"key"`. A line
 * `["key", n]` says that its message ids were taken, and that it comes back with `n` added to each.
 */
export function marksPath({ base }: TrashFile): string {
  return `${base}.restored`;
}

/** The same for the conversations that a restore has set out to bring back. It is removed when they are whole. */
export function restoringPath({ base }: TrashFile): string {
  return `${base}.restoring`;
}

export type Mark = string | [string, number];

export interface Marks {
  keys: Set<string>;
  idOffsets: Map<string, number>;
}

/** A line that was cut short or damaged marks nothing. */
export function readMarks(path: string): Marks {
  const marks: Marks = { keys: new Set(), idOffsets: new Map() };
  for (const line of (unlessMissing(() => readFileSync(path, 'utf8')) ?? '').split('\n').filter(Boolean)) {
    try {
      const mark: unknown = JSON.parse(line);
      if (typeof mark === 'string') marks.keys.add(mark);
      else if (Array.isArray(mark) && Number.isSafeInteger(mark[1])) marks.idOffsets.set(mark[0], mark[1]);
    } catch {}
  }
  return marks;
}

export function addMarks(path: string, marks: Mark[]): void {
  if (marks.length === 0) return;
  const lines = marks.map((mark) => JSON.stringify(mark)).join('\n');
  appendFileSync(path, `\n${lines}\n`, { mode: 0o600, flush: true });
  syncPath(dirname(path));
}
