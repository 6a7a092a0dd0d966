import { statSync } from 'node:fs';
import { join } from 'node:path';
import { Refusal } from '../errors.js';
import { readDisk } from '../system/disk.js';
import { fenceAround } from '../system/remove.js';
import { formatBytes, KiB } from '../units.js';
import { measure } from '../usage/measure.js';
import { fromRaw, toRaw } from './git.js';
import type { Removable } from './judge.js';

/** For folders, refs and their lock files. */
const OVERHEAD_BYTES = 64 * KiB;

/**
 * Sees to it that `bytes` can be written in `folder`, for a tree that has just been cleared to go. On a full disk its
 * rebuildable folders, which are not saved in any case, go first; but only if that would be enough.
 */
export async function makeRoom(folder: string, bytes: number, { path: tree, rebuildable }: Removable): Promise<void> {
  const shortfall = (): number => bytes + OVERHEAD_BYTES - readDisk(folder).freeBytes;
  if (shortfall() <= 0) return;
  if (statSync(folder).dev === statSync(tree).dev) {
    const spare = rebuildable.filter((path) => toRaw(fromRaw(path)) === path).map((path) => join(tree, fromRaw(path)));
    if ((await measure(spare)).together.freeableBytes >= shortfall()) {
      const fence = fenceAround(tree);
      // Some filesystems report the room a moment later, so the writes that follow are the test of it.
      for (const path of spare) await fence.remove(path);
      return;
    }
  }
  throw new Refusal(`too little room to save its work; free ${formatBytes(shortfall())} more in ${folder}`);
}
