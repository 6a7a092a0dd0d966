import {
  appendFileSync,
  chmodSync,
  chownSync,
  closeSync,
  existsSync,
  fsyncSync,
  openSync,
  realpathSync,
  renameSync,
  rmSync,
  type Stats,
  statSync,
  truncateSync,
  writeFileSync,
} from 'node:fs';
import { codeOf, isDiskFull, unlessMissing } from '../errors.js';

/** A bind-mounted file cannot be renamed over, and its folder or its group may not be ours. */
const CANNOT_REPLACE = ['EBUSY', 'EXDEV', 'EACCES', 'EPERM', 'EROFS'];

/**
 * Saves a small text file, keeping its symlink, hard links, mode and owner, even with no byte free.
 * (write-file-atomic does not notice a short write, so on a full disk it can put half a file in place.)
 */
export function saveText(path: string, text: string): void {
  // This follows a dangling symlink. If the rest fails the file is left empty, which means the same as missing.
  if (!existsSync(path)) appendFileSync(path, '', { mode: 0o600 });
  const target = realpathSync(path);
  const stat = statSync(target);
  try {
    if (stat.nlink === 1) {
      replace(target, text, stat);
      return;
    }
  } catch (error) {
    if (!isDiskFull(error) && !CANNOT_REPLACE.includes(codeOf(error) ?? '')) throw error;
  }
  overwrite(target, text, stat);
}

function replace(target: string, text: string, stat: Stats): void {
  // The global loads on first use. An import would slow `ask`, which only reads.
  const temporary = `${target}.${crypto.randomUUID()}.tmp`;
  try {
    writeFileSync(temporary, text, { flag: 'wx', mode: 0o600, flush: true });
    chownSync(temporary, stat.uid, stat.gid);
    chmodSync(temporary, stat.mode);
    renameSync(temporary, target);
  } finally {
    rmSync(temporary, { force: true });
  }
}

/** Grows the file with blank lines first, so that a lack of room shows before any old byte is touched. */
function overwrite(target: string, text: string, stat: Stats): void {
  const length = Buffer.byteLength(text);
  try {
    appendFileSync(target, '\n'.repeat(Math.max(0, length - stat.size)), { flush: true });
  } catch (error) {
    truncateSync(target, stat.size);
    throw error;
  }
  writeFileSync(target, text, { flag: 'r+', flush: true });
  truncateSync(target, length);
}

/** Never give it `state.db` or its `-shm`: closing a descriptor of those drops SQLite's locks. */
export function syncPath(path: string): void {
  const fd = unlessMissing(() => openSync(path, 'r'));
  if (fd === undefined) return;
  try {
    fsyncSync(fd);
  } finally {
    closeSync(fd);
  }
}
