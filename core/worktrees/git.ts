import { execFile } from 'node:child_process';
import { codeOf, Refusal } from '../errors.js';
import { fromRaw, type Raw, toRaw } from '../system/folder.js';
import { MINUTE, MiB } from '../units.js';

const TIMEOUT_MS = 2 * MINUTE;
const MAX_OUTPUT_BYTES = 256 * MiB;

export const records = (output: Raw, end = '\n'): Raw[] => output.split(end).filter((record) => record !== '');

interface Call {
  input?: Raw;
  /** Exit code 1 is an answer, not a failure. */
  mayFindNothing?: boolean;
  timeoutMs?: number;
}

export type Git = (args: string[], call?: Call) => Promise<Raw>;
export type Overrides = Record<string, string>;

const ALWAYS: Overrides = {
  'core.hooksPath': '/dev/null',
  'core.fsmonitor': '',
  // Each of these can be set so that an edited or new file goes unnoticed.
  'core.untrackedCache': 'false',
  'core.trustctime': 'true',
  'core.checkStat': 'default',
  // A saved ref must outlast a power cut, since its tree will not.
  'core.fsync': 'committed,reference',
};

/** An inherited `GIT_DIR` or `GIT_INDEX_FILE` would have git answer for something else, so none gets through. */
function environment(overrides: Overrides): NodeJS.ProcessEnv {
  const settings = Object.entries({ ...ALWAYS, ...overrides });
  return {
    PATH: process.env.PATH,
    HOME: process.env.HOME,
    XDG_CONFIG_HOME: process.env.XDG_CONFIG_HOME,
    LC_ALL: 'C',
    GIT_OPTIONAL_LOCKS: '0',
    // A partial clone fetches what it lacks. Where git is too old to be told not to, no protocol is allowed.
    GIT_NO_LAZY_FETCH: '1',
    GIT_ALLOW_PROTOCOL: '',
    // Replacements and grafts can make a commit look like an ancestor of the trunk.
    GIT_NO_REPLACE_OBJECTS: '1',
    GIT_GRAFT_FILE: '/dev/null/none',
    GIT_CONFIG_COUNT: String(settings.length),
    ...Object.fromEntries(
      settings.flatMap(([key, value], index) => [
        [`GIT_CONFIG_KEY_${index}`, key],
        [`GIT_CONFIG_VALUE_${index}`, value],
      ]),
    ),
  };
}

/** Runs git in a folder. Any failure is thrown, so that none can be taken for an empty answer. */
export function gitIn(folder: string, overrides: Overrides = {}, gitDir?: string): Git {
  const place = ['-C', folder, ...(gitDir ? [`--git-dir=${gitDir}`, `--work-tree=${folder}`] : [])];
  const options = { env: environment(overrides), cwd: '/', encoding: 'latin1', maxBuffer: MAX_OUTPUT_BYTES } as const;
  return (args, { input = '', mayFindNothing, timeoutMs = TIMEOUT_MS } = {}) =>
    new Promise((resolve, reject) => {
      const child = execFile('git', [...place, ...args], { ...options, timeout: timeoutMs }, (error, out, stderr) => {
        if (!error || (mayFindNothing && error.code === 1 && stderr === '')) return resolve(out);
        if (codeOf(error) === 'ENOENT') return reject(new Refusal('git is not installed'));
        const said = /^(?:fatal|error): (.*)/m.exec(fromRaw(stderr))?.[1];
        const cause = error.killed ? 'it took too long' : (said ?? `exit ${error.code ?? error.signal}`);
        reject(new Error(`git ${args[0]} failed: ${cause}`));
      });
      // Git may exit before it has read everything. Its exit code tells.
      child.stdin?.on('error', () => {}).end(input, 'latin1');
    });
}

export interface Programs {
  /** Settings that switch off every filter and hook that the config names. */
  overrides: Overrides;
  /** Whether the config includes files by folder or branch, and so can differ between trees. */
  conditional: boolean;
}

/** Even `git status` runs filters, and there is no one switch for them: each is turned off by its name. */
export async function configuredPrograms(git: Git): Promise<Programs> {
  const keys = records(await git(['config', '--list', '--name-only', '-z']), '\0');
  if (!keys.includes('core.hookspath')) throw new Refusal('git 2.31 or newer is needed');
  const overrides: Overrides = {};
  for (const key of keys) {
    const [, section, kind] = /^((filter|hook)\..*)\.[^.]+$/s.exec(key) ?? [];
    if (!section) continue;
    const name = fromRaw(section);
    if (toRaw(name) !== section) throw new Refusal(`a git ${kind} whose name is not UTF-8 cannot be switched off`);
    const off = kind === 'hook' ? { enabled: 'false' } : { clean: '', smudge: '', process: '', required: 'false' };
    for (const [leaf, value] of Object.entries(off)) overrides[`${name}.${leaf}`] = value;
  }
  return { overrides, conditional: keys.some((key) => key.startsWith('includeif.')) };
}
