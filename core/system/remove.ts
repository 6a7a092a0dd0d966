import { accessSync, constants, lstatSync, readdirSync, realpathSync, rmdirSync, unlinkSync } from 'node:fs';
import { dirname } from 'node:path';
import { codeOf, Refusal, unlessMissing } from '../errors.js';
import { listMounts } from './mounts.js';
import { isWithin } from './paths.js';

/** Keeps deletion inside one folder, and on its filesystem. */
export interface Fence {
  /** Why this path must be left alone, if it must. */
  obstacle(path: string): string | undefined;
  /** Removes a file or a tree. A symlink is unlinked, never followed. Throws if there is an obstacle. */
  remove(path: string): Promise<void>;
}

/** `folder` is absolute, with symlinks resolved. The mount table is read once, here. */
export function fenceAround(folder: string): Fence {
  const mounts = listMounts()
    .map((mount) => mount.point)
    .filter((point) => point !== folder && isWithin(folder, point));
  const obstacle = (path: string): string | undefined => {
    if (path === folder || !isWithin(folder, path) || /\/(\.\.?)?(\/|$)/.test(path)) return `it is not under ${folder}`;
    if (mounts.some((point) => isWithin(point, path))) return 'it is on another mount';
    if (mounts.some((point) => isWithin(path, point))) return 'something is mounted inside it';
    const parent = unlessMissing(() => realpathSync.native(dirname(path)));
    return parent === undefined || parent === dirname(path) ? undefined : 'it lies behind a symlink';
  };
  return {
    obstacle,
    async remove(path) {
      const reason = obstacle(path);
      if (reason) throw new Refusal(`${path} was left alone: ${reason}.`);
      const stat = unlessMissing(() => lstatSync(path));
      if (stat) removeEntry(Buffer.from(path), stat.isDirectory());
    },
  };
}

const SLASH = Buffer.from('/');

/** Paths are bytes here, because a name need not be UTF-8. */
function removeEntry(path: Buffer, isFolder: boolean): void {
  unlessMissing(() => {
    if (!isFolder) return unlinkSync(path);
    for (const entry of readdirSync(path, { withFileTypes: true, encoding: 'buffer' as BufferEncoding })) {
      removeEntry(Buffer.concat([path, SLASH, entry.name as unknown as Buffer]), entry.isDirectory());
    }
    rmdirSync(path);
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
