/**
 * A host's queue in BullMQ. A job's data is the Request, its progress the command's, and its result the Reply.
 *
 * A command runs at most once and never late: a stalled job is not retried, a sender removes a job that was not picked up in
 * time, and a host starts no job whose deadline has passed by Redis's clock.
 */
import type { Job } from 'bullmq';
import { LRUCache } from 'lru-cache';
import pLimit from 'p-limit';
import type { Request } from '../../commands/command.js';
import { bounded, type Reply } from '../../commands/reply.js';
import { pause, within } from '../../core/async.js';
import { messageOf } from '../../core/errors.js';
import { HOUR, SECOND } from '../../core/units.js';
import { request as requestShape, type Timing, valid } from '../fleet/protocol.js';
import { type Listener, type LocalHost, NOBODY } from '../host.js';
import { KEPT, type QueueWorker, type RedisLink } from '../redis.js';
import { isSealed, type Sealed, seal, takeKey, unseal } from './seal.js';

/** How long this host's own job may sit in Redis before it counts as lost there. */
const HAND_OVER_MS = 4 * SECOND;
const MAX_REMEMBERED = 10_000;
/** How often a sender asks for its job's events: at once for a quick command, and seldom for a long one. */
const POLLING = { leastMs: 2, shareOfWait: 0.2, mostMs: 250 };
const NOT_RUN = 'not run: ';

export const queueOf = (host: string): string => `jobs.${host}`;
/** BullMQ takes no id that is all digits. */
const jobIdOf = (id: string): string => `id-${id}`;
/** For a dashboard. What follows a command's name may be a title or a path. */
export const jobNameOf = ({ argv }: Request): string =>
  argv
    .slice(0, 2)
    .filter((word) => /^[a-z][a-z-]*$/.test(word))
    .join(' ');

/** Runs this host's own jobs through BullMQ and, on a worker, the requests that others send. */
export class HostQueue {
  private consumer: QueueWorker | undefined;
  /** This host's own requests, on their way through Redis. */
  private readonly own = new Map<string, (job: Job) => Promise<Reply>>();
  /** A Redis that restarts from a snapshot may bring a job back. */
  private readonly started = new LRUCache<string, true>({
    ttl: HOUR,
    maxSize: MAX_REMEMBERED,
    sizeCalculation: () => 1,
  });
  /** So that a job which Redis loses is not overtaken by the next. */
  private readonly inOrder = pLimit(1);
  private readonly tidying: NodeJS.Timeout;

  constructor(
    private readonly redis: RedisLink,
    private readonly host: LocalHost,
    private readonly timing: Timing,
    /** Gives the reason to turn another process's request away, if there is one. */
    private readonly objection: () => Promise<string | undefined>,
  ) {
    host.queue = (request, listener) => this.submit(request, listener);
    this.tidying = setInterval(() => redis.tidy(queueOf(host.name)), HOUR).unref();
  }

  /** Call it once this process holds the host's name. */
  open(): void {
    this.consumer ??= this.redis.consume(queueOf(this.host.name), this.timing.silenceMs, (job) => this.take(job));
  }

  async close(): Promise<void> {
    clearInterval(this.tidying);
    await this.consumer?.stop();
    this.consumer = undefined;
  }

  /** The job runs here all the same if Redis will not take it, or loses it. */
  private async submit(request: Request, listener: Listener): Promise<Reply> {
    const { redis, host } = this;
    const { drops } = redis;
    const { running, detour } = await this.inOrder(async () => {
      let running: Promise<Reply> | undefined;
      const handedOver = new Promise<void>((resolve) => {
        this.own.set(request.id, (job) => {
          resolve();
          running = this.answer(request, job, listener);
          return running;
        });
      });
      const detour = await this.add(request, handedOver);
      this.own.delete(request.id);
      return running ? { running } : { running: host.answer(request, listener), detour };
    });
    const reply = await running;
    const remark =
      detour ?? (redis.drops > drops ? 'Redis went away during this job. The job was not affected.' : undefined);
    return remark ? { ...reply, blocks: [...reply.blocks, remark] } : reply;
  }

  /** Says why the job must run without Redis, if it must. */
  private async add(request: Request, handedOver: Promise<void>): Promise<string | undefined> {
    const { redis } = this;
    try {
      if (!this.consumer) throw new Error("this host's name is not yet free there");
      // With no deadline, no other process would start it, even one that has this host's name.
      await redis.withQueue(queueOf(this.host.name), (queue) =>
        queue.add(jobNameOf(request), request, { jobId: jobIdOf(request.id) }),
      );
    } catch (error) {
      return `Redis could not take this job (${redis.explain(error)}), so it ran locally.`;
    }
    return within(HAND_OVER_MS, handedOver).then(
      () => undefined,
      () => 'Redis did not hand this job over, so it ran locally.',
    );
  }

  private async take(job: Job): Promise<Reply | Sealed> {
    const own = this.own.get(job.data?.id);
    this.own.delete(job.data?.id);
    if (own) return own(job);
    let key: Buffer | undefined;
    const request = await acceptJob(this.redis, async () => {
      key = isSealed(job.data) ? await takeKey(this.redis, job.data.id) : undefined;
      const request = valid(requestShape, key ? { ...unseal(key, job.data), deadline: job.data.deadline } : job.data);
      const objection = await this.objection();
      if (objection) throw new Error(objection);
      return request;
    });
    if (this.started.has(request.id)) throw new Error('it has run before');
    this.started.set(request.id, true);
    const reply = await this.answer(request, job, NOBODY);
    return key ? seal(key, reply) : reply;
  }

  private async answer(request: Request, job: Job, listener: Listener): Promise<Reply> {
    const tell = (update: object): void => void job.updateProgress(update).catch(() => {});
    const reply = await this.host.answer(request, {
      progress(progress) {
        listener.progress(progress);
        tell(progress);
      },
      notice(notice) {
        listener.notice(notice);
        tell({ notice });
      },
    });
    return bounded(reply);
  }
}

/** Gives what `read` makes of a job, or fails the job in a way that tells its sender that nothing was done. */
export async function acceptJob<T extends { deadline?: number }>(redis: RedisLink, read: () => Promise<T>): Promise<T> {
  try {
    // After an outage, the connection that brought the job may be back a moment before the one that tells the time.
    await redis.connected();
    const data = await read();
    if ((await redis.now()) > (data.deadline ?? 0)) throw new Error('it was not picked up in time');
    return data;
  } catch (error) {
    throw new Error(NOT_RUN + messageOf(error));
  }
}

/** A job gave no result. Unless it `mayHaveRun`, it was not acted on, and never will be. */
export class Unanswered extends Error {
  constructor(
    message: string,
    readonly mayHaveRun: boolean,
  ) {
    super(message);
  }
}

interface Sending {
  queue: string;
  id: string;
  name: string;
  data: object;
  /** How many finished jobs the queue must keep, if many senders wait on it at once. */
  kept?: number;
  onProgress?(update: unknown): void;
  /** Ends the wait, and not the job. */
  signal: AbortSignal;
}

/** Adds a job for another process, and gives its result. Throws Unanswered. */
export async function sendJob(redis: RedisLink, timing: Timing, sending: Sending): Promise<unknown> {
  const { queue, name, data, kept, onProgress = () => {}, signal } = sending;
  const jobId = jobIdOf(sending.id);
  const unusable = (error: unknown): Unanswered =>
    new Unanswered(`Redis cannot be used (${redis.explain(error)})`, false);
  const sentAt = await redis.now().catch((error) => Promise.reject(unusable(error)));
  const deadline = sentAt + timing.pickUpMs;
  if (signal.aborted) throw new Unanswered('hermes-keeper is stopping', false);

  await redis
    .withQueue(queue, (jobs) =>
      jobs.add(name, { ...data, deadline }, { jobId, ...(kept && { removeOnComplete: { ...KEPT, count: kept } }) }),
    )
    .catch((error) => {
      // After a timeout or a lost connection the job may be there all the same, so only Redis's own no is final.
      if (error.name === 'ReplyError') throw unusable(error);
    });

  const readEvents = redis.events(queue, sentAt);
  const catchUp = async (): Promise<Ending | undefined> => {
    for (const { event, jobId: about, data = '{}', returnvalue = 'null', failedReason } of await readEvents()) {
      if (about !== jobId) continue;
      if (event === 'progress') onProgress(JSON.parse(data));
      if (event === 'completed' || event === 'failed') return { returnvalue: JSON.parse(returnvalue), failedReason };
    }
    return undefined;
  };
  const started = performance.now();
  let ending: Ending | undefined;
  for (let [misses, lookedAt] = [0, started]; !ending; ) {
    const waitedMs = performance.now() - started;
    await pause(Math.min(POLLING.leastMs + POLLING.shareOfWait * waitedMs, POLLING.mostMs), signal);
    ending = await catchUp().catch(() => undefined);
    if (ending || (!signal.aborted && performance.now() - lookedAt < timing.beatMs)) continue;
    // A look at each beat finds a job that was lost, or whose event was.
    const found = await lookAt(redis, queue, jobId, deadline).catch(() => 'missing' as const);
    if (typeof found === 'object') ending = found;
    else if (found === 'expired') throw new Unanswered('it was not picked up in time', false);
    [misses, lookedAt] = [found === 'missing' ? misses + 1 : 0, performance.now()];
    if (!ending && (misses > 1 || signal.aborted)) throw new Unanswered('no answer came', true);
  }
  const { returnvalue, failedReason } = ending;
  if (!failedReason) return returnvalue;
  throw new Unanswered(failedReason.replace(NOT_RUN, ''), !failedReason.startsWith(NOT_RUN));
}

interface Ending {
  returnvalue?: unknown;
  failedReason?: string;
}

async function lookAt(
  redis: RedisLink,
  queue: string,
  jobId: string,
  deadline: number,
): Promise<Ending | 'alive' | 'missing' | 'expired'> {
  const late = (await redis.now()) > deadline;
  const job = await redis.withQueue(queue, (jobs) => jobs.getJob(jobId));
  if (!job) return 'missing';
  if (job.finishedOn) return job;
  // Its worker renews this lock for as long as it lives.
  if (job.processedOn) return (await redis.client.exists(redis.key(`${queue}:${jobId}:lock`))) ? 'alive' : 'missing';
  if (!late) return 'alive';
  await redis.withQueue(queue, (jobs) => jobs.remove(jobId)).catch(() => {});
  return 'expired';
}
