import { execFileSync } from 'node:child_process';
import { readFileSync, realpathSync } from 'node:fs';
import { SECOND } from '../units.js';
import { isWithin } from './paths.js';

export interface Mount {
  point: string;
  type: string;
}

/** Every mount, oldest first. Bind mounts are here too, though their device number does not give them away. */
export function listMounts(): Mount[] {
  if (process.platform === 'darwin') {
    const table = execFileSync('/sbin/mount', { encoding: 'utf8', timeout: 5 * SECOND });
    return [...table.matchAll(/ on (.+) \(([^,)]+)/g)].map(([, point = '', type = '']) => ({ point, type }));
  }
  const table = readFileSync('/proc/self/mounts', 'utf8');
  return [...table.matchAll(/^\S+ (\S+) (\S+)/gm)].map(([, point = '', type = '']) => ({
    point: point.replace(/\\([0-7]{3})/g, (_, octal: string) => String.fromCharCode(Number.parseInt(octal, 8))),
    type,
  }));
}

export function filesystemType(path: string): string {
  const real = realpathSync(path);
  const around = listMounts().filter((mount) => isWithin(mount.point, real));
  return around.sort((a, b) => a.point.length - b.point.length).at(-1)?.type ?? 'unknown';
}

/** Network and VM-shared filesystems, where neither SQLite's locks nor flock can be trusted to reach Hermes. */
export function isSharedFilesystem(type: string): boolean {
  return /^(nfs|cifs|smb|afp|webdav|9p|virtiofs|vboxsf|vmhgfs|prl_?fs|fakeowner|drvfs|ceph|lustre)|fuse/.test(type);
}
