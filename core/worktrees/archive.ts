import {
  appendFileSync,
  closeSync,
  constants,
  copyFileSync,
  fsyncSync,
  lstatSync,
  lutimesSync,
  mkdirSync,
  openSync,
  readlinkSync,
  rmSync,
  symlinkSync,
} from 'node:fs';
import { dirname, join } from 'node:path';
import { setImmediate as nextTurn } from 'node:timers/promises';
import { bytesOf, type Raw, toRaw } from '../system/folder.js';
import { formatTime } from '../units.js';
import type { Work } from '../work.js';
import { foldersAbove, type LooseFile } from './contents.js';

export function archiveFolder(root: string): string {
  return join(root, 'archive', 'worktree-prune');
}

/** Copies files of a tree into a new folder and onto the disk. If any copy fails, the folder is taken away again. */
export async function archiveFiles(tree: string, files: LooseFile[], destination: string): Promise<void> {
  mkdirSync(dirname(destination), { recursive: true });
  // Private, because `.env` files land here. Not recursive, so that an earlier archive is never written into.
  mkdirSync(destination, { mode: 0o700 });
  try {
    const source = (path: Raw): Buffer => bytesOf(`${toRaw(tree)}/${path}`);
    const target = (path: Raw): Buffer => bytesOf(`${toRaw(destination)}/${path}`);
    const folders = foldersAbove(files.map(({ path }) => path));
    // A folder's mode may be all that keeps the keys in it private once they are copied back.
    for (const folder of folders) mkdirSync(target(folder), { mode: lstatSync(source(folder)).mode | 0o700 });
    for (const { path } of files) {
      copy(source(path), target(path));
      await nextTurn();
    }
    for (const folder of [...folders, '.', '..']) flush(target(folder));
  } catch (error) {
    discardArchive(destination);
    throw error;
  }
}

/** Chat cuts a long receipt, and a terminal scrolls away. Gives the file's path, unless it cannot be written. */
export function recordRestore(command: string, strayRefs: string[], { settings, now }: Work): string | undefined {
  const file = join(dirname(archiveFolder(settings.root)), 'worktree-restore.txt');
  try {
    mkdirSync(dirname(file), { recursive: true });
    const strays = strayRefs.map((ref) => `# A commit that it had amended or left behind: ${ref}\n`).join('');
    appendFileSync(file, `# Removed ${formatTime(now())}\n${command}\n${strays}\n`);
    return file;
  } catch {
    return undefined;
  }
}

/** Only for an archive just made, whose tree is still whole. */
export function discardArchive(destination: string): void {
  rmSync(destination, { recursive: true, force: true });
}

function copy(source: Buffer, target: Buffer): void {
  const stat = lstatSync(source);
  if (stat.isSymbolicLink()) {
    symlinkSync(readlinkSync(source, 'buffer'), target);
  } else {
    copyFileSync(source, target, constants.COPYFILE_EXCL | constants.COPYFILE_FICLONE);
    flush(target);
  }
  lutimesSync(target, stat.atime, stat.mtime);
}

function flush(path: Buffer): void {
  const fd = openSync(path, 'r');
  try {
    fsyncSync(fd);
  } finally {
    closeSync(fd);
  }
}
