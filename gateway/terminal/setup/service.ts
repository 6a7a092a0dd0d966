/** The systemd service. It runs as whoever ran setup; started as root, the program becomes the data root's owner. */
import { spawnSync } from 'node:child_process';
import { existsSync } from 'node:fs';
import { userInfo } from 'node:os';
import { dirname } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { fileURLToPath } from 'node:url';
import { Refusal } from '../../../core/errors.js';
import { shellWord } from '../../../core/system/paths.js';
import { SECOND } from '../../../core/units.js';

const UNITS = '/etc/systemd/system';
const TEMPLATE = 'hermes-keeper@.service';
/** Long enough for a start that is going to fail to do so. */
const SETTLE_MS = 4 * SECOND;

/** This file runs from `dist/gateway/terminal/setup/`. */
const inPackage = (path: string): string => fileURLToPath(new URL(`../../../../${path}`, import.meta.url));

/** This very Node and this very install, since SQLite was built for them and neither need be on root's PATH. */
export const PROGRAM = [process.execPath, inPackage('dist/gateway/main.js')];

/** A command that needs root, and the lines for its standard input. */
export interface RootCommand {
  argv: string[];
  input?: string[];
}

export const isRoot = (): boolean => process.getuid?.() === 0;
export const hasSystemd = (): boolean => existsSync('/run/systemd/system');

export function unitName(): string {
  let user = `${process.getuid?.()}`;
  try {
    user = userInfo().username;
  } catch {
    // A user with no account goes by number.
  }
  return `hermes-keeper@${user}.service`;
}

const systemctl = (...args: string[]): string =>
  spawnSync('systemctl', args, { encoding: 'utf8' }).stdout?.trim() ?? '';

/** The instances that are running, and those that have stopped on an error. */
export function startedUnits(): string[] {
  if (!hasSystemd()) return [];
  return systemctl('list-units', '--plain', '--no-legend', 'hermes-keeper@*').match(/^\S+/gm) ?? [];
}

/** In a unit, `%` starts a specifier. */
const unitWord = (word: string): string => `"${word.replace(/[\\"]/g, '\\$&').replaceAll('%', '%%')}"`;

export function restartStep(): RootCommand {
  return { argv: ['systemctl', 'restart', unitName()] };
}

/** The shipped unit, unless one is there that its owner may have edited, and a drop-in with this host's paths. */
export function installSteps(settingsFile: string): RootCommand[] {
  const dropIn = `${UNITS}/${unitName()}.d/setup.conf`;
  const [node = '', ...args] = [...PROGRAM, 'serve', '--settings', settingsFile].map(unitWord);
  const { NODE_EXTRA_CA_CERTS: certificates } = process.env;
  const input = [
    '[Service]',
    'ExecStart=',
    // In an argument, `$` starts a variable too.
    `ExecStart=${node} ${args.join(' ').split('$').join('$$')}`,
    ...(certificates ? [`Environment=${unitWord(`NODE_EXTRA_CA_CERTS=${certificates}`)}`] : []),
  ];
  const template = { argv: ['install', '-m', '644', inPackage(`deploy/${TEMPLATE}`), UNITS] };
  return [
    ...(existsSync(`${UNITS}/${TEMPLATE}`) ? [] : [template]),
    { argv: ['mkdir', '-p', dirname(dropIn)] },
    { argv: ['tee', dropIn], input },
    { argv: ['systemctl', 'daemon-reload'] },
    { argv: ['systemctl', 'enable', unitName()] },
    restartStep(),
  ];
}

const asRoot = (argv: string[]): string[] => (isRoot() ? argv : ['sudo', ...argv]);

export function stepLine({ argv, input }: RootCommand): string {
  const line = asRoot(argv).map(shellWord).join(' ');
  return input ? `printf '%s\\n' ${input.map(shellWord).join(' ')} | ${line}` : line;
}

/** sudo asks for its password on the terminal itself. With `mayAsk` off it fails instead. */
export function runStep({ argv, input }: RootCommand, mayAsk: boolean): void {
  const [program = '', ...args] = asRoot(isRoot() || mayAsk ? argv : ['-n', ...argv]);
  const { status, error, stderr } = spawnSync(program, args, {
    input: `${input?.join('\n') ?? ''}\n`,
    encoding: 'utf8',
  });
  if (status === 0) return;
  const cause = error && !stderr && status === null ? `${program} cannot be run here.` : stderr.trim();
  throw new Refusal(`"${argv.join(' ')}" failed: ${cause}`);
}

/** Throws with the end of the service's log if it does not stay up. */
export async function assertRunning(): Promise<void> {
  await sleep(SETTLE_MS);
  if (systemctl('is-active', unitName()) === 'active') return;
  const [program = '', ...args] = asRoot([
    ...(isRoot() ? [] : ['-n']),
    'journalctl',
    '-u',
    unitName(),
    '-n',
    '6',
    '-o',
    'cat',
  ]);
  const log = spawnSync(program, args, { encoding: 'utf8' }).stdout ?? '';
  throw new Refusal(`${unitName()} did not stay up. Its log ends:\n${log.trim()}`);
}
