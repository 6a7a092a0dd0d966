import { execFileSync } from 'node:child_process';
import { readFileSync, realpathSync, statSync } from 'node:fs';
import { Refusal, unlessMissing } from '../errors.js';
import { SECOND } from '../units.js';
import { isWithin } from './paths.js';

export interface Mount {
  point: string;
  type: string;
  /** The same for all mounts of one filesystem. Linux only. */
  device?: string;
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

export function mountOf(path: string): Mount | undefined {
  const real = realpathSync(path);
  const around = listMounts().filter((mount) => isWithin(mount.point, real));
  return around.sort((a, b) => a.point.length - b.point.length).at(-1);
}

export function filesystemType(path: string): string {
  return mountOf(path)?.type ?? 'unknown';
}

/** Whether a path exists, and draws on the same free space as `base`. Each btrfs subvolume has its own device number. */
export function sharesFilesystem(base: string, path: string): boolean {
  const stat = unlessMissing(() => statSync(path));
  if (!stat || stat.dev === statSync(base).dev) return stat !== undefined;
  const [one, other] = [mountOf(base), mountOf(path)];
  return (one?.device ?? one?.point) === (other?.device ?? other?.point);
}

/** Network and VM-shared filesystems, where neither SQLite's locks nor flock can be trusted to reach Hermes. */
export function isSharedFilesystem(type: string): boolean {
  return /^(nfs|cifs|smb|afp|webdav|9p|virtiofs|vboxsf|vmhgfs|prl_?fs|fakeowner|drvfs|ceph|lustre)|fuse/.test(type);
}

/** The host of the share is no safer while Hermes runs: the locks stop at the share from that side too. */
export const SHARED_MOUNT_FIX = 'Stop Hermes, and run hermes-keeper on the machine that has the disk.';

export function onSharedMount(path: string, type: string): Refusal {
  return new Refusal(`${path} is on a shared mount (${type}), where locks cannot be trusted. ${SHARED_MOUNT_FIX}`);
}
