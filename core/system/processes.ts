import { spawnSync } from 'node:child_process';
import { fstatSync, readdirSync, readFileSync, readlinkSync, statSync } from 'node:fs';
import { uptime } from 'node:os';
import { dirname, isAbsolute } from 'node:path';
import { attempt, codeOf } from '../errors.js';
import { MiB, SECOND } from '../units.js';
import { filesystemType } from './mounts.js';

export interface ProcessUse {
  pid: number;
  name: string;
  /** Its working directory, executable and open files, as that process names them. */
  paths: string[];
  /** Its command line, which names a script that was read and closed. Linux only. It may hold secrets: never show it. */
  args?: string[];
  /** `device:inode` of its working directory, if it is in another container and so may know that by another name. */
  cwdId?: string;
  /** Set if what it has open may not be read, so that `paths` says nothing: the user that it runs as. */
  unreadableUid?: number;
}

/** The kernel gives its first namespaces these fixed inode numbers. */
const HOST_NAMESPACES = { pid: 'pid:[4026531836]', user: 'user:[4026531837]' };
const CAP_SYS_PTRACE = 1n << 19n;
/** A process's name and flags in `/proc/PID/stat`. The name may hold any character. */
const STAT = /^\d+ \((.*)\)(?: \S+){6} (\d+) /s;
/** Most of a small server's processes have this flag, and use no file. */
const KERNEL_THREAD = 0x200000;

/** A login's own helpers. They hide themselves from their user and work in no folder; what they start can be read. */
const LOGIN_HELPERS = /^(systemd|\(sd-pam\)|sshd(-session)?|dropbear|(ssh|gpg)-agent|gnome-keyring-d)$/;
/** Started as root, hermes-keeper cannot be read once it has become the data root's owner. */
const KEEPER_SCRIPT = /(^|\/)(hermes-keeper|dist\/gateway\/main\.js)$/;

/** True in a container or a sandbox, which hides the host's processes or what they have open. */
export function isConfined(): boolean {
  if (process.platform === 'darwin') return false;
  const onHost = Object.entries(HOST_NAMESPACES).every(
    ([kind, name]) => attempt(() => readlinkSync(`/proc/self/ns/${kind}`)) === name,
  );
  // Without this capability, root cannot inspect a process of root's that has it.
  return !onHost || (process.geteuid?.() === 0 && !mayInspectAll());
}

function mayInspectAll(): boolean {
  const capabilities = /^CapEff:\s*(\w+)/m.exec(readFileSync('/proc/self/status', 'utf8'))?.[1] ?? '0';
  return (BigInt(`0x${capabilities}`) & CAP_SYS_PTRACE) !== 0n;
}

/**
 * Why `uses` may lack something that this user, or `owner`, has open: a phrase for a plan. Linux hides even a user's
 * own process if it has another group or user namespace. Other users' processes are left out, as root always has some.
 */
export function unseenProcess(uses: ProcessUse[], owner?: number): string | undefined {
  const hidden = uses.find(
    ({ pid, name, args, unreadableUid: uid }) =>
      uid !== undefined &&
      [process.geteuid?.(), owner].includes(uid) &&
      pid !== 1 &&
      !LOGIN_HELPERS.test(name) &&
      !KEEPER_SCRIPT.test(args?.[1] ?? ''),
  );
  if (hidden) return `${hidden.name} (pid ${hidden.pid}) cannot be inspected`;
  return listOmitsProcesses() ? '/proc hides processes (hidepid)' : undefined;
}

/** With `hidepid`, a process that cannot be read is not even listed. Init is always there, so it shows whether any is. */
function listOmitsProcesses(): boolean {
  return process.platform === 'linux' && attempt(() => statSync('/proc/1')) === undefined;
}

/** Whether a file that no listed process has open is certainly not open in any of this user's. */
export function seesAllProcesses(): boolean {
  if (process.platform === 'darwin') return true;
  const uses = isConfined() ? undefined : attempt(listProcessUses);
  return uses !== undefined && unseenProcess(uses) === undefined;
}

/**
 * Whether the process that wrote its id down at `writtenAt` is certainly gone. It may have been in a container, so
 * the id must be free there too.
 */
export function hasEnded(pid: number, writtenAt: number): boolean {
  if (writtenAt < Date.now() - uptime() * SECOND) return true;
  if (isConfined() || listOmitsProcesses()) return false;
  try {
    process.kill(pid, 0);
    return false;
  } catch (error) {
    if (codeOf(error) !== 'ESRCH') return false;
  }
  const idsOf = (entry: string): string[] =>
    /^NSpid:(.*)/m.exec(attempt(() => readFileSync(`/proc/${entry}/status`, 'utf8')) ?? '')?.[1]?.split('\t') ?? [];
  return process.platform !== 'linux' || !readdirSync('/proc').some((entry) => idsOf(entry).includes(String(pid)));
}

/** What every other process has open, as far as this user may see. Throws if processes cannot be listed at all. */
export function listProcessUses(): ProcessUse[] {
  const uses = process.platform === 'darwin' ? fromLsof() : fromProc();
  return uses.filter((use) => use.pid !== process.pid);
}

/**
 * A process in a container has its own names for files, whatever the aliases say. This gives each folder above what it
 * uses, by its name in there and its `device:inode`. It is empty for a process that shares our mounts.
 */
export function foldersInside({ pid, paths, args = [], cwdId }: ProcessUse): { name: string; id: string }[] {
  if (!cwdId) return [];
  const above = new Set<string>();
  for (const path of [...paths, ...args].filter(isAbsolute)) {
    for (let folder = dirname(path); folder !== dirname(folder); folder = dirname(folder)) above.add(folder);
  }
  return [...above].flatMap((name) => {
    const stat = attempt(() => statSync(`/proc/${pid}/root${name}`));
    return stat ? { name, id: `${stat.dev}:${stat.ino}` } : [];
  });
}

function fromProc(): ProcessUse[] {
  const pids = listPids();
  if (pids.length === 0) throw new Error('/proc lists no processes');
  return describeProcesses(pids);
}

/** Linux only. A process may exit, or belong to another user, at any point in the walk. */
export function describeProcesses(pids: string[]): ProcessUse[] {
  const mountsOf = (pid: string): string | undefined => attempt(() => readlinkSync(`/proc/${pid}/ns/mnt`));
  const ownMounts = mountsOf('self');
  return pids.flatMap((pid) => {
    const [, name = '?', flags] = STAT.exec(attempt(() => readFileSync(`/proc/${pid}/stat`, 'utf8')) ?? '') ?? [];
    if (Number(flags) & KERNEL_THREAD) return [];
    const mounts = mountsOf(pid);
    const cwd = mounts === ownMounts ? undefined : attempt(() => statSync(`/proc/${pid}/cwd`));
    const descriptors = attempt(() => readdirSync(`/proc/${pid}/fd`))?.map((fd) => `fd/${fd}`);
    return {
      pid: Number(pid),
      name,
      paths: ['cwd', 'exe', ...(descriptors ?? [])].flatMap(
        (link) => attempt(() => readlinkSync(`/proc/${pid}/${link}`)) ?? [],
      ),
      args: attempt(() => readFileSync(`/proc/${pid}/cmdline`, 'utf8').split('\0')),
      cwdId: cwd && `${cwd.dev}:${cwd.ino}`,
      unreadableUid: mounts === undefined || !descriptors ? userIfUnreadable(pid) : undefined,
    };
  });
}

/** One that has exited, or is exiting, cannot be read either. It has no command line. */
function userIfUnreadable(pid: string): number | undefined {
  try {
    readlinkSync(`/proc/${pid}/cwd`);
    readdirSync(`/proc/${pid}/fd`);
    return undefined;
  } catch (error) {
    if (!['EACCES', 'EPERM'].includes(codeOf(error) ?? '')) return undefined;
    if (attempt(() => readFileSync(`/proc/${pid}/cmdline`, 'utf8')) === '') return undefined;
    return attempt(() => statSync(`/proc/${pid}`).uid);
  }
}

export function fromLsof(): ProcessUse[] {
  const lsof = spawnSync('lsof', ['-nPw', '-F0pcn'], {
    encoding: 'utf8',
    env: process.env,
    timeout: 30 * SECOND,
    maxBuffer: 256 * MiB,
  });
  if (lsof.status !== 0) throw new Error(`lsof failed: ${lsof.error?.message ?? `exit ${lsof.status}`}`);
  const uses: ProcessUse[] = [];
  for (const field of lsof.stdout.split(/\0\n?/)) {
    const [value, current] = [field.slice(1), uses.at(-1)];
    if (field.startsWith('p')) uses.push({ pid: Number(value), name: '?', paths: [] });
    else if (current && field.startsWith('c')) current.name = value;
    else if (current && field.startsWith('n')) current.paths.push(...new Set([value, unescaped(value)]));
  }
  return uses;
}

const ESCAPES: Record<string, string> = { b: '\b', f: '\f', n: '\n', r: '\r', t: '\t', '\\': '\\' };

/** With no locale, as under launchd, lsof writes each byte that is not ASCII as `\xd0`. */
function unescaped(name: string): string {
  const bytes = Buffer.from(name)
    .toString('latin1')
    .replace(
      /\\(?:x([0-9a-f]{2})|([bfnrt\\]))/g,
      (_, code, letter) => ESCAPES[letter] ?? String.fromCharCode(Number.parseInt(code, 16)),
    );
  return Buffer.from(bytes, 'latin1').toString();
}

/** A descriptor that this process has open on a file. Linux only. */
export function ownDescriptor(path: string): number | undefined {
  const { dev, ino } = statSync(path, { bigint: true });
  return readdirSync('/proc/self/fd')
    .map(Number)
    .find((fd) => {
      const open = attempt(() => fstatSync(fd, { bigint: true }));
      return open?.ino === ino && open.dev === dev;
    });
}

/** The processes that `/proc` shows. It throws where there is none. */
export function listPids(): string[] {
  return readdirSync('/proc').filter((entry) => /^\d+$/.test(entry));
}

/** Why something at this path may be in use by a process that `uses` lacks. `owner` is the user that it belongs to. */
export function unseenUser(path: string, uses: ProcessUse[], owner?: number): string | undefined {
  // Only a container's own layer is out of the reach of the host, and of other containers.
  const shared = isConfined() && filesystemType(path) !== 'overlay';
  return shared ? "the host's processes cannot be seen" : unseenProcess(uses, owner);
}
