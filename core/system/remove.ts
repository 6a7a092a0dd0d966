import { execFile } from 'node:child_process';
import { accessSync, constants, lstatSync, realpathSync, unlinkSync } from 'node:fs';
import { dirname } from 'node:path';
import { setImmediate as nextTurn } from 'node:timers/promises';
import { codeOf, Refusal, unlessMissing } from '../errors.js';
import { noteRemoval, noteTreeRemoval } from './freed.js';
import { canShareBlocks } from './held.js';
import { listMounts } from './mounts.js';
import { isWithin } from './paths.js';
import { onDisk, rawOf } from './tree.js';

const FOLDERS_PER_PROCESS = 16;

/** Keeps deletion inside one folder, and on its filesystem. */
export interface Fence {
  /** Why this path must be left alone, if it must. Each parent folder is looked at once; `remove` looks again. */
  obstacle(path: string): string | undefined;
  /** Removes files and trees. A symlink is unlinked, never followed. Throws if there is an obstacle. */
  remove(...paths: string[]): Promise<void>;
  /** The same for one file, at half the cost. */
  unlink(path: string): void;
}

/** `folder` is absolute, with symlinks resolved. The mount table is read once, here. */
export function fenceAround(folder: string): Fence {
  const mounts = listMounts()
    .map((mount) => mount.point)
    .filter((point) => point !== folder && isWithin(folder, point));
  const direct = new Set<string>();
  const mayBeHeld = canShareBlocks(folder);
  const obstacle = (path: string): string | undefined => {
    if (path === folder || !isWithin(folder, path) || /\/(\.\.?)?(\/|$)/.test(path)) return `it is not under ${folder}`;
    if (mounts.some((point) => isWithin(point, path))) return 'it is on another mount';
    if (mounts.some((point) => isWithin(path, point))) return 'something is mounted inside it';
    const parent = dirname(path);
    if (direct.has(parent)) return undefined;
    const real = unlessMissing(() => realpathSync.native(onDisk(parent), 'latin1'));
    if (!real) return undefined;
    if (real !== rawOf(parent)) return 'it lies behind a symlink';
    direct.add(parent);
    return undefined;
  };
  const checkAfresh = (paths: string[]): void => {
    direct.clear();
    for (const path of paths) {
      const reason = obstacle(path);
      if (reason) throw new Refusal(`${onDisk(path)} was left alone: ${reason}.`);
    }
  };
  return {
    obstacle,
    unlink(path) {
      checkAfresh([path]);
      if (mayBeHeld) noteRemoval(path);
      unlessMissing(() => unlinkSync(onDisk(path)));
    },
    async remove(...paths) {
      if (mayBeHeld) for (const path of paths) if (!obstacle(path)) await noteTreeRemoval(path);
      checkAfresh(paths);
      const folders = paths.filter(isFolder);
      for (const path of paths) if (!folders.includes(path)) unlessMissing(() => unlinkSync(onDisk(path)));
      await Promise.all(folders.map(removeSoon));
      // Alone, a folder that would not go gives an error of its own.
      for (const path of folders.filter(isFolder)) await rm([path]);
    },
  };
}

function isFolder(path: string): boolean {
  return unlessMissing(() => lstatSync(onDisk(path), { throwIfNoEntry: false }))?.isDirectory() ?? false;
}

let batch: { folders: string[]; done: Promise<void> } | undefined;

/** Folders asked for in the same turn share a process, because starting one costs more than a small tree does. */
function removeSoon(folder: string): Promise<void> {
  if (!batch || batch.folders.length === FOLDERS_PER_PROCESS) {
    const folders: string[] = [];
    const done = nextTurn().then(() => {
      batch = undefined;
      return rm(folders).catch(() => undefined);
    });
    batch = { folders, done };
  }
  batch.folders.push(folder);
  return batch.done;
}

/** Unlike `fs.rm`, it descends by descriptor, so a folder that is swapped for a symlink cannot lead it astray. */
function rm(folders: string[]): Promise<void> {
  // Node can pass only UTF-8 as an argument.
  const plain = folders.every((folder) => onDisk(folder) === folder);
  const [program, args] = plain ? ['rm', ['-rf', '--', ...folders]] : ['xargs', ['-0', 'rm', '-rf', '--']];
  return new Promise((resolve, reject) => {
    const child = execFile(program, args, (error, _stdout, stderr) => {
      if (!error) return resolve();
      reject(new Error(stderr.split('\n')[0]?.split(': ').at(-1) || `rm failed (${error.signal ?? error.code})`));
    });
    if (!plain) child.stdin?.on('error', () => {}).end(onDisk(`${folders.join('\0')}\0`));
  });
}

export function refuseIfReadOnly(root: string): void {
  try {
    accessSync(root, constants.W_OK);
  } catch (error) {
    if (codeOf(error) !== 'EROFS') return;
    throw new Refusal(
      `${root} is mounted read-only, so nothing can be freed. Mount it read-write (in Docker, drop ":ro"). ` +
        'If nobody made it read-only, the disk may be failing: check dmesg.',
    );
  }
}
