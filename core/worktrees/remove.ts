import { existsSync } from 'node:fs';
import { basename, dirname, join } from 'node:path';
import { isDeepStrictEqual } from 'node:util';
import { totalBytes } from '../cleaner.js';
import { messageOf } from '../errors.js';
import { noteTreeRemoval } from '../system/freed.js';
import { measure } from '../system/measure.js';
import { fenceAround } from '../system/remove.js';
import { HOUR, SECOND } from '../units.js';
import type { Work } from '../work.js';
import { archiveFiles, archiveFolder, discardArchive } from './archive.js';
import { type Criteria, judge, type Removable } from './judge.js';
import type { Tree } from './plan.js';
import { changeRefs, headRef, reflogRefs, type SavedRef } from './refs.js';
import { openRepository, type Repository } from './repository.js';
import { archiveSite, removeRebuildable } from './room.js';

/** The tree is no longer what the plan showed. */
export class Changed extends Error {}

/** Where a removed tree's work was put. */
export interface Saved {
  head: string;
  ref?: string;
  reflogRefs: string[];
  archive?: string;
  /** The tree's own blocks, less those that its archive took. */
  releasedBytes: number;
}

/** Judges a tree again, saves what only it holds, and removes it. Throws if it does not go. */
export async function removeTree(tree: Tree, rules: Criteria, work: Work): Promise<Saved> {
  const repo = await openRepository(tree.repo);
  const found = await judgeAgain(repo, tree, rules, work);
  const { freeableBytes } = (await measure([tree.path])).together;
  const label = freshLabel(tree.path, work);
  const [ref, strays] = [headRef(found, label), await reflogRefs(repo, found, label)];
  const refs = [...(ref ? [ref] : []), ...strays];
  const archive = found.loose.length > 0 ? join(archiveFolder(work.settings.root), label) : undefined;

  // Saving takes time, and making room touches the tree, so its age is no guide now: its files are compared instead.
  const checkUnchanged = async (): Promise<void> => {
    const { loose } = await judgeAgain(repo, tree, { ...rules, olderThanMs: 0 }, work);
    if (!isDeepStrictEqual(new Set(loose), new Set(found.loose))) {
      throw new Changed('its files changed while they were being saved');
    }
  };
  if (archive) await removeRebuildable(archiveSite(work.settings.root), totalBytes(found.loose), found);
  if (refs.length > 0) await removeRebuildable(repo.commonDir, 0, found);
  if (archive) await archiveFiles(tree.path, found.loose, archive);
  try {
    await saveRefs(repo, refs, checkUnchanged);
  } catch (error) {
    if (archive) discardArchive(archive);
    throw error;
  }

  try {
    await deleteTree(repo, found);
  } catch (error) {
    // Part of the tree may be gone, so what was saved stays.
    const places = [ref?.ref, archive].filter(Boolean).join(' and ');
    throw new Error(`${messageOf(error)}${places && `; its work is saved in ${places}`}`);
  }
  const releasedBytes = Math.max(0, freeableBytes - totalBytes(found.loose));
  return { head: found.head, ref: ref?.ref, reflogRefs: strays.map((stray) => stray.ref), archive, releasedBytes };
}

async function deleteTree(repo: Repository, { path, admin, aliased }: Removable): Promise<void> {
  if (!aliased) {
    await noteTreeRemoval(path);
    // One --force passes the untracked files, now archived. A lock taken this instant would need two, and still holds.
    await repo.git(['worktree', 'remove', '--force', path], { timeoutMs: HOUR });
    return;
  }
  // Git does not know the tree by this path, so these are its own steps. Mending the pointers instead would need free
  // space, and would leave a tree that Hermes cannot use if the removal then failed.
  if (existsSync(join(admin, 'locked'))) throw new Error('it has just been locked');
  for (const folder of [path, admin]) await fenceAround(dirname(folder)).remove(folder);
}

async function judgeAgain(repo: Repository, tree: Tree, rules: Criteria, work: Work): Promise<Removable> {
  // A tree that has been started on is finished: cancelling takes effect between trees.
  const [found] = await judge(repo, [tree.path], rules, {
    ...work,
    progress() {},
    signal: new AbortController().signal,
  });
  if (found?.verdict !== 'remove') throw new Changed(existsSync(tree.path) ? found?.reason : 'already gone');
  if (found.head !== tree.head || found.branch !== tree.branch) throw new Changed('its HEAD has moved since the plan');
  return found;
}

/** The refs stay only if `check` passes once they are written. */
async function saveRefs(repo: Repository, refs: SavedRef[], check: () => Promise<void>): Promise<void> {
  await changeRefs(repo, 'create', refs);
  try {
    await check();
  } catch (error) {
    await changeRefs(repo, 'delete', refs);
    throw error;
  }
}

/** `<tree>-<YYYYMMDD-HHMMSS>` in local time, as Hermes names its archives. Two repositories may share a tree's name. */
function freshLabel(path: string, work: Work): string {
  for (let moment = work.now(); ; moment += SECOND) {
    const stamp = new Date(moment).toLocaleString('sv-SE').replace(/[-:]/g, '').replace(' ', '-');
    const label = `${basename(path)}-${stamp}`;
    if (!existsSync(join(archiveFolder(work.settings.root), label))) return label;
  }
}
