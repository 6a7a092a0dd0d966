import {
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
import type { LooseFile } from './contents.js';
import { bytesOf, type Raw, toRaw } from './git.js';

export function archiveFolder(root: string): string {
  return join(root, 'archive', 'worktree-prune');
}

/** Copies files of a tree into a new folder and onto the disk. If any copy fails, the folder is taken away again. */
export async function archiveFiles(tree: string, files: LooseFile[], destination: string): Promise<void> {
  mkdirSync(dirname(destination), { recursive: true });
  // Private, because `.env` files land here. Not recursive, so that an earlier archive is never written into.
  mkdirSync(destination, { mode: 0o700 });
  try {
    const folders = new Set<Raw>();
    for (const { path } of files) {
      const target = `${toRaw(destination)}/${path}`;
      mkdirSync(bytesOf(dirname(target)), { recursive: true });
      copy(bytesOf(`${toRaw(tree)}/${path}`), bytesOf(target));
      for (let folder = path; folder !== '.'; folder = dirname(folder)) folders.add(dirname(folder));
      await nextTurn();
    }
    for (const folder of [...folders, '..']) flush(bytesOf(`${toRaw(destination)}/${folder}`));
  } catch (error) {
    discardArchive(destination);
    throw error;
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
