import { autoprune } from './autoprune/autoprune.js';
import { clockConfirm } from './clock.js';
import type { Command, JobCommand, Probe } from './command.js';
import { configGet } from './config-get.js';
import { disk } from './disk/disk.js';
import { diskMute } from './disk/mute.js';
import { help } from './help.js';
import { hosts, hostsForget } from './hosts.js';
import { withCommonOptions } from './input/options.js';
import { jobs, jobsCancel, jobsHistory } from './jobs.js';
import { pmGc } from './pm-gc.js';
import * as probes from './probes.js';
import { reclaim } from './reclaim.js';
import { rules, rulesRemove, rulesRun, rulesSet } from './rules/rules.js';
import { autoPruneJob } from './sessions/auto-prune.js';
import { sessionsOptimize } from './sessions/optimize.js';
import { sessionsOptimizeStorage } from './sessions/optimize-storage.js';
import { PRUNE_COMMANDS } from './sessions/prune.js';
import { trashUpkeepJob } from './sessions/restore.js';
import { BROWSE_COMMANDS } from './sessions/stats.js';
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
  ...BROWSE_COMMANDS,
  sessionsOptimize,
  sessionsOptimizeStorage,
  ...PRUNE_COMMANDS,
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
