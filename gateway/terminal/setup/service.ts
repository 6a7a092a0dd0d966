/** What starts the bot at boot, and the commands that set that up. They can be run, or printed for a person to run. */
import { spawnSync } from 'node:child_process';
import { setTimeout as sleep } from 'node:timers/promises';
import { fileURLToPath } from 'node:url';
import { Refusal } from '../../../core/errors.js';
import { shellWord } from '../../../core/system/paths.js';
import { SECOND } from '../../../core/units.js';

/** Long enough for a start that is going to fail to do so. */
const SETTLE_MS = 4 * SECOND;

/** This file runs from `dist/gateway/terminal/setup/`. */
export const inPackage = (path: string): string => fileURLToPath(new URL(`../../../../${path}`, import.meta.url));

/** This very Node and this very install, since neither need be on a service's PATH. */
export const PROGRAM = [process.execPath, inPackage('dist/gateway/main.js')];

/** A command, and the lines for its standard input. It needs root, unless it is `asUser`. */
export interface Step {
  argv: string[];
  input?: string[];
  asUser?: boolean;
}

export interface ServiceManager {
  /** What it calls our service. */
  name: string;
  needsRoot: boolean;
  /** Our services that are running, or have stopped on an error. */
  started(): string[];
  install(settingsFile: string): Step[];
  restart: Step[];
  /** Empty if nothing is installed. */
  remove(): Step[];
  isRunning(): boolean;
  logEnd(): string;
}

export const isRoot = (): boolean => process.getuid?.() === 0;

/** sudo asks for its password on the terminal itself. With `mayAsk` off it fails instead. */
export const asRoot = (argv: string[], mayAsk = true): string[] =>
  isRoot() ? argv : ['sudo', ...(mayAsk ? [] : ['-n']), ...argv];

export function outputOf([program = '', ...args]: string[]): string {
  return spawnSync(program, args, { encoding: 'utf8', env: process.env }).stdout?.trim() ?? '';
}

export function stepLine({ argv, input, asUser }: Step): string {
  const line = (asUser ? argv : asRoot(argv)).map(shellWord).join(' ');
  return input ? `printf '%s\\n' ${input.map(shellWord).join(' ')} | ${line}` : line;
}

export function runStep({ argv, input, asUser }: Step, mayAsk: boolean): void {
  const [program = '', ...args] = asUser ? argv : asRoot(argv, mayAsk);
  const { status, error, stderr } = spawnSync(program, args, {
    input: `${input?.join('\n') ?? ''}\n`,
    encoding: 'utf8',
    env: process.env,
  });
  if (status === 0) return;
  const cause = error && !stderr && status === null ? `${program} cannot be run here.` : stderr.trim();
  throw new Refusal(`"${argv.join(' ')}" failed: ${cause}`);
}

/** Throws with the end of the service's log if it does not stay up. */
export async function assertRunning(manager: ServiceManager): Promise<void> {
  await sleep(SETTLE_MS);
  if (!manager.isRunning()) throw new Refusal(`${manager.name} did not stay up. Its log ends:\n${manager.logEnd()}`);
}
