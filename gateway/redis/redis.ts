import { once } from 'node:events';
import { Queue, Worker } from 'bullmq';
import { Redis } from 'ioredis';
import type { Log } from '../../adapters/adapter.js';
import { messageOf } from '../../core/errors.js';
import { SECOND } from '../../core/units.js';
import { within } from '../deadline.js';

const COMMAND_DEADLINE_MS = 2 * SECOND;
const PREFIX = 'keeper';

const retryStrategy = (attempt: number): number => Math.min(attempt * 200, 2 * SECOND);

export interface Consumer {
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
    this.client = new Redis(url, { ...options, retryStrategy });
    this.client.on('ready', () => {
      this.trouble = undefined;
      log.info('Connected to Redis.');
    });
    this.client.on('close', () => {
      if (this.trouble === undefined) this.drops++;
      this.trouble ??= 'the connection was closed';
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

  key(name: string): string {
    return `${PREFIX}:${name}`;
  }

  async add(queue: string, id: string, data: object): Promise<void> {
    const options = { jobId: `id-${id}`, removeOnComplete: true, removeOnFail: true };
    await within(COMMAND_DEADLINE_MS, this.queue(queue).add(queue, data, options));
  }

  /** Takes back an entry that nobody has started on. */
  async remove(queue: string, id: string): Promise<void> {
    await within(COMMAND_DEADLINE_MS, this.queue(queue).remove(`id-${id}`));
  }

  async obliterate(queue: string): Promise<void> {
    await within(COMMAND_DEADLINE_MS, this.queue(queue).obliterate({ force: true }));
  }

  /** Hands each entry to `handle`, which must not reject. An entry whose consumer dies is failed, never run again. */
  consume(queue: string, concurrency: number, handle: (data: unknown) => Promise<void>): Consumer {
    const connection = new Redis(this.url, { maxRetriesPerRequest: null, retryStrategy }).on('error', () => {});
    const options = {
      connection,
      prefix: PREFIX,
      concurrency,
      maxStalledCount: 0,
      runRetryDelay: SECOND,
      skipVersionCheck: true,
    };
    const worker = new Worker(queue, (job) => handle(job.data), options);
    worker.on('error', (error) => this.log.debug(`Queue ${queue}: ${messageOf(error)}`));
    return {
      async stop() {
        await within(COMMAND_DEADLINE_MS, worker.close(true)).catch(() => {});
        connection.disconnect();
      },
    };
  }

  close(): void {
    this.client.disconnect();
  }

  private queue(name: string): Queue {
    if (this.trouble) throw new Error(this.trouble);
    const known = this.queues.get(name);
    if (known) return known;
    const options = { skipWaitingForReady: true, skipVersionCheck: true, streams: { events: { maxLen: 100 } } };
    const queue = new Queue(name, { ...options, connection: this.client, prefix: PREFIX }).on('error', () => {});
    // Every queue listens on the one shared connection.
    this.client.setMaxListeners(0);
    this.queues.set(name, queue);
    return queue;
  }
}
