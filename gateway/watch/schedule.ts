import { existsSync } from 'node:fs';
import type { Log } from '../../adapters/adapter.js';
import { activeAutoPrunes } from '../../commands/autoprune/status.js';
import type { JobCommand } from '../../commands/command.js';
import { disk } from '../../commands/disk/disk.js';
import { pmGc } from '../../commands/pm-gc.js';
import { autoPruneJob } from '../../commands/sessions/auto-prune.js';
import type { Snapshot } from '../../core/advisor/history.js';
import { messageOf } from '../../core/errors.js';
import { readPolicy } from '../../core/home/policy.js';
import { type Profile, storePath } from '../../core/home/profiles.js';
import { DAY, HOUR, MINUTE } from '../../core/units.js';
import { newId } from '../host/call.js';
import type { Runtime } from '../host/runtime.js';

const GC_EVERY_MS = 6 * HOUR;
const RETRY_AFTER_MS = HOUR;
/** Twice a day, so that one from about this time yesterday is always at hand. */
const SNAPSHOT_EVERY_MS = 12 * HOUR;
const SNAPSHOTS_KEPT = 6;
const SNAPSHOT_DEADLINE_MS = 30 * MINUTE;

/** What the service does by itself. Nothing here is waited for, and nothing here can stop a check. */
export class Schedule {
  private gcAt = 0;
  /** Not at once: a service in a restart loop should not scan the disk each time. */
  private snapshotAt: number;

  constructor(
    private readonly runtime: Runtime,
    private readonly settings: { autoGc: boolean; checkIntervalMs: number },
    private readonly log: Log,
  ) {
    this.snapshotAt = Date.now() + 5 * settings.checkIntervalMs;
  }

  check(profiles: Profile[], now: number): void {
    const [first] = profiles;
    if (!first) return;
    if (this.settings.autoGc && now >= this.gcAt) {
      this.gcAt = now + GC_EVERY_MS;
      void this.run(pmGc, first);
    }
    for (const profile of profiles) if (this.pruneIsDue(profile, now)) void this.run(autoPruneJob, profile);
    if (now >= this.snapshotAt) void this.snapshot(first, now);
  }

  private pruneIsDue(profile: Profile, now: number): boolean {
    const last = this.runtime.lastAutoPrune(profile);
    // A run dated in the future means that the clock was wrong then.
    if (last && Math.abs(now - last.at) < (last.outcome === 'done' ? DAY : RETRY_AFTER_MS)) return false;
    try {
      if (!existsSync(storePath(profile)) || readPolicy(this.runtime.settings, profile).autoPrune !== 'on')
        return false;
    } catch {
      return false;
    }
    return activeAutoPrunes(this.runtime.jobs(), profile.name).length === 0;
  }

  private async run(command: JobCommand, profile: Profile): Promise<void> {
    try {
      const task = this.runtime.task(command, 'apply', [{ profile }]);
      const [result] = await this.runtime.queue.submit({ id: newId(), title: command.name, task, progress() {} });
      this.log.debug(`Scheduled ${command.name}: ${result?.reply.outcome ?? 'done'}`);
    } catch (error) {
      this.log.debug(`Scheduled ${command.name} did not run: ${messageOf(error)}`);
    }
  }

  /** The sizes from which `disk` tells what has grown. */
  private async snapshot(profile: Profile, now: number): Promise<void> {
    const { journal } = this.runtime;
    const earlier = journal.get('snapshots') ?? [];
    this.snapshotAt = (earlier.at(-1)?.at ?? 0) + SNAPSHOT_EVERY_MS;
    if (now < this.snapshotAt) return;
    this.snapshotAt = now + SNAPSHOT_EVERY_MS;
    try {
      const { snapshot } = await this.runtime.probe<{ snapshot: Snapshot }>(disk, profile, SNAPSHOT_DEADLINE_MS);
      journal.put('snapshots', '', [...earlier, snapshot].slice(-SNAPSHOTS_KEPT));
    } catch (error) {
      this.log.debug(`The scheduled scan failed: ${messageOf(error)}`);
    }
  }
}
