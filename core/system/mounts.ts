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
  return linuxMounts();
}

export interface LinuxMount extends Mount {
  /** The same for all mounts of one filesystem. */
  device: string;
  /** The folder of that filesystem that it shows. */
  folder: string;
}

/** The mounts that a process sees, oldest first. */
export function linuxMounts(pid = 'self'): LinuxMount[] {
  const table = readFileSync(`/proc/${pid}/mountinfo`, 'utf8');
  const decoded = (path = ''): string =>
    path.replace(/\\([0-7]{3})/g, (_, octal: string) => String.fromCharCode(Number.parseInt(octal, 8)));
  // Only a space ends a field. Other white space may be part of a name.
  const rows = table.matchAll(/^\d+ \d+ ([^ ]+) ([^ ]+) ([^ ]+) .*? - ([^ ]+)/gm);
  return [...rows].map(([, device = '', folder, point, type = '']) => ({
    device,
    folder: decoded(folder),
    point: decoded(point),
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
