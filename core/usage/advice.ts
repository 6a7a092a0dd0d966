/** What is known of the places that hermes-keeper names but does not clear. */
import { dirname } from 'node:path';
import { neverClearedAt } from '../cleaners/leftovers.js';
import { shellWord } from '../system/paths.js';
import { MiB } from '../units.js';
import { DAMAGED_COPIES, HISTORY, rowAt, rowOfKind, TRASH, WAL } from './rows.js';

export interface Advice {
  /** What the place is. It holds no path, so it may be said anywhere. */
  name?: string;
  /** The shell command that frees it. */
  command?: string;
  /** That command deletes something that cannot be had again. */
  loses?: true;
  /** A sentence, where there is no command. */
  note?: string;
  /** Only a person can judge it, by looking inside. */
  unknown?: true;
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
  if (/\/hermes-backup-[^/]*(\*|\.zip)$/.test(path)) {
    const inFolder = showsPaths ? onPath('rm -i', dirname(path)) : undefined;
    return { name: 'what "hermes backup" saved', loses: true, command: inFolder && `${inFolder}/hermes-backup-*.zip` };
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
  if (/^hermes-agent\/\.git(\/|$)/.test(pathInHome) && !pathInHome.includes('/tmp_')) {
    const git = onPath('git -C', path.replace(/(.*\/hermes-agent)\/\.git.*/, '$1'));
    return { name: "the history of Hermes's own code", command: git && `${git} gc` };
  }
  const known = row === rowOfKind('browser-caches') ? undefined : neverClearedAt(pathInHome);
  if (known)
    return {
      command: known.advice,
      note: `That is ${known.summary}. hermes-keeper never deletes it.`,
      unknown: known.advice ? undefined : true,
    };
  if (BY_ROW.has(row)) return BY_ROW.get(row);
  if (away) {
    const isLog = row === 'logs' && /\.log(\.\d+)?$/.test(path);
    const note = "hermes-keeper clears files only on the data root's disk: look through it by hand.";
    return { note, ...(isLog && { loses: true, command: onPath('truncate -s 0', path) }) };
  }
  if (rowAt(pathInHome)) return undefined;
  return { note: 'hermes-keeper never deletes it.', unknown: true };
}

/** No command is given for a pattern, or for a name that would not be shown as it is. */
function onPath(command: string, path: string): string | undefined {
  return /[*\ufffd\p{C}]/u.test(path) ? undefined : `${command} ${shellWord(path)}`;
}
