import { closeSync, constants, fstatSync, openSync, statSync } from 'node:fs';
import { codeOf } from '../errors.js';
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
