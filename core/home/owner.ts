import { accessSync, constants, statSync } from 'node:fs';
import { userInfo } from 'node:os';
import { dirname } from 'node:path';
import { codeOf, Refusal } from '../errors.js';
import { shellWord } from '../system/paths.js';

/** Folders above the data root that its owner may not pass through. */
export interface BlockedPath {
  uid: number;
  /** Outermost first. */
  folders: string[];
  /** The program and arguments that let the owner through. They do not let it list a folder. */
  fix: string[];
  /** The same, as a line for a shell. */
  fixLine: string;
}

/**
 * Acts as the data root's owner from here on. A lock file or `-wal` made by another user would stop Hermes from
 * starting. `commandLine` is what a user who may not switch is told to run.
 */
export function becomeOwner(root: string, commandLine: string): void {
  const { uid, gid } = statSync(root);
  const self = process.getuid?.();
  if (self === uid) return;
  if (self !== 0) {
    // As the owner it would stop at a closed folder. As root it can say which one.
    const sudo = foldersAbove(root).some((folder) => isClosedTo(uid, folder)) ? 'sudo' : `sudo -u '#${uid}'`;
    throw new Refusal(`${root} belongs to another user. Run: ${sudo} ${commandLine}`);
  }
  const blocked = blockedPath(root);
  if (blocked) {
    const folders = blocked.folders.map(shellWord).join(' ');
    throw new Refusal(
      `${root} belongs to user ${uid}, who cannot enter ${folders}. Let that user through, then try again:\n` +
        `sudo ${blocked.fixLine}\nWithout setfacl, this lets every user through: sudo chmod o+x ${folders}`,
    );
  }

  process.env.HOME = joinGroups(uid, gid) ?? root;
  process.setgid?.(gid);
  process.setuid?.(uid);

  for (const path of [process.execPath, import.meta.filename]) {
    try {
      accessSync(path, constants.R_OK);
    } catch {
      throw new Refusal(`${root} belongs to user ${uid}, who cannot read ${path}. Install it where every user can.`);
    }
  }
}

/**
 * Hermes's Docker image gives the data root to user 10000, often inside a home that is closed to that user. The
 * container does not notice, as it mounts the root itself. Only root can find this out: for others it is undefined.
 */
export function blockedPath(root: string): BlockedPath | undefined {
  const { uid, gid } = statSync(root);
  if (process.geteuid?.() !== 0 || uid === 0) return undefined;
  const above = foldersAbove(root);
  const first = asUser(uid, gid, () => above.findIndex(isDenied));
  if (first === -1) return undefined;
  // What lies behind the first cannot be tried, so its mode decides.
  const folders = above.slice(first).filter((folder, index) => index === 0 || isClosedTo(uid, folder));
  const fix = ['setfacl', '-m', `u:${uid}:x`, ...folders];
  return { uid, folders, fix, fixLine: fix.map(shellWord).join(' ') };
}

function foldersAbove(path: string): string[] {
  return dirname(path) === path ? [] : [...foldersAbove(dirname(path)), dirname(path)];
}

function isClosedTo(uid: number, folder: string): boolean {
  const stat = statSync(folder);
  return stat.uid !== uid && (stat.mode & constants.S_IXOTH) === 0;
}

/** `access` would answer for the real user, who is still root. */
function isDenied(folder: string): boolean {
  try {
    statSync(`${folder}/.`);
    return false;
  } catch (error) {
    return codeOf(error) === 'EACCES';
  }
}

/** Runs `look` with a user's rights, and is root again afterwards. */
export function asUser<T>(uid: number, gid: number, look: () => T): T {
  const [ownGroup, ownGroups] = [process.getegid?.() ?? 0, process.getgroups?.() ?? []];
  joinGroups(uid, gid);
  process.setegid?.(gid);
  process.seteuid?.(uid);
  try {
    return look();
  } finally {
    process.seteuid?.(0);
    process.setegid?.(ownGroup);
    process.setgroups?.(ownGroups);
  }
}

/** For one step of a program that otherwise stays root. */
export function asOwner<T>(root: string, step: () => T): T {
  const { uid, gid } = statSync(root);
  return process.getuid?.() === 0 && uid !== 0 ? asUser(uid, gid, step) : step();
}

/** Takes a user's groups, and gives its home folder. A container's user often has no account, and so no home. */
function joinGroups(uid: number, gid: number): string | undefined {
  const account = accountOf(uid);
  if (account)
    (process as unknown as { initgroups(user: string, group: number): void }).initgroups(account.username, gid);
  else process.setgroups?.([gid]);
  return account?.homedir;
}

/** Node can look up only the effective user. */
function accountOf(uid: number): { username: string; homedir: string } | undefined {
  process.seteuid?.(uid);
  try {
    return userInfo();
  } catch {
    return undefined;
  } finally {
    process.seteuid?.(0);
  }
}
