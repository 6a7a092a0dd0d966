/** Where Hermes's data root is on this host, also when Hermes runs in a container. */

import { existsSync, readdirSync, readFileSync, realpathSync, statSync } from 'node:fs';
import { delimiter, dirname, join, relative } from 'node:path';
import { attempt } from '../../../core/errors.js';
import { findHome } from '../../../core/home/root.js';
import { type LinuxMount, linuxMounts } from '../../../core/system/mounts.js';
import { isWithin } from '../../../core/system/paths.js';
import { listPids } from '../../../core/system/processes.js';

/** Where Hermes's image mounts the data root, and the user that it gives it to. */
export const IMAGE_ROOT = '/opt/data';
const IMAGE_USER = 10_000;
const DOCKER_VOLUMES = '/var/lib/docker/volumes';

const inside = (folder: string): string[] => attempt(() => readdirSync(folder).map((name) => join(folder, name))) ?? [];

export const isFolder = (path: string): boolean => attempt(() => statSync(path).isDirectory()) ?? false;

/**
 * The folders of this host that a running container has at the image's path. Every user may read a process's mounts,
 * so this needs no access to Docker, and works for Podman too.
 */
function containerRoots(): string[] {
  const mountsOf = (pid: string): LinuxMount[] => attempt(() => linuxMounts(pid)) ?? [];
  const own = mountsOf('self');
  const theirs = (attempt(listPids) ?? []).flatMap((pid) => mountsOf(pid).filter(({ point }) => point === IMAGE_ROOT));
  return theirs.flatMap(({ device, folder }) => {
    const mount = own.find((mount) => mount.device === device && isWithin(mount.folder, folder));
    return mount ? join(mount.point, relative(mount.folder, folder)) : [];
  });
}

/** This user's own root if there is one, and otherwise every other that can be seen. */
export function findRoots(): string[] {
  const usual = findHome({ ...process.env, HERMES_HOME: undefined }).spelled;
  if (isFolder(usual) && !process.env.SUDO_USER) return [usual];
  const accounts = (attempt(() => readFileSync('/etc/passwd', 'utf8')) ?? '').split('\n');
  const homes = [...accounts.flatMap((line) => line.split(':')[5] || []), ...inside('/home'), ...inside('/Users')];
  const volumes = inside(DOCKER_VOLUMES)
    .map((volume) => join(volume, '_data'))
    .filter((folder) => ['state.db', 'config.yaml'].every((name) => existsSync(join(folder, name))));
  const found = [usual, ...containerRoots(), ...homes.map((home) => join(home, '.hermes')), ...volumes];
  return [...new Set(found.filter(isFolder).map((folder) => realpathSync(folder)))];
}

/** Whether Hermes knows this root by the image's path. A container that is stopped is known by its user. */
export function isContainerRoot(root: string): boolean {
  if (root === IMAGE_ROOT) return false;
  return statSync(root).uid === IMAGE_USER || isWithin(DOCKER_VOLUMES, root) || containerRoots().includes(root);
}

/** Hermes's own command, which is seldom on a service's PATH. */
export function findHermesCommand(root: string): string | undefined {
  const folders = [join(dirname(root), '.local/bin'), ...(process.env.PATH ?? '').split(delimiter)];
  return folders
    .filter((folder) => folder.startsWith('/'))
    .map((folder) => join(folder, 'hermes'))
    .find((path) => attempt(() => statSync(path).isFile()));
}
