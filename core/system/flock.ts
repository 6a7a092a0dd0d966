import { closeSync, constants, fstatSync, openSync, readFileSync, statSync } from 'node:fs';
import { codeOf, unlessMissing } from '../errors.js';
import { libc } from './libc.js';

const flock = libc('flock', ['int', 'int']);
const LOCK_EX_NB = 2 | 4;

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

/**
 * Whether the kernel lists an flock on a file. Unlike a try at the lock, looking cannot make its owner fail to start.
 * False proves nothing: the list leaves out processes outside this container, and macOS has none.
 */
export function isSeenLocked(path: string): boolean {
  const stat = statSync(path, { bigint: true, throwIfNoEntry: false });
  if (!stat) return false;
  const [major, minor] = [(stat.dev >> 8n) & 0xfffn, (stat.dev & 0xffn) | ((stat.dev >> 12n) & 0xfff00n)];
  const hex = (part: bigint): string => part.toString(16).padStart(2, '0');
  const file = ` ${hex(major)}:${hex(minor)}:${stat.ino} `;
  const locks = unlessMissing(() => readFileSync('/proc/locks', 'utf8')) ?? '';
  return locks.split('\n').some((lock) => lock.includes(' FLOCK ') && lock.includes(file));
}
