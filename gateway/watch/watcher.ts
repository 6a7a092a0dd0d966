import type { Log } from '../../adapters/adapter.js';
import { type Repeating, repeat } from '../../core/async.js';
import { messageOf } from '../../core/errors.js';
import { listProfiles } from '../../core/home/profiles.js';
import { buildReserve } from '../../core/home/reserve.js';
import type { Disk } from '../../core/system/disk.js';
import type { Runtime } from '../host/runtime.js';
import type { Settings } from '../settings.js';
import type { Audience } from './alert.js';
import { Asking } from './asking.js';
import { type Filesystem, readFilesystems } from './filesystems.js';
import { PauseNotice } from './pause.js';
import { Schedule } from './schedule.js';
import { Warning } from './warning.js';

/** What speaks to one audience about one filesystem. */
interface Voice {
  asking: Asking;
  warning?: Warning;
}

/** Looks at the disk at every interval, and asks, warns and schedules accordingly. */
export class Watcher {
  /** When a check last read the disk. */
  checkedAt = 0;
  private readonly audiences: Audience[];
  private readonly voices = new Map<string, Voice>();
  private readonly schedule: Schedule;
  private readonly pauses: PauseNotice;
  private readonly checks: Repeating;
  private trouble: string | undefined;
  private stopping = false;

  constructor(
    private readonly runtime: Runtime,
    private readonly settings: Settings,
    chat: Audience,
    desktop: Audience | undefined,
    private readonly log: Log,
    /** Only the demo supplies its own. */
    private readonly readDisk?: (path: string) => Disk,
  ) {
    // The settings may have been mended since. If not, the next alert finds out.
    runtime.journal.update('problems', '', undefined);
    const noted = this.notingProblems(chat);
    // The desktop goes first, since a delivery in chat snoozes the question.
    this.audiences = desktop ? [desktop, noted] : [noted];
    this.schedule = new Schedule(runtime, settings, log);
    this.pauses = new PauseNotice(runtime, noted);
    this.checks = repeat(settings.checkIntervalMs, () => this.checkSoftly());
  }

  /** Resolves when the check under way has ended, so that a delivered post still gets its snooze. */
  stop(): Promise<void> {
    this.stopping = true;
    return this.checks.stop();
  }

  private async checkSoftly(): Promise<void> {
    try {
      await this.check();
      this.trouble = undefined;
    } catch (error) {
      if (this.trouble !== messageOf(error)) this.log.warn(`The data root cannot be checked: ${messageOf(error)}`);
      this.trouble = messageOf(error);
    }
  }

  private async check(): Promise<void> {
    const { root } = this.runtime.settings;
    const filesystems = readFilesystems(this.runtime, Date.now(), this.readDisk);
    this.checkedAt = Date.now();
    const profiles = listProfiles(root);
    this.keepReserve(root);
    this.schedule.check(profiles, Date.now());
    for (const filesystem of filesystems) for (const audience of this.audiences) await this.speak(filesystem, audience);
    await this.pauses.check(profiles);
  }

  private async speak(filesystem: Filesystem, audience: Audience): Promise<void> {
    const key = `${audience.name} ${filesystem.key}`;
    const voice = this.voices.get(key) ?? this.newVoice(audience);
    this.voices.set(key, voice);
    const asked = await voice.asking.check(filesystem);
    await voice.warning?.check(filesystem, asked);
  }

  private newVoice(audience: Audience): Voice {
    const warning = this.settings.diskWarnings ? new Warning(this.runtime, audience) : undefined;
    return {
      warning,
      asking: new Asking(this.runtime, audience, async (filesystem) => warning?.forQuestion(filesystem)),
    };
  }

  private keepReserve(root: string): void {
    try {
      // Not beside a job, whose receipt measures the change in free space.
      if (this.runtime.queue.idle) buildReserve(root);
    } catch (error) {
      this.log.debug(`The reserve cannot be built: ${messageOf(error)}`);
    }
  }

  /** Keeps the last alert's problems for `autoprune status`. */
  private notingProblems(chat: Audience): Audience {
    return {
      name: chat.name,
      deliver: async (alert) => {
        // Stopping cuts the estimate short. The next start asks with one.
        if (this.stopping) return { delivered: [], problems: [] };
        const report = await chat.deliver(alert);
        this.runtime.journal.update('problems', '', report.problems);
        return report;
      },
    };
  }
}
