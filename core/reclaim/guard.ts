import { dirname, join, relative, resolve } from 'node:path';
import { filesystemType, isSharedFilesystem } from '../system/mounts.js';
import { isWithin } from '../system/paths.js';
import { listProcessUses } from '../system/processes.js';
import { type Fence, fenceAround } from '../system/remove.js';
import { SECOND } from '../units.js';
import type { RootSettings } from '../work.js';

const PROCESSES_FRESH_MS = 2 * SECOND;

/** What one plan, or one pass over a plan, knows of the machine. Each answer is a reason to keep something. */
export interface Guard extends Fence {
  /** Set on a network or VM-shared mount, where Hermes's locks may not show and so all count as held. */
  blind?: string;
  /** Whether a visible process has this path, or one under it, open, as its working directory or on its command line. */
  inUse(path: string): string | undefined;
}

export function guardAt(settings: RootSettings): Guard {
  const type = filesystemType(settings.root);
  let users = new Map<string, string>();
  let listedAt = Number.NEGATIVE_INFINITY;
  return {
    ...fenceAround(settings.root),
    blind: isSharedFilesystem(type)
      ? `locks cannot be trusted on this ${type} mount, so run this on the host`
      : undefined,
    inUse(path) {
      if (performance.now() - listedAt > PROCESSES_FRESH_MS) [users, listedAt] = [usersOf(settings), performance.now()];
      return users.has(path) ? `a running process (${users.get(path)}) is using it` : undefined;
    },
  };
}

/** A process's name for each path in use under the root, and for the folders above it. */
function usersOf({ root, aliases }: RootSettings): Map<string, string> {
  const users = new Map<string, string>();
  // A process in a container knows the root by another name.
  const names = [root, ...aliases.map((alias) => resolve(alias))];
  // Our own `rm` has what it is removing on its command line.
  for (const use of listProcessUses().filter(({ name }) => name !== 'rm')) {
    for (const name of names) {
      for (const used of [...use.paths, ...(use.args ?? [])].filter(
        (path) => isWithin(name, path) && isWithin(name, resolve(path)),
      )) {
        for (let path = join(root, relative(name, used)); path !== root; path = dirname(path))
          users.set(path, use.name);
      }
    }
  }
  return users;
}
