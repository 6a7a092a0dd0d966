/** A host's changing jobs: one at a time, in order. The journal shows them to other processes, and keeps their history. */
import pLimit from 'p-limit';
import { combinedEnding, sumOf } from '../../commands/combine.js';
import { type JobRecord, SURFACES } from '../../commands/command.js';
import { isActive } from '../../commands/jobs.js';
import { code, line } from '../../commands/reply.js';
import { Refusal } from '../../core/errors.js';
import { formatDuration, HOUR, SECOND } from '../../core/units.js';
import type { Progress } from '../../core/work.js';
import type { JobEntry, Journal } from '../journal.js';
import { type Result, runInChild, type Task } from './spawn.js';

const MAX_QUEUED_JOBS = 20;
/** After this, its asker has gone and its plan is old. */
const START_WITHIN_MS = HOUR;
const JOB_DEADLINE_MS = 12 * HOUR;
const JOBS_REMEMBERED = 200;
const SEEN_EVERY_MS = 5 * SECOND;
const DEAD_AFTER_MS = 4 * SEEN_EVERY_MS;

type Observer = (job: JobRecord, results: Result[]) => void;

interface ActiveJob {
  entry: JobEntry;
  cancellation: AbortController;
  ended: Promise<Result[]>;
}

export class Jobs {
  private readonly active = new Map<string, ActiveJob>();
  private readonly inTurn = pLimit(1);
  private readonly observers: Observer[] = [];
  private readonly ticker = setInterval(() => this.keepInTouch(), SECOND).unref();
  private stopping = false;

  constructor(private readonly journal: Journal) {}

  get idle(): boolean {
    return this.active.size === 0;
  }

  onEnd(observer: Observer): void {
    this.observers.push(observer);
  }

  run(
    task: Task,
    { title, rules }: Pick<JobRecord, 'title' | 'rules'>,
    progress: (progress: Progress) => void,
  ): Promise<Result[]> {
    const { id, asker } = task.request;
    const profiles = task.targets.map(({ profile }) => profile.name);
    const twin = [...this.active.values()].find(
      ({ entry, cancellation }) =>
        !cancellation.signal.aborted &&
        `${entry.title} ${entry.profiles} ${!entry.asker}` === `${title} ${profiles} ${!asker}`,
    );
    if (twin) throw new Refusal(`That is already ${twin.entry.state} as job ${twin.entry.id}. It runs once.`);
    if (this.stopping) throw new Refusal('hermes-keeper is stopping, so nothing was done. Try again when it is back.');
    if (this.active.size >= MAX_QUEUED_JOBS)
      throw new Refusal(`${MAX_QUEUED_JOBS} jobs are already waiting. Try again later.`);
    if (this.active.size > 0) progress({ step: `Job ${id} is waiting behind ${this.active.size} more` });

    const at = Date.now();
    const by = asker ? `${asker.surface}:${asker.userId}` : 'schedule';
    const entry: JobEntry = { id, title, by, asker, profiles, rules, at, seenAt: at, state: 'queued' };
    this.journal.put('job', id, entry);
    const cancellation = new AbortController();
    const late = new Refusal(`It waited over ${formatDuration(START_WITHIN_MS)} behind other jobs, so it was not run.`);
    const timer = setTimeout(() => cancellation.abort(late), START_WITHIN_MS);
    const ended: Promise<Result[]> = new Promise<void>((start) => {
      // A job that is cancelled while it waits ends at once, rather than when its turn comes.
      cancellation.signal.addEventListener('abort', () => start());
      void this.inTurn(() => {
        start();
        return ended;
      });
    }).then(() => {
      clearTimeout(timer);
      return this.perform(task, entry, cancellation.signal, progress);
    });
    this.active.set(id, { entry, cancellation, ended });
    return ended;
  }

  /** Newest first, with those of other processes on this root. */
  list(): JobRecord[] {
    const entries = this.journal.all('job');
    for (const [id, entry] of entries) {
      if (isActive(entry) && Math.abs(Date.now() - entry.seenAt) > DEAD_AFTER_MS)
        entries.set(id, { ...entry, state: 'interrupted' });
    }
    for (const [id, { entry }] of this.active) entries.set(id, entry);
    return [...entries.values()].map(({ asker, seenAt, ...job }) => job).sort((a, b) => b.at - a.at);
  }

  cancel(id: string): void {
    const job = this.active.get(id);
    if (job) job.cancellation.abort();
    else if (!this.journal.put('cancel', id, true))
      throw new Refusal(`Job ${id} belongs to another process, which cannot be told: the journal is not writable.`);
  }

  /** For the service's start: marks the jobs that its last run left unfinished, and leaves their askers a receipt. */
  recover(): void {
    for (const [id, job] of this.journal.all('job')) {
      const { asker, title } = job;
      if (!isActive(job) || (asker && !SURFACES[asker.surface].chat)) continue;
      this.journal.put('job', id, { ...job, state: 'interrupted' });
      const blocks = [
        line`Job ${code(id)} ${code(title)} was interrupted when hermes-keeper stopped.`,
        'Nothing that was to be kept is lost. Send the command again to finish it.',
      ];
      if (asker) this.journal.put('receipt', id, { at: Date.now(), asker, reply: { blocks, outcome: 'failed' } });
    }
  }

  async stop(): Promise<void> {
    this.stopping = true;
    const jobs = [...this.active.values()];
    for (const { cancellation } of jobs) cancellation.abort();
    await Promise.all(jobs.map(({ ended }) => ended));
    clearInterval(this.ticker);
  }

  private async perform(
    task: Task,
    entry: JobEntry,
    signal: AbortSignal,
    show: (progress: Progress) => void,
  ): Promise<Result[]> {
    entry.state = 'running';
    this.journal.put('job', entry.id, entry);
    const progress = (update: Progress): void => {
      entry.step = update.step;
      show(update);
    };
    const results = await runInChild(task, { signal, deadlineMs: JOB_DEADLINE_MS, progress });
    const last = results.at(-1);
    if (last && this.stopping)
      last.reply = {
        ...last.reply,
        blocks: [...last.reply.blocks, 'hermes-keeper was told to stop. Run this again to finish.'],
      };

    const ending = combinedEnding(results.map(({ reply }) => reply));
    const { freedBytes = 0, releasedBytes } = sumOf(results.map(({ outcome }) => outcome));
    const cancelled = signal.aborted && !(signal.reason instanceof Refusal);
    const state = cancelled ? 'cancelled' : ending === 'usage' ? 'failed' : ending;
    Object.assign(entry, { state, step: undefined, freedBytes, releasedBytes });
    // A scheduled job that found nothing to do would only crowd the history.
    this.close(entry, Boolean(entry.asker) || state === 'failed' || results.some(({ outcome }) => outcome));
    for (const observer of this.observers) observer(entry, results);
    return results;
  }

  private close(entry: JobEntry, keep: boolean): void {
    const old = this.list().slice(JOBS_REMEMBERED);
    this.journal.putAll('job', [
      [entry.id, keep ? entry : undefined],
      ...old.map(({ id }): [string, undefined] => [id, undefined]),
    ]);
    this.journal.update('cancel', entry.id, undefined);
    this.active.delete(entry.id);
  }

  /** Shows other processes that the jobs are alive, and takes their cancellations. */
  private keepInTouch(): void {
    if (this.idle) return;
    for (const id of this.journal.all('cancel').keys()) this.active.get(id)?.cancellation.abort();
    for (const { entry } of this.active.values()) {
      if (Math.abs(Date.now() - entry.seenAt) < SEEN_EVERY_MS) continue;
      entry.seenAt = Date.now();
      this.journal.put('job', entry.id, entry);
    }
  }
}
