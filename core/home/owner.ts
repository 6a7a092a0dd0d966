import { accessSync, constants, statSync } from 'node:fs';
import { userInfo } from 'node:os';
import { Refusal } from '../errors.js';

/**
 * Acts as the data root's owner from here on. A lock file or `-wal` made by another user would stop Hermes from
 * starting. `commandLine` is what a user who may not switch is told to run.
 */
export function becomeOwner(root: string, commandLine: string): void {
  const { uid, gid } = statSync(root);
  const self = process.getuid?.();
  if (self === uid) return;
  if (self !== 0) throw new Refusal(`${root} belongs to another user. Run: sudo -u '#${uid}' ${commandLine}`);

  const account = accountOf(uid);
  if (account)
    (process as unknown as { initgroups(user: string, group: number): void }).initgroups(account.username, gid);
  else process.setgroups?.([gid]);
  process.setgid?.(gid);
  process.setuid?.(uid);
  process.env.HOME = account?.homedir ?? root;

  for (const path of [process.execPath, import.meta.filename]) {
    try {
      accessSync(path, constants.R_OK);
    } catch {
      throw new Refusal(`${root} belongs to user ${uid}, who cannot read ${path}. Install it where every user can.`);
    }
  }
}

/** Node can look up only the effective user. A container's user often has no entry at all. */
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
