import { isActive } from '../../commands/jobs.js';
import type { JobRecord } from '../../commands/service.js';
import { Refusal } from '../../core/errors.js';
import { SECOND } from '../../core/units.js';
import type { JobEntry, Journal } from '../journal.js';

const JOBS_REMEMBERED = 200;
const SEEN_EVERY_MS = 5 * SECOND;
const DEAD_AFTER_MS = 4 * SEEN_EVERY_MS;

/** Jobs in the journal: their history, and the way that processes on one root see and cancel each other's. */
export class JobRecords {
  constructor(private readonly journal: Journal) {}

  save(entry: JobEntry): void {
    this.journal.put('job', entry.id, entry);
  }

  /** Shows other processes that the job is alive. */
  touch(entry: JobEntry): void {
    if (Date.now() - entry.seenAt < SEEN_EVERY_MS) return;
    entry.seenAt = Date.now();
    this.save(entry);
  }

  /** Without `ended`, the job leaves no record. */
  close(id: string, ended: JobEntry | undefined): void {
    const old = this.list([]).slice(JOBS_REMEMBERED);
    this.journal.putAll('job', [[id, ended], ...old.map((job): [string, undefined] => [job.id, undefined])]);
    this.journal.update('cancel', id, undefined);
  }

  /** Newest first. `own` are this process's active jobs, which are fresher than their records. */
  list(own: JobEntry[]): JobRecord[] {
    const entries = this.journal.all('job');
    for (const [id, entry] of entries) {
      if (isActive(entry) && Date.now() - entry.seenAt > DEAD_AFTER_MS)
        entries.set(id, { ...entry, state: 'interrupted' });
    }
    for (const entry of own) entries.set(entry.id, entry);
    return [...entries.values()].map(({ asker, seenAt, ...job }) => job).sort((a, b) => b.at - a.at);
  }

  /** Call it at start. Marks, and returns, the jobs that an earlier run of the service left unfinished. */
  recover(): JobEntry[] {
    const left = [...this.journal.all('job').values()].filter(
      (job) => isActive(job) && job.asker?.surface !== 'terminal',
    );
    for (const job of left) this.save({ ...job, state: 'interrupted' });
    return left;
  }

  askToCancel(id: string): void {
    if (!this.journal.put('cancel', id, true))
      throw new Refusal(`Job ${id} belongs to another process, which cannot be told: the journal is not writable.`);
  }

  askedToCancel(): string[] {
    return [...this.journal.all('cancel').keys()];
  }
}
