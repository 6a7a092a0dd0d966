import { spawnSync } from 'node:child_process';
import { readdirSync, readFileSync, readlinkSync, statSync } from 'node:fs';
import { MiB, SECOND } from '../units.js';

export interface ProcessUse {
  pid: number;
  name: string;
  /** Its working directory, executable and open files, as that process names them. */
  paths: string[];
  /** Its command line, which names a script that was read and closed. Linux only. It may hold secrets: never show it. */
  args?: string[];
  /** `device:inode` of its working directory, if it is in another container and so may know that by another name. */
  cwdId?: string;
}

/** The kernel gives its first namespaces these fixed inode numbers. */
const HOST_NAMESPACES = { pid: 'pid:[4026531836]', user: 'user:[4026531837]' };
const CAP_SYS_PTRACE = 1n << 19n;

/** False in a container or a sandbox, which hides the host's processes or what they have open. */
export function seesAllProcesses(): boolean {
  if (process.platform === 'darwin') return true;
  const onHost = Object.entries(HOST_NAMESPACES).every(
    ([kind, name]) => attempt(() => readlinkSync(`/proc/self/ns/${kind}`)) === name,
  );
  if (!onHost || process.geteuid?.() !== 0) return onHost;
  // Without this capability, root cannot inspect a process of root's that has it.
  const capabilities = /^CapEff:\s*(\w+)/m.exec(readFileSync('/proc/self/status', 'utf8'))?.[1] ?? '0';
  return (BigInt(`0x${capabilities}`) & CAP_SYS_PTRACE) !== 0n;
}

/** What every other process that this user may inspect has open. Throws if processes cannot be listed at all. */
export function listProcessUses(): ProcessUse[] {
  const uses = process.platform === 'darwin' ? fromLsof() : fromProc();
  return uses.filter((use) => use.pid !== process.pid);
}

/** A process may exit, or belong to another user, at any point in the walk. */
function attempt<T>(read: () => T): T | undefined {
  try {
    return read();
  } catch {
    return undefined;
  }
}

function fromProc(): ProcessUse[] {
  const pids = readdirSync('/proc').filter((entry) => /^\d+$/.test(entry));
  if (pids.length === 0) throw new Error('/proc lists no processes');
  const mountsOf = (pid: string): string | undefined => attempt(() => readlinkSync(`/proc/${pid}/ns/mnt`));
  const ownMounts = mountsOf('self');
  return pids.map((pid) => {
    const cwd = mountsOf(pid) === ownMounts ? undefined : attempt(() => statSync(`/proc/${pid}/cwd`));
    const descriptors = (attempt(() => readdirSync(`/proc/${pid}/fd`)) ?? []).map((fd) => `fd/${fd}`);
    return {
      pid: Number(pid),
      name: attempt(() => readFileSync(`/proc/${pid}/comm`, 'utf8').trim()) ?? '?',
      paths: ['cwd', 'exe', ...descriptors].flatMap(
        (link) => attempt(() => readlinkSync(`/proc/${pid}/${link}`)) ?? [],
      ),
      args: attempt(() => readFileSync(`/proc/${pid}/cmdline`, 'utf8').split('\0')),
      cwdId: cwd && `${cwd.dev}:${cwd.ino}`,
    };
  });
}

export function fromLsof(): ProcessUse[] {
  const lsof = spawnSync('lsof', ['-nPw', '-F0pcn'], { encoding: 'utf8', timeout: 30 * SECOND, maxBuffer: 256 * MiB });
  if (lsof.status !== 0) throw new Error(`lsof failed: ${lsof.error?.message ?? `exit ${lsof.status}`}`);
  const uses: ProcessUse[] = [];
  for (const field of lsof.stdout.split(/\0\n?/)) {
    const [value, current] = [field.slice(1), uses.at(-1)];
    if (field.startsWith('p')) uses.push({ pid: Number(value), name: '?', paths: [] });
    else if (current && field.startsWith('c')) current.name = value;
    else if (current && field.startsWith('n')) current.paths.push(value);
  }
  return uses;
}
