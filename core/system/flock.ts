import { closeSync, constants, fstatSync, openSync, readFileSync, statSync } from 'node:fs';
import { constants as os } from 'node:os';
import { attempt, codeOf, unlessMissing } from '../errors.js';
import { libc } from './libc.js';
import { mountOf } from './mounts.js';
import { ownDescriptor } from './processes.js';

const flock = libc('flock', ['int', 'int']);
const fcntl = libc('fcntl', ['int', 'int', 'long']);
const LOCK_EX_NB = 2 | 4;
const [F_SETSIG, F_SETLEASE, F_WRLCK] = [10, 1024, 1];

const OPEN_FLAGS = {
  create: constants.O_RDWR | constants.O_CREAT | constants.O_NOFOLLOW,
  existing: constants.O_RDWR | constants.O_NOFOLLOW,
  directory: constants.O_RDONLY | constants.O_DIRECTORY,
};

export interface Lock {
  release(): void;
}

/**
 * One try at an exclusive flock(2), the primitive that Hermes uses. Gives undefined if another holder has it, and
 * throws if the path cannot be opened. A directory can be locked with no byte free.
 */
export function tryLock(path: string, open: keyof typeof OPEN_FLAGS): Lock | undefined {
  const fd = openSync(path, OPEN_FLAGS[open], 0o600);
  try {
    flock(fd, LOCK_EX_NB);
    // Hermes unlinks some locks before releasing them. A lock on a file that has lost its name excludes nobody.
    const [held, named] = [fstatSync(fd), statSync(path, { throwIfNoEntry: false })];
    if (named?.ino === held.ino && named.dev === held.dev) return { release: () => closeSync(fd) };
  } catch (error) {
    if (codeOf(error) !== 'EAGAIN') {
      closeSync(fd);
      throw error;
    }
  }
  closeSync(fd);
  return undefined;
}

/** Whether a try at an flock meets another holder. It finds one in any container, and takes a free lock for an instant. */
export function isLocked(path: string): boolean {
  const held = attempt(() => {
    const lock = tryLock(path, 'existing');
    lock?.release();
    return !lock;
  });
  return held ?? isSeenLocked(path);
}

/**
 * Whether the kernel lists a lock on a file. Unlike a try at the lock, looking cannot make its owner fail to start.
 * False proves nothing: the list leaves out processes outside this container, and macOS has none.
 */
export function isSeenLocked(path: string): boolean {
  const stat = statSync(path, { bigint: true, throwIfNoEntry: false });
  if (!stat || process.platform !== 'linux') return false;
  // The list has the filesystem's device number, which on btrfs is not the one that `stat` gives.
  const device = (mountOf(path)?.device ?? '').split(':').map((part) => Number(part).toString(16).padStart(2, '0'));
  return (unlessMissing(() => readFileSync('/proc/locks', 'utf8')) ?? '').includes(` ${device.join(':')}:${stat.ino} `);
}

/**
 * Whether another process has a file of ours open, even one that cannot be seen: Linux then refuses a write lease.
 * Undefined where there are no leases, and while this process has the file open too.
 */
export function isOpenElsewhere(path: string): boolean | undefined {
  if (process.platform !== 'linux' || ownDescriptor(path) !== undefined) return undefined;
  const fd = openSync(path, 'r');
  try {
    // A process that opens the file during the lease causes a signal, and the usual one would kill this process.
    fcntl(fd, F_SETSIG, os.signals.SIGURG);
    fcntl(fd, F_SETLEASE, F_WRLCK);
    return false;
  } catch (error) {
    return codeOf(error) === 'EAGAIN' ? true : undefined;
  } finally {
    closeSync(fd);
  }
}
