import { UsageError } from '../core/errors.js';
import { autoprune } from './autoprune/autoprune.js';
import { clockConfirm } from './clock.js';
import { type Command, type Probe, type Request, SURFACES, surfaceOf } from './command.js';
import { configGet } from './config-get.js';
import {
  sessionsArchive,
  sessionsBackups,
  sessionsExport,
  sessionsList,
  sessionsPin,
  sessionsRestore,
  sessionsSearch,
  sessionsShow,
  sessionsStats,
  sessionsUnarchive,
  sessionsUnpin,
} from './declarations/conversations.js';
import { disk, pmGc, reclaim, worktreeList, worktreePrune } from './declarations/files.js';
import { sessionsOptimize, sessionsOptimizeStorage, sessionsPrune, sessionsSlim } from './declarations/pruning.js';
import { diskMute } from './disk/mute.js';
import { help } from './help.js';
import { hosts, hostsForget } from './hosts.js';
import { withCommonOptions } from './input/options.js';
import { type Invocation, parse } from './input/parse.js';
import { jobs, jobsCancel, jobsHistory } from './jobs.js';
import * as probes from './probes.js';
import { PROGRAMS, type Program } from './programs.js';
import { rules, rulesRemove, rulesRun, rulesSet } from './rules/commands.js';
import { status } from './status.js';

/** Every command, in the order that help shows them. */
export const COMMANDS: Command[] = [
  status,
  autoprune,
  disk,
  diskMute,
  reclaim,
  rules,
  rulesSet,
  rulesRemove,
  rulesRun,
  sessionsSearch,
  sessionsShow,
  sessionsStats,
  sessionsList,
  sessionsExport,
  sessionsPin,
  sessionsUnpin,
  sessionsArchive,
  sessionsUnarchive,
  sessionsSlim,
  sessionsOptimize,
  sessionsOptimizeStorage,
  sessionsPrune,
  sessionsRestore,
  sessionsBackups,
  pmGc,
  worktreeList,
  worktreePrune,
  configGet,
  jobs,
  jobsCancel,
  jobsHistory,
  clockConfirm,
  hosts,
  hostsForget,
  help,
].map(withCommonOptions);

export const PROBES: Probe[] = Object.values(probes);

const parsed = new WeakMap<string[], Invocation<Command | Program>>();

/** What a Request asks for. Its words are parsed once, however many floors it passes. Only a terminal has the programs. */
export function invocationOf({ argv, asker }: Request): Invocation<Command | Program> {
  const surface = surfaceOf({ asker });
  const invocation =
    parsed.get(argv) ?? parse(argv, SURFACES[surface].shell ? [...COMMANDS, ...PROGRAMS] : COMMANDS, surface);
  parsed.set(argv, invocation);
  return invocation;
}

/** The same for a Request that a program would be no answer to. */
export function commandOf(request: Request): Invocation<Command> {
  const { command, input } = invocationOf(request);
  if (command.kind === 'program') throw new UsageError(`Run "hermes-keeper ${command.name}" in a shell.`);
  return { command, input };
}
