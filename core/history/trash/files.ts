/** The files that hold copies, and what their names say. Each job writes its own. */
import { appendFileSync, existsSync, readdirSync, readFileSync, statSync } from 'node:fs';
import { basename, dirname, join } from 'node:path';
import { attempt, unlessMissing } from '../../errors.js';
import type { Profile } from '../../home/profiles.js';
import { readTrashRule } from '../../home/rules-file.js';
import { syncPath } from '../../system/save.js';
import { DAY } from '../../units.js';
import type { RootSettings } from '../../work.js';
import { makeFolder, ownFolders } from './folders.js';

/**
 * `prune` holds whole conversations, and `slim` the originals of messages that were shortened. `ahead` holds whole
 * conversations that Hermes's own pruner was about to delete. `undo` is no part of the trash: it lasts only while a
 * conversation is being deleted for good.
 */
export type CopyKind = 'prune' | 'slim' | 'ahead' | 'undo';

export interface TrashFile {
  /** The path up to its first extension. */
  base: string;
  path: string;
  kind: CopyKind;
  job: string;
  trashedAt: number;
  /** False while its job runs, and after a kill until `recover` has dealt with it. */
  finished: boolean;
  /** The path of the note that a restore from it keeps, while that is running or after it was interrupted. */
  restoring?: string;
}

export const JOB_ID = /^[0-9a-f]{8}$/;
const NAME =
  /^((\d{4})(\d\d)(\d\d)T(\d\d)(\d\d)(\d\d)(\d{3})Z-([0-9a-f]{8})-(prune|slim|ahead|undo))(\.open)?\.jsonl\.gz$/;

/**
 * For `undo` files and for the notes of jobs that are under way. It is in the profile's home, so that deleting for good
 * and restoring work whatever is wrong with the trash's disk.
 */
export function undoFolder({ home }: Profile): string {
  return join(home, 'keeper', 'undo');
}

export function newFile(folder: string, kind: CopyKind, job: string, now: number): TrashFile {
  const base = join(folder, `${new Date(now).toISOString().replace(/[-:.]/g, '')}-${job}-${kind}`);
  return { base, path: `${base}.open.jsonl.gz`, kind, job, trashedAt: now, finished: false };
}

export function finishedPath({ base }: TrashFile): string {
  return `${base}.jsonl.gz`;
}

/** Undefined for a file that is not one of ours. */
export function fileAt(path: string): TrashFile | undefined {
  const match = NAME.exec(basename(path));
  if (!match) return undefined;
  const [, base = '', year, month, day, hour, minute, second, ms, job = '', kind, open] = match;
  const trashedAt = Date.parse(`${year}-${month}-${day}T${hour}:${minute}:${second}.${ms}Z`);
  return { base: join(dirname(path), base), path, kind: kind as CopyKind, job, trashedAt, finished: !open };
}

function pathsIn(folder: string): string[] {
  const entries = unlessMissing(() => readdirSync(folder, { withFileTypes: true })) ?? [];
  return entries.flatMap((entry) => (entry.isFile() ? join(folder, entry.name) : []));
}

/** Newest first. A restore's note may be in any of the folders, or in that for `notes`. */
export function filesIn(folders: string[], notes?: string): TrashFile[] {
  const paths = folders.flatMap(pathsIn);
  const byName = new Map([...paths, ...(notes ? pathsIn(notes) : [])].map((path) => [basename(path), path]));
  return paths
    .flatMap((path) => fileAt(path) ?? [])
    .map((file) => ({ ...file, restoring: byName.get(`${basename(file.base)}.restoring`) }))
    .sort((a, b) => b.trashedAt - a.trashedAt);
}

export function trashFiles(settings: RootSettings, profile: Profile): TrashFile[] {
  return filesIn(ownFolders(settings, profile), undoFolder(profile));
}

/** When a copy's time in the trash began. Copying ahead touches a file for as long as the store has what is in it. */
export function keptSince({ path, trashedAt }: TrashFile): number {
  return Math.max(trashedAt, attempt(() => statSync(path).mtimeMs) ?? 0);
}

/** Those with a week left, or with half of their time if that is less. */
export function soonExpiring(settings: RootSettings, profile: Profile, now: number): TrashFile[] {
  const { keptForMs, copies } = readTrashRule(settings.root, profile.name);
  if (!copies || !Number.isFinite(keptForMs)) return [];
  return trashFiles(settings, profile).filter(
    (file) => now - keptSince(file) >= keptForMs - Math.min(7 * DAY, keptForMs / 2),
  );
}

export function undoFiles({ root }: RootSettings, profile: Profile): TrashFile[] {
  // The second is where release 0.1 kept them.
  return filesIn([undoFolder(profile), join(root, 'keeper', 'undo', profile.name)]);
}

/** The store may then have half of a conversation, of which this file has the rest. */
export function isUnfinished({ finished, restoring }: TrashFile): boolean {
  return !finished || restoring !== undefined;
}

/** The files of a job that is running, or that was killed. A folder that cannot be read gives none. */
export function unfinishedFiles(settings: RootSettings, profile: Profile): TrashFile[] {
  return [undoFiles, trashFiles].flatMap((list) => attempt(() => list(settings, profile)) ?? []).filter(isUnfinished);
}

export function hasUnfinished(settings: RootSettings, profile: Profile): boolean {
  return unfinishedFiles(settings, profile).length > 0 || existsSync(erasingPath(profile));
}

/** Where a restore from a file notes the conversations that it sets out to bring back. */
export function restoringPath(profile: Profile, { base, restoring }: TrashFile): string {
  return restoring ?? join(undoFolder(profile), `${basename(base)}.restoring`);
}

/** Where a delete for good notes the sessions that it is to erase. It is removed once the store is clear of them too. */
export function erasingPath(profile: Profile): string {
  return join(undoFolder(profile), 'erasing');
}

/** A note has a session id on each line, as JSON. A line that was cut short or damaged names nothing. */
export function readNote(path: string): Set<string> {
  const lines = (unlessMissing(() => readFileSync(path, 'utf8')) ?? '').split('\n').filter(Boolean);
  return new Set(lines.map((line) => attempt(() => JSON.parse(line))).filter((id) => typeof id === 'string'));
}

export function addToNote(path: string, ids: string[]): void {
  makeFolder(dirname(path));
  appendFileSync(path, `\n${ids.map((id) => JSON.stringify(id)).join('\n')}\n`, { mode: 0o600, flush: true });
  syncPath(dirname(path));
}
