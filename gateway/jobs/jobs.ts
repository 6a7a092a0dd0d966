import { bytesIn, combinedOutcome } from '../../commands/combine.js';
import type { JobRecord } from '../../commands/service.js';
import { Refusal } from '../../core/errors.js';
import { HOUR, SECOND } from '../../core/units.js';
import type { Progress } from '../../core/work.js';
import type { Asker } from '../host/call.js';
import type { JobEntry } from '../journal.js';
import type { JobQueue, OpenQueue } from './queue.js';
import type { JobRecords } from './records.js';
import { runInChild } from './spawn.js';
import type { Result, Task } from './task.js';

const MAX_QUEUED_JOBS = 20;
const JOB_DEADLINE_MS = 12 * HOUR;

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

/** This process's changing jobs, each from its order to its results. */
export class Jobs {
  stopping = false;
  private readonly observers: Observer[] = [];
  private readonly active = new Map<string, Active>();
  private readonly queue: JobQueue;
  private readonly ticker = setInterval(() => this.keepInTouch(), SECOND).unref();

  constructor(
    private readonly records: JobRecords,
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
    this.records.save(entry);
    this.queue.add(id);
    return results;
  }

  /** Newest first. */
  list(): JobRecord[] {
    return this.records.list([...this.active.values()].map(({ entry }) => entry));
  }

  cancel(id: string): void {
    const job = this.active.get(id);
    if (job) {
      job.cancellation.abort();
      // A job that has not started ends now, rather than when its turn comes.
      void this.run(id);
    } else this.records.askToCancel(id);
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
    this.records.save(entry);
    const progress = (update: Progress): void => {
      entry.step = update.step;
      job.progress(update);
    };
    const results = await runInChild(
      { ...task, id },
      { signal: cancellation.signal, deadlineMs: JOB_DEADLINE_MS, progress },
    );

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
    // A scheduled job that changed nothing would only crowd the history.
    const idle = task.unattended && !results.some(({ applied }) => applied);
    this.records.close(id, idle ? undefined : entry);
    this.active.delete(id);
    for (const observer of this.observers) observer(entry, task, results);
  }

  private keepInTouch(): void {
    if (this.idle) return;
    for (const id of this.records.askedToCancel()) if (this.active.has(id)) this.cancel(id);
    for (const { entry } of this.active.values()) this.records.touch(entry);
  }
}
