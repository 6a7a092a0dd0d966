import { statSync } from 'node:fs';
import { dirname, join, relative, resolve } from 'node:path';
import type { Limits } from '../cleaner.js';
import { isGatewayOutOfReach } from '../home/hermes-gateway.js';
import type { Entry } from '../system/folder.js';
import { LinkCounter } from '../system/links.js';
import { filesystemType, isSharedFilesystem } from '../system/mounts.js';
import { isWithin } from '../system/paths.js';
import { foldersInside, listProcessUses, type ProcessUse, unseenUser } from '../system/processes.js';
import { type Fence, fenceAround } from '../system/remove.js';
import { onDisk, type PathEntry } from '../system/tree.js';
import { visitTree } from '../system/walk.js';
import { SECOND } from '../units.js';
import type { RootSettings, Work } from '../work.js';

const PROCESSES_FRESH_MS = 2 * SECOND;

/** What one plan, or one pass over a plan, knows of the machine. Each answer is a reason to keep something. */
export interface Guard extends Omit<Fence, 'unlink'> {
  /** Removes a file that has just been listed, and so needs no second look for its size. */
  unlink(file: PathEntry): void;
  /** Set on either side of a network or VM-shared mount, where Hermes's locks may not show and so all count as held. */
  locksUntrusted?: string;
  /** Whether a visible process has this path, or one under it, open, as its working directory or on its command line. */
  inUse(path: string): string | undefined;
  /** Whether a process in a container works in this very folder. It may have only that part of the root mounted. */
  workedIn(folder: Entry): string | undefined;
  /** For what nothing but `inUse` protects: whether a process that might be using it cannot be seen. */
  mayBeInUse(): string | undefined;
  /** The blocks that were given back so far. */
  releasedBytes: number;
}

export function guardAt(work: Work, { assumeIdle }: Limits = {}): Guard {
  const { settings } = work;
  let seen: { at: number; users: Map<string, string>; byCwd: Map<string, string>; unseen?: string } | undefined;
  const processes = (): NonNullable<typeof seen> => {
    if (seen && performance.now() - seen.at < PROCESSES_FRESH_MS) return seen;
    const uses = listProcessUses();
    const byCwd = new Map(uses.flatMap(({ cwdId, name }) => (cwdId ? [[cwdId, name]] : [])));
    seen = { users: usersOf(uses, settings), byCwd, unseen: unseenUser(settings.root, uses), at: performance.now() };
    return seen;
  };
  const [fence, links] = [fenceAround(settings.root), new LinkCounter()];
  const guard: Guard = {
    obstacle: fence.obstacle,
    releasedBytes: 0,
    unlink({ path, entry }) {
      fence.unlink(path);
      guard.releasedBytes += links.freeable(entry);
    },
    async remove(...paths) {
      let bytes = 0;
      for (const path of paths) await visitTree(path, ({ entry }) => (bytes += links.freeable(entry)));
      await fence.remove(...paths);
      guard.releasedBytes += bytes;
    },
    locksUntrusted: whyLocksFail(work),
    mayBeInUse() {
      const unseen = assumeIdle ? undefined : processes().unseen;
      return unseen && `${unseen}; if none is using it, add --assume-idle`;
    },
    inUse(path) {
      const { users } = processes();
      return usedBy(users.size > 0 ? users.get(String(onDisk(path))) : undefined);
    },
    workedIn: ({ device, inode }) => usedBy(processes().byCwd.get(`${device}:${inode}`)),
  };
  return guard;
}

function whyLocksFail({ settings: { root }, now }: Work): string | undefined {
  const type = filesystemType(root);
  if (isSharedFilesystem(type))
    return `locks cannot be trusted on this ${type} mount, so stop Hermes and run this on its host`;
  return isGatewayOutOfReach(root, now())
    ? 'Hermes is running where its locks do not reach, so stop it first'
    : undefined;
}

const usedBy = (user?: string): string | undefined => user && `a running process (${user}) is using it`;

/** What a process in a container calls the root, even if no alias says so. */
function namesInside(use: ProcessUse, root: string): string[] {
  const { dev, ino } = statSync(root);
  return foldersInside(use).flatMap(({ name, id }) => (id === `${dev}:${ino}` ? name : []));
}

/** A process's name for each path in use under the root, and for the folders above it. */
function usersOf(uses: ProcessUse[], { root, aliases }: RootSettings): Map<string, string> {
  const users = new Map<string, string>();
  // A process in a container knows the root by another name.
  const names = [root, ...aliases.map((alias) => resolve(alias))];
  // Our own `rm` has what it is removing on its command line.
  for (const use of uses.filter(({ name }) => name !== 'rm')) {
    // Nor does the `reclaim` that asked for this plan use the path that it names.
    const args = (use.args ?? []).filter((_, at, all) => all[at - 1] !== '--path' || !all.includes('reclaim'));
    for (const name of new Set([...names, ...namesInside(use, root)])) {
      for (const used of [...use.paths, ...args].filter(
        (path) => isWithin(name, path) && isWithin(name, resolve(path)),
      )) {
        for (let path = join(root, relative(name, used)); path !== root; path = dirname(path))
          users.set(path, use.name);
      }
    }
  }
  return users;
}
