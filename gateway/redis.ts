import { once } from 'node:events';
import { isIP } from 'node:net';
import { array2obj, type Job, Queue, Worker } from 'bullmq';
import { Redis, type RedisOptions } from 'ioredis';
import type { Log } from '../adapters/adapter.js';
import { within } from '../core/async.js';
import { messageOf } from '../core/errors.js';
import { DAY, SECOND } from '../core/units.js';

const COMMAND_DEADLINE_MS = 2 * SECOND;
/** A link that has gone dead without closing, as behind a firewall, is dropped after this and made anew. */
const DEAD_LINK_MS = 15 * SECOND;
/** A host puts its changing jobs in line itself. BullMQ hands over at once, so that a read never waits behind a prune. */
const JOBS_AT_ONCE = 256;
const PREFIX = 'keeper';
/** How long, and how many of, a queue's finished jobs stay for a dashboard to show. */
export const KEPT = { age: DAY / SECOND, count: 20 };

function connect(
  url: string,
  options: Pick<RedisOptions, 'maxRetriesPerRequest' | 'commandTimeout' | 'enableOfflineQueue'>,
): Redis {
  const { protocol, hostname } = new URL(url);
  const named = protocol === 'rediss:' && !isIP(hostname.replace(/^\[|\]$/g, ''));
  return new Redis(url, {
    ...options,
    // Hosted Redis services route by the name in the handshake, which Node leaves out unless told.
    ...(named && { tls: { servername: hostname } }),
    socketTimeout: DEAD_LINK_MS,
    retryStrategy: (attempt) => Math.min(attempt * 200, 2 * SECOND),
  });
}

/** As BullMQ writes it. `data` is a job's progress. That and `returnvalue` are JSON. */
export type QueueEvent = Partial<Record<'event' | 'jobId' | 'data' | 'returnvalue' | 'failedReason', string>>;

export interface QueueWorker {
  stop(): Promise<void>;
}

/** One process's link to Redis. Nothing here waits for Redis to come back: a command fails at once, or in 2 s. */
export class RedisLink {
  readonly client: Redis;
  /** Why Redis cannot be used, while it cannot. */
  trouble: string | undefined = 'not connected yet';
  /** How often an established connection has been lost. */
  drops = 0;
  private readonly queues = new Map<string, Queue>();

  constructor(
    private readonly url: string,
    private readonly log: Log,
  ) {
    const options = { enableOfflineQueue: false, maxRetriesPerRequest: 0, commandTimeout: COMMAND_DEADLINE_MS };
    this.client = connect(url, options);
    // Every queue listens on this one connection.
    this.client.setMaxListeners(0);
    this.client.on('ready', () => {
      this.trouble = undefined;
      log.info('Connected to Redis.');
    });
    this.client.on('close', () => {
      if (this.trouble === undefined) this.drops++;
      this.trouble ??= 'the connection was closed';
      // Redis may come back empty, and only a new Queue tells it how few events to keep.
      for (const queue of this.queues.values()) queue.close().catch(() => {});
      this.queues.clear();
    });
    this.client.on('error', (error) => {
      // Node gives a failure at several addresses a code and no message.
      const cause = messageOf(error) || String((error as NodeJS.ErrnoException).code);
      if (this.trouble !== cause) log.warn(`Redis cannot be used: ${cause}`);
      if (this.client.status !== 'ready') this.trouble = cause;
    });
  }

  /** Gives a first connection its chance, and says whether Redis is up. */
  async connected(): Promise<boolean> {
    if (this.trouble)
      await once(this.client, 'ready', { signal: AbortSignal.timeout(COMMAND_DEADLINE_MS) }).catch(() => {});
    return !this.trouble;
  }

  /** Why a command failed, in a few words. */
  explain(error: unknown): string {
    return this.trouble ?? messageOf(error).replace(/\.? script: .*/s, '');
  }

  key(name: string): string {
    return `${PREFIX}:${name}`;
  }

  /** Redis's own clock, which is the only one that every host shares. */
  async now(): Promise<number> {
    const [seconds, micros] = await this.client.time();
    return Number(seconds) * SECOND + Math.floor(Number(micros) / 1000);
  }

  /** One call on a queue, which ends in time like any other command. */
  async withQueue<T>(name: string, call: (queue: Queue) => Promise<T>): Promise<T> {
    if (this.trouble) throw new Error(this.trouble);
    const queue =
      this.queues.get(name) ??
      new Queue(name, {
        connection: this.client,
        prefix: PREFIX,
        skipWaitingForReady: true,
        skipVersionCheck: true,
        streams: { events: { maxLen: 100 } },
        defaultJobOptions: { removeOnComplete: KEPT, removeOnFail: KEPT },
      }).on('error', () => {});
    this.queues.set(name, queue);
    return within(COMMAND_DEADLINE_MS, call(queue));
  }

  /** BullMQ drops old jobs only when another ends, so a quiet queue needs this now and then. */
  async tidy(name: string): Promise<void> {
    await this.withQueue(name, async (queue) => {
      for (const state of ['completed', 'failed', 'wait'] as const) await queue.clean(DAY, 0, state);
      await queue.trimEvents(0);
    }).catch(() => {});
  }

  /** Adds a real job and takes it back. Gives the reason if Redis will not take one, though it may answer a ping. */
  async tryJob(): Promise<string | undefined> {
    try {
      await this.withQueue('trial', async (queue) => (await queue.add('trial', {})).remove());
      return undefined;
    } catch (error) {
      return this.explain(error);
    }
  }

  /**
   * Gives a function that reads a queue's new events, from `since` on. BullMQ's own reader takes a connection, which
   * costs more than a command does.
   */
  events(name: string, since: number): () => Promise<QueueEvent[]> {
    let last = `${since - 1}-0`;
    return async () => {
      const entries = (await this.client.xread('STREAMS', this.key(`${name}:events`), last))?.[0]?.[1] ?? [];
      last = entries.at(-1)?.[0] ?? last;
      return entries.map(([, fields]) => array2obj(fields));
    };
  }

  /** Runs each job through `handle`. A job whose worker has been silent for `lockMs` is failed, and never run again. */
  consume(name: string, lockMs: number, handle: (job: Job) => Promise<unknown>): QueueWorker {
    const connection = connect(this.url, { maxRetriesPerRequest: null }).on('error', () => {});
    const worker = new Worker(name, handle, {
      connection,
      prefix: PREFIX,
      concurrency: JOBS_AT_ONCE,
      lockDuration: lockMs,
      lockRenewTime: lockMs / 3,
      maxStalledCount: 0,
      runRetryDelay: SECOND,
      skipVersionCheck: true,
    });
    worker.on('error', (error) => this.log.debug(`Queue ${name}: ${messageOf(error)}`));
    return {
      async stop() {
        await within(COMMAND_DEADLINE_MS, worker.close()).catch(() => {});
        connection.disconnect();
      },
    };
  }

  close(): void {
    this.client.disconnect();
  }
}
