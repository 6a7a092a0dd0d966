import { bytesIn, combinedOutcome } from '../../commands/combine.js';
import { isActive } from '../../commands/jobs.js';
import type { JobRecord } from '../../commands/service.js';
import { Refusal } from '../../core/errors.js';
import type { Progress } from '../../core/site.js';
import { HOUR, SECOND } from '../../core/units.js';
import type { Asker } from '../host/call.js';
import type { JobEntry } from '../journal/entries.js';
import type { Journal } from '../journal/journal.js';
import type { JobQueue, OpenQueue } from './queue.js';
import { runInChild } from './spawn.js';
import type { Result, Task } from './task.js';

export const MAX_QUEUED_JOBS = 20;
const JOB_DEADLINE_MS = 12 * HOUR;
const JOBS_REMEMBERED = 200;
const SEEN_EVERY_MS = 5 * SECOND;
const DEAD_AFTER_MS = 4 * SEEN_EVERY_MS;

export interface Order {
  id: string;
  title: string;
  /** Absent for a scheduled job. */
  asker?: Asker;
  task: Task;
  progress(progress: Progress): void;
}

type Observer = (job: JobRecord, task: Task, results: Result[]) => void;

interface Active extends Order {
  entry: JobEntry;
  cancellation: AbortController;
  results: Promise<Result[]>;
  settle(results: Result[]): void;
}

/** This process's changing jobs, from the queue to the journal. */
export class Jobs {
  private readonly observers: Observer[] = [];
  private readonly active = new Map<string, Active>();
  private readonly queue: JobQueue;
  private readonly ticker = setInterval(() => this.keepInTouch(), SECOND).unref();
  private stopping = false;

  constructor(
    private readonly journal: Journal,
    openQueue: OpenQueue,
  ) {
    this.queue = openQueue((id, remark) => this.run(id, remark));
  }

  get idle(): boolean {
    return this.active.size === 0;
  }

  onEnd(observer: Observer): void {
    this.observers.push(observer);
  }

  submit(order: Order): Promise<Result[]> {
    const { id, title, asker, task } = order;
    const profiles = task.targets.map(({ profile }) => profile.name);
    const twin = [...this.active.values()].find(
      (job) =>
        !job.cancellation.signal.aborted &&
        `${job.title} ${job.entry.profiles} ${!job.asker}` === `${title} ${profiles} ${!asker}`,
    );
    if (twin) throw new Refusal(`That is already ${twin.entry.state} as job ${twin.id}. It runs once.`);
    if (this.stopping) throw new Refusal('hermes-keeper is stopping, so nothing was done. Try again when it is back.');
    if (this.active.size >= MAX_QUEUED_JOBS)
      throw new Refusal(`${MAX_QUEUED_JOBS} jobs are already waiting. Try again later.`);

    const at = Date.now();
    const by = asker ? `${asker.surface}:${asker.userId}` : 'schedule';
    const entry: JobEntry = { id, title, by, asker, profiles, at, seenAt: at, state: 'queued' };
    let settle: Active['settle'] = () => {};
    const results = new Promise<Result[]>((resolve) => {
      settle = resolve;
    });
    if (this.active.size > 0) order.progress({ step: `Job ${id} is waiting behind ${this.active.size} more` });
    this.active.set(id, { ...order, entry, cancellation: new AbortController(), results, settle });
    this.journal.put('job', id, entry);
    this.queue.add(id);
    return results;
  }

  /** Newest first. */
  list(): JobRecord[] {
    const entries = this.journal.all('job');
    for (const [id, { entry }] of this.active) entries.set(id, entry);
    return [...entries.values()]
      .map(({ asker, seenAt, ...job }): JobRecord => {
        const dead = isActive(job) && !this.active.has(job.id) && Date.now() - seenAt > DEAD_AFTER_MS;
        return dead ? { ...job, state: 'interrupted' } : job;
      })
      .sort((a, b) => b.at - a.at);
  }

  cancel(id: string): void {
    const job = this.active.get(id);
    if (job) {
      job.cancellation.abort();
      // A job that has not started ends now, rather than when its turn comes.
      void this.run(id);
    } else if (!this.journal.put('cancel', id, true)) {
      throw new Refusal(`Job ${id} belongs to another process, which cannot be told: the journal is not writable.`);
    }
  }

  /** Marks, and returns, the chat jobs that an earlier run of the service left unfinished. */
  recover(): JobEntry[] {
    const left = [...this.journal.all('job').values()].filter(
      (job) => isActive(job) && !this.active.has(job.id) && job.asker?.surface !== 'terminal',
    );
    for (const job of left) this.journal.put('job', job.id, { ...job, state: 'interrupted' });
    return left;
  }

  async stop(): Promise<void> {
    this.stopping = true;
    const ending = [...this.active.values()];
    for (const { id } of ending) this.cancel(id);
    await Promise.all(ending.map(({ results }) => results));
    clearInterval(this.ticker);
    await this.queue.close();
  }

  private async run(id: string, remark?: () => string | undefined): Promise<void> {
    const job = this.active.get(id);
    // The claim. A late copy from Redis, or one from before a restart, finds nothing to run.
    if (job?.entry.state !== 'queued') return;
    const { entry, task, cancellation } = job;
    entry.state = 'running';
    this.journal.put('job', id, entry);
    const progress = (update: Progress): void => {
      entry.step = update.step;
      job.progress(update);
    };
    const results = await runInChild(task, { signal: cancellation.signal, deadlineMs: JOB_DEADLINE_MS, progress });

    const said = [remark?.(), this.stopping ? 'hermes-keeper was told to stop. Run this again to finish.' : undefined];
    const last = results.at(-1);
    if (last) last.reply = { ...last.reply, blocks: [...last.reply.blocks, ...said.flatMap((text) => text ?? [])] };
    this.record(job, results);
    job.settle(results);
  }

  private record({ id, entry, task, cancellation }: Active, results: Result[]): void {
    const replies = results.map(({ reply }) => reply);
    const outcome = combinedOutcome(replies);
    entry.state = cancellation.signal.aborted ? 'cancelled' : outcome === 'usage' ? 'failed' : outcome;
    entry.step = undefined;
    entry.freedBytes = replies.reduce((sum, reply) => sum + (bytesIn(reply, 'freedBytes') ?? 0), 0);
    const forgotten = this.list()
      .slice(JOBS_REMEMBERED)
      .map((old): [string, undefined] => [old.id, undefined]);
    // A scheduled job that changed nothing would only crowd the history.
    const idle = task.unattended && !results.some(({ applied }) => applied);
    this.journal.putAll('job', [[id, idle ? undefined : entry], ...forgotten]);
    this.journal.update('cancel', id, undefined);
    this.active.delete(id);
    for (const observer of this.observers) observer(entry, task, results);
  }

  /** Through the journal, other processes see these jobs live, and can cancel them. */
  private keepInTouch(): void {
    if (this.active.size === 0) return;
    for (const id of this.journal.all('cancel').keys()) if (this.active.has(id)) this.cancel(id);
    for (const { id, entry } of this.active.values()) {
      if (Date.now() - entry.seenAt < SEEN_EVERY_MS) continue;
      entry.seenAt = Date.now();
      this.journal.put('job', id, entry);
    }
  }
}
