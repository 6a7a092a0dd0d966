import { closeSync, openSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import { measureFreed } from './disk.js';
import { libc } from './libc.js';
import { filesystemType } from './mounts.js';

const syncfs = libc('syncfs', ['int']);
const XFS_WAIT = { times: 20, ms: 100 };

/** `measureFreed` for removals, whose blocks btrfs returns at its next commit and XFS in the background. */
export function measureRemoval(root: string): () => Promise<number> {
  const type = filesystemType(root);
  if (type === 'btrfs') commit(root);
  const freed = measureFreed(root);
  return async () => {
    if (type === 'btrfs') commit(root);
    for (let waits = 0; type === 'xfs' && waits < XFS_WAIT.times; waits++) {
      const before = freed();
      await sleep(XFS_WAIT.ms);
      if (freed() <= before) break;
    }
    return freed();
  };
}

function commit(root: string): void {
  const fd = openSync(root, 'r');
  try {
    syncfs(fd);
  } catch {
    // On a full disk it reports other writers' errors, which must not stop the work that would end them.
  } finally {
    closeSync(fd);
  }
}
