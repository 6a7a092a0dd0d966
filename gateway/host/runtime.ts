import type { Command, Input, ReadCommand } from '../../commands/command.js';
import type { AutoPruneRun, DeliveryProblem, HostService, JobRecord } from '../../commands/service.js';
import { readSnooze, writeSnooze } from '../../core/advisor/snooze.js';
import { Refusal } from '../../core/errors.js';
import type { Profile } from '../../core/home/profiles.js';
import { SECOND } from '../../core/units.js';
import { Jobs } from '../jobs/jobs.js';
import type { OpenQueue } from '../jobs/queue.js';
import { Reads } from '../jobs/reads.js';
import { JobRecords } from '../jobs/records.js';
import type { Target, Task } from '../jobs/task.js';
import type { Journal } from '../journal.js';
import { type Settings, withoutSecrets } from '../settings.js';
import { recordAutoPrune } from './auto-prune-record.js';
import type { Asker } from './call.js';

const PROBE_DEADLINE_MS = 10 * SECOND;

export const NO_INPUT: Input = { args: [], flags: [], values: {}, lists: {} };

/** The working parts of one host, which its commands and its watcher share. */
export class Runtime implements HostService {
  readonly queue: Jobs;
  readonly reads = new Reads();
  /** Apart from `reads`, so that long scans and plans do not cost the question its estimate. */
  private readonly probes = new Reads();

  constructor(
    readonly settings: Settings,
    readonly journal: Journal,
    openQueue: OpenQueue,
    /** Set only where the askers are at this process's own terminal. */
    private readonly cwd?: string,
  ) {
    this.queue = new Jobs(new JobRecords(journal), openQueue);
    this.queue.onEnd((job, task, results) => {
      // A prune that a stop cuts short is still owed at the next start.
      if (!(this.queue.stopping && job.state === 'cancelled')) recordAutoPrune(journal, job, task, results);
    });
  }

  /** Without an asker, the task is unattended. */
  task(command: Command, step: Task['step'], targets: Target[], input = NO_INPUT, asker?: Asker): Task {
    const history = {
      samples: (command.usesHistory && this.journal.get('samples', 'default')) || [],
      snapshots: (command.usesHistory && this.journal.get('snapshots')) || [],
    };
    const { settings, cwd } = this;
    return {
      command: command.name,
      step,
      settings: withoutSecrets(settings),
      targets,
      input,
      surface: asker?.surface ?? 'terminal',
      cwd,
      unattended: !asker,
      history,
    };
  }

  async probe<T>(command: ReadCommand, profile: Profile, deadlineMs = PROBE_DEADLINE_MS): Promise<T> {
    const [result] = await this.probes.run(this.task(command, 'run', [{ profile }]), () => {}, deadlineMs);
    const data = result?.reply.data;
    if (!data || 'error' in data || 'cancelled' in data) throw new Refusal(result?.reply.blocks.join(' '));
    return data as T;
  }

  jobs(): JobRecord[] {
    return this.queue.list();
  }

  cancelJob(id: string): void {
    this.queue.cancel(id);
  }

  lastAutoPrune(profile: Profile): AutoPruneRun | undefined {
    return this.journal.get('auto-prune', profile.name);
  }

  deliveryProblems(): DeliveryProblem[] {
    return this.journal.get('problems') ?? [];
  }

  snoozedUntil(profile: Profile): number {
    return Math.max(readSnooze(profile), this.journal.get('snooze', profile.name) ?? 0);
  }

  snooze(profile: Profile, until: number): boolean {
    try {
      writeSnooze(profile, until);
    } catch {
      this.journal.put('snooze', profile.name, until);
      return false;
    }
    this.journal.update('snooze', profile.name, undefined);
    return true;
  }

  muteWarnings(until: number): boolean {
    return this.journal.put('mute', '', until);
  }

  async stop(): Promise<void> {
    this.reads.stop();
    this.probes.stop();
    await this.queue.stop();
  }
}
