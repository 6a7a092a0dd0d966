import { autoprune } from './autoprune/autoprune.js';
import { clockConfirm } from './clock.js';
import type { Command, JobCommand, Probe } from './command.js';
import { configGet } from './config-get.js';
import { disk, diskMute } from './disk/disk.js';
import { help } from './help.js';
import { hosts, hostsForget } from './hosts.js';
import { withCommonOptions } from './input/options.js';
import { jobs, jobsCancel, jobsHistory } from './jobs.js';
import { pmGc } from './pm-gc.js';
import * as probes from './probes.js';
import { reclaim } from './reclaim.js';
import { rules, rulesRemove, rulesRun, rulesSet } from './rules/rules.js';
import { sessionsArchive, sessionsPin, sessionsUnarchive, sessionsUnpin } from './sessions/archive.js';
import { autoPruneJob } from './sessions/auto-prune.js';
import { sessionsExport, sessionsList } from './sessions/list.js';
import { sessionsOptimize } from './sessions/optimize.js';
import { sessionsOptimizeStorage } from './sessions/optimize-storage.js';
import { sessionsPrune } from './sessions/prune.js';
import { sessionsRestore, trashUpkeepJob } from './sessions/restore.js';
import { sessionsSlim } from './sessions/slim.js';
import { sessionsStats } from './sessions/stats.js';
import { status } from './status.js';
import { worktreeList } from './worktree/list.js';
import { worktreePrune } from './worktree/prune.js';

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
