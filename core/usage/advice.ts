/** What is known of the places that hermes-keeper names but does not clear. */
import { neverClearedAt } from '../cleaners/leftovers.js';
import { shellWord } from '../system/paths.js';
import { MiB } from '../units.js';
import { DAMAGED_COPIES, HISTORY, rowAt, TRASH, WAL } from './rows.js';

export interface Advice {
  /** What the place is. It holds no path, so it may be said anywhere. */
  name?: string;
  /** The shell command that frees it. */
  command?: string;
  /** That command deletes something that cannot be had again. */
  loses?: true;
  /** A sentence, where there is no command. */
  note?: string;
}

const JOURNAL_MIB = 100;

/** Not `system prune`: that also deletes every stopped container, and a full disk stops Hermes's. */
const PROGRAMS: [RegExp, name: string, command: string][] = [
  [
    /\/(var\/lib|var\/snap|\.local\/share)\/(docker|containerd)$/,
    "Docker's data",
    'docker image prune && docker builder prune',
  ],
  [/\/(var\/lib|\.local\/share)\/containers$/, "Podman's data", 'podman image prune'],
  [/\/log\/journal$/, 'the system journal', 'sudo journalctl --vacuum-size=SIZE'],
  [/\/cache\/apt$/, 'the apt cache', 'sudo apt-get clean'],
  [/\/cache\/(dnf|libdnf5)$/, 'the dnf cache', 'sudo dnf clean all'],
  [/\/\.npm$/, 'the npm cache', 'npm cache clean --force'],
  [/\/\.cache\/pip$/, 'the pip cache', 'pip cache purge'],
  [/\/\.cache\/uv$/, 'the uv cache', 'uv cache clean'],
];

/** No prune of Docker's touches the log of a container that runs. */
export const CONTAINER_LOG = /\/docker\/containers\/\w+\/\w+-json\.log$/;
/** Hermes keeps one for each backend and task. */
export const SANDBOX = /^sandboxes\/[^/]+\/[^/]+$/;

export function adviceOutside(path: string, showsPaths: boolean, bytes = Infinity): Advice | undefined {
  if (CONTAINER_LOG.test(path)) {
    return {
      name: "a container's log",
      loses: true,
      command: showsPaths ? onPath('sudo truncate -s 0', path) : undefined,
    };
  }
  const [, name, command] = PROGRAMS.find(([pattern]) => pattern.test(path)) ?? [];
  // A size that the journal is under already would free nothing.
  const keep = Math.min(JOURNAL_MIB, Math.ceil(bytes / MiB / 4));
  return name ? { name, command: command?.replace('SIZE', `${keep}M`) } : undefined;
}

const BY_ROW = new Map<string, Advice>([
  [HISTORY, { name: 'chat history' }],
  [TRASH, { name: 'the trash' }],
  [WAL, { note: 'A reader may be keeping it from shrinking. Restart Hermes, and never delete this file.' }],
  [DAMAGED_COPIES, { note: 'Hermes found a database damaged, and copies it until it is repaired.' }],
]);

/** `away` is for a profile that is not on the root's filesystem, where no file is cleared. */
export function adviceInside(row: string, pathInHome: string, path: string, away: boolean): Advice | undefined {
  if (SANDBOX.test(pathInHome)) return { name: 'a sandbox', loses: true, command: onPath('sudo rm -r', path) };
  const known = neverClearedAt(pathInHome);
  if (known) return { command: known.advice, note: `That is ${known.summary}. hermes-keeper never deletes it.` };
  if (BY_ROW.has(row)) return BY_ROW.get(row);
  if (away) {
    const isLog = row === 'logs' && /\.log(\.\d+)?$/.test(path);
    const note = "hermes-keeper clears files only on the data root's disk: look through it by hand.";
    return { note, ...(isLog && { loses: true, command: onPath('truncate -s 0', path) }) };
  }
  if (rowAt(pathInHome)) return undefined;
  return { note: 'hermes-keeper never deletes it: look through it by hand.' };
}

/** No command is given for a pattern, or for a name that would not be shown as it is. */
function onPath(command: string, path: string): string | undefined {
  return /[*\ufffd\p{C}]/u.test(path) ? undefined : `${command} ${shellWord(path)}`;
}
