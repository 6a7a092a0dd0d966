import { autoprune } from './autoprune/autoprune.js';
import { clockConfirm } from './clock.js';
import type { Command, JobCommand, Probe } from './command.js';
import { configGet } from './config-get.js';
import {
  sessionsArchive,
  sessionsExport,
  sessionsList,
  sessionsPin,
  sessionsRestore,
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
import { jobs, jobsCancel, jobsHistory } from './jobs.js';
import * as probes from './probes.js';
import { autoPruneJob, rules, rulesRemove, rulesRun, rulesSet, trashUpkeepJob } from './rules/commands.js';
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

/** Jobs that the service runs by itself. Nobody can type them. */
export const SCHEDULED: JobCommand[] = [autoPruneJob, trashUpkeepJob].map(withCommonOptions);

export const PROBES: Probe[] = Object.values(probes);
