import type { AutoPruneRun, DeliveryProblem, HostStatus, JobRecord } from '../../commands/service.js';
import type { Sample, Snapshot } from '../../core/advisor/history.js';
import type { WarningState } from '../../core/advisor/warning.js';
import type { Asker } from '../host/call.js';
import type { Report } from '../watch/alert.js';

export interface JobEntry extends JobRecord {
  /** Whom to tell if the job dies with its process. */
  asker?: Asker;
  /** Refreshed while the job is active, so that other processes can tell a live job from a dead one. */
  seenAt: number;
}

/** Everything the journal stores, by kind. These shapes are on users' disks: change one only with a migration. */
export interface Entries {
  /** By job id. */
  job: JobEntry;
  /** By job id: a request to cancel another process's job. */
  cancel: true;
  /** By profile. */
  'auto-prune': AutoPruneRun;
  /** By profile: a snooze that Hermes's file had no room for. */
  snooze: number;
  /** When muted warnings resume. */
  mute: number;
  /** Those of the last alert. */
  problems: DeliveryProblem[];
  /** By subject: what was last announced, so that it is said once. */
  told: string;
  /** By the first profile on the filesystem. */
  samples: Sample[];
  snapshots: Snapshot[];
  /** By audience and filesystem. */
  warning: WarningState;
  /** By name: the fleet's roster. */
  host: HostStatus;
  /** On a worker, by subject: an alert of which no report has come back. */
  attempt: { id: string; gist: string };
  /** On a gateway, by host and subject: the last alert that it delivered for a worker. */
  posted: { attemptId: string; at: number; report: Report };
}
