import { Refusal } from '../../core/errors.js';
import { MINUTE } from '../../core/units.js';
import type { Progress } from '../../core/work.js';
import { runInChild } from './spawn.js';
import type { Result, Task } from './task.js';

const READ_DEADLINE_MS = 30 * MINUTE;
/** Each is a process, and the server is small. */
const MAX_READS_AT_ONCE = 4;

/** Slow reads and plans. They start at once or not at all, so none ever waits behind a job. */
export class Reads {
  private running = 0;
  private readonly stopping = new AbortController();

  async run(task: Task, progress: (progress: Progress) => void, deadlineMs = READ_DEADLINE_MS): Promise<Result[]> {
    if (this.running >= MAX_READS_AT_ONCE) {
      throw new Refusal(
        `${MAX_READS_AT_ONCE} slow commands are already running on this host. Try again when one has answered.`,
      );
    }
    this.running++;
    try {
      return await runInChild(task, { signal: this.stopping.signal, deadlineMs, progress });
    } finally {
      this.running--;
    }
  }

  stop(): void {
    this.stopping.abort();
  }
}
