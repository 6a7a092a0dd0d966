import { once } from 'node:events';
import { isIP } from 'node:net';
import { Queue, Worker } from 'bullmq';
import { Redis, type RedisOptions } from 'ioredis';
import type { Log } from '../adapters/adapter.js';
import { within } from '../core/async.js';
import { messageOf } from '../core/errors.js';
import { MINUTE, SECOND } from '../core/units.js';

const COMMAND_DEADLINE_MS = 2 * SECOND;
/** A link that has gone dead without closing, as behind a firewall, is dropped after this and made anew. */
const DEAD_LINK_MS = 15 * SECOND;
/** Each terminal has a queue of its own, so a worker's would pile up. */
const QUEUE_IDLE_MS = 10 * MINUTE;
const PREFIX = 'keeper';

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
  private readonly queues = new Map<string, { queue: Queue; usedAt: number }>();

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
      this.closeQueues(Number.POSITIVE_INFINITY);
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
    const connection = connect(this.url, { maxRetriesPerRequest: null }).on('error', () => {});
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
    if (!known) this.closeQueues(Date.now() - QUEUE_IDLE_MS);
    const options = { skipWaitingForReady: true, skipVersionCheck: true, streams: { events: { maxLen: 100 } } };
    const queue =
      known?.queue ?? new Queue(name, { ...options, connection: this.client, prefix: PREFIX }).on('error', () => {});
    this.queues.set(name, { queue, usedAt: Date.now() });
    return queue;
  }

  /** The connection that they share stays open. */
  private closeQueues(unusedSince: number): void {
    for (const [name, { queue, usedAt }] of this.queues) {
      if (usedAt >= unusedSince) continue;
      this.queues.delete(name);
      queue.close().catch(() => {});
    }
  }
}
