/** The programs that hold a file on behalf of a virtual machine, another computer or a second mount. */
import { basename } from 'node:path';
import type { ProcessUse } from './processes.js';

/** How each program's name starts. Linux cuts a name at 15 characters. A `qemu` that runs one program shares our kernel. */
const SHARERS = [
  // Docker Desktop, OrbStack, Lima and Colima, Podman, Multipass, and anything built on Apple's hypervisor.
  ...['com.docker.', 'com.apple.Virtu', 'OrbStack', 'limactl', 'vfkit', 'krunkit', 'multipass'],
  ...['qemu-system', 'qemu-kvm', 'QEMU', 'kvm', 'virtiofsd', 'virtfs-proxy', 'cloud-hyperviso', 'crosvm', 'runsc'],
  ...['VBox', 'VirtualBox', 'vmware', 'prl_vm'],
  ...['smbd', 'afpd', 'nfsd', 'ganesha', 'unfsd', 'diod', 'sftp-server', 'sshfs'],
  ...['bindfs', 'mergerfs', 'unionfs', 'fuse-overlayfs', 'shfs'],
];
/** Any program that has one of these open runs a virtual machine, or serves a FUSE mount. */
const DEVICES = /^\/dev\/(fuse|(mac|osx)fuse\d+|kvm|vboxdrvu?|vmmon)$/;

/** The locks of whoever uses a file through such a program do not reach this side, nor does their shared memory. */
export function sharesFiles({ name, paths, args = [] }: ProcessUse): boolean {
  const names = [name, basename(args[0] ?? '')];
  return (
    SHARERS.some((start) => names.some((each) => each.startsWith(start))) || paths.some((path) => DEVICES.test(path))
  );
}
