/** What commands need from the running program. The gateway provides it. */
import type { Profile } from '../core/home/profiles.js';
import type { Declaration, ReadCommand } from './command.js';

export interface JobRecord {
  id: string;
  /** As it was asked for: `sessions prune --older-than 30d`. */
  title: string;
  /** `slack:U123`, `terminal:hermes` or `schedule`. */
  by: string;
  profiles: string[];
  at: number;
  state: 'queued' | 'running' | 'done' | 'partial' | 'failed' | 'cancelled' | 'interrupted';
  step?: string;
  freedBytes?: number;
}

export interface AutoPruneRun {
  at: number;
  outcome: 'done' | 'failed' | 'paused';
  summary: string;
}

/** Why an alert did not get through. */
export interface DeliveryProblem {
  where: string;
  reason: string;
  fix?: string;
}

export interface HostService {
  /** Runs a slow read in a child process. Throws if it fails or takes too long. */
  probe<T>(command: ReadCommand, profile: Profile): Promise<T>;
  /** Newest first, including those of other processes on this root. */
  jobs(): JobRecord[];
  cancelJob(id: string): void;
  lastAutoPrune(profile: Profile): AutoPruneRun | undefined;
  deliveryProblems(): DeliveryProblem[];
  snoozedUntil(profile: Profile): number;
  /** Says whether it reached Hermes's file. If not, it is held here until there is room. */
  snooze(profile: Profile, until: number): boolean;
  /** Says whether it was saved. */
  muteWarnings(until: number): boolean;
}

export interface HostStatus {
  name: string;
  version: string;
  lastContact: number;
  stale: boolean;
  /** Absent if the host cannot read its data root. */
  disk?: { freeBytes: number; totalBytes: number };
  fullInMs?: number;
  /** Why it cannot be commanded, if the cause is not just its silence. */
  problem?: string;
}

export interface DeskService {
  /** Every command that this surface has, with its common options. */
  declarations: Declaration[];
  hosts(): Promise<HostStatus[]>;
  forgetHost(name: string): Promise<void>;
}
